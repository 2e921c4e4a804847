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

// label begins the name of a spare.
func (b *Baseline) label(commit string) string { return fmt.Sprintf("%s.%x.", commit, b.sum.Sum(nil)) }

// Take puts a checkout of a commit at top: a spare one that is still as it was
// unpacked, or else the archive's.
func (s Shelf) Take(commit string, archive io.Reader, top string) (*Baseline, error) {
	spares, _ := os.ReadDir(string(s)) // there may be none
	for _, spare := range spares {
		if !strings.HasPrefix(spare.Name(), commit+".") || os.Rename(filepath.Join(string(s), spare.Name()), top) != nil {
			continue
		}
		if b, err := NewBaseline(top); err == nil && strings.HasPrefix(spare.Name(), b.label(commit)) {
			return b, nil
		}
		// As one of no commit, it is cleared away by Return.
		if err := os.Rename(top, filepath.Join(string(s), "spoilt."+rand.Text())); err != nil {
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
	if occupied(b.top) || b.strip() != nil || os.MkdirAll(string(s), 0o700) != nil || os.Rename(b.top, filepath.Join(string(s), b.label(commit)+rand.Text())) != nil {
		return
	}
	spares, _ := os.ReadDir(string(s)) // the next job tries again
	for _, spare := range spares {
		if !strings.HasPrefix(spare.Name(), commit+".") && os.MkdirAll(b.top, 0o700) == nil {
			_ = os.Rename(filepath.Join(string(s), spare.Name()), filepath.Join(b.top, spare.Name())) // or another job has it
		}
	}
}

// strip removes what was added since the baseline, if nothing else has changed.
func (b *Baseline) strip() error {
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
