package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// Later decides on a plan that was made after the approval and does more than
// was approved. A nil error lets it be applied.
type Later func(ctx context.Context, p *plan.Plan, shown *event.Plan) error

// Deferred returns the Later for a value of --deferred.
func Deferred(policy string) (Later, error) {
	if !slices.Contains([]string{"stop", "safe", "all"}, policy) {
		return nil, fmt.Errorf("--deferred is %q, and must be stop, safe or all", policy)
	}
	return func(_ context.Context, p *plan.Plan, _ *event.Plan) error {
		if policy == "all" || policy == "safe" && p.Safe() {
			return nil
		}
		var changes []string
		for _, c := range p.Changes {
			changes = append(changes, string(c.Action)+" "+c.Address)
		}
		return engine.Held("it was planned after the approval, and --deferred %s does not cover that plan (%s); plan again to review it, or pass --deferred all", policy, listed(changes, ", "))
	}, nil
}

// SelectionOf returns the stacks of a saved plan, or says why it is not for this project.
func (r *Runner) SelectionOf(f *plan.File) (Selection, error) {
	sel := Selection{Skipped: map[addr.Stack]bool{}}
	if f.Project != r.Project.Config.Name || f.Deployment != r.Project.Options().Deployment {
		return sel, fmt.Errorf("the plan is for the project %q, and this is %q", f.Project, r.Project.Config.Name)
	}
	for _, e := range f.Entries {
		if n := r.Project.Node(e.Address); n == nil && !f.Options.Orphans {
			return sel, fmt.Errorf("the plan is stale: %s is no longer configured; plan again", e.Address)
		}
		sel.Stacks = append(sel.Stacks, e.Address)
		sel.Skipped[e.Address] = e.Status == plan.Skipped && e.Digest == plan.Digest{}
	}
	return sel, nil
}

// ApplyApproved applies the plans of a file. saved is true if it was read from
// disk, and so may be of any age; false if this run has just made it.
func (run *Run) ApplyApproved(ctx context.Context, f *plan.File, saved bool, later Later) {
	entries := map[addr.Stack]*plan.Entry{}
	for i := range f.Entries {
		entries[f.Entries[i].Address] = &f.Entries[i]
	}
	// Staleness is judged before anything is applied, because an apply may write
	// a file that a later stack counts as its source.
	stale := make(map[addr.Stack]*error, len(entries))
	for a := range entries {
		stale[a] = new(error)
	}
	each(run.Parallel, run.sorted(), func(m *member) {
		*stale[m.node.Address] = run.checkStale(ctx, m, entries[m.node.Address])
		m.outputs, m.changing = cty.NilVal, nil
	})
	run.reader = &reader{r: run.Runner}
	run.pass(ctx, string(run.opts.Mode), func(ctx context.Context, m *member) error {
		if err := *stale[m.node.Address]; err != nil {
			return err
		}
		return run.take(ctx, m, func(t *turn) error { return t.applyApproved(ctx, entries[m.node.Address], saved, later) })
	})
}

// Decline ends a run whose plan was not approved.
func (run *Run) Decline(reason string) {
	for _, m := range run.members {
		m.result = Declined(m.result, reason)
	}
}

func staleError(what string) error {
	return engine.Held("the plan is stale: %s changed after it was made; plan again", what)
}

// checkStale evaluates the stack with the outputs that its plan saw, so that any
// difference is one of its own.
func (run *Run) checkStale(ctx context.Context, m *member, e *plan.Entry) error {
	switch {
	case e.Status == plan.Failed:
		return errors.New(e.Error)
	case e.Status == plan.Held:
		return engine.Held("%s", e.Error)
	case !e.Status.OK():
		return engine.Held("the plan has nothing for it, because it was %s then; plan again", e.Status)
	case e.ID != m.node.ID || e.Kind != m.node.Kind:
		return staleError("its id or kind")
	case m.skipped || run.opts.Mode == plan.Destroy:
		return nil // a destroy writes no source, so its turn can tell
	}
	p, err := run.prepareAsPlanned(ctx, m, e)
	if p != nil && e.Status == plan.Deferred {
		// Where it lives may be just what its upstream has yet to settle.
		p.digest.Target, err = e.Digest.Target, nil
	}
	if err != nil {
		return engine.Held("the plan is stale, or cannot be checked: %s", Message(err))
	}
	return compareDigests(e.Digest, p.digest)
}

func (run *Run) prepareAsPlanned(ctx context.Context, m *member, e *plan.Entry) (*prepared, error) {
	seen := upstreams{}
	for a, outputs := range e.Seen {
		seen[a] = outputs.Value
		run.secrets().AddValue(outputs.Value)
	}
	return run.prepare(ctx, m.node, seen, e.Pins)
}

func compareDigests(planned, now plan.Digest) error {
	if parts := planned.Differences(now); len(parts) > 0 {
		return staleError("its " + strings.Join(parts, " and "))
	}
	return nil
}

func (t *turn) applyApproved(ctx context.Context, e *plan.Entry, saved bool, later Later) error {
	m := t.m
	t.pins = e.Pins
	upstreamChanged := t.opts.Mode == plan.Apply && !e.Late && slices.ContainsFunc(t.order.Upstreams(m.node.Address), func(a addr.Stack) bool { return t.members[a].changed })
	idle := e.Status == plan.Skipped || e.Status == plan.Unchanged
	want := current
	if idle && (!saved || t.opts.Changed) {
		want = rememberedWillDo
	}
	if e.Status == plan.Skipped && !upstreamChanged {
		m.result.Status = plan.Skipped
		if _, err := t.load(ctx, rememberedWillDo); err != nil {
			return err
		}
		return t.recordSkip(ctx)
	}
	if _, err := t.load(ctx, want); err != nil {
		return err
	}
	if err := t.checkUpstreams(e); err != nil {
		return err
	}
	if e.Status == plan.Deferred || upstreamChanged {
		return t.planLater(ctx, e, later)
	}
	if err := compareDigests(e.Digest, t.p.digest); err != nil {
		return err
	}
	t.p.digest.Generated = e.Digest.Generated
	if err := t.lock(ctx); err != nil {
		return err
	}
	if !e.Plan.HasWork() && e.Record != t.record.Stamp() {
		return t.confirmRest(ctx)
	} else if !e.Plan.Exists && e.Record != t.record.Stamp() && t.record != nil && t.record.Stateful {
		return staleError("the stack itself")
	}
	if memory, err := t.memorySum(ctx, e.Plan); err != nil {
		return err
	} else if memory != e.Memory && e.Memory != "" {
		return staleError("what the ledger knows of its last run")
	}
	if err := errors.Join(t.checkPlace(), t.learnOldSecrets(ctx), t.adopt(e.Plan)); err != nil {
		return err
	}
	if m.remembered = true; saved {
		t.show(e.Plan)
	}
	// protect and the policies are judged as they are now.
	if err := t.guard(ctx, e.Plan); err != nil {
		return err
	}
	return t.carryOut(ctx)
}

// confirmRest plans again a stack that had nothing to do, but has been applied or
// destroyed since. No tool gets to refuse such a plan, and recording it as the
// stack's state would be wrong.
func (t *turn) confirmRest(ctx context.Context) error {
	if err := t.planLoaded(ctx); err != nil {
		return err
	}
	if p := t.m.entry.Plan; p == nil || p.HasWork() {
		return staleError("the stack itself")
	}
	return t.carryOut(ctx)
}

// checkUpstreams refuses a plan whose upstream outputs were changed by anything
// but this run.
func (t *turn) checkUpstreams(e *plan.Entry) error {
	var changed []string
	for _, edge := range t.m.node.Edges {
		was, ok := e.Seen[edge.Upstream]
		if m := t.members[edge.Upstream]; !ok || t.p.seen == nil || m != nil && m.changed || !value.IsMap(was.Value) {
			continue
		}
		now := value.Fields(t.p.seen.lookup(edge.Upstream))
		for name, v := range value.Fields(was.Value) {
			if edge.Uses(name) && !value.Refines(now[name], v) {
				changed = append(changed, edge.Upstream.String()+"."+name)
			}
		}
	}
	if slices.Sort(changed); len(changed) > 0 {
		return staleError("the upstream output " + listed(changed, ", "))
	}
	return nil
}

// planLater plans a stack in its turn, and applies that plan if the approval
// covers it or later allows it.
func (t *turn) planLater(ctx context.Context, approved *plan.Entry, later Later) error {
	m := t.m
	if err := t.planForApply(ctx); err != nil {
		return err
	}
	m.entry.Late = true
	p := m.entry.Plan
	covered := p == nil || len(p.Changes) == 0 ||
		approved.Plan != nil && approved.Plan.Covers(p) && (p.Exact || approved.Digest.Source == m.entry.Digest.Source)
	if !covered {
		t.asking.Lock()
		err := later(ctx, p, m.shown)
		t.asking.Unlock()
		if err != nil {
			return err
		}
	}
	return t.carryOut(ctx)
}
