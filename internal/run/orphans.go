package run

import (
	"context"
	"slices"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/graph"
	"github.com/corbel-iac/corbel/internal/ledger"
)

// orphansOf returns the records that no configured stack has.
func (r *Runner) orphansOf(records []*ledger.Record) []*ledger.Record {
	return slices.DeleteFunc(slices.Clone(records), func(record *ledger.Record) bool {
		n := r.Project.NodeWithID(record.ID)
		return n != nil && n.Kind == record.Kind
	})
}

// orphanName is an orphan's last address or, if several orphans had that one,
// its id.
func orphanName(orphans []*ledger.Record, orphan *ledger.Record) addr.Stack {
	if orphan.ID != orphan.Address.String() && slices.ContainsFunc(orphans, func(o *ledger.Record) bool { return o != orphan && o.Address == orphan.Address }) {
		return addr.Parse(orphan.ID)
	}
	return orphan.Address
}

func (run *Run) orphanAddress(orphan *ledger.Record) addr.Stack {
	return orphanName(run.orphans, orphan)
}

// Orphans returns the stacks that were applied and are no longer configured.
func (r *Runner) Orphans(ctx context.Context) ([]addr.Stack, error) {
	records, err := r.Ledger.Records(ctx)
	orphans := r.orphansOf(records)
	names := make([]addr.Stack, len(orphans))
	for i, orphan := range orphans {
		names[i] = orphanName(orphans, orphan)
	}
	return names, err
}

// orphanGraph orders the orphans by the edges that they were applied with.
// Those come from different days, so an edge that would close a cycle is dropped.
func (run *Run) orphanGraph() *graph.Graph {
	names := map[string]addr.Stack{}
	for _, orphan := range run.orphans {
		names[orphan.ID] = run.orphanAddress(orphan)
	}
	recorded := &graph.Graph{}
	for _, orphan := range run.orphans {
		var before []addr.Stack
		for _, id := range orphan.Upstreams {
			if a, ok := names[id]; ok {
				before = append(before, a)
			}
		}
		recorded.Add(names[orphan.ID], before...)
	}
	order, _ := recorded.Order()
	acyclic, added := &graph.Graph{}, map[addr.Stack]bool{}
	for _, a := range order {
		acyclic.Add(a, slices.DeleteFunc(slices.Clone(recorded.Upstreams(a)), func(u addr.Stack) bool { return !added[u] })...)
		added[a] = true
	}
	return acyclic
}

func (t *turn) checkOrphanPlace() error {
	target := t.p.target
	if !target.Exclusive {
		return nil
	}
	user := ""
	if a, ok := t.exclusive.Load(target.Location); ok {
		user = a.(addr.Stack).String()
	}
	for _, r := range t.records {
		if r.Target == target && !slices.Contains(t.orphans, r) {
			user = r.Address.String()
		}
	}
	if user != "" {
		return engine.Held("the configured stack %s now lives at %s, so destroying the orphan would destroy that; `corbel forget %s` drops the old record", user, target.Location, t.m.node.Address)
	}
	return nil
}
