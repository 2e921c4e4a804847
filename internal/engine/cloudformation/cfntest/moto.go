package cfntest

import (
	"errors"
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
	testenv.Tool(t, "moto_server")
	url, stop, err := LaunchMoto(testenv.Loopback(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return url
}

// LaunchMoto runs moto on loopback, with the environment env, until stop.
func LaunchMoto(env []string) (url string, stop func(), err error) {
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", nil, err
	}
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	free.Close()
	cmd := exec.Command("moto_server", "-H", "127.0.0.1", "-p", port)
	cmd.Env = env
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
			_ = conn.Close()
			// moto finds a TemplateURL's bucket only under this name.
			return "http://localhost:" + port, stop, nil
		}
	}
	stop()
	return "", nil, errors.New("moto did not start")
}
