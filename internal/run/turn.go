package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// turn is the work on one member in one pass.
type turn struct {
	*Run
	m *member
	// pins are those of an approved plan.
	pins map[string]string
	p    *prepared
	// claim is nil until the stack is locked; record is then the ledger's.
	claim  *claim
	record *ledger.Record
	// retired holds the secrets of earlier applies.
	retired []string
}

// take runs f as a member's turn, with the failure hooks after it if it fails.
func (run *Run) take(ctx context.Context, m *member, f func(*turn) error) (err error) {
	t := &turn{Run: run, m: m, record: run.records[m.node.ID]}
	defer func() {
		if t.claim != nil {
			t.claim.Release()
		}
	}()
	err = f(t)
	if status := statusOf(ctx, err); err != nil && t.p != nil && t.claim != nil && (status == plan.Failed || status == plan.Unknown) && ctx.Err() == nil {
		t.failureHooks(ctx, err)
	}
	return err
}

func (t *turn) lock(ctx context.Context) (err error) {
	if t.claim == nil {
		if t.claim, err = t.lockStack(ctx, t.m.node.ID); err != nil {
			return err
		}
		if t.record, err = t.Ledger.Record(ctx, t.m.node.ID); err != nil {
			return err
		}
	}
	if t.p != nil {
		t.under(t.claim, t.p.session)
	}
	return nil
}

// freshness says which remembered outputs will do.
type freshness int

const (
	// rememberedWillDo is for telling whether a stack has changed.
	rememberedWillDo freshness = iota
	// usable is for planning: a remembered credential may have expired.
	usable
	// current is for applying.
	current
)

// upstreams gathers the outputs that the stack reads. remembered is true if
// any did not come from a tool in this pass.
func (t *turn) upstreams(ctx context.Context, want freshness) (seen upstreams, remembered bool, err error) {
	seen = upstreams{}
	for _, e := range t.m.node.Edges {
		if !e.Reads() {
			continue
		}
		outputs, old, err := t.known(e)
		if err == nil && (outputs == cty.NilVal || old && (want == current || want == usable && value.Has(outputs, value.Volatile))) {
			was := outputs
			if outputs, err = t.reader.read(ctx, e.Upstream); t.opts.Changed && old && (errors.Is(err, engine.ErrNotApplied) || err == nil && !value.Same(was, outputs)) {
				t.distrust(ctx, e.Upstream)
			}
			old = false
		}
		if errors.Is(err, engine.ErrNotApplied) && t.opts.Mode == plan.Apply && !t.drift {
			return nil, false, fmt.Errorf("it reads the outputs of %s, and %s; apply that first, or add --with-upstream", e.Upstream, err.Error())
		} else if errors.Is(err, engine.ErrNotApplied) {
			continue
		} else if err != nil {
			return nil, false, err
		}
		seen[e.Upstream], remembered = narrow(outputs, e), remembered || old
	}
	return seen, remembered, nil
}

// distrust notes that a stack was changed behind the ledger's back, so that the
// next run does not plan from the same old outputs. If the stack is locked,
// whoever has it is about to write a new record anyway.
func (t *turn) distrust(ctx context.Context, a addr.Stack) {
	id := t.Project.Node(a).ID
	if c, err := t.lockStack(ctx, id); err == nil {
		defer c.Release()
		if err := t.markPartial(ctx, id); err != nil {
			t.log(a).Warn(err.Error())
		}
	}
}

// known returns an upstream's outputs if this run has them without a tool.
func (t *turn) known(e eval.Edge) (outputs cty.Value, remembered bool, err error) {
	if t.opts.Mode == plan.Destroy || t.drift {
		return cty.NilVal, false, nil
	}
	if m := t.members[e.Upstream]; m != nil && m.outputs != cty.NilVal {
		return m.outputs, m.remembered, nil
	}
	id := t.Project.Node(e.Upstream).ID
	if record := t.records[id]; t.recorded[id] == nil || record == nil || record.Status != plan.Applied || record.Partial {
		return cty.NilVal, false, nil
	}
	outputs, err = t.recorded[id]()
	t.secrets().AddValue(outputs)
	return outputs, true, err
}

// narrow keeps the outputs that an edge uses, so that a plan file holds no
// others. If one is missing all are kept, for the error's near misses.
func narrow(outputs cty.Value, e eval.Edge) cty.Value {
	if e.Whole || !value.IsMap(outputs) {
		return outputs
	}
	all, used := value.Fields(outputs), map[string]cty.Value{}
	for _, name := range e.Outputs {
		v, ok := all[name]
		if !ok {
			return outputs
		}
		used[name] = v
	}
	return cty.ObjectVal(used)
}

// load prepares the stack with its upstreams' outputs as the run has them.
func (t *turn) load(ctx context.Context, want freshness) (remembered bool, err error) {
	if t.m.orphan != nil {
		return false, t.loadFromLedger(ctx)
	}
	seen, remembered, err := t.upstreams(ctx, want)
	if err != nil {
		return false, err
	}
	p, err := t.prepare(ctx, t.m.node, seen, t.pins)
	if t.opts.Mode == plan.Destroy && t.record != nil && t.record.Kind == t.m.node.Kind && (err != nil || !p.Known()) {
		// What it reads is gone or has changed shape, but what it made is not.
		protect := p != nil && p.Stack.Protect
		if err = t.loadFromLedger(ctx); err == nil {
			t.p.Stack.Protect = protect || p == nil && t.p.Stack.Protect
		}
		return false, err
	}
	if t.p = p; p != nil && t.claim != nil {
		t.under(t.claim, p.session)
	}
	return remembered, err
}

func (t *turn) loadFromLedger(ctx context.Context) error {
	if err := t.lock(ctx); err != nil {
		return err
	}
	if t.record == nil {
		return engine.Held("its record has left the ledger since this run began; run again")
	}
	p, err := t.fromLedger(ctx, t.m.node, t.record, t.claim)
	if err != nil {
		return err
	}
	if t.p = p; t.m.orphan != nil {
		p.session.Orphan = true
		p.session.Peers = func(ctx context.Context, place engine.Place) []engine.Peer {
			return t.peers(ctx, t.m.node, place, func(a addr.Stack) cty.Value {
				if outputs, err := t.reader.read(ctx, a); err == nil {
					return outputs
				}
				return cty.DynamicVal
			})
		}
	}
	return nil
}

// skippable reports whether the latest apply succeeded, whole, with this digest.
func (t *turn) skippable() bool {
	r := t.record
	return t.opts.Changed && t.opts.Mode == plan.Apply && len(t.opts.Replace) == 0 && !t.opts.Upgrade && t.p.Known() &&
		r != nil && r.Status == plan.Applied && !r.Partial && r.Digest == t.p.digest && !t.upstreamsAreNewer()
}

// upstreamsAreNewer is true of a stack whose tool reads other stacks by itself,
// which no digest shows, if one of them has changed since or is about to.
func (t *turn) upstreamsAreNewer() bool {
	return t.record.ReadsOthers && slices.ContainsFunc(t.m.node.Edges, func(e eval.Edge) bool {
		m, record := t.members[e.Upstream], t.records[t.Project.Node(e.Upstream).ID]
		return m != nil && (m.changed || t.pending(m)) || record != nil && record.Updated.After(t.record.Updated)
	})
}

// unknownOutputs names the outputs that the stack reads and that are not known.
func (t *turn) unknownOutputs() (names []string) {
	for _, e := range t.m.node.Edges {
		outputs := t.p.seen.lookup(e.Upstream)
		fields, used := value.Fields(outputs), e.Outputs
		if e.Whole && outputs.IsKnown() {
			used = value.Keys(outputs)
		} else if e.Whole && len(used) == 0 {
			names = append(names, e.Upstream.String())
		}
		for _, name := range used {
			if !outputs.IsKnown() || !value.Known(fields[name]) {
				names = append(names, e.Upstream.String()+"."+name)
			}
		}
	}
	return names
}

func (t *turn) pending(upstream *member) bool {
	return t.opts.Mode == plan.Apply && !t.drift && upstream.result.Pending()
}

// pendingUpstreams names the upstreams that have yet to apply their changes.
func (t *turn) pendingUpstreams() (names []string) {
	for _, a := range t.order.Upstreams(t.m.node.Address) {
		if t.pending(t.members[a]) {
			names = append(names, a.String())
		}
	}
	return names
}

// changingOutputs names the upstream outputs that are about to change and that
// the stack reads; or, if its tool reads others' state, that it may read.
func (t *turn) changingOutputs(readsOthers bool) (names []string) {
	for _, e := range t.m.node.Edges {
		m := t.members[e.Upstream]
		if m == nil || !t.pending(m) {
			continue
		}
		if readsOthers && !m.outputs.IsKnown() {
			names = append(names, m.result.Address)
		}
		for _, name := range m.changing {
			if readsOthers || e.Uses(name) {
				names = append(names, m.result.Address+"."+name)
			}
		}
	}
	return names
}
