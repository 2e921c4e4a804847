package control

import (
	"context"

	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/job"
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

// hidden is for masking what a stack took from its deployment's write-only settings.
func (c *Control) hidden(ctx context.Context, name string) (*secret.Scrubber, error) {
	d, err := c.Deployment(ctx, name)
	if err != nil {
		return nil, err
	}
	hidden := &secret.Scrubber{}
	if job.Mask(hidden, d.Settings); d.Applied != nil {
		job.Mask(hidden, d.Applied.Settings)
	}
	return hidden, nil
}

// Detail returns a stack with its settings.
func (c *Control) Detail(ctx context.Context, name string, s api.Stack) (*api.StackDetail, error) {
	hidden, err := c.hidden(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.book(name).Detail(ctx, s, hidden)
}

// Outputs returns the outputs of some of a deployment's stacks.
func (c *Control) Outputs(ctx context.Context, name string, stacks []api.Stack, reveal bool) ([]api.Output, error) {
	hidden, err := c.hidden(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.book(name).outputs(ctx, stacks, reveal, hidden)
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
