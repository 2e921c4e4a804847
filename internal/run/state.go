package run

import (
	"context"
	"fmt"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
)

// StateRequest is a server's `corbel state pull`, `push` or `repair`. A server stores it.
type StateRequest struct {
	Task flow.Task `json:"task"`
	// State and Force are for flow.PushState.
	State []byte `json:"state,omitempty"`
	Force bool   `json:"force,omitempty"`
}

// workOnState pulls, pushes or repairs the state of the stack's tool. A pull skips a
// stack whose kind keeps no state.
func (t *turn) workOnState(ctx context.Context) (work, error) {
	task := t.step.Task
	e := t.runner.Project.Engine(t.node.Kind)
	keeper, keeps := e.(engine.StateKeeper)
	repairer, repairs := e.(engine.Repairer)
	switch {
	case task == flow.PullState && !keeps:
		return work{planned: planned{status: plan.Skipped}}, nil
	case task == flow.PushState && !keeps, task == flow.RepairState && !repairs:
		return work{}, fmt.Errorf("the stack is of the kind %s, which has no state to %s", t.node.Kind, task)
	}
	stack, err := t.loader.load(ctx, currentOutputs)
	w := work{planned: planned{stack: stack, status: plan.Unchanged}}
	if err != nil {
		return w, err
	}
	if err := t.lock.acquireFor(ctx, stack); err != nil {
		return w, err
	}
	if task == flow.PullState {
		w.state, err = keeper.PullState(ctx, stack.session)
		return w, err
	}
	if err := t.checker.checkPlace(stack, t.lock.record); err != nil {
		return w, err
	}
	if err := t.runner.markPartial(ctx, t.node.ID); err != nil {
		return w, err
	}
	if task == flow.PushState {
		request := t.step.StateChange
		return w, keeper.PushState(ctx, stack.session, request.State, request.Force)
	}
	return w, repairer.Repair(ctx, stack.session)
}

// markPartial keeps --changed from skipping a stack until it is applied again. The caller
// holds the stack's lock.
func (r *Runner) markPartial(ctx context.Context, id string) error {
	record, err := r.Ledger.Record(ctx, id)
	if err != nil || record == nil {
		return err
	}
	return r.Ledger.MarkPartial(ctx, id, record.Stamp())
}
