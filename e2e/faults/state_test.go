//go:build linux

package faults

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/ssh/sshtest"
)

// A disk that fills when corbel is dead leaves what no campaign run can recover
// from. The stack must then be held, and not made a second time.
func TestTornStateHoldsItsStack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, &services{sshd: sshtest.Start(t, sshtest.Options{})}, nil, setup{update: true})
	w.apply().wait()
	found, _ := filepath.Glob(filepath.Join(w.project, ".corbel", "state", "*", "terraform.tfstate"))
	if len(found) != 1 {
		t.Fatalf("the states are %v", found)
	}
	state, errored := found[0], filepath.Join(filepath.Dir(found[0]), "errored.tfstate")
	whole, err := os.ReadFile(state)
	must(t, err)
	expectHold := func(text string) {
		t.Helper()
		if o := w.apply().wait(); !strings.Contains(o.errors, "net held") || !strings.Contains(o.errors, text) {
			t.Errorf("it is not held with %q", text)
		}
	}
	must(t, os.WriteFile(state, nil, 0o600))
	must(t, os.WriteFile(errored, whole[:4096], 0o600))
	expectHold("only a part of it")
	must(t, os.Remove(errored))
	expectHold("is empty, as a full disk leaves it")
	must(t, os.WriteFile(state, whole, 0o600))
	w.converge()
	w.report(w.problems())
}
