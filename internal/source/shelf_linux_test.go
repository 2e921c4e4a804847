package source

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/corbel-iac/corbel/internal/testenv"
)

func TestShelfGivesEachJobItsCommitAlone(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	must(os.WriteFile(filepath.Join(dir, "own"), []byte("committed"), 0o644))
	archive, _, err := Pack(dir)
	must(err)
	shelf := Shelf(filepath.Join(t.TempDir(), "shelf"))
	// use takes a checkout, checks it, and returns it after f. A spare needs no archive.
	use := func(commit string, spare bool, f func(top string) error) {
		t.Helper()
		top, from := filepath.Join(t.TempDir(), "top"), archive
		if spare {
			from = []byte(strings.Repeat("no archive", 100))
		}
		b, err := shelf.Take(commit, bytes.NewReader(from), top)
		must(err)
		entries, _ := os.ReadDir(top)
		if text, _ := os.ReadFile(filepath.Join(top, "own")); len(entries) != 1 || string(text) != "committed" {
			t.Fatalf("the checkout has %v, and its file %q", entries, text)
		}
		if info, err := os.Stat(top); err != nil || info.Mode().Perm() == 0o777 {
			t.Fatalf("the checkout has the mode of an earlier job: %v", err)
		}
		must(f(top))
		shelf.Return(commit, b)
	}
	use("a", false, func(top string) error { return os.MkdirAll(filepath.Join(top, "added", "deep"), 0o755) })
	use("a", true, func(top string) error { return syscall.Mkfifo(filepath.Join(top, "pipe"), 0o600) })
	use("a", true, func(top string) error { return os.WriteFile(filepath.Join(top, "own"), []byte("edited"), 0o644) })
	use("a", false, func(top string) error { return os.Remove(filepath.Join(top, "own")) })
	use("a", false, func(top string) error { return os.Chmod(top, 0o777) })
	use("a", false, func(top string) error {
		own := filepath.Join(top, "own")
		was, err := os.Stat(own)
		must(err)
		// The clock of a file system ticks only every few milliseconds.
		testenv.Eventually(t, "the clock to tick", func() bool {
			must(os.WriteFile(own, []byte("same size"), 0o644))
			is, err := os.Stat(own)
			return err == nil && is.ModTime().After(was.ModTime())
		})
		return os.Chtimes(own, was.ModTime(), was.ModTime())
	})
	// A process that stays behind could write to the next job's checkout.
	stays := exec.Command("sleep", "60")
	use("a", false, func(top string) error { stays.Dir = top; return stays.Start() })
	t.Cleanup(func() { _, _ = stays.Process.Kill(), stays.Wait() })
	if spares, _ := filepath.Glob(filepath.Join(string(shelf), "a.*")); len(spares) > 0 {
		t.Errorf("a checkout in use was shelved: %v", spares)
	}
	use("a", false, func(string) error { return nil })
	// A loss of power may leave a spare's files empty.
	owns, _ := filepath.Glob(filepath.Join(string(shelf), "a.*", spareFiles, "own"))
	must(os.Truncate(owns[0], 0))
	use("a", false, func(string) error { return nil })
	use("b", false, func(string) error { return nil })
	if spares, _ := os.ReadDir(string(shelf)); len(spares) != 1 || spares[0].Name()[0] != 'b' {
		t.Errorf("the shelf has %v", spares)
	}
}

func TestAFolderIsOccupiedByAProcessAtOrBelowIt(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	stays := exec.Command("sleep", "60")
	stays.Dir = filepath.Join(dir, "top", "deep")
	check(t, os.MkdirAll(stays.Dir, 0o755))
	check(t, stays.Start())
	t.Cleanup(func() { _, _ = stays.Process.Kill(), stays.Wait() })
	for name, want := range map[string]bool{
		"top": true, "top/deep": true, "to": false, "top/dee": false, "top/deep/er": false, "top/deeper": false,
	} {
		if got := occupied(filepath.Join(dir, name)); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestACheckoutIsShelvedByWhatChangesFound(t *testing.T) {
	archive, _, err := Pack(settledBaseline(t, "own").top)
	check(t, err)
	for _, c := range []struct {
		before, after string
		shelved       bool
	}{
		{"echo > built", "", true},
		{"echo edited > own", "", false},
		{"chmod 777 .", "", false},
		{"", "echo edited > own", true},
		{"", "echo > late", true},
	} {
		shelf, top := Shelf(filepath.Join(t.TempDir(), "shelf")), filepath.Join(t.TempDir(), "top")
		sh := func(script string) {
			cmd := exec.Command("sh", "-ec", script)
			cmd.Dir = top
			check(t, cmd.Run())
		}
		b, err := shelf.Take("a", bytes.NewReader(archive), top)
		check(t, err)
		sh(c.before)
		_, err = b.Changes()
		check(t, err)
		sh(c.after)
		shelf.Return("a", b)
		spares, _ := os.ReadDir(string(shelf))
		built, _ := filepath.Glob(filepath.Join(string(shelf), "*", spareFiles, "built"))
		if (len(spares) == 1) != c.shelved || len(built) > 0 {
			t.Errorf("%+v: the shelf has %v and %v", c, spares, built)
		}
		top = filepath.Join(t.TempDir(), "top")
		_, err = shelf.Take("a", bytes.NewReader(archive), top)
		check(t, err)
		entries, _ := os.ReadDir(top)
		if text, _ := os.ReadFile(filepath.Join(top, "own")); len(entries) != 1 || string(text) != "text" {
			t.Errorf("%+v: the next checkout has %v, and its file %q", c, entries, text)
		}
	}
}
