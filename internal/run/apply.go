package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/proc"
)

// ApplyAll plans each member in its turn and applies that plan, unasked.
func (run *Run) ApplyAll(ctx context.Context) {
	run.pass(ctx, string(run.opts.Mode), func(ctx context.Context, m *member) error {
		return run.take(ctx, m, func(t *turn) error { return t.planAndApply(ctx) })
	})
}

func (t *turn) planAndApply(ctx context.Context) error {
	if err := t.planForApply(ctx); err != nil {
		return err
	}
	return t.carryOut(ctx)
}

// planForApply plans, and plans again if that used outputs from the ledger that
// the tools no longer give.
func (t *turn) planForApply(ctx context.Context) error {
	remembered, err := t.plan(ctx)
	if err != nil || !remembered || t.m.result.Status != plan.Changes {
		return err
	}
	planned := t.p.digest
	if _, err := t.load(ctx, current); err != nil || len(planned.Differences(t.p.digest)) == 0 {
		return err
	}
	t.p.session.Warnf("An output that it reads is no longer what the ledger has, so it is planned again.")
	t.m.dropPlan()
	return t.planLoaded(ctx)
}

// carryOut applies the member's plan, which has passed every check.
func (t *turn) carryOut(ctx context.Context) error {
	m, p := t.m, t.m.entry.Plan
	switch {
	case m.result.Status == plan.Skipped:
		return t.recordSkip(ctx)
	case m.result.Status == plan.Deferred:
		return fmt.Errorf("it still cannot be planned: %v is not known", m.result.WaitingFor)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	if err := t.lock(ctx); err != nil {
		return err
	}
	if !p.HasWork() {
		return t.recordRest(ctx, p)
	}
	before, after := hookEvents(p)
	// Credentials are read afresh for each use, and the plan may have taken long.
	if t.p.Stack.Checkout == "" && !t.p.Stack.Credentials.IsZero() {
		if err := t.refreshCredentials(); err != nil {
			return err
		}
	}
	t.phase(m, string(p.Mode))
	for _, event := range before {
		if _, err := t.hooks(ctx, hookRun{event: event}); err != nil {
			return err
		}
	}
	record := t.newRecord(plan.Unknown, p)
	if t.record != nil {
		after = union(t.record.Owed, after, p.Mode)
	}
	if p.Mode == plan.Apply {
		record.Owed = t.withHooks(after)
	}
	if err := t.put(ctx, record, true, cty.NilVal); err != nil {
		return fmt.Errorf("nothing was applied, because the intent could not be recorded: %w", err)
	}
	outputs, err := t.callApply(ctx, p)
	if err != nil {
		record.Status, record.Error = statusOf(ctx, err), t.secrets().Scrub(Message(err))
		return errors.Join(err, t.put(ctx, record, false, cty.NilVal))
	}
	m.outputs, m.remembered = outputs, false
	_ = os.RemoveAll(t.Home.salvaged(t.slug(record.ID))) // it is encrypted, so no harm if it stays
	if p.Mode == plan.Destroy {
		return t.finishDestroy(ctx, record, after)
	}
	settled := record.Digest != t.p.digest
	record.Digest, record.Content = t.p.digest, contentOf(t.p.Stack)
	if record.Stateful = true; !record.Partial {
		record.Retired = nil
	}
	m.result.Status = plan.Applied
	return t.finishApply(ctx, record, settled)
}

func (t *turn) callApply(ctx context.Context, p *plan.Plan) (outputs cty.Value, err error) {
	prep := t.p
	t.m.changed, t.m.discard = true, nil
	// What a command writes in a server's checkout is gone by the next plan.
	if prep.Stack.Checkout == "" && t.Host == nil {
		prep.session.Settle = func() { t.settle(context.WithoutCancel(ctx), prep) }
	}
	err = limited(ctx, prep.Stack, func(ctx context.Context) error {
		outputs, err = prep.engine.Apply(ctx, prep.session, p)
		return err
	})
	return t.accept(prep, outputs, err)
}

// finishApply records the outputs before the hooks run, and the success after.
func (t *turn) finishApply(ctx context.Context, record *ledger.Record, withStack bool) error {
	outputs := t.m.outputs
	if len(record.Owed) > 0 {
		record.Status, record.Error = plan.Failed, "its hooks did not finish"
		if err := t.put(ctx, record, withStack, outputs); err != nil {
			return err
		}
	}
	for len(record.Owed) > 0 {
		if _, err := t.hooks(ctx, hookRun{event: record.Owed[0], outputs: outputs}); err != nil {
			record.Status, record.Error = statusOf(ctx, err), t.secrets().Scrub(Message(err))
			return errors.Join(err, t.put(ctx, record, false, cty.NilVal))
		}
		record.Owed = record.Owed[1:]
	}
	record.Status, record.Error = plan.Applied, ""
	if err := t.put(ctx, record, withStack, outputs); err != nil {
		return fmt.Errorf("it was applied, but that could not be recorded: %w", err)
	}
	return nil
}

func (t *turn) finishDestroy(ctx context.Context, record *ledger.Record, after []string) (err error) {
	t.m.result.Status = plan.Destroyed
	if len(t.opts.Targets) > 0 {
		record.Status, record.Partial = plan.Applied, true
		err = t.put(ctx, record, false, cty.NilVal)
	} else {
		err = t.Ledger.Delete(ctx, record.ID)
	}
	for _, event := range after {
		if err == nil {
			_, err = t.hooks(ctx, hookRun{event: event})
		}
	}
	return err
}

// union adds the events that an earlier apply still owes.
func union(owed, events []string, mode plan.Mode) []string {
	if mode == plan.Destroy {
		return events
	}
	return append(slices.DeleteFunc(slices.Clone(owed), func(e string) bool { return slices.Contains(events, e) }), events...)
}

func (t *turn) refreshCredentials() error {
	fresh, diags := t.Project.Evaluate(t.m.node, t.p.seen.lookup, eval.Full)
	if diags.HasErrors() {
		return diags
	}
	t.p.Stack.Credentials = fresh.Stack.Credentials
	t.p.session.Proc.Env = proc.MergeEnv(t.Env, t.p.Stack.Environ())
	return nil
}
