package run

import (
	"context"
	"fmt"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/graph"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// Task is what a turn is for.
type Task string

// The tasks. The first four are the turns of Plan, Drift, ApplyAll and ApplyApproved.
const (
	TaskPlan     Task = "plan"
	TaskDrift    Task = "drift"
	TaskApplyAll Task = "apply"
	TaskApproved Task = "approved"
	// TaskDiscard removes what a plan that will not be applied left outside corbel.
	TaskDiscard Task = "discard"
	// The tasks of an Upkeep.
	TaskPull   Task = "pull"
	TaskPush   Task = "push"
	TaskRepair Task = "repair"
)

// Changes reports whether the task may change infrastructure.
func (t Task) Changes() bool { return t == TaskApplyAll || t == TaskApproved }

// Handoff is what the turns after a stack's need of it.
type Handoff struct {
	Status     plan.Status  `json:"status"`
	Outputs    value.Stored `json:"outputs,omitzero"`
	Remembered bool         `json:"remembered,omitempty"`
	Changing   []string     `json:"changing,omitempty"`
	Changed    bool         `json:"changed,omitempty"`
}

// Step is one turn, to be taken apart from the rest of its run.
type Step struct {
	Task    Task       `json:"task"`
	Address addr.Stack `json:"address"`
	// Before has the stacks whose turns came first.
	Before map[addr.Stack]Handoff `json:"before,omitempty"`
	// Entry is the plan to apply or discard.
	Entry *plan.Entry `json:"entry,omitempty"`
	// Written is that of the Outcome that had the Entry.
	Written []byte `json:"written,omitempty"`
	// Keep is true if a plan may be applied by a later step.
	Keep   bool   `json:"keep,omitempty"`
	Upkeep Upkeep `json:"upkeep,omitzero"`
}

// Outcome is how a Step came out.
type Outcome struct {
	Result  event.Result `json:"result"`
	Handoff Handoff      `json:"handoff"`
	Shown   *event.Plan  `json:"shown,omitempty"`
	// Entry is the plan, if it was kept. Leaves is true if it needs TaskDiscard.
	Entry  *plan.Entry `json:"entry,omitempty"`
	Leaves bool        `json:"leaves,omitempty"`
	// Written is what making the Entry changed in the checkout, for the caller to set.
	Written []byte `json:"written,omitempty"`
	// Asking is true if Entry was planned after the approval, and needs its own.
	Asking bool `json:"asking,omitempty"`
	// Resources is what the tool's state has after an apply, if Listed.
	Resources []engine.Resource `json:"resources,omitempty"`
	Listed    bool              `json:"listed,omitempty"`
	State     []byte            `json:"state,omitempty"`
}

// Failure is the outcome of a step that an error kept from being taken.
func Failure(ctx context.Context, err error, message string) Outcome {
	status := statusOf(ctx, err)
	return Outcome{Result: event.Result{Status: status, Error: message}, Handoff: Handoff{Status: status}}
}

// Resume returns a run that was begun elsewhere, for one Take.
func (r *Runner) Resume(ctx context.Context, o Outline, opts plan.Options) (*Run, error) {
	run, err := r.newRun(ctx, opts)
	if err != nil {
		return nil, err
	}
	run.order = &graph.Graph{}
	for _, s := range o.Stacks {
		m := &member{node: r.Project.Node(s.Address), result: event.Result{Address: s.Address.String(), Kind: s.Kind}}
		if opts.Orphans {
			m.node, m.orphan = &eval.Node{Address: s.Address, ID: s.ID, Kind: s.Kind}, &ledger.Record{ID: s.ID}
		} else if m.node == nil || m.node.ID != s.ID {
			return nil, staleError("the stack " + s.Address.String())
		}
		run.members[s.Address] = m
		run.order.Add(s.Address, s.After...)
	}
	if opts.Orphans {
		run.noteClaims(r.inspect(ctx, func(addr.Stack) bool { return false }, eval.Offline, nil))
	}
	return run, nil
}

// Take takes one turn. A plan made after the approval is applied if it is safe.
func (run *Run) Take(ctx context.Context, s Step) Outcome {
	for a, h := range s.Before {
		m := run.members[a]
		m.result.Status, m.outputs, m.remembered, m.changing, m.changed = h.Status, h.Outputs.Value, h.Remembered, h.Changing, h.Changed
		run.secrets().AddValue(m.outputs)
	}
	m, out := run.members[s.Address], Outcome{}
	run.drift = s.Task == TaskDrift
	run.attend(ctx, m, func(ctx context.Context, m *member) error {
		if s.Task == TaskApproved && s.Entry == nil {
			return engine.Held("its planning was interrupted; plan again")
		} else if s.Task == TaskApproved {
			if err := run.checkStale(ctx, m, s.Entry); err != nil {
				return err
			}
		}
		return run.take(ctx, m, func(t *turn) error {
			err := t.step(ctx, s, &out)
			if s.Task.Changes() {
				t.listResources(ctx, &out)
			}
			return err
		})
	})
	if out.Asking {
		m.result.Status, m.result.Error = plan.Changes, ""
	}
	if s.Keep || out.Asking {
		entry := m.fileEntry()
		out.Entry, out.Leaves = &entry, m.discard != nil && m.result.Status == plan.Changes
	}
	if !out.Leaves {
		m.dropPlan()
	}
	out.Result, out.Shown = m.result, m.shown
	out.Handoff = Handoff{m.result.Status, value.Store(m.outputs), m.remembered, m.changing, m.changed}
	return out
}

func (t *turn) step(ctx context.Context, s Step, out *Outcome) (err error) {
	switch s.Task {
	case TaskPlan, TaskDrift:
		_, err = t.plan(ctx)
	case TaskApplyAll:
		err = t.planAndApply(ctx)
	case TaskApproved:
		err = t.applyApproved(ctx, s.Entry, false, func(_ context.Context, p *plan.Plan, _ *event.Plan) error {
			if out.Asking = !p.Safe(); out.Asking {
				t.discardReplaced(ctx, s.Entry.Plan)
				return engine.Held("its new plan is not approved yet")
			}
			return nil
		})
	case TaskDiscard:
		if t.opts.Mode == plan.Destroy {
			_, err = t.load(ctx, current)
		} else {
			t.p, err = t.prepareAsPlanned(ctx, t.m, s.Entry)
		}
		if err == nil {
			t.noteDiscard(ctx, s.Entry.Plan)
		}
	case TaskPull, TaskPush, TaskRepair:
		out.State, err = t.keepUp(ctx, s.Upkeep)
	default:
		err = fmt.Errorf("this corbel does not know the task %q; upgrade it", s.Task)
	}
	return err
}

// discardReplaced discards an earlier turn's plan, of which no record will be left.
func (t *turn) discardReplaced(ctx context.Context, old *plan.Plan) {
	if current := t.m.discard; old != nil {
		t.noteDiscard(ctx, old)
		t.m.dropPlan()
		t.m.discard = current
	}
}
