package run

import (
	"context"
	"fmt"
	"slices"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
)

// Known is what the ledger says of one stack, configured or not.
type Known struct {
	Address addr.Stack
	Kind    string
	Orphan  bool
	// Removed and External are the stack's settings.
	Removed, External bool
	// Doubt says why an orphan may be in use.
	Doubt string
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
		k := Known{Address: n.Address, Kind: n.Kind, Removed: n.Removed, External: n.External}
		if record := byID[n.ID]; record != nil && record.Kind == n.Kind {
			k.Record = record
		}
		all = append(all, k)
	}
	for _, o := range r.orphansOf(records) {
		all = append(all, Known{Address: o.address, Kind: o.record.Kind, Orphan: true, Record: o.record})
	}
	for i, k := range all {
		if k.Record != nil && k.Record.Status == plan.Unknown {
			all[i].Running = r.Home.locks().IfFree(r.slug(k.Record.ID), func() {}) != nil
		}
	}
	return all, nil
}

// AddDoubts finds out which of the orphans that Status returned may be in use.
func (r *Runner) AddDoubts(ctx context.Context, known []Known) error {
	if !slices.ContainsFunc(known, func(k Known) bool { return k.Orphan }) {
		return nil
	}
	s, err := r.newScope(ctx, plan.Options{})
	if err != nil {
		return err
	}
	each(r.Parallel, indexes(known), func(i int) {
		if known[i].Orphan {
			known[i].Doubt = r.secrets().Scrub(s.doubter.doubt(ctx, known[i].Record))
		}
	})
	return nil
}

// Forget drops a stack's record, and leaves what it made and its state alone.
func (r *Runner) Forget(ctx context.Context, k Known) error {
	if err := r.start(); err != nil {
		return err
	}
	id, err := r.idToForget(ctx, k)
	if err != nil {
		return err
	}
	held, err := r.lockStack(ctx, id)
	if err != nil {
		return err
	}
	defer held.Release()
	if err := r.Ledger.Delete(ctx, id); err != nil {
		return err
	}
	recorded, err := r.History.IDs(ctx)
	if err != nil {
		return err
	}
	return r.updateMarker(ctx, recorded, id)
}

// idToForget returns the id of a stack that has a record, or whose record was lost.
func (r *Runner) idToForget(ctx context.Context, k Known) (string, error) {
	if k.Record != nil {
		return k.Record.ID, nil
	}
	id := r.Project.Node(k.Address).ID
	lost, err := r.lostStacks(ctx)
	if err == nil && !slices.Contains(lost, id) {
		err = fmt.Errorf("the ledger has no record of %s", k.Address)
	}
	return id, err
}
