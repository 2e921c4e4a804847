// Package kubernetes_test runs the corbel program against a real API server.
package kubernetes_test

import (
	"os"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/engine/kops/kopstest"
	"github.com/corbel-iac/corbel/internal/kube/kubetest"
	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/testenv/clitest"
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

// project checks statuses by their position, since these tests have long addresses.
type project struct {
	*clitest.Project
	// stacks is the order in which run takes statuses.
	stacks []string
}

func newProject(t *testing.T, stacks string) *project {
	return &project{Project: clitest.New(t, corbel), stacks: strings.Fields(stacks)}
}

// run runs corbel, checks its exit status and the statuses of those of p.stacks that were in
// the run, and returns what it printed.
func (p *project) run(args string, exit int, statuses string) string {
	p.T.Helper()
	summary, printed := p.Summary(exit, strings.Fields(args)...)
	var got []string
	for _, address := range p.stacks {
		for _, result := range summary.Stacks {
			if result.Address == address {
				got = append(got, string(result.Status))
			}
		}
	}
	if strings.Join(got, " ") != statuses {
		p.T.Fatalf("corbel %s: the statuses are %v, want [%s]\n%s", args, got, statuses, printed)
	}
	return printed
}

func (p *project) says(text string, parts ...string) {
	p.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			p.T.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}
