package run

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// prepareFromLedger prepares a stack as it was last applied. If its files have changed or
// gone, they are restored into the lock's temporary folder.
func (r *Runner) prepareFromLedger(
	ctx context.Context, n *eval.Node, record *ledger.Record, held *heldLock,
) (*prepared, error) {
	st, err := r.Ledger.Stack(ctx, record.ID)
	if err != nil {
		return nil, err
	}
	e := r.Project.Engine(record.Kind)
	if st == nil || e == nil {
		return nil, fmt.Errorf("the ledger has no settings that this corbel can use for this %s stack; "+
			"`corbel forget %s` drops the record", record.Kind, record.Address)
	}
	r.moveToThisCheckout(st)
	if err := r.restoreSource(ctx, st, record, filepath.Join(held.temp, "source")); err != nil {
		return nil, err
	}
	stack := &prepared{
		Result:  &eval.Result{Stack: st},
		node:    n,
		engine:  e,
		session: r.session(st),
		target:  record.Target,
		digest:  record.Digest,
	}
	r.putUnder(held, stack.session)
	if resolver, ok := e.(engine.Resolver); ok {
		if _, err := resolver.Resolve(ctx, stack.session); err != nil {
			return nil, err
		}
	}
	now, err := e.Target(ctx, stack.session)
	if err != nil {
		return nil, err
	}
	if now.Location != record.Target.Location {
		return nil, engine.Held("the stack was applied at %s, but its stored settings now lead to %s; "+
			"use the environment and credentials that it was applied with", record.Target.Location, now.Location)
	}
	return stack, nil
}

// moveToThisCheckout gives a stored stack this checkout's paths and today's credentials.
func (r *Runner) moveToThisCheckout(st *engine.Stack) {
	root := r.Project.Config.Root
	st.Settings = value.Store(source.Rebase(st.Settings.Value, st.Root, root))
	st.Env = value.Store(source.Rebase(st.Env.Value, st.Root, root))
	st.Credentials = value.Store(r.freshCredentials(st.Credentials.Value))
	st.Root = root
	for _, v := range []value.Stored{st.Settings, st.Env, st.Credentials} {
		r.secrets().AddValue(v.Value)
	}
}

// restoreSource writes a stored stack's files under dir, and makes that the stack's root.
func (r *Runner) restoreSource(ctx context.Context, st *engine.Stack, record *ledger.Record, dir string) error {
	checkout := st.Root
	restored, missing, err := ledger.Restore(ctx, r.Ledger, st.Source, dir, filepath.Base(checkout))
	if err != nil {
		return err
	}
	st.Root = restored
	st.Checkout = checkout
	for _, path := range missing {
		link := path.Abs(restored)
		if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
			return err
		}
		if err := os.Symlink(path.Abs(checkout), link); err != nil {
			return err
		}
		r.log(record.Address).Warn("The snapshot lacks " + path.Display() + ", so the file is taken as it is now.")
	}
	return nil
}

// freshCredentials prefers corbel's own environment to stored values, which may
// have expired.
func (r *Runner) freshCredentials(stored cty.Value) cty.Value {
	fields := value.Fields(stored)
	for name := range fields {
		if text := proc.Getenv(r.Env, name); text != "" {
			fields[name] = cty.StringVal(text).Mark(value.Sensitive)
		}
	}
	return cty.ObjectVal(fields)
}
