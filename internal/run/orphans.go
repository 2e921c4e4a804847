package run

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/graph"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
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

// How much an orphan must resemble a new stack to be mentioned, and to hold it.
const (
	possibleRename = 3
	likelyRename   = 4
)

// formerSelf returns the orphan that a new stack most resembles, and how much.
func (t *turn) formerSelf() (best *ledger.Record, bestScore int) {
	self, content := t.m.node.Address, contentOf(t.p.Stack)
	for _, o := range t.orphans {
		if o.Kind != t.m.node.Kind {
			continue
		}
		score := 0
		for _, sign := range []struct {
			shows  bool
			weight int
		}{
			{o.Address == self, 10},
			{o.Digest.Settings == t.p.digest.Settings, 4},
			{content != "" && o.Content == content, 2},
			{o.Address.Name == self.Name && (o.Address.Key == self.Key || o.Address.Key == "" || self.Key == ""), 2},
			{o.Address.Group() == self.Group() && (o.Address.Key == "") != (self.Key == ""), 1},
			{o.Address.Folder == self.Folder, 1},
		} {
			if sign.shows {
				score += sign.weight
			}
		}
		if score > bestScore {
			best, bestScore = o, score
		}
	}
	return best, bestScore
}

// contentOf sums up a stack's source, or else its pins, wherever they are.
func contentOf(st *engine.Stack) string {
	var hashes []string
	for _, f := range st.Source {
		hashes = append(hashes, f.Hash)
	}
	if len(hashes) == 0 {
		hashes = slices.Collect(maps.Values(st.Pins))
	}
	if len(hashes) == 0 {
		return ""
	}
	slices.Sort(hashes)
	return plan.Sum(hashes...)
}

// Known is what the ledger says of one stack, configured or not.
type Known struct {
	Address addr.Stack
	Kind    string
	Orphan  bool
	// Running is true while a corbel on this machine is working on it.
	Running bool
	// Record is nil for a stack that was never applied.
	Record *ledger.Record
}

// Status returns every configured stack, and then every orphan.
func (r *Runner) Status(ctx context.Context) ([]Known, error) {
	records, err := r.Ledger.Records(ctx)
	if err != nil {
		return nil, err
	}
	byID := map[string]*ledger.Record{}
	for _, record := range records {
		byID[record.ID] = record
	}
	var all []Known
	for _, n := range r.Project.Nodes {
		k := Known{Address: n.Address, Kind: n.Kind}
		if record := byID[n.ID]; record != nil && record.Kind == n.Kind {
			k.Record = record
		}
		all = append(all, k)
	}
	orphans := r.orphansOf(records)
	for _, orphan := range orphans {
		all = append(all, Known{Address: orphanName(orphans, orphan), Kind: orphan.Kind, Orphan: true, Record: orphan})
	}
	for i, k := range all {
		if k.Record != nil && k.Record.Status == plan.Unknown {
			all[i].Running = r.Home.locks().IfFree(r.slug(k.Record.ID), func() {}) != nil
		}
	}
	return all, nil
}

// Forget drops a stack's record, and leaves what it made and its state alone.
func (r *Runner) Forget(ctx context.Context, k Known) error {
	if k.Record == nil {
		return fmt.Errorf("the ledger has no record of %s", k.Address)
	}
	if err := r.start(); err != nil {
		return err
	}
	c, err := r.lockStack(ctx, k.Record.ID)
	if err != nil {
		return err
	}
	defer c.Release()
	return r.Ledger.Delete(ctx, k.Record.ID)
}
