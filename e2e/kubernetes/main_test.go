// Package kubernetes_test runs the corbel program against a real API server.
package kubernetes_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/engine/kops/kopstest"
	"github.com/corbel-iac/corbel/internal/kube/kubetest"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// corbel is the binary under test.
var corbel string

func TestMain(m *testing.M) {
	kopstest.MainIfCalled()
	os.Exit(testenv.WithCorbel(func(program string) int {
		defer kubetest.StopShared()
		corbel = program
		return m.Run()
	}))
}

// project is a folder to run corbel in, with all that corbel printed in it.
type project struct {
	t             *testing.T
	program, root string
	env           []string
	// stacks is the order in which run takes statuses.
	stacks  []string
	printed bytes.Buffer
}

// run runs corbel with --json, checks its exit status and the status of each
// stack, and returns what it printed.
func (p *project) run(args string, exit int, statuses string) string {
	p.t.Helper()
	cmd := exec.Command(p.program, append(strings.Fields(args), "--json")...)
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.root, p.env, &stdout, &stderr
	_ = cmd.Run() // the exit status is checked below
	printed := stdout.String() + stderr.String()
	p.printed.WriteString(printed)
	var summary struct {
		Stacks []struct{ Address, Status string }
	}
	lines := strings.Split(strings.TrimSpace(stdout.String()), "\n")
	_ = json.Unmarshal([]byte(lines[len(lines)-1]), &summary) // with no summary, the statuses differ
	got := map[string]string{}
	for _, s := range summary.Stacks {
		got[s.Address] = s.Status
	}
	var all []string
	for _, address := range p.stacks {
		if got[address] != "" {
			all = append(all, got[address])
		}
	}
	if cmd.ProcessState.ExitCode() != exit || strings.Join(all, " ") != statuses {
		p.t.Fatalf("corbel %s: exit %d with %v, want %d with [%s]\n%s", args, cmd.ProcessState.ExitCode(), all, exit, statuses, printed)
	}
	return printed
}

func (p *project) setenv(entries ...string) { p.env = proc.MergeEnv(p.env, entries) }

func (p *project) says(text string, parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			p.t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func newProject(t *testing.T, stacks string) *project {
	return &project{t: t, program: corbel, root: t.TempDir(), env: testenv.Loopback(t), stacks: strings.Fields(stacks)}
}

func (p *project) write(name, text string) {
	if err := os.WriteFile(filepath.Join(p.root, name), []byte(text), 0o600); err != nil {
		p.t.Fatal(err)
	}
}
