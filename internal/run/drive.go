package run

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
)

// Question is what a run asks before it applies something. One of its fields is set.
type Question struct {
	// Summary is set for the first question, which is about the plans of all stacks.
	Summary *event.Summary
	// Later is the plan of one stack, made after that first approval.
	Later *event.Plan
}

// Approver answers a run's questions, one at a time. It must return soon after ctx ends.
type Approver func(ctx context.Context, q Question) Answer

// Answer is the answer to a Question.
type Answer struct {
	Approved bool
	// Unasked, if set, takes the place of the workflow's own for the rest of the run.
	Unasked flow.Allowance
}

// Execute takes the run through a workflow, in this process. The end of ctx stops the
// run, and Execute returns when its running turns have ended. approver may be nil for
// a workflow that asks nothing.
func (run *Run) Execute(ctx context.Context, workflow flow.Workflow, approver Approver) {
	d := &driver{run: run, workflow: workflow, approver: approver}
	d.drive(ctx)
}

// ApplySaved applies the plans of a file. unasked says which later plans go with them.
func (run *Run) ApplySaved(ctx context.Context, f *plan.File, unasked flow.Allowance) {
	for i := range f.Entries {
		run.kept[f.Entries[i].Address] = &keptPlan{entry: &f.Entries[i]}
	}
	run.tracker.noteSavedPlan(f.ID())
	run.scope.saved = run.scope.newSavedPlan(ctx, f)
	run.Execute(ctx, flow.Saved(unasked), nil)
}

// driver carries out a flow.Machine's actions with goroutines. Only the goroutine
// that calls drive uses its fields; the others report to that one over the channels.
type driver struct {
	run      *Run
	workflow flow.Workflow
	approver Approver
	machine  *flow.Machine
	pass     pass
	early    earlyPlans

	// queue has the turns that wait for one of the Parallel places.
	queue   []flow.Queue
	running int
	// paused has the stacks that keep their places while they wait for an answer, so that
	// a question is not buried under the plans of other stacks.
	paused map[addr.Stack]bool
	ended  bool

	finished chan finishedTurn
	answers  chan Answer
	asking   sync.WaitGroup
}

// pass is what the turns of one pass share.
type pass struct {
	reader   *reader
	handoffs map[addr.Stack]Handoff
	// stale says why each stack's approved plan is refused, if it is.
	stale map[addr.Stack]error
	// partlyPlanned is that of each Step.
	partlyPlanned bool
	// resting is empty in any pass but the first.
	resting restingStacks
}

type finishedTurn struct {
	address  addr.Stack
	outcome  Outcome
	leftover leftover
	later    *planned
}

func (d *driver) drive(ctx context.Context) {
	d.machine = flow.New(d.workflow, d.run.schedule.Stacks)
	d.paused = map[addr.Stack]bool{}
	d.finished = make(chan finishedTurn)
	d.answers = make(chan Answer, 1)
	defer d.asking.Wait()

	interrupt := ctx.Done()
	// The machine must hear of a stop before it hears of anything that the stop caused.
	noticeStop := func() {
		if interrupt != nil && ctx.Err() != nil {
			interrupt = nil
			d.perform(ctx, d.machine.Stop())
		}
	}
	d.perform(ctx, d.machine.Begin())
	for noticeStop(); !d.ended; noticeStop() {
		d.startTurns(ctx)
		select {
		case <-interrupt:
		case early := <-d.early.ended:
			d.early.noteEnded(early)
		case turn := <-d.finished:
			noticeStop()
			d.perform(ctx, d.finish(turn))
		case answer := <-d.answers:
			noticeStop()
			d.workflow.Unasked = cmp.Or(answer.Unasked, d.workflow.Unasked)
			d.perform(ctx, d.machine.Answer(answer.Approved))
		}
	}
}

func (d *driver) perform(ctx context.Context, actions []flow.Action) {
	for _, action := range actions {
		d.run.tracker.note(action)
		switch action := action.(type) {
		case flow.BeginPass:
			d.beginPass(ctx, action)
		case flow.Queue:
			d.enqueue(action)
		case flow.Pause:
			if d.workflow.Others == flow.AskAtOnce {
				d.paused[action.Address] = true
			}
		case flow.Settle:
			delete(d.paused, action.Address)
			d.early.noteSettled(action.Address)
			d.announce(action)
		case flow.Ask:
			d.early.end()
			d.ask(ctx, action)
		case flow.End:
			d.early.end()
			d.ended = true
		}
	}
}

func (d *driver) beginPass(ctx context.Context, action flow.BeginPass) {
	s := d.run.scope
	d.early.end()
	d.pass = pass{reader: newReader(s.runner), handoffs: map[addr.Stack]Handoff{}, resting: d.run.resting}
	d.run.resting = nil
	d.early = s.newEarlyPlans(action.Task, &d.pass)
	if action.Task.Traits().Applies {
		s.runner.guard = s.runner.newCheckoutGuard(ctx, action.Task == flow.ApplyApproved)
	}
	if action.Task == flow.ApplyApproved {
		// All stacks share one checkout here, and an apply may write a file that a later
		// stack counts as its source. So every plan is checked before any is applied.
		d.pass.stale = d.run.findStalePlans(ctx)
		d.pass.partlyPlanned = slices.ContainsFunc(d.run.tracker.snapshot().Turns, func(turn flow.Turn) bool {
			return flow.KeepsResult(turn.Result.Status)
		})
	}
	s.runner.Events.Emit(action.StartEvent(s.id, s.options.Mode, len(d.run.schedule.Stacks)))
}

func (d *driver) enqueue(action flow.Queue) {
	d.early.noteDue(action.Address)
	if d.paused[action.Address] || d.early.has(action.Address) {
		delete(d.paused, action.Address)
		d.queue = slices.Insert(d.queue, 0, action)
	} else {
		d.queue = append(d.queue, action)
	}
}

func (d *driver) announce(action flow.Settle) {
	if action.Cause == flow.NotApproved {
		return // the stack's result in this pass is out already, and the summary follows
	}
	result := d.run.tracker.result(action.Address)
	d.run.scope.runner.Events.Emit(event.Event{Type: event.Finished, Stack: result.Address, Result: &result})
}

func (d *driver) ask(ctx context.Context, action flow.Ask) {
	var q Question
	if action.Stack.IsZero() {
		q.Summary = d.run.Summary()
	} else {
		q.Later = d.run.kept[action.Stack].shown
	}
	d.asking.Go(func() { d.answers <- d.approver(ctx, q) })
}

// startTurns gives the free places to turns. Early plans get those that no turn wants, and
// give them up to one that does.
func (d *driver) startTurns(ctx context.Context) {
	for len(d.queue) > 0 && (min(d.placesForTurns(), d.places()) > 0 || d.early.hasPlace(d.queue[0].Address)) {
		next := d.queue[0]
		d.queue = d.queue[1:]
		if d.machine.Start(next.Address) {
			d.startTurn(ctx, next)
		}
	}
	wanted := 0
	for _, waiting := range d.queue[:min(len(d.queue), max(0, d.placesForTurns()))] {
		if d.early.needsRoom(waiting.Address) {
			wanted++
		}
	}
	d.early.makeRoom(wanted)
	for len(d.queue) == 0 && d.places() > 0 && ctx.Err() == nil {
		if !d.early.startNext(ctx) {
			break
		}
	}
}

// placesForTurns is how many more turns could run if there were no early plans.
func (d *driver) placesForTurns() int {
	return max(1, d.run.scope.runner.Parallel) - d.running - len(d.paused)
}

// places is how many more turns and early plans, taken together, can run.
func (d *driver) places() int {
	r := d.run.scope.runner
	return max(1, r.Parallel, r.Early) - d.running - len(d.paused) - len(d.early.underWay)
}

func (d *driver) startTurn(ctx context.Context, queued flow.Queue) {
	a := queued.Address
	step := Step{
		Task:          queued.Task,
		Address:       a,
		Before:        map[addr.Stack]Handoff{},
		Unasked:       d.workflow.Unasked,
		Saved:         d.workflow.First == flow.ApplyApproved,
		PartlyPlanned: d.pass.partlyPlanned,
	}
	for _, earlier := range queued.After {
		step.Before[earlier] = d.pass.handoffs[earlier]
	}
	kept := cmp.Or(d.run.kept[a], &keptPlan{})
	step.Entry = kept.entry
	t := d.run.scope.newTurn(step, d.pass.reader, kept.leftover)
	t.later = kept.later
	t.planner.resting = d.pass.resting.take(a)
	t.useEarly(d.early.handOver(a))
	var secondsPlanning float64
	if kept.later != nil {
		secondsPlanning = d.run.tracker.result(a).Seconds
	}
	stale := d.pass.stale[a]
	d.running++
	d.run.tracker.turnStarted(a)
	go func() {
		outcome := t.takeUnless(ctx, stale)
		outcome.Result.Seconds = math.Round(1000*(outcome.Result.Seconds+secondsPlanning)) / 1000
		d.finished <- finishedTurn{address: a, outcome: outcome, leftover: *t.leftover, later: t.later}
	}()
}

func (d *driver) finish(turn finishedTurn) []flow.Action {
	d.running--
	d.pass.handoffs[turn.address] = turn.outcome.Handoff
	d.run.keep(turn)
	d.run.tracker.turnEnded(turn.address, turn.outcome.Result)
	report := turn.outcome.Report()
	if report.Result.Status == plan.Held && d.pass.stale[turn.address] != nil {
		report.Refused = d.run.heldWith(turn.address)
	}
	return d.machine.Finish(turn.address, report)
}
