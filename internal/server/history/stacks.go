package history

import (
	"cmp"
	"context"
	"slices"

	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/value"
)

// Survey is what the runs have found of a deployment, besides its ledger's records.
type Survey struct {
	// Nodes are the configured stacks.
	Nodes []api.Node
	// Drifted and Applying are sets of ids.
	Drifted, Applying map[string]bool
	// LastRun is nil if there has been no run.
	LastRun *api.RunBrief
	// Failed is true if the last apply or destroy that was not cancelled failed.
	Failed bool
}

// Stacks joins the configured stacks with their records, and adds the orphans. It sorts
// them by address.
func (s *Survey) Stacks(records []*ledger.Record) []api.Stack {
	addresses := map[string]string{}
	for _, record := range records {
		addresses[record.ID] = record.Address.String()
	}
	stacks := make([]api.Stack, len(s.Nodes))
	indexes := map[string]int{}
	for i, node := range s.Nodes {
		stacks[i].Node = node
		indexes[node.ID] = i
		addresses[node.ID] = node.Address
	}
	for _, record := range records {
		i, configured := indexes[record.ID]
		if !configured || stacks[i].Kind != record.Kind {
			i = len(stacks)
			stacks = append(stacks, orphan(record, addresses))
		}
		stack := &stacks[i]
		stack.Status = record.Status
		stack.Error = record.Error
		stack.Run = record.Run
		stack.Updated = record.Updated.UTC()
		stack.Drifted = s.Drifted[record.ID]
		stack.Running = s.Applying[record.ID] && record.Status != plan.Applied
	}
	slices.SortStableFunc(stacks, func(a, b api.Stack) int { return cmp.Compare(a.Address, b.Address) })
	return stacks
}

// orphan describes a stack that is no longer configured. addresses is keyed by id.
func orphan(record *ledger.Record, addresses map[string]string) api.Stack {
	node := api.Node{
		Address:   record.Address.String(),
		ID:        record.ID,
		Kind:      record.Kind,
		Pool:      record.Pool,
		DependsOn: []string{},
	}
	for _, id := range record.Upstreams {
		if address, ok := addresses[id]; ok {
			node.DependsOn = append(node.DependsOn, address)
		}
	}
	return api.Stack{Node: node, Orphan: true}
}

// Reader reads the values in a deployment's ledger.
type Reader struct {
	Ledger *ledger.Ledger
	// Hidden has the texts that count as sensitive although nothing marks them so.
	Hidden *secret.Scrubber
}

// Detail adds to a stack the settings of its last apply, with what is sensitive masked.
func (r Reader) Detail(ctx context.Context, stack api.Stack) (*api.StackDetail, error) {
	detail := &api.StackDetail{Stack: stack}
	record, err := r.Ledger.Record(ctx, stack.ID)
	if err != nil || record == nil || stack.Status == "" {
		return detail, err
	}
	detail.Location = r.Hidden.Scrub(record.Target.Location)
	applied, err := r.Ledger.Stack(ctx, stack.ID)
	if applied != nil {
		detail.Settings = value.MaskedJSON(r.Hidden.Mark(applied.Settings.Value))
	}
	return detail, err
}

// Outputs returns the outputs of some stacks, masked unless reveal is set.
func (r Reader) Outputs(ctx context.Context, stacks []api.Stack, reveal bool) ([]api.Output, error) {
	recorded, err := r.Ledger.AllOutputs(ctx)
	if err != nil {
		return nil, err
	}
	var all []api.Output
	for _, stack := range stacks {
		if recorded[stack.ID] == nil || stack.Status == "" {
			continue
		}
		outputs, err := recorded[stack.ID]()
		if err != nil {
			return nil, err
		}
		fields := value.Fields(outputs)
		for _, name := range value.Keys(outputs) {
			v := r.Hidden.Mark(fields[name])
			output := api.Output{Stack: stack.Address, Name: name, Sensitive: value.IsSensitive(v)}
			if reveal {
				v = value.Plain(v)
			}
			output.Value = value.MaskedJSON(v)
			all = append(all, output)
		}
	}
	return all, nil
}
