package run

import (
	"context"
	"reflect"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// recordRest brings the ledger up to date for a stack with nothing to do, so
// that --changed skips it and it is known if it becomes an orphan.
func (t *turn) recordRest(ctx context.Context, p *plan.Plan) error {
	switch {
	case len(t.opts.Targets) > 0, p.Mode == plan.Destroy && t.record == nil:
		return nil
	case p.Mode == plan.Destroy:
		return t.Ledger.Delete(ctx, t.record.ID)
	}
	record := t.newRecord(plan.Applied, p)
	if old := t.record; old != nil {
		if record.Owed = old.Owed; len(old.Owed) > 0 {
			t.m.result.Status = plan.Applied
		}
		recorded, err := t.Ledger.Outputs(ctx, old.ID)
		same := old.Status == plan.Applied && old.Address == record.Address && reflect.DeepEqual(old.Head, record.Head) && !t.upstreamsAreNewer()
		if err != nil || same && sameOutputs(recorded, t.m.outputs) {
			return err
		}
	}
	return t.finishApply(ctx, record, true)
}

// recordSkip keeps up with what is in no digest but matters to an orphan: the
// stack's address, its edges and protect.
func (t *turn) recordSkip(ctx context.Context) error {
	outdated := func() bool {
		now := t.newRecord(plan.Applied, nil)
		return t.skippable() && (t.record.Address != now.Address || !reflect.DeepEqual(t.record.Head, now.Head))
	}
	if !outdated() {
		return nil
	}
	if err := t.lock(ctx); err != nil || !outdated() {
		return err
	}
	return t.put(ctx, t.newRecord(plan.Applied, nil), true, cty.NilVal)
}

func sameOutputs(a, b cty.Value) bool {
	return a != cty.NilVal && value.Same(a, b) && string(value.MaskedJSON(a)) == string(value.MaskedJSON(b))
}

// newRecord describes the stack as it is now. p is nil if it was not planned.
func (t *turn) newRecord(status plan.Status, p *plan.Plan) *ledger.Record {
	n := t.m.node
	record := &ledger.Record{ID: n.ID, Address: n.Address, Kind: n.Kind, Status: status, Run: t.ID}
	if t.p.Stack.Checkout != "" {
		record.Address, record.Head = t.record.Address, t.record.Head
		return record
	}
	record.Head = ledger.Head{
		Digest: t.p.digest, Target: t.p.target, Content: contentOf(t.p.Stack),
		Partial: len(t.opts.Targets) > 0, Bindings: n.Bindings, Protect: t.p.Stack.Protect, Pool: n.Pool,
	}
	if old := t.record; old != nil {
		record.Stateful, record.ReadsOthers = old.Stateful && old.Target == record.Target, old.ReadsOthers
	}
	if p != nil {
		record.Stateful, record.ReadsOthers = p.Exists || record.Stateful && !p.StateMissing, p.ReadsOthers
	}
	if status != plan.Applied {
		record.Retired = t.retired
	}
	for _, e := range n.Edges {
		record.Upstreams = append(record.Upstreams, t.Project.Node(e.Upstream).ID)
	}
	return record
}

func (t *turn) put(ctx context.Context, record *ledger.Record, withStack bool, outputs cty.Value) error {
	if !withStack || t.p.Stack.Checkout != "" {
		return t.Ledger.Put(ctx, record, nil, outputs)
	}
	// The hooks' scripts are in no digest, but an orphan's destroy needs them.
	st := *t.p.Stack
	scripts, err := t.scanner.Scan(t.p.HookScripts)
	if err != nil {
		return err
	}
	_, rest := st.Source.Split(t.p.HookScripts)
	st.Source = source.Join(scripts, rest)
	return t.Ledger.Put(ctx, record, &st, outputs)
}
