package control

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

// Book reads a ledger in the API's terms.
type Book struct{ *ledger.Ledger }

// Stacks joins the configured stacks with their records, and adds the orphans. It
// sorts them by address. drifted and applying are sets of ids.
func (b Book) Stacks(ctx context.Context, nodes []api.Node, drifted, applying map[string]bool) ([]api.Stack, error) {
	records, err := b.Records(ctx)
	stacks, byID, addresses := make([]api.Stack, len(nodes)), map[string]int{}, map[string]string{}
	for _, r := range records {
		addresses[r.ID] = r.Address.String()
	}
	for i, n := range nodes {
		stacks[i].Node, byID[n.ID], addresses[n.ID] = n, i, n.Address
	}
	for _, r := range records {
		i, configured := byID[r.ID]
		if !configured || stacks[i].Kind != r.Kind {
			orphan := api.Stack{Node: api.Node{Address: r.Address.String(), ID: r.ID, Kind: r.Kind, Pool: r.Pool, DependsOn: []string{}}, Orphan: true}
			for _, id := range r.Upstreams {
				if address, ok := addresses[id]; ok {
					orphan.DependsOn = append(orphan.DependsOn, address)
				}
			}
			i, stacks = len(stacks), append(stacks, orphan)
		}
		s := &stacks[i]
		s.Status, s.Error, s.Run, s.Updated, s.Drifted = r.Status, r.Error, r.Run, r.Updated.UTC(), drifted[r.ID]
		s.Running = applying[r.ID] && r.Status != plan.Applied
	}
	slices.SortStableFunc(stacks, func(a, b api.Stack) int { return cmp.Compare(a.Address, b.Address) })
	return stacks, err
}

// Detail adds the settings of a stack's last apply, masking what is sensitive or hidden.
func (b Book) Detail(ctx context.Context, s api.Stack, hidden *secret.Scrubber) (*api.StackDetail, error) {
	detail := &api.StackDetail{Stack: s}
	record, err := b.Record(ctx, s.ID)
	if err != nil || record == nil || s.Status == "" {
		return detail, err
	}
	st, err := b.Stack(ctx, s.ID)
	if detail.Location = hidden.Scrub(record.Target.Location); st != nil {
		detail.Settings = value.MaskedJSON(hidden.Mark(st.Settings.Value))
	}
	return detail, err
}

// Outputs returns the outputs of some stacks, masked unless reveal is set.
func (b Book) Outputs(ctx context.Context, stacks []api.Stack, reveal bool) ([]api.Output, error) {
	return b.outputs(ctx, stacks, reveal, &secret.Scrubber{})
}

// outputs takes what holds anything hidden for sensitive.
func (b Book) outputs(ctx context.Context, stacks []api.Stack, reveal bool, hidden *secret.Scrubber) ([]api.Output, error) {
	recorded, err := b.AllOutputs(ctx)
	if err != nil {
		return nil, err
	}
	var all []api.Output
	for _, s := range stacks {
		if recorded[s.ID] == nil || s.Status == "" {
			continue
		}
		outputs, err := recorded[s.ID]()
		if err != nil {
			return nil, err
		}
		fields := value.Fields(outputs)
		for _, name := range value.Keys(outputs) {
			v := hidden.Mark(fields[name])
			output := api.Output{Stack: s.Address, Name: name, Sensitive: value.IsSensitive(v)}
			if reveal {
				v = value.Plain(v)
			}
			output.Value = value.MaskedJSON(v)
			all = append(all, output)
		}
	}
	return all, nil
}
