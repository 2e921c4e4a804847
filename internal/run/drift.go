package run

import (
	"context"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// Drift plans every member against what is there now, and tells what was
// changed outside from what the configuration has yet to apply.
func (run *Run) Drift(ctx context.Context) {
	run.drift = true
	run.Plan(ctx)
}

func (t *turn) tellDrift(p *plan.Plan) {
	settled := t.record != nil && t.record.Status == plan.Applied && !t.record.Partial && t.record.Digest.Work() == t.p.digest.Work()
	if settled && len(p.Drift) == 0 && !t.p.engine.Schema().SeesDrift {
		p.Drift = p.Changes
	}
	if len(p.Drift) > 0 {
		recorded := map[string]cty.Value{}
		for _, c := range p.Drift {
			recorded[c.Address] = c.Before.Value
		}
		var pending []plan.Change
		for _, c := range p.Changes {
			// A change that only puts back what was recorded is the drift itself.
			if was, drifted := recorded[c.Address]; !settled && (!drifted || !value.Refines(was, c.After.Value)) {
				pending = append(pending, c)
			}
		}
		p.Changes, t.m.result.Status = pending, plan.Changes
	}
	t.m.result.Changes, t.m.result.Drift = t.brief(p.Changes), t.brief(p.Drift)
}
