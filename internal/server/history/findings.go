package history

import (
	"slices"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
)

// DriftAfter reports whether a stack counts as drifted after a turn, given whether it
// did before. A check for drift settles the matter, if it can tell. An apply clears drift only
// if it looked at the whole stack as it really is.
func DriftAfter(drifted bool, task flow.Task, options plan.Options, result event.Result) bool {
	switch {
	case !result.Status.OK() || result.Status == plan.Skipped:
		return drifted
	case task == flow.Drift && (result.DriftUnknown || result.Status == plan.Deferred):
		return drifted
	case task == flow.Drift:
		return len(result.Drift) > 0
	case !task.Traits().Applies || result.Pending() || len(options.Targets) > 0:
		return drifted
	case options.Mode == plan.Destroy:
		return false
	}
	return drifted && options.NoRefresh
}

// FailedCheckAfter returns the run in which a stack's last check for drift failed, given that
// from before a turn of the run runID. It is forgotten when a check succeeds, or when an apply
// would have cleared any drift.
func FailedCheckAfter(failed, runID string, task flow.Task, options plan.Options, result event.Result) string {
	switch {
	case task != flow.Drift && DriftAfter(true, task, options, result):
		return failed
	case result.Status == plan.Interrupted || result.Status == plan.Skipped:
		return failed
	case !result.Status.OK():
		return runID
	}
	return ""
}

// CheckedAfter reports whether a check for drift has ever told how a stack stands, given whether
// one had before a turn. A stack that is destroyed starts afresh.
func CheckedAfter(checked bool, task flow.Task, options plan.Options, result event.Result) bool {
	if task != flow.Drift {
		return checked && (result.Status != plan.Destroyed || len(options.Targets) > 0)
	}
	// A check that can tell gives the same answer whatever was thought before.
	return checked || DriftAfter(true, task, options, result) == DriftAfter(false, task, options, result)
}

// AppliesWhole reports whether a turn has left all of its stack as the run's configuration has it.
func AppliesWhole(task flow.Task, options plan.Options, result event.Result) bool {
	whole := task.Traits().Applies && options.Mode == plan.Apply && len(options.Targets) == 0
	return whole && result.Status.OK() && !result.Pending()
}

// ResourcesAfter returns what a stack has after a turn, given what it had. It is for the
// kinds whose tools cannot list their resources.
func ResourcesAfter(had []engine.Resource, result event.Result) []engine.Resource {
	succeeded := result.Status == plan.Applied || result.Status == plan.Destroyed
	touched := map[string]bool{}
	var made []engine.Resource
	for _, change := range result.Changes {
		if !succeeded && change.Outcome != plan.ChangeDone {
			continue
		}
		touched[change.Address] = true
		if change.Action != plan.Delete && change.Action != plan.Forget && change.Action != plan.Run {
			made = append(made, engine.Resource{Address: change.Address, Type: change.Type})
		}
	}
	untouched := slices.DeleteFunc(had, func(r engine.Resource) bool { return touched[r.Address] })
	return append(untouched, made...)
}
