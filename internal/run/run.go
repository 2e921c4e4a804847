package run

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/graph"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/lock"
	"github.com/corbel-iac/corbel/internal/plan"
)

// Selection is the stacks of a run.
type Selection struct {
	// Stacks are configured stacks or, under Options.Orphans, orphans.
	Stacks []addr.Stack
	// Skipped are those of Stacks that are known to need nothing.
	Skipped map[addr.Stack]bool
}

// Run is one run over a selection: a plan, an apply, or one and then the other.
type Run struct {
	*Runner
	// ID names the run in the history.
	ID string

	opts     plan.Options
	recorder *ledger.Recorder
	going    *lock.Lock
	members  map[addr.Stack]*member
	// order has an edge to each member that must finish first.
	order   *graph.Graph
	records map[string]*ledger.Record
	orphans []*ledger.Record
	// recorded has the records' outputs, under Options.Changed.
	recorded map[string]func() (cty.Value, error)
	reader   *reader
	drift    bool

	// exclusive holds who has each exclusive target, by its location.
	exclusive sync.Map
	// asking lets one question be put at a time.
	asking sync.Mutex
}

// member is one selected stack. It is written in its own turn alone, and read
// by the turns that come after.
type member struct {
	node *eval.Node
	// orphan is set if the stack is no longer configured.
	orphan  *ledger.Record
	skipped bool
	result  event.Result
	entry   plan.Entry
	shown   *event.Plan
	// outputs are predicted in a plan and real after an apply; NilVal means that
	// they have to be read. remembered is true if they are from the ledger, or
	// from an earlier pass.
	outputs    cty.Value
	remembered bool
	// changing names the outputs that the plan will change.
	changing []string
	// changed is true once this run has applied something.
	changed bool
	// discard removes what the plan left outside corbel.
	discard func()
}

// Begin starts a run. It returns the faults that refuse it, and then the run
// still has a Summary.
func (r *Runner) Begin(ctx context.Context, sel Selection, opts plan.Options) (*Run, error) {
	run, err := r.newRun(ctx, opts)
	if err == nil {
		err = run.gather(sel)
	}
	if err != nil {
		return nil, err
	}
	if me := lock.Me(r.Command); r.History != nil {
		if run.recorder, err = r.History.Begin(ctx, r.Command, me.User+"@"+me.Host); err != nil {
			return nil, err
		}
		run.ID = run.recorder.ID
		r.Events.Attach(run.recorder)
		run.going, _ = r.Home.locks().Acquire(goingLock(run.ID), me) // without it the run only looks killed until it ends
	}
	return run, run.preflight(ctx)
}

func (r *Runner) newRun(ctx context.Context, opts plan.Options) (*Run, error) {
	if err := r.start(); err != nil {
		return nil, err
	}
	run := &Run{Runner: r, opts: opts, members: map[addr.Stack]*member{}, records: map[string]*ledger.Record{}, reader: &reader{r: r}}
	if r.Host != nil {
		run.ID = r.Host.Run
	}
	records, err := r.Ledger.Records(ctx)
	for _, record := range records {
		run.records[record.ID] = record
	}
	if run.orphans = r.orphansOf(records); err == nil && opts.Changed {
		run.recorded, err = r.Ledger.AllOutputs(ctx)
	}
	return run, err
}

func (run *Run) gather(sel Selection) error {
	full := run.Project.Graph
	if run.opts.Orphans {
		full = run.orphanGraph()
	}
	for _, a := range sel.Stacks {
		m := &member{node: run.Project.Node(a), skipped: sel.Skipped[a]}
		if run.opts.Orphans {
			i := slices.IndexFunc(run.orphans, func(o *ledger.Record) bool { return run.orphanAddress(o) == a })
			if i < 0 {
				return fmt.Errorf("%s is not an orphan; `corbel status` lists them", a)
			}
			m.orphan = run.orphans[i]
			m.node = &eval.Node{Address: a, ID: m.orphan.ID, Kind: m.orphan.Kind, Pool: m.orphan.Pool}
		} else if m.node == nil {
			return fmt.Errorf("%s is not configured", a)
		}
		if len(run.opts.Targets)+len(run.opts.Replace) > 0 {
			if len(sel.Stacks) > 1 {
				return fmt.Errorf("--target and --replace need exactly one stack, and %d are selected; name it", len(sel.Stacks))
			} else if e := run.Project.Engine(m.node.Kind); e == nil || !e.Schema().Targetable {
				return fmt.Errorf("%s is of the kind %s, which takes no --target or --replace", a, m.node.Kind)
			}
		}
		m.result = event.Result{Address: a.String(), Kind: m.node.Kind}
		run.members[a] = m
	}
	if run.order = full.Only(sel.Stacks); run.opts.Mode == plan.Destroy {
		run.order = run.order.Reversed()
	}
	return nil
}

// pass gives each member its turn, as soon as those before it are done.
func (run *Run) pass(ctx context.Context, phase string, turn func(context.Context, *member) error) {
	run.Events.Emit(event.Event{Type: event.Start, Run: run.ID, Phase: phase, Total: len(run.members)})
	run.order.Walk(run.Parallel, func(a addr.Stack) {
		m := run.members[a]
		m.result = event.Result{Address: m.result.Address, Kind: m.result.Kind}
		var before []event.Result
		for _, upstream := range run.order.Upstreams(a) {
			before = append(before, run.members[upstream].result)
		}
		if m.skipped {
			m.result.Status = plan.Skipped
		} else if result, ok := Unreached(m.result, before, run.drift, ctx.Err() != nil); ok {
			m.result = result
		} else {
			run.attend(ctx, m, turn)
		}
		result := m.result
		run.Events.Emit(event.Event{Type: event.Finished, Stack: result.Address, Result: &result})
	})
}

// attend gives a member its turn, and completes its result.
func (run *Run) attend(ctx context.Context, m *member, turn func(context.Context, *member) error) {
	started := time.Now()
	if err := turn(ctx, m); err != nil {
		m.result.Status, m.result.Error = statusOf(ctx, err), run.secrets().Scrub(Message(err))
	}
	m.result.Seconds = float64(time.Since(started).Milliseconds()) / 1000
}

func (run *Run) phase(m *member, phase string) {
	run.Events.Emit(event.Event{Type: event.Phase, Stack: m.result.Address, Phase: phase})
}

func (run *Run) sorted() []*member {
	order, _ := run.order.Order()
	members := make([]*member, len(order))
	for i, a := range order {
		members[i] = run.members[a]
	}
	return members
}

// Summary returns how the run stands.
func (run *Run) Summary() *event.Summary {
	summary := &event.Summary{Command: run.Command, Orphans: []string{}, Stacks: []event.Result{}}
	for _, m := range run.sorted() {
		summary.Stacks = append(summary.Stacks, m.result)
	}
	for _, orphan := range run.orphans {
		a := run.orphanAddress(orphan)
		if m := run.members[a]; m == nil || m.orphan != orphan || !Removed(run.Command, m.result.Status) {
			summary.Orphans = append(summary.Orphans, a.String())
		}
	}
	return summary
}

// Plans returns the plans of the last pass as they were shown, in order.
func (run *Run) Plans() (plans []*event.Plan) {
	for _, m := range run.sorted() {
		if m.shown != nil {
			plans = append(plans, m.shown)
		}
	}
	return plans
}

// Keep marks the plans as saved, so that End leaves what they need in place.
func (run *Run) Keep() {
	for _, m := range run.members {
		if m.result.Status == plan.Changes {
			m.discard = nil
		}
	}
}

// End discards the plans that were neither applied nor kept, and emits the
// summary as the last event.
func (run *Run) End() (*event.Summary, error) {
	each(run.Parallel, run.sorted(), func(m *member) { m.dropPlan() })
	summary := run.Summary()
	run.Events.Emit(event.Event{Type: event.Ended, Run: run.ID, Summary: summary})
	if run.recorder == nil {
		return summary, nil
	}
	if run.going != nil {
		defer run.going.Release()
	}
	return summary, run.recorder.Close()
}

func (m *member) dropPlan() {
	if m.discard != nil {
		m.discard()
		m.discard = nil
	}
}

// each calls f for all the items, at most parallel at a time.
func each[T any](parallel int, items []T, f func(T)) {
	todo := make(chan T, len(items))
	for _, item := range items {
		todo <- item
	}
	close(todo)
	var group sync.WaitGroup
	for range min(max(1, parallel), len(items)) {
		group.Go(func() {
			for item := range todo {
				f(item)
			}
		})
	}
	group.Wait()
}
