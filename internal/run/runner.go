// Package run is the one lifecycle of stacks: plan, approve, apply, with hooks
// and policy. It prints nothing, and knows the kinds of stack only as engines:
// what happens is told through events.
package run

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/lock"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/source"
)

// Runner carries out one command on one project. Close it when that is done.
type Runner struct {
	Project *eval.Project
	// Ledger may be nil for what only inspects stacks: Validate, Render, Since, Inspect.
	Ledger Ledger
	// History keeps each run's events. A server keeps them itself, and sets Host.
	History *ledger.Ledger
	Host    *Host
	Events  *event.Log
	Keys    *secret.Keyring
	// Repeats passes a second Ctrl-C on to the tools.
	Repeats *proc.Repeats
	// Env is the environment that each tool starts from.
	Env []string
	// Home is the project's .corbel folder.
	Home Home
	// Command names what the user ran, for the history and for locks.
	Command string
	// Parallel is how many stacks are worked on at once.
	Parallel int
	// LockTimeout is how long to wait for a stack that another corbel holds.
	LockTimeout time.Duration

	once    sync.Once
	scanner *source.Scanner
	// scratch is the lock on this command's own temporary folder.
	scratch     *lock.Lock
	scratchName string
	err         error
}

// Ledger is what the lifecycle needs of a *ledger.Ledger, which on a server is in
// another process.
type Ledger interface {
	ledger.Files
	Records(ctx context.Context) ([]*ledger.Record, error)
	Record(ctx context.Context, id string) (*ledger.Record, error)
	Outputs(ctx context.Context, id string) (cty.Value, error)
	AllOutputs(ctx context.Context) (map[string]func() (cty.Value, error), error)
	Stack(ctx context.Context, id string) (*engine.Stack, error)
	Put(ctx context.Context, r *ledger.Record, st *engine.Stack, outputs cty.Value) error
	Delete(ctx context.Context, id string) error
	Memory(id string) engine.Memory
	Lock(ctx context.Context, id string, holder lock.Holder) (ledger.Lock, error)
}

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

// Going reports whether a run of the history that was begun from this folder still
// has its process.
func (h Home) Going(runID string) bool {
	_, held := errors.AsType[*lock.HeldError](h.locks().IfFree(goingLock(runID), func() {}))
	return held
}

func goingLock(runID string) string { return "going." + runID }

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
func (h Home) Reserve(ctx context.Context, name string, patience time.Duration) (dir string, held ledger.Lock, err error) {
	if err := h.Make(); err != nil {
		return "", nil, err
	}
	c, err := retryWhileHeld(ctx, patience, func() (*claim, error) {
		local, err := h.locks().Acquire(name, lock.Me("job"))
		return &claim{local: local, temp: h.temp(name)}, err
	})
	if err != nil {
		return "", nil, err
	}
	if err := errors.Join(os.RemoveAll(c.temp), os.MkdirAll(c.temp, 0o700)); err != nil {
		c.Release()
		return "", nil, err
	}
	return c.temp, c, nil
}

func (r *Runner) start() error {
	r.once.Do(func() {
		r.scanner = &source.Scanner{Root: r.Project.Config.Root}
		if r.err = r.Home.Make(); r.err == nil {
			r.sweep()
			r.scratchName = "run." + rand.Text()
			r.scratch, r.err = r.Home.locks().Acquire(r.scratchName, lock.Me(r.Command))
		}
	})
	return r.err
}

// Close removes the command's temporary files.
func (r *Runner) Close() error {
	if r.scratch == nil {
		return nil
	}
	defer r.scratch.Release()
	return os.RemoveAll(r.Home.temp(r.scratchName))
}

func (r *Runner) secrets() *secret.Scrubber { return r.Project.Options().Secrets }

// claim is a held lock with its temporary folder. It is a proc.Guard.
type claim struct {
	local  *lock.Lock
	shared ledger.Lock
	temp   string
}

// lockStack takes the lock that every change to a stack, and every plan, needs.
func (r *Runner) lockStack(ctx context.Context, id string) (*claim, error) {
	return retryWhileHeld(ctx, r.LockTimeout, func() (*claim, error) {
		c, err := r.lockLocally(r.slug(id))
		if err != nil {
			return nil, err
		}
		if c.shared, err = r.Ledger.Lock(ctx, id, lock.Me(r.Command)); err != nil {
			c.Release()
			return nil, err
		}
		return c, nil
	})
}

func (r *Runner) lockLocally(name string) (*claim, error) {
	local, err := r.Home.locks().Acquire(name, lock.Me(r.Command))
	if err != nil {
		return nil, err
	}
	c := &claim{local: local, temp: r.Home.temp(name)}
	if err := r.clearTemp(name); err != nil {
		local.Release()
		return nil, err
	}
	return c, nil
}

func retryWhileHeld(ctx context.Context, patience time.Duration, take func() (*claim, error)) (*claim, error) {
	for deadline := time.Now().Add(patience); ; {
		c, err := take()
		if _, held := errors.AsType[*lock.HeldError](err); !held || time.Now().After(deadline) {
			return c, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (c *claim) Inherit() []*os.File {
	if c.shared == nil {
		return c.local.Inherit()
	}
	return append(c.local.Inherit(), c.shared.Inherit()...)
}

func (c *claim) Started(pid int, name string) {
	if c.local.Started(pid, name); c.shared != nil {
		c.shared.Started(pid, name)
	}
}

func (c *claim) Release() {
	_ = os.RemoveAll(c.temp) // what stays is swept by the next run
	if c.shared != nil {
		c.shared.Release()
	}
	c.local.Release()
}
