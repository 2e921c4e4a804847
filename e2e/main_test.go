// Package e2e runs the real corbel binary against the real tools.
package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// corbel is the binary under test. Its folder is first on PATH.
var corbel string

func TestMain(m *testing.M) {
	// Under nohup corbel would inherit the ignoring, and rightly keep it. A signal
	// that is handled here is at its default there.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	os.Exit(testenv.WithCorbel(func(program string) int {
		corbel = program
		return m.Run()
	}))
}

// project is a folder in which a Go test runs corbel.
type project struct {
	t   *testing.T
	dir string
	env []string
}

// newProject makes a project from files in txtar form. One that starts with #!
// is executable.
func newProject(t *testing.T, files string) *project {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	p := &project{t: t, dir: dir, env: append(testenv.Loopback(t), "WORK="+dir)}
	for _, f := range txtar.Parse([]byte(files)).Files {
		p.write(f.Name, string(f.Data))
	}
	return p
}

// newExample copies one of the examples.
func newExample(t *testing.T, name string) *project {
	t.Helper()
	p := newProject(t, "")
	testenv.CopyExample(t, "../examples/"+name, p.dir)
	return p
}

func (p *project) write(name, content string) {
	p.t.Helper()
	path, mode := filepath.Join(p.dir, name), os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode)); err != nil {
		p.t.Fatal(err)
	}
}

// read returns a file's text, or "" if there is none.
func (p *project) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(p.dir, name))
	return string(data)
}

func (p *project) command(args ...string) *exec.Cmd {
	cmd := exec.Command(corbel, args...)
	cmd.Dir, cmd.Env = p.dir, p.env
	return cmd
}

// run runs corbel, which must exit with the given status, and returns its
// standard output and error.
func (p *project) run(status int, args ...string) (stdout, stderr string) {
	p.t.Helper()
	var out, errOut bytes.Buffer
	cmd := p.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("corbel %s: %v, want status %d\n%s%s", strings.Join(args, " "), err, status, &out, &errOut)
	}
	return out.String(), errOut.String()
}

// expect runs corbel with --json, and checks the statuses in its summary, given
// as "ADDRESS=STATUS ...".
func (p *project) expect(status int, want string, args ...string) *event.Summary {
	p.t.Helper()
	stdout, stderr := p.run(status, append(args, "--json")...)
	summary, err := summaryOf(stdout)
	if err == nil {
		err = checkStatuses(summary, strings.Fields(want))
	}
	if err != nil {
		p.t.Fatalf("corbel %s: %v\n%s%s", strings.Join(args, " "), err, stdout, stderr)
	}
	return summary
}

// summaryOf checks that a run printed numbered events alone, and returns the last.
func summaryOf(stdout string) (*event.Summary, error) {
	var last event.Event
	for line := range strings.Lines(stdout) {
		var e event.Event
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			return nil, fmt.Errorf("%q is not JSON: %w", line, err)
		} else if e.V != 1 || e.Seq <= last.Seq {
			return nil, fmt.Errorf("%q has the wrong version or is out of order", line)
		}
		last = e
	}
	if last.Type != event.Ended {
		return nil, errors.New("the last line is no summary")
	}
	return last.Summary, nil
}

func checkStatuses(summary *event.Summary, want []string) error {
	got := map[string]bool{}
	for _, r := range summary.Stacks {
		got[r.Address+"="+string(r.Status)] = true
	}
	for _, w := range want {
		if !got[w] || len(want) != len(got) {
			return fmt.Errorf("the statuses are %v, want %v", got, want)
		}
	}
	return nil
}

// findSecret returns the files under dir that hold the text, other than the
// tools' own state.
func findSecret(dir, text string) (found []string, err error) {
	err = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && strings.HasSuffix(path, filepath.Join(".corbel", "state")) {
			return filepath.SkipDir
		} else if err != nil || !d.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(text)) {
			found = append(found, path)
		}
		return err
	})
	return found, err
}
