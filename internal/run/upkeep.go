package run

import (
	"context"
	"fmt"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
)

// Upkeep is a server's `corbel state pull`, `push` or `repair`.
type Upkeep struct {
	Task Task `json:"task"`
	// State and Force are for TaskPush.
	State []byte `json:"state,omitempty"`
	Force bool   `json:"force,omitempty"`
}

// keepUp returns the state, for TaskPull. That skips a kind that keeps none.
func (t *turn) keepUp(ctx context.Context, u Upkeep) ([]byte, error) {
	e := t.Project.Engine(t.m.node.Kind)
	keeper, keeps := e.(engine.StateKeeper)
	repairer, repairs := e.(engine.Repairer)
	if t.m.result.Status = plan.Skipped; u.Task == TaskPull && !keeps {
		return nil, nil
	} else if u.Task == TaskPush && !keeps || u.Task == TaskRepair && !repairs {
		return nil, fmt.Errorf("it is of the kind %s, which has no state to %s", t.m.node.Kind, u.Task)
	}
	if _, err := t.load(ctx, current); err != nil {
		return nil, err
	}
	if err := t.lock(ctx); err != nil {
		return nil, err
	}
	if t.m.result.Status = plan.Unchanged; u.Task == TaskPull {
		return keeper.PullState(ctx, t.p.session)
	}
	if err := t.checkPlace(); err != nil {
		return nil, err
	}
	if err := t.markPartial(ctx, t.m.node.ID); err != nil {
		return nil, err
	}
	if u.Task == TaskPush {
		return nil, keeper.PushState(ctx, t.p.session, u.State, u.Force)
	}
	return nil, repairer.Repair(ctx, t.p.session)
}
