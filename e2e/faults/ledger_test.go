//go:build linux

package faults

import (
	"cmp"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/testenv"
)

// TestDamagedLedger tries far more kinds of damage than the campaign has time for.
// An apply works, or names the ledger and a remedy, after which it works.
func TestDamagedLedger(t *testing.T) {
	t.Parallel()
	dir, env := t.TempDir(), testenv.Loopback(t)
	must(t, os.WriteFile(filepath.Join(dir, "corbel.hcl"), []byte(head+`
stack "exec" "a" { apply = ["sh", "-c", "echo '{\"n\": 1}' >$CORBEL_OUTPUTS"] }
stack "exec" "b" { apply = ["true", stack.a.n] }
`), 0o644))
	apply := func() (string, error) {
		cmd := exec.CommandContext(t.Context(), corbel, "apply", "--yes")
		cmd.Dir, cmd.Env = dir, env
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := apply(); err != nil {
		t.Fatal(out)
	}
	path := filepath.Join(dir, ".corbel", "ledger.db")
	whole, err := os.ReadFile(path)
	must(t, err)
	tries, refused, r := 30, 0, rand.New(rand.NewPCG(cmp.Or(*seed, 1), 0))
	if *full {
		tries = 300
	}
	for range tries {
		data, how := damage(r, slices.Clone(whole))
		os.Remove(path + "-wal")
		must(t, os.WriteFile(path, data, 0o600))
		out, err := apply()
		if err == nil {
			continue
		}
		refused++
		if !strings.Contains(out, path) || !strings.Contains(out, "move it aside") {
			t.Errorf("%s: no remedy in:\n%.700s", how, out)
		}
		must(t, os.Rename(path, path+".damaged"))
		if out, err := apply(); err != nil {
			t.Errorf("%s: the remedy does not work:\n%s", how, out)
		}
	}
	t.Logf("%d of %d damaged ledgers were refused", refused, tries)
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}
