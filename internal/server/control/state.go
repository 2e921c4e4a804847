package control

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/store"
)

// statePatience is how long a request about state waits for the workers.
const statePatience = 2 * time.Minute

// workOnState has workers do one thing to the state of each stack with one of the ids,
// and returns how that went and what they exported, by address.
func (c *Control) workOnState(
	ctx context.Context, actor, name string, ids []string, work run.StateRequest,
) ([]api.RunStack, map[string][]byte, error) {
	request := api.RunRequest{Action: api.StateWork, Select: ids}
	newRun := store.NewRun{Deployment: name, Actor: actor, Request: request, Repos: c.Repos, State: work}
	id, err := c.CreateRun(ctx, newRun)
	if err != nil {
		return nil, nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, statePatience)
	defer cancel()
	if c.Follow(waiting, id, 0, time.Minute, func([]api.Logged) error { return nil }) != nil {
		_ = c.Cancel(context.WithoutCancel(ctx), actor, id) // else it ends by itself
		return nil, nil, api.Refuse(http.StatusGatewayTimeout,
			"no worker did it within %s: a stack is being applied, or its pool has no worker", statePatience)
	}
	ended, err := c.Run(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	exported, err := c.TakeStates(ctx, id)
	if ended.Error != "" {
		err = api.Conflict("%s", ended.Error)
	}
	return ended.Stacks, exported, err
}

// States exports the state of some stacks from their tools, as it is now. It leaves
// out a stack that is not applied, or whose kind keeps none.
func (c *Control) States(ctx context.Context, actor, name string, stacks []api.Stack) (states []api.State, _ error) {
	var ids []string
	for _, s := range stacks {
		if s.Status != "" {
			ids = append(ids, s.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	results, exported, err := c.workOnState(ctx, actor, name, ids, run.StateRequest{Task: flow.PullState})
	for _, s := range results {
		if state := exported[s.Address]; json.Valid(state) || s.Error != "" {
			states = append(states, api.State{Stack: s.Address, Kind: s.Kind, State: state, Error: s.Error})
		}
	}
	for _, s := range stacks {
		isThis := func(r api.RunStack) bool { return r.Address == s.Address && r.Kind == s.Kind }
		if s.Orphan && !slices.ContainsFunc(results, isThis) {
			const why = "the stack is an orphan, so any state that it has cannot be read; " +
				"configure and apply it again first"
			states = append(states, api.State{Stack: s.Address, Kind: s.Kind, Error: why})
		}
	}
	slices.SortStableFunc(states, func(a, b api.State) int { return cmp.Compare(a.Stack, b.Stack) })
	return states, err
}

// PushState has a stack's tool check and take a state.
func (c *Control) PushState(ctx context.Context, actor, name string, s api.Stack, state []byte, force bool) error {
	return c.changeState(ctx, actor, name, s, run.StateRequest{Task: flow.PushState, State: state, Force: force})
}

// Repair clears what a crash left in a stack's state.
func (c *Control) Repair(ctx context.Context, actor, name string, s api.Stack) error {
	return c.changeState(ctx, actor, name, s, run.StateRequest{Task: flow.RepairState})
}

func (c *Control) changeState(ctx context.Context, actor, name string, s api.Stack, work run.StateRequest) error {
	results, _, err := c.workOnState(ctx, actor, name, []string{s.ID}, work)
	switch {
	case err != nil:
		return err
	case len(results) == 0:
		return api.Conflict("%s is not configured at the commit that this works from", s.Address)
	case !results[0].Status.OK():
		return api.Conflict("%s: %s", s.Address, cmp.Or(results[0].Error, string(results[0].Status)))
	}
	return nil
}
