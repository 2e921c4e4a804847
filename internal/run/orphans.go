package run

import (
	"context"
	"slices"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/graph"
	"github.com/corbel-iac/corbel/internal/ledger"
)

// orphan is a stack that was applied and is no longer configured.
type orphan struct {
	// address is the orphan's last one or, if several orphans had that, its id.
	address addr.Stack
	record  *ledger.Record
}

// orphans are in the order of the ledger's records.
type orphans []orphan

// orphansOf returns the records that no configured stack has.
func (r *Runner) orphansOf(records []*ledger.Record) orphans {
	var all orphans
	holders := map[addr.Stack]int{}
	for _, record := range records {
		if n := r.Project.NodeWithID(record.ID); n == nil || n.Kind != record.Kind {
			all = append(all, orphan{address: record.Address, record: record})
			holders[record.Address]++
		}
	}
	for i, o := range all {
		if holders[o.address] > 1 && o.record.ID != o.address.String() {
			all[i].address = addr.Parse(o.record.ID)
		}
	}
	return all
}

// Orphans returns the stacks that were applied and are no longer configured.
func (r *Runner) Orphans(ctx context.Context) ([]addr.Stack, error) {
	records, err := r.Ledger.Records(ctx)
	return r.orphansOf(records).addresses(), err
}

func (all orphans) addresses() []addr.Stack {
	addresses := make([]addr.Stack, len(all))
	for i, o := range all {
		addresses[i] = o.address
	}
	return addresses
}

// find returns the record of the orphan at an address, or nil.
func (all orphans) find(a addr.Stack) *ledger.Record {
	for _, o := range all {
		if o.address == a {
			return o.record
		}
	}
	return nil
}

func (all orphans) has(record *ledger.Record) bool {
	return slices.ContainsFunc(all, func(o orphan) bool { return o.record == record })
}

// graph orders the orphans by the edges that they were applied with. Those come from
// different days, so an edge that would close a cycle is dropped.
func (all orphans) graph() *graph.Graph {
	addresses := map[string]addr.Stack{}
	for _, o := range all {
		addresses[o.record.ID] = o.address
	}
	recorded := &graph.Graph{}
	for _, o := range all {
		var upstreams []addr.Stack
		for _, id := range o.record.Upstreams {
			if a, ok := addresses[id]; ok {
				upstreams = append(upstreams, a)
			}
		}
		recorded.Add(o.address, upstreams...)
	}
	order, _ := recorded.Order()
	acyclic := &graph.Graph{}
	added := map[addr.Stack]bool{}
	for _, a := range order {
		earlier := slices.DeleteFunc(slices.Clone(recorded.Upstreams(a)), func(u addr.Stack) bool { return !added[u] })
		acyclic.Add(a, earlier...)
		added[a] = true
	}
	return acyclic
}
