// Package everything_test runs the corbel program on every kind of stack at once.
package everything_test

import (
	"os"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/engine/kops/kopstest"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/kube/kubetest"
	"github.com/corbel-iac/corbel/internal/plan"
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

// statuses holds the addresses that have each status, with spaces between them.
type statuses map[plan.Status]string

// expect checks that a run had these stacks and no others, and returns them by address.
func expect(t testing.TB, what string, summary *event.Summary, want statuses) map[string]event.Result {
	t.Helper()
	results, count, ok := map[string]event.Result{}, 0, true
	for _, r := range summary.Stacks {
		results[r.Address] = r
	}
	for status, addresses := range want {
		for address := range strings.FieldsSeq(addresses) {
			count++
			if results[address].Status != status {
				t.Errorf("%s: %s is %q, want %q. %s", what, address, results[address].Status, status, results[address].Error)
				ok = false
			}
		}
	}
	if !ok || count != len(results) {
		t.Fatalf("%s: the stacks are %+v", what, summary.Stacks)
	}
	return results
}
