package run

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/lock"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
)

// scope is what every turn of a run shares. Apart from the places, the doubter and
// the mutex, nothing in it changes once the turns have begun.
type scope struct {
	runner  *Runner
	id      string
	options plan.Options
	// nodes has the selected stacks. Under Options.Orphans they are made from records.
	nodes map[addr.Stack]*eval.Node
	// members has the same stacks, in the order of their turns.
	members []flow.Member
	// activeIDs has the ids of the selected stacks that are not skipped.
	activeIDs map[string]bool
	recorded  *recorded
	places    *places
	doubter   *doubter
	// planHooks has the stacks with a hook that runs when they are planned.
	planHooks map[addr.Stack]bool
	// saved is nil unless the run applies a file that may be resumed.
	saved *savedPlan
	// lookingAhead is held by the one turn that is previewing its dependants.
	lookingAhead sync.Mutex
}

func (r *Runner) newScope(ctx context.Context, options plan.Options) (*scope, error) {
	if err := r.start(); err != nil {
		return nil, err
	}
	recorded, err := r.readRecorded(ctx, options.Changed)
	if err != nil {
		return nil, err
	}
	s := &scope{
		runner:    r,
		options:   options,
		nodes:     map[addr.Stack]*eval.Node{},
		activeIDs: map[string]bool{},
		recorded:  recorded,
		places:    &places{host: r.Host},
		doubter:   &doubter{runner: r, recorded: recorded, reader: newReader(r)},
	}
	if r.Host != nil {
		s.id = r.Host.Run
	}
	return s, nil
}

// include makes the stacks of a schedule the run's own.
func (s *scope) include(schedule flow.Schedule) error {
	s.members = schedule.Stacks
	for _, member := range schedule.Stacks {
		s.activeIDs[member.ID] = !member.Skip
		node := s.runner.Project.Node(member.Address)
		if s.options.Orphans {
			node = &eval.Node{Address: member.Address, ID: member.ID, Kind: member.Kind, Pool: member.Pool}
			if record := s.recorded.byID[member.ID]; record != nil {
				node.Labels = record.Labels
			}
		} else if node == nil || node.ID != member.ID {
			if host := s.runner.Host; host != nil && host.OwnCommit {
				continue
			}
			return staleError("the stack " + member.Address.String())
		}
		s.nodes[member.Address] = node
	}
	return nil
}

// Run is a run that this process has begun. Call Execute or ApplySaved once, and then
// End. A server calls neither: it keeps the Schedule, and has its workers Take the turns.
type Run struct {
	scope    *scope
	schedule flow.Schedule
	tracker  *tracker
	// kept has what each stack's latest turn left for later ones.
	kept map[addr.Stack]*keptPlan
	// resting is for the first pass, which takes it.
	resting restingStacks

	// recorder is nil on a server, which keeps the history itself.
	recorder *ledger.Recorder
	// alive is held for as long as the run goes on, so that others can tell it from one
	// that was killed.
	alive *lock.Lock
}

// Begin starts a run. If the configuration has faults that refuse the run, Begin
// returns them along with a Run that still has a Summary and must be ended.
func (r *Runner) Begin(ctx context.Context, sel Selection, options plan.Options) (*Run, error) {
	s, err := r.newScope(ctx, options)
	if err != nil {
		return nil, err
	}
	schedule, err := r.schedule(sel, options, s.recorded)
	if err != nil {
		return nil, err
	}
	schedule.OrphanDetails = s.doubter.describe(ctx)
	if err := s.include(schedule); err != nil {
		return nil, err
	}
	run := &Run{scope: s, schedule: schedule, tracker: newTracker(schedule, options), kept: map[addr.Stack]*keptPlan{}}
	if r.History != nil {
		run.tracker.noteInvocation(r.invocationOf(sel, options))
		if err := run.enterHistory(ctx); err != nil {
			return nil, err
		}
	}
	return run, run.preflight(ctx, sel.saved)
}

func (run *Run) enterHistory(ctx context.Context) (err error) {
	r := run.scope.runner
	me := lock.Me(r.Command)
	run.recorder, err = r.History.Begin(ctx, r.Command, me.User+"@"+me.Host, run.Progress)
	if err != nil {
		return err
	}
	run.scope.id = run.recorder.ID
	r.Events.Attach(run.recorder)
	// Without this lock the run only looks killed until it ends.
	run.alive, _ = r.Home.locks().Acquire(aliveLock(run.ID()), me)
	return nil
}

// schedule puts the selected stacks in the order of their turns.
func (r *Runner) schedule(sel Selection, options plan.Options, recorded *recorded) (flow.Schedule, error) {
	if options.Orphans && sel.saved {
		// An earlier run of the saved plan may have destroyed some.
		sel.Stacks = slices.DeleteFunc(slices.Clone(sel.Stacks), func(a addr.Stack) bool {
			return recorded.orphans.find(a) == nil && r.Project.Node(a) == nil
		})
	}
	members := map[addr.Stack]flow.Member{}
	for _, a := range sel.Stacks {
		member, err := r.member(a, options, recorded)
		if err != nil {
			return flow.Schedule{}, err
		}
		if err := r.checkTargets(member, options, len(sel.Stacks)); err != nil {
			return flow.Schedule{}, err
		}
		member.Skip = member.Skip || sel.Skipped[a]
		members[a] = member
	}
	whole := r.Project.Graph
	if options.Orphans {
		whole = recorded.orphans.graph()
	}
	uses := whole.Only(sel.Stacks)
	graph := uses
	if options.Mode == plan.Destroy {
		graph = uses.Reversed()
	}
	if !options.Orphans {
		graph = r.orderRemovals(uses, graph, sel, recorded)
	}
	schedule := flow.Schedule{
		Orphans:  addr.Strings(slices.Concat(recorded.orphans, recorded.former).addresses()),
		Deferred: flow.Allowance(r.Project.Config.Deferred),
	}
	order, _ := graph.Order() // a project with a cycle is never built
	for _, a := range order {
		member := members[a]
		member.After = graph.Upstreams(a)
		schedule.Stacks = append(schedule.Stacks, member)
	}
	return schedule, nil
}

func (r *Runner) member(a addr.Stack, options plan.Options, recorded *recorded) (flow.Member, error) {
	if options.Orphans {
		record := recorded.orphans.find(a)
		if record == nil {
			return flow.Member{}, fmt.Errorf("%s is not an orphan; `corbel status` lists them", a)
		}
		return flow.Member{Address: a, ID: record.ID, Kind: record.Kind, Pool: record.Pool}, nil
	}
	node := r.Project.Node(a)
	if node == nil {
		return flow.Member{}, fmt.Errorf("%s is not configured", a)
	}
	skip := node.External && options.Mode == plan.Destroy
	return flow.Member{Address: a, ID: node.ID, Kind: node.Kind, Pool: node.Pool, Skip: skip}, nil
}

// checkTargets refuses --target and --replace unless one stack is selected that takes them.
func (r *Runner) checkTargets(member flow.Member, options plan.Options, selected int) error {
	if len(options.Targets)+len(options.Replace) == 0 {
		return nil
	}
	if selected > 1 {
		return fmt.Errorf("--target and --replace need exactly one stack, and %d are selected; name it", selected)
	}
	switch n := r.Project.Node(member.Address); {
	case n == nil || options.Orphans:
	case n.External:
		return fmt.Errorf("%s has external = true, so it takes no --target or --replace", member.Address)
	case n.Removed && len(options.Replace) > 0:
		return fmt.Errorf("%s has removed = true, so nothing in it can be replaced", member.Address)
	}
	e := r.Project.Engine(member.Kind)
	if e != nil && e.Schema().Replaceable {
		if len(options.Targets) > 0 {
			return fmt.Errorf("%s is of the kind %s, which takes no --target", member.Address, member.Kind)
		}
		return nil
	}
	if e == nil || !e.Schema().Targetable {
		return fmt.Errorf("%s is of the kind %s, which takes no --target or --replace", member.Address, member.Kind)
	}
	return nil
}

// ID names the run in the history.
func (run *Run) ID() string { return run.scope.id }

// Schedule returns the run's stacks and their order.
func (run *Run) Schedule() flow.Schedule { return run.schedule }

// Progress returns a copy of how the run stands. Any goroutine may call it.
func (run *Run) Progress() *flow.Progress { return run.tracker.snapshot() }

// Summary returns each stack's latest result.
func (run *Run) Summary() *event.Summary {
	r := run.scope.runner
	summary := run.Progress().Summary(r.Command)
	if r.Host == nil {
		summary.Deployment = r.Project.Options().Deployment
	}
	return summary
}

// End discards the plans that were neither applied nor saved, and emits the summary
// as the last event.
func (run *Run) End() (*event.Summary, error) {
	r := run.scope.runner
	each(r.Parallel, run.schedule.Stacks, func(member flow.Member) {
		if kept := run.kept[member.Address]; kept != nil {
			kept.leftover.discard()
		}
	})
	if run.recorder != nil {
		run.tidy()
	}
	summary := run.Summary()
	r.Events.Emit(event.Event{Type: event.Ended, Run: run.ID(), Summary: summary})
	if run.recorder == nil {
		return summary, nil
	}
	if run.alive != nil {
		defer run.alive.Release()
	}
	return summary, run.recorder.Close()
}
