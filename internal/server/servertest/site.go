// Package servertest runs real servers and workers on loopback, with local git
// repositories to deploy, for tests and benchmarks.
package servertest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/testenv/pgtest"
)

// Site is one installation, with a key of its own. All of it ends with the test.
type Site struct {
	T testing.TB
	// Dir holds all its files, and any user may pass through it.
	Dir string
	// Env is that of each corbel that is started.
	Env []string
	// Postgres is nil for a site on SQLite.
	Postgres *pgtest.Server

	program, admin string
}

// New returns a site on SQLite. program is corbel.
func New(t testing.TB, program string) *Site {
	t.Helper()
	dir, err := os.MkdirTemp("", "corbel-site-")
	key, errKey := secret.NewKey()
	Check(t, errors.Join(err, errKey, os.Chmod(dir, 0o755)))
	t.Cleanup(func() { os.RemoveAll(dir) })
	env, err := testenv.LoopbackIn(filepath.Join(dir, "home"))
	Check(t, err)
	return &Site{T: t, Dir: dir, Env: append(env, "CORBEL_KEY="+key.Text()), program: program}
}

// OnPostgres returns a site whose database user has just the rights that the
// manual asks for. flags are those of postgres.
func OnPostgres(t testing.TB, program string, flags ...string) *Site {
	t.Helper()
	s := New(t, program)
	s.Postgres = pgtest.New(t, flags...)
	Check(t, pgtest.Exec(t, s.Postgres.URL,
		`CREATE ROLE site LOGIN CREATEROLE PASSWORD '`+pgtest.Password+`'`,
		`CREATE DATABASE site OWNER site`))
	url := strings.NewReplacer("//corbel:", "//site:", "/postgres?", "/site?").Replace(s.Postgres.URL)
	s.Env = append(s.Env, "CORBEL_DATABASE_URL="+url)
	return s
}

// DatabaseURL is that of a site on PostgreSQL.
func (s *Site) DatabaseURL() string { return proc.Getenv(s.Env, "CORBEL_DATABASE_URL") }

// Check ends the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Command returns corbel with the site's environment.
func (s *Site) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.program, args...)
	cmd.Dir, cmd.Env = s.Dir, s.Env
	return cmd
}

// Corbel runs a command that must succeed, and returns its standard output.
func (s *Site) Corbel(args ...string) string {
	s.T.Helper()
	cmd, stderr := s.Command(args...), &bytes.Buffer{}
	cmd.Stderr = stderr
	out, err := cmd.Output()
	if err != nil {
		s.T.Fatalf("corbel %s: %v\n%s%s", strings.Join(args, " "), err, out, stderr)
	}
	return strings.TrimSpace(string(out))
}

// Data is the data folder of a site on SQLite.
func (s *Site) Data() string { return filepath.Join(s.Dir, "data") }

// Token makes a token with a role. If deployment is not empty, the token is limited to it.
func (s *Site) Token(role api.Role, deployment string) string {
	s.T.Helper()
	return s.Corbel("token", "create", "--data", s.Data(),
		"--role", string(role), "--deployment", deployment, "--name", string(role))
}

// Process is a server or a worker.
type Process struct {
	*exec.Cmd
	// URL is empty for a worker.
	URL string

	log    string
	exited chan struct{}
}

// Log is what the process has printed so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal to the process alone.
func (p *Process) Signal(signal syscall.Signal) { _ = p.Process.Signal(signal) }

// Kill is kill -9, and returns when the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// start gives each process on PostgreSQL a data folder of its own, as if each were
// on another machine.
func (s *Site) start(ready string, args ...string) *Process {
	s.T.Helper()
	log, err := os.CreateTemp(s.Dir, args[0]+"-*.log")
	Check(s.T, err)
	defer log.Close()
	data := s.Data()
	if s.Postgres != nil {
		data = strings.TrimSuffix(log.Name(), ".log")
	}
	return s.launch(s.Command(append(args, "--data", data, "--pass-env", "AWS_*")...), log, ready)
}

// Start runs any command of corbel's until it has printed a text. stdin may be nil.
func (s *Site) Start(stdin io.Reader, ready string, args ...string) *Process {
	s.T.Helper()
	log, err := os.CreateTemp(s.Dir, args[0]+"-*.log")
	Check(s.T, err)
	defer log.Close()
	cmd := s.Command(args...)
	cmd.Stdin = stdin
	return s.launch(cmd, log, ready)
}

func (s *Site) launch(cmd *exec.Cmd, log *os.File, ready string) *Process {
	s.T.Helper()
	p := &Process{Cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	args := cmd.Args[1:]
	p.Stdout, p.Stderr = log, log
	Check(s.T, p.Start())
	go func() {
		defer close(p.exited)
		_ = p.Wait()
	}()
	s.T.Cleanup(func() {
		p.Kill()
		if s.T.Failed() {
			text := p.Log()
			s.T.Logf("the end of the log of %s %d:\n%s", args[0], p.Process.Pid, text[max(0, len(text)-3000):])
		}
	})
	testenv.Eventually(s.T, "corbel "+args[0], func() bool {
		if p.Exited() {
			s.T.Fatalf("corbel %s ended", args[0])
		}
		return strings.Contains(p.Log(), ready)
	})
	return p
}

// Server starts a server on a free port, unless the flags have --listen.
func (s *Site) Server(flags ...string) *Process {
	s.T.Helper()
	args := append([]string{"server", "--listen", "127.0.0.1:0", "--allow-repo", s.Repos()}, flags...)
	p := s.start("server started", args...)
	p.URL = regexp.MustCompile(`"url":"([^"]+)"`).FindStringSubmatch(p.Log())[1]
	return p
}

// Worker starts a worker.
func (s *Site) Worker(flags ...string) *Process {
	s.T.Helper()
	return s.start("worker started", append([]string{"worker"}, flags...)...)
}

// Repos is the folder of the repositories that servers allow.
func (s *Site) Repos() string { return filepath.Join(s.Dir, "repos") }

// Repo is a git repository with a branch main.
type Repo struct {
	Dir  string
	site *Site
}

// Repo makes a repository, with a first commit.
func (s *Site) Repo(name string, files map[string]string) *Repo {
	s.T.Helper()
	r := &Repo{Dir: filepath.Join(s.Repos(), name), site: s}
	Check(s.T, os.MkdirAll(r.Dir, 0o755))
	r.Git("init", "--quiet", "--initial-branch=main")
	r.Commit(files)
	return r
}

// Git runs git in the repository.
func (r *Repo) Git(args ...string) string {
	r.site.T.Helper()
	identity := []string{"-c", "user.name=test", "-c", "user.email=test@example.invalid"}
	cmd := exec.Command("git", append(identity, args...)...)
	cmd.Dir, cmd.Env = r.Dir, r.site.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.site.T.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Commit writes files, removes those given as "", and returns the new commit.
func (r *Repo) Commit(files map[string]string) string {
	r.site.T.Helper()
	for name, text := range files {
		path := filepath.Join(r.Dir, name)
		Check(r.site.T, os.RemoveAll(path))
		if text != "" {
			Check(r.site.T, testenv.WriteFile(path, text))
		}
	}
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message=change")
	return r.Git("rev-parse", "HEAD")
}
