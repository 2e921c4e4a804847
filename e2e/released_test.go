package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestWhatReleasesStoredStillOpens uses files that were written once, by the
// release that each folder is named for. Never write them again: if this fails,
// users' ledgers, plans or secrets would fail too.
func TestWhatReleasesStoredStillOpens(t *testing.T) {
	t.Parallel()
	folders, _ := filepath.Glob("testdata/released/*")
	if len(folders) == 0 {
		t.Fatal("there are no released files")
	}
	for _, folder := range folders {
		p := newProject(t, "")
		if err := os.CopyFS(p.Dir, os.DirFS(folder)); err != nil {
			t.Fatal(err)
		}
		p.Write(".corbel/ledger.db", p.Read("ledger.db"))
		p.Env = append(p.Env, "CORBEL_KEY="+p.Read("test-key.txt"))

		// The digests are the same, so nothing runs again.
		p.Expect(0, "kept=skipped pending=changes", "plan", "--changed")
		p.Expect(0, "kept=unchanged pending=applied", "apply", "--plan", "saved.plan")
		for _, c := range []struct{ args, want string }{
			{"output kept password --raw --show-sensitive", "released-secret"},
			{"output kept password", "(sensitive)"},
			{"output pending n", "111111111111111111"},
			{"history", "3 stacks: 3 applied"},
			{"logs gone", "gone | making"},
			{"destroy --orphans --yes", "gone | removing, from the snapshot"},
		} {
			if out, _ := p.Run(0, strings.Fields(c.args)...); !strings.Contains(out, c.want) {
				t.Errorf("%s: corbel %s prints:\n%s", folder, c.args, out)
			}
		}
	}
}
