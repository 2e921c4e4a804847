package store_test

import (
	"testing"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/job"
	"github.com/corbel-iac/corbel/internal/server/store"
	"github.com/corbel-iac/corbel/internal/server/store/storetest"
)

var (
	planRun   = store.NewRun{Request: api.RunRequest{Action: api.Plan}}
	applyRun  = store.NewRun{Request: api.RunRequest{Action: api.Apply}}
	unseenRun = store.NewRun{Request: api.RunRequest{Action: api.Apply, AutoApprove: true}}

	applied = storetest.Outcome(plan.Applied)
)

// planned is the outcome of a plan that is kept, and has left something behind.
func planned(status plan.Status) run.Outcome {
	outcome := storetest.Outcome(status)
	outcome.Entry = &plan.Entry{Status: status}
	outcome.NeedsDiscard = status == plan.Changes
	return outcome
}

func expectNotQueued(b storetest.Bench, runID, address string) {
	b.T.Helper()
	if lease, err := b.TryToTake(runID, address); lease != nil || err != nil {
		b.T.Fatalf("the turn of %q gives the lease %+v, and the error %v", address, lease, err)
	}
}

func TestATurnIsQueuedWhenItsUpstreamIsDone(t *testing.T) {
	b := storetest.New(t)
	id := b.Begin(unseenRun, "a b:a x y:x")
	expectNotQueued(b, id, "b")

	changed := applied
	changed.Handoff.Changed = true
	b.Finish(id, "a", changed)
	b.Finish(id, "x", storetest.Outcome(plan.Failed))
	b.Expect(id, "running a=applied b=queued x=failed y=blocked")

	lease := b.Finish(id, "b", applied)
	if lease.Task != flow.ApplyUnseen || !lease.Before[addr.Parse("a")].Changed {
		t.Errorf("b had the step %+v", lease.Step)
	}
	b.Expect(id, "failed a=applied b=applied x=failed y=blocked")
}

func TestTheEndOfATurnReadsNoUnrelatedRow(t *testing.T) {
	b := storetest.New(t)
	id := b.Begin(unseenRun, "a b:a c far")
	b.Finish(id, "far", storetest.Outcome(plan.Held))
	// Whatever reads this row now fails, since the result of a held stack is opened.
	execute(b, `UPDATE corbel_turns SET result = x'00' WHERE address = 'far'`)
	b.Finish(id, "a", applied)
	b.Finish(id, "b", applied)
	if err := b.Take(id, "c").Finish(t.Context(), job.Report{Outcome: applied}); err == nil {
		t.Error("the last turn ended the run without reading every row")
	}
}

func execute(b storetest.Bench, statement string) {
	b.T.Helper()
	_, err := b.Ledger(storetest.Deployment).DB().ExecContext(b.T.Context(), statement)
	b.Check(err)
}

func TestOnlyTheDigestOfTheOpenQuestionApproves(t *testing.T) {
	b := storetest.New(t)
	id := b.Begin(applyRun, "a b:a")
	if lease := b.Finish(id, "a", planned(plan.Changes)); !lease.KeepPlan {
		t.Error("a plan that is to be approved is not kept")
	}
	b.Finish(id, "b", planned(plan.Deferred))
	first := b.Expect(id, "awaiting_approval a=changes b=deferred")
	if b.Approve(t.Context(), "test", id, api.Approval{Digest: "another"}) == nil {
		t.Fatal("a wrong digest approved the run")
	}
	b.Check(b.Approve(t.Context(), "test", id, api.Approval{Digest: first.Digest}))

	usedUp := applied
	usedUp.UsedUp = true
	if lease := b.Finish(id, "a", usedUp); lease.Task != flow.ApplyApproved || lease.Entry == nil || !lease.NeedsDiscard {
		t.Errorf("a had the step %+v", lease.Step)
	}
	later := planned(plan.Changes)
	later.Asking = true
	if lease := b.Finish(id, "b", later); lease.Unasked != flow.AllowSafe {
		t.Errorf("b had the step %+v", lease.Step)
	}
	second := b.Expect(id, "awaiting_approval a=applied b=changes")
	if second.Stacks[0].Asking || !second.Stacks[1].Asking || b.Approve(t.Context(), "test", id, api.Approval{Digest: first.Digest}) == nil {
		t.Fatalf("the second question is not told from the first: %+v", second)
	}
	b.Check(b.Approve(t.Context(), "test", id, api.Approval{Digest: second.Digest}))
	b.Finish(id, "b", usedUp)
	b.Expect(id, "succeeded a=applied b=applied")
	expectNotQueued(b, id, "a")
	expectNotQueued(b, id, "b")
}

func TestAnApplyIsToldOfAPlanningPassThatLeftStacksOut(t *testing.T) {
	for status, want := range map[plan.Status]bool{plan.Unchanged: false, plan.Failed: true, plan.Held: true} {
		b := storetest.New(t)
		id := b.Begin(applyRun, "a x")
		b.Finish(id, "a", planned(plan.Changes))
		b.Finish(id, "x", planned(status))
		asked := b.Expect(id, "awaiting_approval a=changes x="+string(status))
		b.Check(b.Approve(t.Context(), "test", id, api.Approval{Digest: asked.Digest}))
		if lease := b.Finish(id, "a", applied); lease.PartlyPlanned != want {
			t.Errorf("beside a stack that is %s, a had the step %+v", status, lease.Step)
		}
	}
}

func TestACancelledQuestionDiscardsItsPlans(t *testing.T) {
	b := storetest.New(t)
	id := b.Begin(applyRun, "a b")
	b.Finish(id, "a", planned(plan.Changes))
	b.Finish(id, "b", planned(plan.Unchanged))
	b.Check(b.Cancel(t.Context(), "test", id))
	b.Expect(id, "cancelled a=held b=unchanged")
	expectNotQueued(b, id, "b")
	if lease := b.Finish(id, "a", run.Outcome{}); lease.Task != flow.Discard || lease.Entry == nil {
		t.Errorf("a had the step %+v", lease.Step)
	}
	b.Expect(id, "cancelled a=held b=unchanged")
}

func TestACancelWaitsForTheRunningTurns(t *testing.T) {
	b := storetest.New(t)
	id := b.Begin(unseenRun, "a b c:a")
	lease := b.Take(id, "a")
	b.Check(b.Cancel(t.Context(), "test", id))
	b.Expect(id, "running a=running b=interrupted c=queued")
	expectNotQueued(b, id, "b")
	b.Check(lease.Finish(t.Context(), job.Report{Outcome: applied}))
	b.Expect(id, "cancelled a=applied b=interrupted c=interrupted")
}

func TestARunThatIsNotPrepared(t *testing.T) {
	b := storetest.New(t)
	queued := b.Create(planRun)
	b.Check(b.Cancel(t.Context(), "test", queued))
	b.Expect(queued, "cancelled")
	expectNotQueued(b, queued, "")

	preparing := b.Create(planRun)
	lease := b.Take(preparing, "")
	b.Check(b.Cancel(t.Context(), "test", preparing))
	b.Expect(preparing, "running")
	b.Check(lease.Prepared(t.Context(), job.Preparation{Error: "interrupted"}))
	if whole := b.Expect(preparing, "cancelled"); whole.Error != "" {
		t.Errorf("a cancelled run has the error %q", whole.Error)
	}

	faulty := b.Create(planRun)
	b.Check(b.Take(faulty, "").Prepared(t.Context(), job.Preparation{
		Error:    "a fault",
		Schedule: flow.Schedule{Stacks: []flow.Member{{Address: addr.Parse("a")}}},
		Results:  []event.Result{{Address: "a", Status: plan.Failed}},
	}))
	if whole := b.Expect(faulty, "failed a=failed"); whole.Error != "a fault" {
		t.Errorf("a refused run has the error %q", whole.Error)
	}
}

func TestADeploymentHasOneChangingRunAtATime(t *testing.T) {
	b := storetest.New(t)
	first := b.Begin(unseenRun, "a")
	second := b.Create(unseenRun)
	turns := func() (n int) {
		const query = `SELECT count(*) FROM corbel_turns WHERE run = $1`
		b.Check(b.Ledger(storetest.Deployment).DB().QueryRow(query, second).Scan(&n))
		return n
	}
	if turns() > 0 {
		t.Fatal("the second apply began before the first had ended")
	}
	b.Begin(planRun, "a") // a plan does not wait
	b.Finish(first, "a", applied)
	b.Take(second, "")
}

func TestTheRunThatOthersWaitForStaysInSight(t *testing.T) {
	b := storetest.New(t)
	b.Create(planRun)
	id := b.Begin(applyRun, "a")
	b.Finish(id, "a", planned(plan.Changes))
	b.Create(unseenRun)
	for range 31 {
		b.Check(b.Cancel(t.Context(), "test", b.Create(planRun)))
	}
	survey, err := b.Survey(t.Context(), storetest.Deployment)
	b.Check(err)
	if open := survey.OpenRun; open == nil || open.ID != id || open.Status != api.AwaitingApproval {
		t.Errorf("the open run is %+v", open)
	}
}
