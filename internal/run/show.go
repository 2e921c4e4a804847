package run

import (
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// show emits a plan, with every secret in it masked.
func (t *turn) show(p *plan.Plan) {
	m := t.m
	t.learnReplaced(p)
	m.shown = &event.Plan{
		Address: m.result.Address, Kind: m.result.Kind, Mode: p.Mode, Exact: p.Exact,
		Changes: append([]event.Change{}, t.detailed(p.Changes)...), Drift: t.detailed(p.Drift),
	}
	if p.HasWork() && p.Mode == plan.Apply && value.IsMap(p.Outputs.Value) {
		m.shown.Outputs = t.diff(p.PriorOutputs.Value, p.Outputs.Value)
	}
	for _, note := range p.Notes {
		m.shown.Notes = append(m.shown.Notes, t.secrets().Scrub(note))
	}
	t.Events.Emit(event.Event{Type: event.Planned, Stack: m.result.Address, Plan: m.shown})
}

func (r *Runner) diff(before, after cty.Value) []plan.Difference {
	return plan.Diff(r.secrets().Mark(before), r.secrets().Mark(after))
}

func (r *Runner) brief(changes []plan.Change) (out []event.Change) {
	for _, c := range changes {
		out = append(out, event.Change{Address: r.secrets().Scrub(c.Address), Type: c.Type, Action: c.Action})
	}
	return out
}

func (r *Runner) detailed(changes []plan.Change) []event.Change {
	out := r.brief(changes)
	for i, c := range changes {
		out[i].Reason, out[i].Attributes = r.secrets().Scrub(c.Reason), r.diff(c.Before.Value, c.After.Value)
	}
	return out
}
