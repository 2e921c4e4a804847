package run

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/lock"
)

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
