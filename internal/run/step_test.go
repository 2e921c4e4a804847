package run_test

import (
	"encoding/json"
	"testing"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/run/flow"
)

var net, db = addr.Parse("net"), addr.Parse("db")

// take takes a step as a server's job does: with a new runner, and through JSON.
func (p project) take(step run.Step) (outcome run.Outcome) {
	p.t.Helper()
	var schedule flow.Schedule
	p.inRun(toApply, nil, func(r *run.Run) { schedule = r.Schedule() })
	taken, err := p.open().Take(p.t.Context(), schedule, toApply, step)
	p.check(err)
	text, err := json.Marshal(taken)
	p.check(err)
	p.check(json.Unmarshal(text, &outcome))
	return outcome
}

func stepFrom(task flow.Task, address addr.Stack, planned run.Outcome) run.Step {
	return run.Step{
		Task: task, Address: address, Entry: planned.Entry, NeedsDiscard: planned.NeedsDiscard, Unasked: flow.AllowSafe,
	}
}

func TestAJobKeepsAPlanOnlyIfALaterStepMayApplyIt(t *testing.T) {
	p := newProject(t, inEast)
	if out := p.take(run.Step{Task: flow.Plan, Address: net}); out.Entry != nil || out.NeedsDiscard {
		t.Errorf("the outcome is %+v", out)
	}
	p.expectLeftovers(0)

	planned := p.take(run.Step{Task: flow.Plan, Address: net, KeepPlan: true})
	p.expectLeftovers(1)
	if !planned.NeedsDiscard {
		t.Error("nobody is told to discard the plan")
	}
	p.take(stepFrom(flow.Discard, net, planned))
	p.expectLeftovers(0)
}

func TestAJobLeavesAStalePlanToBeDiscarded(t *testing.T) {
	p := newProject(t, inEast)
	planned := p.take(run.Step{Task: flow.Plan, Address: net, KeepPlan: true})
	p.Configure(inWest)
	if out := p.take(stepFrom(flow.ApplyApproved, net, planned)); out.Result.Status != plan.Held || out.UsedUp {
		t.Errorf("the outcome is %+v", out)
	}
}

func TestAJobStopsAtALaterPlanAndAnotherAppliesIt(t *testing.T) {
	p := newAppliedProject(t, inEast)
	p.Configure(inWest)
	netPlan := p.take(run.Step{Task: flow.Plan, Address: net, KeepPlan: true})
	dbPlan := p.take(run.Step{
		Task: flow.Plan, Address: db, KeepPlan: true, Before: map[addr.Stack]run.Handoff{net: netPlan.Handoff},
	})
	netApplied := p.take(stepFrom(flow.ApplyApproved, net, netPlan))
	if dbPlan.Result.Status != plan.Deferred || !netApplied.UsedUp {
		t.Fatalf("db was planned as %+v, and net applied as %+v", dbPlan.Result, netApplied)
	}

	step := stepFrom(flow.ApplyApproved, db, dbPlan)
	step.Before = map[addr.Stack]run.Handoff{net: netApplied.Handoff}
	later := p.take(step)
	if !later.Asking || later.Result.Status != plan.Changes {
		t.Fatalf("the later plan came out as %+v", later)
	}
	step.Entry, step.NeedsDiscard = later.Entry, later.NeedsDiscard
	if out := p.take(step); out.Result.Status != plan.Applied || !out.UsedUp {
		t.Errorf("the approved later plan came out as %+v", out)
	}
	p.expectLeftovers(0)
}
