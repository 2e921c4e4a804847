package source

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Shelf is a folder of spare checkouts, each just as its commit has it. Moving one
// into place costs far less than writing thousands of files and removing them again.
// Several processes may share it, since a rename succeeds for one alone.
type Shelf string

func (s Shelf) path(name string) string { return filepath.Join(string(s), name) }

// Take puts a checkout of a commit at top: a spare one that is still as it was
// unpacked, or else the archive's.
func (s Shelf) Take(commit string, archive io.Reader, top string) (*Baseline, error) {
	spares, _ := os.ReadDir(string(s)) // there may be none
	for _, spare := range spares {
		if !strings.HasPrefix(spare.Name(), commit+".") {
			continue
		}
		if b, err := s.takeSpare(spare.Name(), top); b != nil || err != nil {
			return b, err
		}
	}
	if err := Unpack(archive, top); err != nil {
		return nil, err
	}
	return NewBaseline(top)
}

// Return shelves a checkout that Take gave, less what was added to it, unless any of
// its own files has changed or a process is still in it. In its place it may leave the
// spares of other commits. Either way the caller removes the folder that the checkout was in.
func (s Shelf) Return(commit string, b *Baseline) {
	if occupied(b.top) {
		return
	}
	if err := s.shelve(commit, b); err != nil {
		return // the checkout stays where it is, for the caller to remove
	}
	spares, _ := os.ReadDir(string(s)) // the next job tries again
	for _, spare := range spares {
		if !strings.HasPrefix(spare.Name(), commit+".") && os.MkdirAll(b.top, 0o700) == nil {
			_ = os.Rename(s.path(spare.Name()), filepath.Join(b.top, spare.Name())) // or another job has it
		}
	}
}

// A spare is a folder with the checkout, and with the baseline that it had when it was shelved.
const spareFiles, spareBaseline = "files", "baseline-2"

// takeSpare moves a spare's checkout to top. It returns nil if another job has taken
// the spare, or if it has changed on the shelf.
func (s Shelf) takeSpare(name, top string) (*Baseline, error) {
	own := top + "." + rand.Text()
	if os.Rename(s.path(name), own) != nil {
		return nil, nil //nolint:nilerr // there may be another spare
	}
	defer os.RemoveAll(own)
	noted, _ := os.ReadFile(filepath.Join(own, spareBaseline))
	files := filepath.Join(own, spareFiles)
	shelved := decodeBaseline(noted, top)
	if shelved == nil || os.Rename(files, top) != nil {
		return nil, nil //nolint:nilerr // the spare is damaged, or is another release's
	}
	if found, err := shelved.differences(); err == nil && len(found) == 0 {
		return shelved, nil
	}
	return nil, os.Rename(top, files)
}

// finalDifferences does not look again if Changes has just done so. Take refuses a spare that
// was touched after that, as it does one that was touched on the shelf.
func (b *Baseline) finalDifferences() ([]difference, error) {
	if b.final != nil {
		return *b.final, nil
	}
	return b.differences()
}

// shelve restores a checkout to its baseline and moves it onto the shelf.
func (s Shelf) shelve(commit string, b *Baseline) error {
	found, err := b.finalDifferences()
	if slices.ContainsFunc(found, func(d difference) bool { return d.change != added }) {
		return errors.New("a file has changed")
	}
	for _, d := range found {
		err = errors.Join(err, os.RemoveAll(filepath.Join(b.top, d.name)))
	}
	if err != nil {
		return err
	}
	own := b.top + "." + rand.Text()
	err = errors.Join(os.MkdirAll(string(s), 0o700), os.Mkdir(own, 0o700))
	if err == nil {
		err = os.WriteFile(filepath.Join(own, spareBaseline), b.encode(), 0o600)
	}
	if err == nil {
		err = os.Rename(b.top, filepath.Join(own, spareFiles))
	}
	if err != nil {
		return err
	}
	return os.Rename(own, s.path(commit+"."+rand.Text()))
}
