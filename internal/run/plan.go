package run

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// Plan plans every member, passing predicted outputs on, and changes nothing.
func (run *Run) Plan(ctx context.Context) *plan.File {
	run.pass(ctx, "plan", func(ctx context.Context, m *member) error {
		return run.take(ctx, m, func(t *turn) error {
			_, err := t.plan(ctx)
			return err
		})
	})
	opts := run.Project.Options()
	f := &plan.File{Project: run.Project.Config.Name, Deployment: opts.Deployment, Created: time.Now().UTC(), Options: run.opts, Vars: opts.Vars}
	for _, m := range run.sorted() {
		f.Entries = append(f.Entries, m.fileEntry())
	}
	return f
}

func (m *member) fileEntry() plan.Entry {
	e := m.entry
	e.Address, e.ID, e.Kind, e.Status, e.Error = m.node.Address, m.node.ID, m.node.Kind, m.result.Status, m.result.Error
	if e.Status != plan.Unchanged && e.Status != plan.Changes {
		e.Plan = nil
	}
	return e
}

// plan plans the stack and sets its result. remembered is true if it was planned
// with outputs from the ledger.
func (t *turn) plan(ctx context.Context) (remembered bool, err error) {
	m := t.m
	m.dropPlan()
	m.entry, m.shown, m.outputs, m.remembered, m.changing = plan.Entry{}, nil, cty.NilVal, false, nil
	if remembered, err = t.load(ctx, rememberedWillDo); err != nil {
		return false, t.deferIfPending(ctx, err)
	}
	if t.noteEntry(); t.skippable() {
		m.result.Status = plan.Skipped
		return false, nil
	}
	if remembered {
		if remembered, err = t.load(ctx, usable); err != nil {
			return false, err
		}
	}
	return remembered, t.planLoaded(ctx)
}

func (t *turn) noteEntry() {
	e := &t.m.entry
	e.Record = t.record.Stamp()
	e.Digest, e.Pins, e.Seen = t.p.digest, t.p.Stack.Pins, map[addr.Stack]value.Stored{}
	for a, outputs := range t.p.seen {
		e.Seen[a] = value.Store(outputs)
	}
}

func (t *turn) planLoaded(ctx context.Context) error {
	m := t.m
	if t.noteEntry(); !t.p.Known() {
		if t.opts.Mode == plan.Destroy {
			return t.planUnreachableDestroy(ctx)
		}
		t.deferFor(t.unknownOutputs())
		return nil
	}
	if err := t.lock(ctx); err != nil {
		return err
	}
	if err := t.checkPlace(); err != nil {
		return err
	}
	t.phase(m, "plan")
	t.warnOfNewBindings()
	p, err := t.callPlan(ctx)
	if err != nil {
		return t.deferIfPending(ctx, err)
	}
	if waiting := t.changingOutputs(p.ReadsOthers); len(waiting) > 0 && !p.HasWork() {
		t.deferFor(waiting)
		return nil
	}
	return t.conclude(ctx, p)
}

func (t *turn) callPlan(ctx context.Context) (p *plan.Plan, err error) {
	if ran, err := t.hooks(ctx, hookRun{event: "before_plan"}); err != nil {
		return nil, err
	} else if ran && t.p.Stack.Checkout == "" {
		// The hook may have built something that is part of the source.
		again, err := t.prepare(ctx, t.m.node, t.p.seen, t.p.Stack.Pins)
		if err != nil {
			return nil, err
		}
		t.p = again
		t.under(t.claim, t.p.session)
		t.noteEntry()
	}
	if err := t.learnOldSecrets(ctx); err != nil {
		return nil, err
	}
	o, prep := t.opts, t.p
	err = limited(ctx, prep.Stack, func(ctx context.Context) error {
		p, err = prep.engine.Plan(ctx, prep.session, engine.Request{
			Mode: o.Mode, Targets: o.Targets, Replace: o.Replace, NoRefresh: o.NoRefresh,
			Upgrade: o.Upgrade, RetryUnknown: o.RetryUnknown, CreateNew: o.CreateNew, Drift: t.drift,
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	t.noteDiscard(ctx, p)
	if err := t.rescanGenerated(prep); err != nil {
		return nil, err
	}
	t.noteEntry()
	t.m.entry.Memory, err = t.memorySum(ctx, p)
	return p, err
}

func (t *turn) noteDiscard(ctx context.Context, p *plan.Plan) {
	discarder, ok := t.p.engine.(engine.Discarder)
	if !ok {
		return
	}
	s := t.session(t.p.Stack)
	t.m.discard = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		if err := discarder.Discard(ctx, s, p); err != nil {
			s.Warnf("What the plan left behind could not be removed: %s", Message(err))
		}
	}
}

// memorySum is empty for an exact plan, whose tool knows when it is stale.
func (t *turn) memorySum(ctx context.Context, p *plan.Plan) (string, error) {
	if p.Exact {
		return "", nil
	}
	memory, err := t.p.session.Memory.Load(ctx)
	return plan.Sum(string(memory)), err
}

// conclude shows a plan, and lets the hooks and guards have their say.
func (t *turn) conclude(ctx context.Context, p *plan.Plan) error {
	m := t.m
	if err := t.adopt(p); err != nil {
		return err
	}
	if t.drift {
		t.tellDrift(p)
	} else if t.opts.Mode == plan.Apply && t.record != nil && len(t.record.Owed) > 0 && !p.HasWork() {
		m.result.Status = plan.Changes
		p.Notes = append(p.Notes, "the hooks that did not succeed after its last apply will run again")
	}
	t.show(p)
	if _, err := t.hooks(ctx, hookRun{event: "after_plan", plan: m.shown}); err != nil {
		return err
	} else if t.drift && t.record != nil {
		return t.checkMoved(p)
	} else if t.drift {
		return nil
	}
	return t.guard(ctx, p)
}

// adopt makes a plan the member's, with its outputs marked for passing on.
func (t *turn) adopt(p *plan.Plan) error {
	m := t.m
	outputs, err := t.accept(t.p, p.Outputs.Value, nil)
	if err != nil {
		return err
	}
	prior, _ := t.accept(t.p, p.PriorOutputs.Value, nil)
	if p.Outputs = value.Store(outputs); !p.PriorOutputs.IsZero() {
		p.PriorOutputs = value.Store(prior)
	}
	m.entry.Plan, m.outputs, m.result.Status, m.result.Changes = p, outputs, plan.Unchanged, t.brief(p.Changes)
	if !p.HasWork() {
		return nil
	}
	m.result.Status = plan.Changes
	if was := value.Fields(prior); !p.PriorOutputs.IsZero() {
		for _, name := range value.Keys(outputs) {
			if !value.Same(outputs.GetAttr(name), was[name]) {
				m.changing = append(m.changing, name)
			}
		}
	}
	return nil
}

func (t *turn) deferFor(waiting []string) {
	t.m.result.Status, t.m.result.WaitingFor, t.m.outputs = plan.Deferred, waiting, cty.DynamicVal
}

// deferIfPending turns a failure into a deferral if an upstream has yet to make
// what the plan may have been looking for.
func (t *turn) deferIfPending(ctx context.Context, err error) error {
	_, timedOut := errors.AsType[timeoutError](err)
	_, hook := errors.AsType[*hookError](err)
	pending := t.pendingUpstreams()
	if len(pending) == 0 || t.p == nil || timedOut || hook || statusOf(ctx, err) != plan.Failed {
		return err
	}
	t.noteEntry()
	t.deferFor(pending)
	t.m.result.Error = t.secrets().Scrub(Message(err))
	return nil
}

// planUnreachableDestroy handles a stack that has no record and whose upstream
// is not applied. Almost always it was never applied either.
func (t *turn) planUnreachableDestroy(ctx context.Context) error {
	_, err := t.reader.read(ctx, t.m.node.Address)
	if err == nil {
		return fmt.Errorf("it has been applied, but %v cannot be read and the ledger has no record of its settings; apply what it reads, and then destroy both", t.unknownOutputs())
	} else if !errors.Is(err, engine.ErrNotApplied) {
		return err
	}
	return t.adopt(&plan.Plan{Mode: plan.Destroy})
}
