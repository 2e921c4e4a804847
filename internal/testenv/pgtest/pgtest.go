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

// Server is one that is stopped when the test ends.
type Server struct {
	// URL is that of its superuser.
	URL string

	t     testing.TB
	dir   string
	flags []string
	cmd   *exec.Cmd
}

// Start returns the URL of a new server that does not wait for the disk.
func Start(t testing.TB) string { return New(t, "-F").URL }

// New starts a server with some flags of postgres.
func New(t testing.TB, flags ...string) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "corbel-pg-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	passwordFile := filepath.Join(dir, "password")
	data := filepath.Join(dir, "data")
	port := testenv.FreePort(t)
	if err := os.WriteFile(passwordFile, []byte(Password), 0o644); err != nil {
		t.Fatal(err)
	}
	initdb := command(t, dir, "initdb", "-D", data, "-U", "corbel", "--pwfile", passwordFile, "-A", "password",
		"--no-sync", "--no-locale", "-E", "UTF8")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	s := &Server{
		URL:   fmt.Sprintf("postgres://corbel:%s@127.0.0.1:%d/postgres?sslmode=disable", Password, port),
		t:     t,
		dir:   dir,
		flags: append([]string{"-D", data, "-h", "127.0.0.1", "-p", fmt.Sprint(port), "-k", ""}, flags...),
	}
	t.Cleanup(s.Stop)
	s.Start()
	return s
}

// Start returns once a server that was stopped takes connections again.
func (s *Server) Start() {
	s.t.Helper()
	cmd := command(s.t, s.dir, "postgres", s.flags...)
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.cmd = cmd
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		conn, err := pgx.Connect(s.t.Context(), s.URL)
		if err == nil {
			_ = conn.Close(s.t.Context())
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("PostgreSQL did not start: %v", err)
		}
	}
}

// Stop ends the server at once, as a crash would.
func (s *Server) Stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(syscall.SIGQUIT)
		_ = s.cmd.Wait()
		s.cmd = nil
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
		asNobody := []string{"--reuid=nobody", "--regid=nogroup", "--clear-groups", path}
		cmd = exec.Command(testenv.Tool(t, "setpriv"), append(asNobody, args...)...)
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

// Exec runs statements, each by itself, and returns the first error.
func Exec(t testing.TB, url string, statements ...string) error {
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		return err
	}
	defer conn.Close(t.Context())
	for _, statement := range statements {
		if _, err := conn.Exec(t.Context(), statement); err != nil {
			return err
		}
	}
	return nil
}
