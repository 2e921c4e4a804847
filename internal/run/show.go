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
	short := shortSecrets(t.p.Stack.Settings.Value)
	m.shown = &event.Plan{
		Address: m.result.Address, Kind: m.result.Kind, Mode: p.Mode, Exact: p.Exact,
		Changes: append([]event.Change{}, t.detailed(p.Changes, short)...), Drift: t.detailed(p.Drift, short),
	}
	if p.HasWork() && p.Mode == plan.Apply && value.IsMap(p.Outputs.Value) {
		m.shown.Outputs = t.diff(p.PriorOutputs.Value, p.Outputs.Value, short)
	}
	for _, note := range p.Notes {
		m.shown.Notes = append(m.shown.Notes, t.secrets().Scrub(note))
	}
	t.Events.Emit(event.Event{Type: event.Planned, Stack: m.result.Address, Plan: m.shown})
}

func (t *turn) diff(before, after cty.Value, short []cty.Value) []plan.Difference {
	return plan.Diff(markEqual(t.secrets().Mark(before), short), markEqual(t.secrets().Mark(after), short))
}

func (r *Runner) brief(changes []plan.Change) (out []event.Change) {
	for _, c := range changes {
		out = append(out, event.Change{Address: r.secrets().Scrub(c.Address), Type: c.Type, Action: c.Action})
	}
	return out
}

func (t *turn) detailed(changes []plan.Change, short []cty.Value) []event.Change {
	out := t.brief(changes)
	for i, c := range changes {
		out[i].Reason, out[i].Attributes = t.secrets().Scrub(c.Reason), t.diff(c.Before.Value, c.After.Value, short)
	}
	return out
}
