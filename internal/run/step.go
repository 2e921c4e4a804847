package run

import (
	"context"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/value"
)

// Step is all that one turn needs from the rest of its run.
type Step struct {
	Task    flow.Task  `json:"task"`
	Address addr.Stack `json:"address"`
	// Before has the stacks whose turns came first in this pass.
	Before map[addr.Stack]Handoff `json:"before,omitempty"`
	// Entry is the plan to apply or discard.
	Entry *plan.Entry `json:"entry,omitempty"`
	// NeedsDiscard is that of the Outcome which gave the Entry.
	NeedsDiscard bool `json:"needs_discard,omitempty"`
	// Saved is true if the Entry was read from a file, and so may be of any age.
	Saved bool `json:"saved,omitempty"`
	// PartlyPlanned is true if a stack of the run has failed or is held. The planning pass may
	// then not have judged every dependant of this one.
	PartlyPlanned bool `json:"partly_planned,omitempty"`
	// Unasked says which later plans the turn may apply without asking.
	Unasked flow.Allowance `json:"unasked,omitempty"`
	// KeepPlan is true if a later step may apply the plan that this one makes.
	KeepPlan bool `json:"keep_plan,omitempty"`
	// KeepShowing is true if the Outcome is to have a Showing.
	KeepShowing bool `json:"keep_showing,omitempty"`
	// StateChange is for the tasks that work on a tool's state.
	StateChange StateRequest `json:"state_change,omitzero"`
}

// Handoff is what the turns after a stack's need to know of it. A server stores it.
type Handoff struct {
	Status plan.Status `json:"status"`
	// Outputs are predicted after a plan and real after an apply. They are zero if
	// they have to be read.
	Outputs value.Stored `json:"outputs,omitzero"`
	// Remembered is true if the Outputs come from an earlier pass, not from a tool in this one.
	Remembered bool `json:"remembered,omitempty"`
	// Changing names the outputs that the stack's plan will change.
	Changing []string `json:"changing,omitempty"`
	// Changed is true if the turn applied something, or tried to.
	Changed bool `json:"changed,omitempty"`
	// Previewed has a deferred stack's outputs as its preview gives them, if it does. Only
	// other previews may use them.
	Previewed value.Stored `json:"previewed,omitzero"`
	// Consequences has the outputs that are about to change because of a replace or a delete.
	Consequences []Consequence `json:"consequences,omitempty"`
}

// foreseenOutputs returns all that can be told of the outputs after the stack's apply.
func (h Handoff) foreseenOutputs() cty.Value {
	if h.Previewed.IsZero() {
		return h.Outputs.Value
	}
	return h.Previewed.Value
}

// Outcome is how a Step came out.
type Outcome struct {
	Result  event.Result `json:"result"`
	Handoff Handoff      `json:"handoff"`
	// Shown is the plan as it was emitted, or nil if the turn showed none.
	Shown *event.Plan `json:"shown,omitempty"`
	// Entry is the plan that the turn made, for a later step to apply.
	Entry *plan.Entry `json:"entry,omitempty"`
	// Showing is what the turn's plan shows, if the Step asked for that.
	Showing *plan.Showing `json:"showing,omitempty"`
	// Asking is true if the Entry is a later plan that needs an approval of its own.
	Asking bool `json:"asking,omitempty"`
	// Refused has the dependants for whose sake the turn held its stack.
	Refused []Stranded `json:"refused,omitempty"`
	// NeedsDiscard is true if the Entry has left something outside corbel, which the
	// task flow.Discard must remove unless the Entry is applied.
	NeedsDiscard bool `json:"needs_discard,omitempty"`
	// UsedUp is true if the Step's own Entry no longer needs to be discarded.
	UsedUp bool `json:"used_up,omitempty"`
	// Resources is what the tool's state has after an apply. It counts only if Listed.
	Resources []engine.Resource `json:"resources,omitempty"`
	Listed    bool              `json:"listed,omitempty"`
	// State is what the task flow.PullState exported.
	State []byte `json:"state,omitempty"`
}

// Report returns what the run's machine needs of the outcome.
func (o Outcome) Report() flow.Report {
	report := flow.Report{Result: o.Result, Asking: o.Asking}
	for _, dependant := range o.Refused {
		report.Refused = append(report.Refused, dependant.Result)
	}
	return report
}

// Failure returns the outcome of a step that an error kept from being taken.
func Failure(ctx context.Context, err error, message string) Outcome {
	status := statusOf(ctx, err)
	return Outcome{Result: event.Result{Status: status, Error: message}, Handoff: Handoff{Status: status}}
}

// Take takes one turn of a run that was begun elsewhere. It is how a server's job works:
// nothing outlasts the call but what the Outcome has.
func (r *Runner) Take(ctx context.Context, schedule flow.Schedule, options plan.Options, step Step) (Outcome, error) {
	s, err := r.newScope(ctx, options)
	if err != nil {
		return Outcome{}, err
	}
	if err := s.include(schedule); err != nil {
		return Outcome{}, err
	}
	if s.nodes[step.Address] == nil {
		return Outcome{}, staleError("the stack " + step.Address.String())
	}
	if options.Orphans {
		// An orphan must not be destroyed at a place that a configured stack now has.
		s.places.note(r.inspect(ctx, newFindings(), func(addr.Stack) bool { return false }, eval.Offline, nil))
	}
	for _, handoff := range step.Before {
		r.secrets().AddValue(handoff.foreseenOutputs())
	}
	t := s.newTurn(step, newReader(r), leftover{})
	t.listsResources = step.Task.Traits().Applies
	if step.NeedsDiscard && step.Task == flow.ApplyApproved {
		*t.leftover = t.storedLeftover(ctx)
	}
	var stale error
	if step.Task == flow.ApplyApproved {
		stale = r.checkEntry(ctx, t.node, step.Entry, options.Mode)
	}
	out := t.takeUnless(ctx, stale)

	if step.KeepShowing && out.Entry != nil {
		out.Showing = out.Entry.Showing()
	}
	if !step.KeepPlan && !out.Asking {
		out.Entry = nil
	}
	if t.leftover.stored {
		return out, nil // the run discards it when it ends
	}
	out.UsedUp = step.NeedsDiscard
	out.NeedsDiscard = t.leftover.exists() && out.Entry != nil && out.Entry.Status == plan.Changes
	if !out.NeedsDiscard {
		t.leftover.discard()
	}
	return out, nil
}
