package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// earlyPlan is a plan that is begun before its stack's turn, from the outputs that the upstreams
// have now. The turn uses it only if it would have asked the engine the very same thing. Until
// then nothing of it is shown or recorded. A turn may call the methods of a nil earlyPlan.
type earlyPlan struct {
	scope *scope
	node  *eval.Node
	// expected gives the outputs that an upstream is expected to have, or cty.NilVal.
	expected func(context.Context, addr.Stack) (cty.Value, error)
	// own is nil unless other early plans need this stack's outputs from its tool.
	own *guess
	log *heldLog

	cancel    context.CancelFunc
	cancelled <-chan struct{}
	// confirmed is closed when the turn finds that the plan is the one that it needs. planned is closed
	// when the tool has ended, and done when a plan that was not confirmed has been cleared away too.
	confirmed, planned, done chan struct{}

	mu sync.Mutex
	// seen is nil until the engine is asked. digest is that of the stack that it is asked about.
	seen   seenOutputs
	digest plan.Digest

	// These may be read once planned is closed.
	record string
	made   *plan.Plan
	err    error
	took   time.Duration

	// isWrong belongs to the driver. It is true once an upstream has turned out otherwise than was expected.
	isWrong bool

	// These belong to the turn. isLive is true if it confirmed the plan while that was being made.
	isConfirmed, isLive bool
	headStart           time.Duration
}

var (
	errNoEarlyPlan = errors.New("the stack cannot be planned early")
	errNoGuess     = fmt.Errorf("%w: an upstream has no outputs", errNoEarlyPlan)
)

// run makes the plan, and calls ended when that is done. It then clears up, unless the plan is confirmed.
func (e *earlyPlan) run(ctx context.Context, ended func()) {
	defer close(e.done)
	var undo func()
	e.made, undo, e.err = e.plan(withoutLog(ctx))
	if ctx.Err() != nil {
		e.made, e.err = nil, errNoEarlyPlan
	}
	close(e.planned)
	ended()
	if undo == nil {
		return
	}
	select {
	case <-e.confirmed:
	case <-ctx.Done():
		if held, err := e.scope.runner.lockLocally(e.scope.runner.slug(e.node.ID)); err == nil {
			defer held.Release()
			undo()
		}
	}
}

func (e *earlyPlan) plan(ctx context.Context) (made *plan.Plan, undo func(), err error) {
	r := e.scope.runner
	current, err := e.begin(ctx)
	if err != nil {
		return nil, nil, errNoEarlyPlan
	}
	seen, err := e.gather(ctx)
	if err != nil {
		return nil, nil, err
	}
	stack, err := r.prepare(ctx, e.node, seen, nil)
	if err != nil || !stack.Known() {
		return nil, nil, errNoEarlyPlan
	}
	if current != cty.NilVal {
		// Only now is it known which of its outputs hold a secret of an upstream's.
		e.own.settleWith(r, stack, current)
	}
	lock := &stackLock{runner: r, id: e.node.ID}
	defer lock.release()
	if lock.acquireFor(ctx, stack) != nil || lock.record != nil && lock.record.Kind != e.node.Kind {
		return nil, nil, errNoEarlyPlan
	}
	// What the tool prints may be shown before the turn has come as far as this.
	if _, err := r.learnOldSecrets(ctx, stack, lock.record); err != nil {
		return nil, nil, errNoEarlyPlan
	}
	e.record = lock.record.Stamp()
	e.mu.Lock()
	e.seen, e.digest = seen, stack.digest
	e.mu.Unlock()

	s := stack.session
	s.Log = event.StackLog{Log: event.NewLog(r.secrets(), e.log), Stack: e.node.Address.String()}
	s.Early = true
	began := time.Now()
	err = withinTimeout(ctx, stack.Stack, func(ctx context.Context) (err error) {
		made, err = stack.engine.Plan(ctx, s, requestFor(e.scope.options))
		return err
	})
	e.took = time.Since(began)
	return made, s.Undo, err
}

// begin asks the engine whether the stack may be planned early. If other early plans wait for the
// stack's outputs, it returns those. It reads them in the stack's own work folder, and before its
// plan, so that the tool is initialised only once and never meets a lock of its own.
func (e *earlyPlan) begin(ctx context.Context) (current cty.Value, err error) {
	r := e.scope.runner
	stack, err := r.resolve(ctx, e.node, nil, nil, eval.Full)
	if err != nil {
		return cty.NilVal, err
	}
	if !stack.engine.(engine.EarlyPlanner).MayPlanEarly(ctx, stack.session) {
		return cty.NilVal, errNoEarlyPlan
	}
	if !e.own.isOpen() || !stack.Stack.EnvironmentKnown() {
		return cty.NilVal, nil
	}
	lock := &stackLock{runner: r, id: e.node.ID}
	defer lock.release()
	if err := lock.acquireFor(ctx, stack); err != nil {
		return cty.NilVal, err
	}
	err = withinTimeout(ctx, stack.Stack, func(ctx context.Context) (err error) {
		current, err = stack.engine.Outputs(ctx, stack.session)
		return err
	})
	if errors.Is(err, engine.ErrNotApplied) {
		e.own.settle(cty.NilVal)
	}
	if err != nil {
		return cty.NilVal, nil //nolint:nilerr // the stack's own plan does not need its outputs
	}
	return current, nil
}

// gather waits for the outputs that the stack is expected to read.
func (e *earlyPlan) gather(ctx context.Context) (seenOutputs, error) {
	seen := seenOutputs{}
	for _, edge := range e.node.Edges {
		if !edge.Reads() {
			continue
		}
		outputs, err := e.expected(ctx, edge.Upstream)
		if err != nil || outputs == cty.NilVal || !outputs.IsKnown() {
			return nil, errNoGuess
		}
		outputs = narrow(outputs, edge)
		if value.Has(outputs, value.Volatile) {
			return nil, errNoEarlyPlan // it will be another by the stack's turn
		}
		seen[edge.Upstream] = outputs
	}
	return seen, nil
}

// compare stops the plan if an upstream has turned out to have other outputs than were expected.
func (e *earlyPlan) compare(edge eval.Edge, outputs cty.Value) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if expected, read := e.seen[edge.Upstream]; read && !value.Identical(expected, narrow(outputs, edge)) {
		e.isWrong = true
		e.cancel()
	}
}

// confirm tells the plan what its turn is about to ask the engine. If that is what the plan asked,
// and its tool is still at work, announce is called and what the tool prints is shown as it comes.
func (e *earlyPlan) confirm(stack *prepared, announce func()) {
	if e == nil {
		return
	}
	e.mu.Lock()
	digest := e.digest
	digest.Generated = stack.digest.Generated // the plan itself may have written those
	e.isConfirmed = e.seen != nil && digest == stack.digest && maps.EqualFunc(e.seen, stack.seen, value.Identical)
	e.mu.Unlock()
	if !e.isConfirmed {
		return
	}
	close(e.confirmed)
	select {
	case <-e.planned:
	case <-e.cancelled: // it was told to make room, and will come to nothing
	default:
		e.isLive = true
		announce()
		e.log.release(e.scope.runner.Events)
	}
}

// end waits for a plan that is confirmed, and discards any other. Its lock is free afterwards.
func (e *earlyPlan) end() {
	if e == nil {
		return
	}
	if !e.isConfirmed {
		e.cancel()
	}
	<-e.done
}

// serves reports whether the plan, which has ended, can stand for one made now. record is the
// stack's, read under the turn's lock. An error counts only if the user has watched it happen:
// one from earlier on may have passed since.
func (e *earlyPlan) serves(record *ledger.Record) bool {
	if e == nil || !e.isConfirmed || errors.Is(e.err, errNoEarlyPlan) || e.record != record.Stamp() {
		return false
	}
	return e.isLive || e.err == nil
}

// take shows what the plan has printed, and hands it over.
func (e *earlyPlan) take() (*plan.Plan, error) {
	e.log.release(e.scope.runner.Events)
	made, err := e.made, e.err
	e.made, e.isConfirmed = nil, false
	e.headStart = e.took
	return made, err
}

// atLeast returns how long a turn took or, if that is more, how long the early plan that it used did.
func (e *earlyPlan) atLeast(took time.Duration) time.Duration {
	if e == nil {
		return took
	}
	return max(took, e.headStart)
}
