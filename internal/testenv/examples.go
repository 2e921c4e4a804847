package testenv

import (
	"io/fs"
	"os"
	"slices"
	"testing"
)

// CopyExample copies a project of the checkout's into dir, less the ledger and the
// state that a run in the checkout has left there.
func CopyExample(t testing.TB, example, dir string) {
	t.Helper()
	if err := os.CopyFS(dir, withoutHome{os.DirFS(example)}); err != nil {
		t.Fatal(err)
	}
}

type withoutHome struct{ fs.FS }

func (f withoutHome) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(f.FS, name)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".corbel" }), err
}
