package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/secret"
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

// accept takes outputs from an engine. Each that is sensitive in any part, or
// that contains a secret of the stack's own, becomes sensitive as a whole.
func (r *Runner) accept(p *prepared, outputs cty.Value, err error) (cty.Value, error) {
	if err != nil || outputs == cty.NilVal {
		return cty.EmptyObjectVal, err
	}
	if !value.IsMap(outputs) {
		return outputs, nil
	}
	if size := len(value.Canonical(outputs)); size > value.MaxOutputBytes {
		return cty.EmptyObjectVal, fmt.Errorf("its outputs take %d MB, and the limit is %d MB; pass on a path instead of the content", size>>20, value.MaxOutputBytes>>20)
	}
	var own secret.Scrubber
	var short []cty.Value
	for _, v := range []cty.Value{p.Stack.Settings.Value, p.Stack.Env.Value, p.Stack.Credentials.Value, outputs} {
		own.AddValue(v)
		short = append(short, shortSecrets(v)...)
	}
	fields := value.Fields(outputs)
	for name, v := range fields {
		if value.IsSensitive(markEqual(own.Mark(v), short)) {
			// Only the secret parts are scrubbed from logs, not all that travels with them.
			r.secrets().AddValue(v)
			fields[name] = v.Mark(value.Sensitive)
		}
	}
	return cty.ObjectVal(fields), nil
}

// shortSecrets returns the sensitive values that are too short to be looked for
// inside other text. A value that equals one is still sensitive.
func shortSecrets(v cty.Value) (found []cty.Value) {
	if !value.IsSensitive(v) {
		return nil
	}
	value.Leaves(v, func(leaf cty.Value) {
		if text, _ := value.Text(leaf); leaf.HasMark(value.Sensitive) && text != "" && len(text) < secret.MinLength {
			found = append(found, value.Plain(leaf))
		}
	})
	return found
}

// markEqual marks each leaf of v that is one of the secrets.
func markEqual(v cty.Value, secrets []cty.Value) cty.Value {
	if len(secrets) == 0 {
		return v
	}
	return value.Map(v, func(leaf cty.Value) cty.Value {
		if slices.ContainsFunc(secrets, value.Plain(leaf).RawEquals) {
			return leaf.Mark(value.Sensitive)
		}
		return leaf
	})
}

// withMarksOf makes each output sensitive that was so when it was recorded.
func withMarksOf(outputs, recorded cty.Value) cty.Value {
	fields := value.Fields(outputs)
	for name, was := range value.Fields(recorded) {
		if v, ok := fields[name]; ok && value.IsSensitive(was) {
			fields[name] = v.Mark(value.Sensitive)
		}
	}
	return cty.ObjectVal(fields)
}

// timeoutError is the cause of a context that a stack's timeout ended.
type timeoutError struct{ after time.Duration }

func (e timeoutError) Error() string { return fmt.Sprintf("timed out after %s", e.after) }

func withTimeout(ctx context.Context, st *engine.Stack) (context.Context, context.CancelFunc) {
	if st.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, st.Timeout, timeoutError{st.Timeout})
}

// limited calls f under the stack's timeout, and says so if that is what ended it.
func limited(ctx context.Context, st *engine.Stack, f func(context.Context) error) error {
	ctx, cancel := withTimeout(ctx, st)
	defer cancel()
	err := f(ctx)
	if timeout, ok := errors.AsType[timeoutError](context.Cause(ctx)); ok && err != nil && !errors.Is(err, timeout) {
		return fmt.Errorf("%w (the stack's timeout): %w", timeout, err)
	}
	return err
}
