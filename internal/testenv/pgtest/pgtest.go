// Package pgtest starts a real PostgreSQL server on loopback for a test.
package pgtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/corbel-iac/corbel/internal/testenv"
)

// Password is that of the server's one user.
const Password = "pg-passw0rd-4c1d"

const nobody = 65534

// Start returns the URL of a new server, which is stopped when the test ends.
func Start(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "corbel-pg-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	passwordFile, data, port := filepath.Join(dir, "password"), filepath.Join(dir, "data"), testenv.FreePort(t)
	if err := os.WriteFile(passwordFile, []byte(Password), 0o644); err != nil {
		t.Fatal(err)
	}
	if out, err := command(t, dir, "initdb", "-D", data, "-U", "corbel", "--pwfile", passwordFile, "-A", "password", "--no-sync", "--no-locale", "-E", "UTF8").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	server := command(t, dir, "postgres", "-D", data, "-h", "127.0.0.1", "-p", fmt.Sprint(port), "-k", "", "-F")
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGQUIT)
		_ = server.Wait()
	})
	url := fmt.Sprintf("postgres://corbel:%s@127.0.0.1:%d/postgres?sslmode=disable", Password, port)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		conn, err := pgx.Connect(t.Context(), url)
		if err == nil {
			_ = conn.Close(t.Context())
			return url
		} else if time.Now().After(deadline) {
			t.Fatalf("PostgreSQL did not start: %v", err)
		}
	}
}

// command runs as nobody if the test is root, which PostgreSQL refuses.
func command(t testing.TB, dir, program string, args ...string) *exec.Cmd {
	path, err := filepath.EvalSymlinks(testenv.Tool(t, program))
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(path, args...)
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
		cmd = exec.Command(testenv.Tool(t, "setpriv"), append([]string{"--reuid=nobody", "--regid=nogroup", "--clear-groups", path}, args...)...)
	}
	cmd.Dir = dir
	return cmd
}

// Count returns the number that a query gives.
func Count(t testing.TB, url, query string) (n int) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err == nil {
		defer conn.Close(t.Context())
		err = conn.QueryRow(t.Context(), query).Scan(&n)
	}
	if err != nil {
		t.Fatal(err)
	}
	return n
}
