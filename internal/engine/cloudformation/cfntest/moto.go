package cfntest

import (
	"net"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/corbel-iac/corbel/internal/testenv"
)

// Moto starts moto on loopback for one test, and returns its URL.
func Moto(t testing.TB) string {
	t.Helper()
	port := strconv.Itoa(testenv.FreePort(t))
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "moto_server"), "-H", "127.0.0.1", "-p", port)
	cmd.Env = testenv.Loopback(t)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
			_ = conn.Close()
			// moto finds a TemplateURL's bucket only under this name.
			return "http://localhost:" + port
		}
	}
	t.Fatal("moto did not start")
	return ""
}
