package source

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Shelf is a folder of spare checkouts, each just as its commit has it. Moving one
// into place costs far less than writing thousands of files and removing them again.
// Several processes may share it, since a rename succeeds for one alone.
type Shelf string

func (s Shelf) path(name string) string { return filepath.Join(string(s), name) }

// label is how the name of a spare checkout begins: its commit, and the sum of its files' state.
func (b *Baseline) label(commit string) string { return fmt.Sprintf("%s.%x.", commit, b.sum.Sum(nil)) }

// Take puts a checkout of a commit at top: a spare one that is still as it was
// unpacked, or else the archive's.
func (s Shelf) Take(commit string, archive io.Reader, top string) (*Baseline, error) {
	spares, _ := os.ReadDir(string(s)) // there may be none
	for _, spare := range spares {
		if !strings.HasPrefix(spare.Name(), commit+".") {
			continue
		}
		if err := os.Rename(s.path(spare.Name()), top); err != nil {
			continue // another job has taken it
		}
		if b, err := NewBaseline(top); err == nil && strings.HasPrefix(spare.Name(), b.label(commit)) {
			return b, nil
		}
		// This spare has changed on the shelf. Return clears away a name that is no commit's.
		if err := os.Rename(top, s.path("spoilt."+rand.Text())); err != nil {
			return nil, err
		}
	}
	if err := Unpack(archive, top); err != nil {
		return nil, err
	}
	return NewBaseline(top)
}

// Return shelves a checkout that Take gave, less what was added to it, unless any of
// its own files has changed or a process is still in it. In its place it may leave the
// spares of other commits. Either way the caller removes what is there.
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

// shelve restores a checkout to its baseline and moves it onto the shelf.
func (s Shelf) shelve(commit string, b *Baseline) error {
	if err := b.removeAdded(); err != nil {
		return err
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	return os.Rename(b.top, s.path(b.label(commit)+rand.Text()))
}

// removeAdded removes what was added since the baseline, if nothing else has changed.
func (b *Baseline) removeAdded() error {
	now, err := NewBaseline(b.top)
	if err != nil {
		return err
	}
	for name, was := range b.files {
		if is, there := now.files[name]; !there || is != was {
			return errors.New("a file has changed")
		}
	}
	for name := range now.files {
		if _, own := b.files[name]; !own {
			err = errors.Join(err, os.RemoveAll(filepath.Join(b.top, name)))
		}
	}
	return err
}
