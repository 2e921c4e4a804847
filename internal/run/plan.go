package run

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// planner is the second stage of a turn. It has the stack's engine make a plan, or
// finds that the stack can be skipped or must be deferred.
type planner struct {
	runner    *Runner
	options   plan.Options
	upstreams upstreams
	loader    loader
	checker   checker
	lock      *stackLock
	leftover  *leftover
	// guess is nil unless early plans wait to hear what the stack's outputs are now.
	guess *guess
	// resting is the stack as it was loaded before the run, if it is at rest.
	resting *prepared
}

// planned is what planning found. Along with an error, it has what was found before that.
type planned struct {
	// stack is nil if the stack could not be loaded.
	stack *prepared
	// status is Skipped, Deferred, Unchanged or Changes.
	status plan.Status
	// basis has the fields of the stored plan that say what it was made from.
	basis plan.Entry

	// plan is nil if the stack was skipped or deferred.
	plan *plan.Plan
	// shown is the plan as it was emitted, and nil if it was not.
	shown *event.Plan
	// changes and drift are the plan's, in the brief form that a result has.
	changes, drift []event.Change
	// driftUnknown is that of the event.Result.
	driftUnknown bool
	// retiredSecrets are those of earlier applies, which the tool's state may still have.
	retiredSecrets []string

	// outputs are the stack's as they will be after the apply, and changing names those
	// that differ from today's. outputs is cty.NilVal for a stack that was skipped.
	outputs  cty.Value
	changing []string
	// fromEarlierPass is true if the plan, and so its outputs, were not made in this turn.
	fromEarlierPass bool

	// waitingFor names what a deferred stack waits for. deferredBecause is the error of
	// its plan, if it was deferred for that.
	waitingFor      []string
	deferredBecause string
	// ranHooks is true of a deferred stack whose before_plan hooks have had their turn, and
	// emptyPlan is the plan of one that was deferred because that plan found nothing to do.
	ranHooks  bool
	emptyPlan *plan.Plan
	// preview is nil unless the stack is deferred and was previewed.
	preview *previewed
	// affects names the stacks outside the run that read an output which this one changes.
	affects []string
}

// plan loads the stack and plans it, unless --changed lets it be skipped.
func (p planner) plan(ctx context.Context) (planned, error) {
	if p.resting != nil {
		return p.skipped(p.resting), nil
	}
	stack, err := p.loader.load(ctx, anyOutputs)
	if err != nil {
		return p.deferIfPending(ctx, stack, err)
	}
	if canSkip(p.options, stack, p.lock.record, p.upstreams) {
		return p.skipped(stack), nil
	}
	if p.options.Changed && stack.isOpaque() && isAsApplied(stack, p.lock.record, p.upstreams) {
		stack.session.Warnf("%s", notSkipped(stack.Opaque))
	}
	if stack.usesRemembered {
		stack, err = p.loader.load(ctx, usableOutputs)
		if err != nil {
			return planned{stack: stack}, err
		}
	}
	return p.planLoaded(ctx, stack)
}

// planForApply plans, and plans again if that used outputs from the ledger which the
// tools no longer give.
func (p planner) planForApply(ctx context.Context) (planned, error) {
	first, err := p.plan(ctx)
	if err != nil || first.status != plan.Changes || !first.stack.usesRemembered {
		return first, err
	}
	current, err := p.loader.load(ctx, currentOutputs)
	if err != nil {
		return first, err
	}
	if len(first.stack.digest.Differences(current.digest)) == 0 {
		first.stack = current // its credentials are the fresher ones
		return first, nil
	}
	current.session.Warnf("An output that the stack reads is no longer what the ledger has, so it is planned again.")
	return p.planLoaded(ctx, current)
}

// canSkip reports whether --changed lets a stack go unplanned: its latest apply
// succeeded, whole, with the digest that it has now.
func canSkip(options plan.Options, stack *prepared, record *ledger.Record, upstreams upstreams) bool {
	return skipsUnchanged(options) && isAsApplied(stack, record, upstreams) && !stack.isOpaque()
}

func skipsUnchanged(options plan.Options) bool {
	return options.Changed && options.Mode == plan.Apply && len(options.Replace) == 0 && !options.Upgrade
}

func isAsApplied(stack *prepared, record *ledger.Record, upstreams upstreams) bool {
	return stack.Known() && appliedWhole(record) && record.Digest == stack.digest && !upstreams.areNewerThan(record)
}

// isOpaque reports whether the stack reads files that corbel cannot tell, and has no watch to say which.
func (p *prepared) isOpaque() bool { return p.Opaque != "" && !p.Watches }

func notSkipped(place string) string {
	return "The stack is not skipped, because corbel cannot tell which files are read at " + place + ". " +
		"List them in watch, or write watch = [] if there are none, and it can be skipped."
}

// planLoaded plans a stack, shows the plan, and lets the hooks and the checks have their say.
func (p planner) planLoaded(ctx context.Context, stack *prepared) (planned, error) {
	result, err := p.draft(ctx, stack, requestFor(p.options))
	if err != nil || result.plan == nil {
		return result, err
	}
	if !result.stack.Known() {
		return result, nil // the empty plan of planUnreachableDestroy, which needs no review
	}
	record := p.lock.record
	owesHooks := record != nil && len(record.Owed) > 0
	if owesHooks && p.options.Mode == plan.Apply && !result.plan.HasWork() {
		result.status = plan.Changes
		result.plan.Notes = append(result.plan.Notes,
			"the hooks that did not succeed after its last apply will run again")
	}
	if p.options.Mode == plan.Apply && result.plan.HasWork() {
		var notes []string
		result.affects, notes = p.checker.unselectedReaders(changeOfOutputs(result.plan.PriorOutputs.Value, result.outputs))
		result.plan.Notes = append(result.plan.Notes, notes...)
	}
	result.shown, err = p.present(ctx, result)
	if err != nil {
		return result, err
	}
	return result, p.checker.checkPlan(ctx, result.stack, record, result.plan)
}

func requestFor(options plan.Options) engine.Request {
	return engine.Request{
		Mode:         options.Mode,
		Targets:      options.Targets,
		Replace:      options.Replace,
		NoRefresh:    options.NoRefresh,
		Upgrade:      options.Upgrade,
		RetryUnknown: options.RetryUnknown,
		CreateNew:    options.CreateNew,
	}
}

// present emits a plan, and runs the hooks that are given it.
func (p planner) present(ctx context.Context, result planned) (*event.Plan, error) {
	shown := p.runner.show(result.stack, result.plan)
	_, err := p.runner.runHooks(ctx, result.stack, hookRun{event: "after_plan", plan: shown, made: result.plan})
	return shown, err
}

// draft locks the stack and gets its engine's plan, or defers the stack.
func (p planner) draft(ctx context.Context, stack *prepared, request engine.Request) (planned, error) {
	if !stack.Known() && p.options.Mode == plan.Destroy {
		return p.planUnreachableDestroy(ctx, stack)
	}
	if !stack.Known() {
		return p.deferred(stack, stack.seen.unknown(stack.node.Edges)), nil
	}
	announce := sync.OnceFunc(func() { p.runner.announcePhase(stack, "plan") })
	p.lock.early.confirm(stack, announce)
	if err := p.lock.acquireFor(ctx, stack); err != nil {
		return planned{stack: stack}, err
	}
	if err := p.checker.checkPlace(stack, p.lock.record); err != nil {
		return planned{stack: stack}, err
	}
	p.leftover.discard() // that of the plan which this one replaces
	announce()
	p.checker.warnOfNewBindings(stack, p.lock.record)
	stack, err := p.runBeforePlanHooks(ctx, stack)
	if err != nil {
		return p.deferIfPending(ctx, stack, err)
	}
	retired, err := p.runner.learnOldSecrets(ctx, stack, p.lock.record)
	if err != nil {
		return p.deferIfPending(ctx, stack, err)
	}
	made, memory, err := p.callEngine(ctx, stack, request)
	if err != nil {
		result, err := p.deferIfPending(ctx, stack, err)
		result.ranHooks = true
		return result, err
	}
	if waiting := p.upstreams.changingOutputs(made.ReadsOthers); len(waiting) > 0 && !made.HasWork() {
		result := p.deferred(stack, waiting)
		result.emptyPlan = made
		return result, nil
	}
	result, err := p.runner.acceptPlan(stack, made)
	result.retiredSecrets = retired
	result.basis = p.basisOf(stack)
	result.basis.Memory = memory
	return result, err
}

// runBeforePlanHooks returns the stack as it is after the hooks, which may have built
// something that is part of its source. With an error it returns the stack as it was.
func (p planner) runBeforePlanHooks(ctx context.Context, stack *prepared) (*prepared, error) {
	ran, err := p.runner.runHooks(ctx, stack, hookRun{event: "before_plan"})
	if err != nil || !ran || stack.isRestored() {
		return stack, err
	}
	again, err := p.runner.prepare(ctx, stack.node, stack.seen, stack.Stack.Pins)
	if err != nil {
		return stack, err
	}
	again.usesRemembered = stack.usesRemembered
	p.lock.cover(again)
	return again, nil
}

// callEngine returns the engine's plan, and the sum of the memory that it was made from.
func (p planner) callEngine(ctx context.Context, stack *prepared, request engine.Request) (*plan.Plan, string, error) {
	defer p.runner.guard.working(stack, nil)()
	made, err := p.enginePlan(ctx, stack, request)
	if err != nil {
		return nil, "", err
	}
	*p.leftover = p.runner.leftoverOf(ctx, stack, made)
	if err := p.runner.rescanGenerated(stack); err != nil {
		return nil, "", err
	}
	memory, err := memorySum(ctx, stack, made)
	return made, memory, err
}

// enginePlan asks the engine, unless an early plan has asked it the same already.
func (p planner) enginePlan(ctx context.Context, stack *prepared, request engine.Request) (made *plan.Plan, err error) {
	if p.lock.early.serves(p.lock.record) {
		return p.lock.early.take()
	}
	if p.guess.isOpen() {
		stack.session.Peek = func(outputs cty.Value) { p.guess.settleWith(p.runner, stack, outputs) }
	}
	err = withinTimeout(ctx, stack.Stack, func(ctx context.Context) (err error) {
		made, err = stack.engine.Plan(ctx, stack.session, request)
		return err
	})
	return made, err
}

// basisOf records what a stack's plan is made from, so that staleness can be told later.
func (p planner) basisOf(stack *prepared) plan.Entry {
	basis := plan.Entry{
		Record: p.lock.record.Stamp(),
		Digest: stack.digest,
		Pins:   stack.Stack.Pins,
		Seen:   map[addr.Stack]value.Stored{},
	}
	for a, outputs := range stack.seen {
		basis.Seen[a] = value.Store(outputs)
	}
	return basis
}

func (p planner) skipped(stack *prepared) planned {
	return planned{stack: stack, status: plan.Skipped, basis: p.basisOf(stack)}
}

func (p planner) deferred(stack *prepared, waitingFor []string) planned {
	return planned{
		stack:      stack,
		status:     plan.Deferred,
		basis:      p.basisOf(stack),
		outputs:    cty.DynamicVal,
		waitingFor: waitingFor,
	}
}

// deferIfPending turns a failure into a deferral if an upstream has yet to make what
// the plan may have been looking for.
func (p planner) deferIfPending(ctx context.Context, stack *prepared, err error) (planned, error) {
	pending := p.upstreams.pending()
	if stack == nil || len(pending) == 0 || !mayPassOnceApplied(ctx, err) {
		return planned{stack: stack}, err
	}
	result := p.deferred(stack, pending)
	result.deferredBecause = p.runner.describe(err)
	return result, nil
}

// mayPassOnceApplied reports whether an upstream's apply could cure a plan's error.
func mayPassOnceApplied(ctx context.Context, err error) bool {
	_, timedOut := errors.AsType[timeoutError](err)
	_, hookFailed := errors.AsType[*hookError](err)
	return !timedOut && !hookFailed && statusOf(ctx, err) == plan.Failed
}

// planUnreachableDestroy handles a stack that has no record and whose upstream is not
// applied. Almost always the stack was never applied either.
func (p planner) planUnreachableDestroy(ctx context.Context, stack *prepared) (planned, error) {
	_, err := p.loader.reader.read(ctx, stack.node.Address)
	if err == nil {
		err = fmt.Errorf("the stack has been applied, but %v cannot be read and the ledger has no record of "+
			"its settings; apply what it reads, and then destroy both", stack.seen.unknown(stack.node.Edges))
	}
	if !errors.Is(err, engine.ErrNotApplied) {
		return planned{stack: stack}, err
	}
	result, err := p.runner.acceptPlan(stack, &plan.Plan{Mode: plan.Destroy})
	result.basis = p.basisOf(stack)
	return result, err
}

// acceptPlan takes a plan from an engine, and marks its outputs for passing on.
func (r *Runner) acceptPlan(stack *prepared, p *plan.Plan) (planned, error) {
	outputs, err := r.acceptOutputs(stack, p.Outputs.Value)
	if err != nil {
		return planned{stack: stack}, err
	}
	p.Outputs = value.Store(outputs)
	result := planned{stack: stack, status: plan.Unchanged, plan: p, outputs: outputs, changes: r.brief(p.Changes)}
	if !p.PriorOutputs.IsZero() {
		prior, _ := r.acceptOutputs(stack, p.PriorOutputs.Value) // too large a one counts as empty
		p.PriorOutputs = value.Store(prior)
	}
	if p.HasWork() {
		result.status = plan.Changes
		result.changing = changedOutputs(p)
	}
	return result, nil
}

// changedOutputs names the outputs that a plan changes, if its engine knows the old ones.
func changedOutputs(p *plan.Plan) (names []string) {
	if p.PriorOutputs.IsZero() {
		return nil
	}
	was := value.Fields(p.PriorOutputs.Value)
	for _, name := range value.Keys(p.Outputs.Value) {
		if !value.Same(p.Outputs.GetAttr(name), was[name]) {
			names = append(names, name)
		}
	}
	return names
}
