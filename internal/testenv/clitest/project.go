// Package clitest runs the corbel program in a project folder, for the end-to-end tests.
// It starts no server: servertest does that.
package clitest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// Project is a folder in which a test runs corbel. Its methods end the test if they fail.
type Project struct {
	T   testing.TB
	Dir string
	// Env is the whole environment of each command. It starts as testenv.Loopback.
	Env []string

	program string
	printed bytes.Buffer
}

// New returns an empty project. program is the path of corbel.
func New(t testing.TB, program string) *Project {
	t.Helper()
	// corbel prints real paths, and on macOS the temporary folder is behind a link.
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return &Project{T: t, Dir: dir, Env: testenv.Loopback(t), program: program}
}

// Setenv sets variables, each given as NAME=VALUE, for the commands that follow.
func (p *Project) Setenv(entries ...string) { p.Env = proc.MergeEnv(p.Env, entries) }

// Write writes a file of the project. One that starts with #! is made executable.
func (p *Project) Write(name, content string) {
	p.T.Helper()
	err := testenv.WriteFile(filepath.Join(p.Dir, name), content)
	if err != nil {
		p.T.Fatal(err)
	}
}

// Read returns a file's text, or "" if there is no such file.
func (p *Project) Read(name string) string {
	data, _ := os.ReadFile(filepath.Join(p.Dir, name))
	return string(data)
}

// Command returns a corbel command that has not been started.
func (p *Project) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(p.program, args...)
	cmd.Dir, cmd.Env = p.Dir, p.Env
	return cmd
}

// Run runs corbel, which must exit with the given status, and returns what it printed.
func (p *Project) Run(status int, args ...string) (stdout, stderr string) {
	p.T.Helper()
	var out, errOut strings.Builder
	cmd := p.Command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	err := cmd.Run()
	stdout, stderr = out.String(), errOut.String()
	p.printed.WriteString(stdout + stderr)
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != status {
		p.T.Fatalf("corbel %s: %v, want status %d\n%s%s", strings.Join(args, " "), err, status, stdout, stderr)
	}
	return stdout, stderr
}

// Printed returns all that the commands given to Run, Summary and Expect have printed.
func (p *Project) Printed() string { return p.printed.String() }

// Summary is Run with --json. It returns the run's summary, and all that the command printed.
func (p *Project) Summary(status int, args ...string) (summary *event.Summary, printed string) {
	p.T.Helper()
	stdout, stderr := p.Run(status, append(args, "--json")...)
	summary, err := ParseSummary(stdout)
	if err != nil {
		p.T.Fatalf("corbel %s: %v\n%s%s", strings.Join(args, " "), err, stdout, stderr)
	}
	return summary, stdout + stderr
}

// Expect is Summary, and checks every stack's status against want, which is "ADDRESS=STATUS ...".
func (p *Project) Expect(status int, want string, args ...string) *event.Summary {
	p.T.Helper()
	summary, printed := p.Summary(status, args...)
	err := CheckStatuses(summary, strings.Fields(want))
	if err != nil {
		p.T.Fatalf("corbel %s: %v\n%s", strings.Join(args, " "), err, printed)
	}
	return summary
}
