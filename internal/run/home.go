package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/lock"
)

// Home is a project's .corbel folder.
type Home string

// HomeOf returns the folder of the project at root.
func HomeOf(root string) Home { return Home(filepath.Join(root, ".corbel")) }

func (h Home) path(parts ...string) string {
	return filepath.Join(append([]string{string(h)}, parts...)...)
}

// Ledger is the path of the SQLite ledger.
func (h Home) Ledger() string { return h.path("ledger.db") }

func (h Home) locks() lock.Dir { return lock.Dir(h.path("locks")) }

// IsAlive reports whether a run of the history that was begun from this folder still
// has its process.
func (h Home) IsAlive(runID string) bool {
	_, held := errors.AsType[*lock.HeldError](h.locks().IfFree(aliveLock(runID), func() {}))
	return held
}

// temp is the folder that belongs to the lock of the same name.
func (h Home) temp(lockName string) string { return h.path("work", "tmp", lockName) }

// Make creates the folder, private and ignored by git whatever the repository's
// own rules are.
func (h Home) Make() error {
	ignore := h.path(".gitignore")
	if _, err := os.Stat(ignore); err == nil {
		return nil
	}
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return fmt.Errorf("corbel keeps its files in %s, and cannot make it: %w", h, err)
	}
	return os.WriteFile(ignore, []byte("*\n"), 0o644)
}

// Reserve takes a lock of the caller's own, with an empty folder that goes when it
// is released, and is swept after a crash. It waits for a holder up to patience.
func (h Home) Reserve(ctx context.Context, name string, patience time.Duration) (string, ledger.Lock, error) {
	if err := h.Make(); err != nil {
		return "", nil, err
	}
	held, err := retryWhileHeld(ctx, patience, func() (*heldLock, error) {
		local, err := h.locks().Acquire(name, lock.Me("job"))
		return &heldLock{local: local, temp: h.temp(name)}, err
	})
	if err != nil {
		return "", nil, err
	}
	if err := errors.Join(os.RemoveAll(held.temp), os.MkdirAll(held.temp, 0o700)); err != nil {
		held.Release()
		return "", nil, err
	}
	return held.temp, held, nil
}
