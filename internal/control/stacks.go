package control

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/corbel-iac/corbel/internal/api"
	"github.com/corbel-iac/corbel/internal/job"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/store"
)

func (c *Control) book(name string) Book { return Book{c.Ledger(name)} }

// Stacks returns a deployment's stacks, sorted by address.
func (c *Control) Stacks(ctx context.Context, name string) ([]api.Stack, error) {
	survey, err := c.Survey(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.book(name).Stacks(ctx, survey.Nodes, survey.Drifted, survey.Applying)
}

// Detail returns a stack with its settings. What env() put in them is masked too,
// since a deployment's env is never returned.
func (c *Control) Detail(ctx context.Context, name string, s api.Stack) (*api.StackDetail, error) {
	d, err := c.Deployment(ctx, name)
	if err != nil {
		return nil, err
	}
	hidden := &secret.Scrubber{}
	if job.MaskEnv(hidden, d.Settings.Env); d.Applied != nil {
		job.MaskEnv(hidden, d.Applied.Settings.Env)
	}
	return c.book(name).Detail(ctx, s, hidden)
}

// Outputs returns the outputs of some of a deployment's stacks.
func (c *Control) Outputs(ctx context.Context, name string, stacks []api.Stack, reveal bool) ([]api.Output, error) {
	return c.book(name).Outputs(ctx, stacks, reveal)
}

// Resources returns what some of a deployment's stacks have made.
func (c *Control) Resources(ctx context.Context, name string, stacks []api.Stack) ([]api.Resource, error) {
	byID, err := c.Store.Resources(ctx, name)
	var all []api.Resource
	for _, s := range stacks {
		for _, r := range byID[s.ID] {
			if schema := c.Kinds[s.Kind]; s.Status != "" {
				all = append(all, api.Resource{Stack: s.Address, Address: r.Address, Type: r.Type, Targetable: schema != nil && schema.Targetable && !s.Orphan})
			}
		}
	}
	return all, err
}

// statePatience is how long a request waits for workers to export state.
const statePatience = 2 * time.Minute

// States has workers export the state of some stacks from their tools, as it is
// now. A stack whose kind keeps none is left out.
func (c *Control) States(ctx context.Context, actor, name string, stacks []api.Stack) ([]api.State, error) {
	request := api.RunRequest{Action: api.ReadState}
	for _, s := range stacks {
		if s.Status != "" {
			request.Select = append(request.Select, s.ID)
		}
	}
	if len(request.Select) == 0 {
		return nil, nil
	}
	id, err := c.CreateRun(ctx, store.NewRun{Deployment: name, Actor: actor, Request: request, Repos: c.Repos})
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, statePatience)
	defer cancel()
	if c.Follow(waiting, id, 0, time.Minute, func([]api.Logged) error { return nil }) != nil {
		_ = c.Cancel(context.WithoutCancel(ctx), actor, id) // else it ends by itself
		return nil, api.Refuse(http.StatusGatewayTimeout, "no worker exported the state within %s: a stack is being applied, or its pool has no worker", statePatience)
	}
	run, err := c.Run(ctx, id)
	if err != nil {
		return nil, err
	}
	exported, err := c.TakeStates(ctx, id)
	if run.Error != "" {
		return nil, api.Conflict("the state cannot be read: %s", run.Error)
	}
	var states []api.State
	for _, s := range run.Stacks {
		if state := exported[s.Address]; json.Valid(state) || s.Error != "" {
			states = append(states, api.State{Stack: s.Address, Kind: s.Kind, State: state, Error: s.Error})
		}
	}
	return states, err
}
