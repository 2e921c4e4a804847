package run

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/value"
)

// readPatience is how long to wait for another corbel that is reading the same
// stack's outputs.
const readPatience = time.Hour

// reader gets stacks' current outputs from their tools, each once.
type reader struct {
	r     *Runner
	reads sync.Map // of addr.Stack to func() (cty.Value, error)
}

// NotAppliedError is engine.ErrNotApplied for a named stack.
type NotAppliedError struct {
	Stack addr.Stack
	// Recorded is true if the ledger says otherwise.
	Recorded bool
}

func (e *NotAppliedError) Error() string {
	if e.Recorded {
		return fmt.Sprintf("%s was applied once, but there is nothing where it now points (`corbel plan /%[1]s` says more)", e.Stack)
	}
	return e.Stack.String() + " has never been applied"
}

func (e *NotAppliedError) Unwrap() error { return engine.ErrNotApplied }

func (rd *reader) read(ctx context.Context, a addr.Stack) (cty.Value, error) {
	once, _ := rd.reads.LoadOrStore(a, sync.OnceValues(func() (cty.Value, error) {
		outputs, err := rd.fromTool(ctx, rd.r.Project.Node(a))
		if errors.Is(err, engine.ErrNotApplied) {
			return rd.unapplied(ctx, a)
		} else if err != nil {
			err = fmt.Errorf("cannot read the outputs of %s: %s", a, Message(err))
		}
		return outputs, err
	}))
	return once.(func() (cty.Value, error))()
}

// unapplied tells a stack that was never applied from one that was, but made
// nothing and has only null outputs, and so left its tool no state.
func (rd *reader) unapplied(ctx context.Context, a addr.Stack) (cty.Value, error) {
	recorded, err := rd.r.Ledger.Outputs(ctx, rd.r.Project.Node(a).ID)
	fields := value.Fields(recorded)
	empty := len(fields) > 0
	for _, v := range fields {
		empty = empty && v.IsNull()
	}
	if err != nil || empty {
		return recorded, err
	}
	return cty.NilVal, &NotAppliedError{a, recorded != cty.NilVal}
}

// upstreams reads all that a stack reads.
func (rd *reader) upstreams(ctx context.Context, n *eval.Node) (upstreams, error) {
	seen := upstreams{}
	var errs error
	for _, e := range n.Edges {
		if !e.Reads() {
			continue
		}
		if outputs, err := rd.read(ctx, e.Upstream); err == nil {
			seen[e.Upstream] = outputs
		} else if errs == nil || errors.Is(errs, engine.ErrNotApplied) {
			errs = err
		}
	}
	return seen, errs
}

// fromTool goes further upstream only if it must: to find where the stack lives,
// or to learn which outputs carry a secret when the ledger cannot say.
func (rd *reader) fromTool(ctx context.Context, n *eval.Node) (cty.Value, error) {
	r := rd.r
	if outputs, ok, err := r.recordedElsewhere(ctx, n); ok {
		return outputs, err
	}
	p, outputs, err := rd.try(ctx, n, nil)
	if p != nil && p.Known() || err != nil && !errors.Is(err, engine.ErrNotKnown) {
		return r.accept(p, outputs, err)
	}
	recorded, ledgerErr := r.Ledger.Outputs(ctx, n.ID)
	if ledgerErr != nil {
		return cty.NilVal, ledgerErr
	}
	if err == nil && recorded != cty.NilVal && value.Same(recorded, outputs) {
		return r.accept(p, withMarksOf(outputs, recorded), nil)
	}
	seen, upstreamErr := rd.upstreams(ctx, n)
	if upstreamErr != nil && (err != nil || !errors.Is(upstreamErr, engine.ErrNotApplied)) {
		return cty.NilVal, upstreamErr
	}
	if err == nil {
		p, err = r.resolve(ctx, n, seen, nil, eval.Full)
	} else {
		p, outputs, err = rd.try(ctx, n, seen)
	}
	return r.accept(p, outputs, err)
}

func (rd *reader) try(ctx context.Context, n *eval.Node, seen upstreams) (*prepared, cty.Value, error) {
	r := rd.r
	p, err := r.resolve(ctx, n, seen, nil, eval.Full)
	if err != nil {
		return nil, cty.NilVal, err
	}
	if !value.Known(p.Stack.Env.Value) || !value.Known(p.Stack.Credentials.Value) {
		return p, cty.NilVal, engine.ErrNotKnown
	}
	// A lock and a work folder of its own: a read must not fail, or be failed
	// by, a run on that stack.
	c, err := retryWhileHeld(ctx, readPatience, func() (*claim, error) { return r.lockLocally("read." + r.slug(n.ID)) })
	if err != nil {
		return nil, cty.NilVal, err
	}
	defer c.Release()
	r.under(c, p.session)
	ctx, cancel := withTimeout(ctx, p.Stack)
	defer cancel()
	outputs, err := p.engine.Outputs(ctx, p.session)
	return p, outputs, err
}
