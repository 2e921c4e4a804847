package history

import (
	"slices"
	"testing"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/server/api"
)

func TestDriftAfter(t *testing.T) {
	whole := plan.Options{Mode: plan.Apply}
	targeted := plan.Options{Mode: plan.Apply, Targets: []string{"x"}}
	for _, test := range []struct {
		task    flow.Task
		options plan.Options
		status  plan.Status
		clears  bool
	}{
		{flow.Drift, whole, plan.Unchanged, true},
		{flow.Drift, whole, plan.Changes, true},
		{flow.Drift, whole, plan.Failed, false},
		{flow.Drift, whole, plan.Skipped, false},
		{flow.Plan, whole, plan.Unchanged, false},
		{flow.ApplyUnseen, whole, plan.Applied, true},
		{flow.ApplyApproved, whole, plan.Unchanged, true},
		{flow.ApplyApproved, whole, plan.Changes, false},
		{flow.ApplyApproved, whole, plan.Held, false},
		{flow.ApplyUnseen, whole, plan.Skipped, false},
		{flow.ApplyUnseen, targeted, plan.Applied, false},
		{flow.ApplyUnseen, plan.Options{Mode: plan.Apply, NoRefresh: true}, plan.Applied, false},
		{flow.ApplyUnseen, plan.Options{Mode: plan.Destroy, NoRefresh: true}, plan.Destroyed, true},
		{flow.ApplyUnseen, plan.Options{Mode: plan.Destroy, Targets: []string{"x"}}, plan.Destroyed, false},
		{flow.PushState, whole, plan.Unchanged, false},
	} {
		result := event.Result{Status: test.status}
		if DriftAfter(true, test.task, test.options, result) == test.clears {
			t.Errorf("%+v: the drift is not as it should be", test)
		}
		if DriftAfter(false, test.task, test.options, result) {
			t.Errorf("%+v: drift came from nowhere", test)
		}
	}
}

func TestACheckThatCannotTellLeavesWhatWasFound(t *testing.T) {
	whole := plan.Options{Mode: plan.Apply}
	before := Finding{Drifted: true, FailedCheck: "earlier"}
	for _, test := range []struct {
		task   flow.Task
		result event.Result
		want   Finding
	}{
		{flow.Drift, event.Result{Status: plan.Changes, DriftUnknown: true}, Finding{Drifted: true}},
		{flow.Drift, event.Result{Status: plan.Deferred}, Finding{Drifted: true}},
		{flow.Drift, event.Result{Status: plan.Failed}, Finding{Drifted: true, FailedCheck: "this"}},
		{flow.Drift, event.Result{Status: plan.Interrupted}, before},
		{flow.Drift, event.Result{Status: plan.Unchanged}, Finding{Checked: true}},
		{flow.Plan, event.Result{Status: plan.Failed}, before},
		{flow.ApplyUnseen, event.Result{Status: plan.Failed}, before},
		{flow.ApplyUnseen, event.Result{Status: plan.Applied}, Finding{}},
	} {
		if got := before.After("this", test.task, whole, test.result); got != test.want {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestAFailedApplyKeepsTheResourcesThatItMade(t *testing.T) {
	result := event.Result{Status: plan.Failed, Changes: []event.Change{
		{Address: "made", Action: plan.Create, Outcome: plan.ChangeDone},
		{Address: "never", Action: plan.Create, Outcome: plan.ChangeNotReached},
		{Address: "gone", Action: plan.Delete, Outcome: plan.ChangeDone},
		{Address: "stays", Action: plan.Delete, Outcome: plan.ChangeFailed},
	}}
	got := ResourcesAfter([]engine.Resource{{Address: "gone"}, {Address: "stays"}}, result)
	if !slices.Equal(got, []engine.Resource{{Address: "stays"}, {Address: "made"}}) {
		t.Errorf("the resources are %v", got)
	}
}

func TestAnUnfinishedTurn(t *testing.T) {
	for _, test := range []struct {
		run   api.RunStatus
		pass  flow.Task
		state flow.State
		want  plan.Status
	}{
		{api.Running, flow.ApplyApproved, flow.Waiting, api.StackQueued},
		{api.Running, flow.ApplyApproved, flow.Running, api.StackRunning},
		{api.Running, flow.ApplyApproved, flow.Asking, plan.Changes},
		// These runs were killed.
		{api.Failed, flow.ApplyApproved, flow.Running, plan.Unknown},
		{api.Failed, flow.ApplyApproved, flow.Queued, plan.Interrupted},
		{api.Failed, flow.Plan, flow.Running, plan.Interrupted},
	} {
		turn := flow.Turn{
			Member: flow.Member{Address: addr.Parse("a")},
			State:  test.state,
			Result: event.Result{Status: plan.Changes, Changes: []event.Change{{Address: "x"}}},
		}
		progress := &flow.Progress{Overview: flow.Overview{Pass: test.pass}, Turns: []flow.Turn{turn}}
		stack := Run(api.RunBrief{Status: test.run}, api.RunRequest{}, progress).Stacks[0]
		if stack.Status != test.want || len(stack.Changes) != 1 {
			t.Errorf("%+v: the stack reads as %+v", test, stack)
		}
	}
}

func TestAStackCountsAsCheckedOnlyOnceACheckCouldTell(t *testing.T) {
	for _, test := range []struct {
		task          flow.Task
		result        event.Result
		before, after bool
	}{
		{flow.Drift, event.Result{Status: plan.Unchanged}, false, true},
		{flow.Drift, event.Result{Status: plan.Changes}, false, true},
		{flow.Drift, event.Result{Status: plan.Changes, DriftUnknown: true}, false, false},
		{flow.Drift, event.Result{Status: plan.Deferred}, false, false},
		{flow.Drift, event.Result{Status: plan.Skipped}, false, false},
		{flow.Drift, event.Result{Status: plan.Failed}, false, false},
		{flow.Drift, event.Result{Status: plan.Failed}, true, true},
		{flow.Plan, event.Result{Status: plan.Unchanged}, false, false},
		{flow.ApplyUnseen, event.Result{Status: plan.Applied}, false, false},
		{flow.ApplyUnseen, event.Result{Status: plan.Applied}, true, true},
		{flow.ApplyUnseen, event.Result{Status: plan.Destroyed}, true, false},
	} {
		got := Finding{Checked: test.before}.After("r", test.task, plan.Options{}, test.result)
		if got.Checked != test.after {
			t.Errorf("%s with %+v leaves Checked as %t", test.task, test.result, got.Checked)
		}
	}
}
