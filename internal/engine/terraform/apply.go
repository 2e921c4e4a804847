package terraform

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/proc"
)

// Apply applies the tool's own saved plan.
func (e *Engine) Apply(ctx context.Context, s *engine.Session, p *plan.Plan) (cty.Value, error) {
	var saved payload
	if err := engine.ReadPayload(p, payloadVersion, &saved); err != nil {
		return cty.NilVal, err
	}
	opts := initOptions{planned: &saved}
	w, err := e.open(ctx, s, opts)
	if err != nil {
		return cty.NilVal, err
	}
	if saved.State != w.localPaths() {
		return cty.NilVal, engine.Held("the saved plan reaches its local state by the paths %q, but this checkout uses %q; apply the plan in the checkout where it was made, or plan again",
			strings.Split(saved.State, "\n"), strings.Split(w.localPaths(), "\n"))
	}
	path, err := s.WriteTemp(planFileName, saved.Plan)
	err = errors.Join(err, w.checkErrored(), w.mirror.restore(saved.Files))
	if err != nil {
		return cty.NilVal, err
	}
	args := slices.Concat([]string{"apply", "-json", "-input=false"}, w.lockFlags(), w.destroyFlags(ctx, p))
	args = append(args, path)
	giveUpOnUnreported(s.Progress, p.Changes)
	// A second try is safe: the tool refuses a plan whose state has moved on.
	err = w.retryAfterInit(ctx, opts, func() error {
		return w.withLockableState(ctx, saved.Lineage, func() error { return w.stream(ctx, args...) })
	})
	if lost := w.mirror.writeBack(s.Writing); lost != nil {
		s.Warnf("Other stacks will not see all that this apply wrote: %v", lost)
	}
	if err != nil {
		err = w.explainFailure(ctx, err)
		w.noteStateLeft(ctx)
		return cty.NilVal, err
	}
	s.Progress.Regain()
	if p.Mode == plan.Destroy {
		return cty.EmptyObjectVal, nil
	}
	// The apply is done, and a Ctrl-C now must not make it look otherwise.
	current, err := w.currentState(context.WithoutCancel(ctx))
	if err != nil {
		return cty.NilVal, fmt.Errorf("the stack was applied, but its outputs cannot be read: %w", err)
	}
	s.StateLeft = current.version()
	return w.outputsOf(current)
}

// noteStateLeft tells the ledger what a failed apply has made, if that can be read. After a
// stop it starts no process.
func (w *workdir) noteStateLeft(ctx context.Context) {
	current := w.localState()
	if current == nil && ctx.Err() == nil {
		current, _ = w.currentState(ctx) // the apply's own error is the one to report
	}
	if current != nil && current.exists() {
		w.s.StateLeft = current.version()
	}
}

// destroyFlags keep OpenTofu, from 1.12, from failing a destroy for the resources that it
// forgets. Those were in the plan. Other versions refuse the flag, so the tool is asked.
func (w *workdir) destroyFlags(ctx context.Context, p *plan.Plan) []string {
	const flag, maxHelpBytes = "-suppress-forget-errors", 1 << 20
	forgets := slices.ContainsFunc(p.Changes, func(c plan.Change) bool { return c.Action == plan.Forget })
	if p.Mode != plan.Destroy || !forgets {
		return nil
	}
	help, _ := w.s.Proc.Output(ctx, w.command("apply", "-help"), maxHelpBytes) // the apply reports a broken tool
	if !bytes.Contains(help, []byte(flag)) {
		return nil
	}
	return []string{flag}
}

// explainFailure rescues any state that a failed command could not save, and turns
// the command's error into one that says what the user should do.
func (w *workdir) explainFailure(ctx context.Context, err error) error {
	if rescueErr := w.rescueErrored(); rescueErr != nil {
		return errors.Join(err, rescueErr)
	}
	held := w.checkErrored()
	if held != nil && w.Hosting != nil {
		err = fmt.Errorf("%w\nThe stack's state could not be saved; the next apply writes it to the backend", err)
		return errors.Join(err, w.moveErroredToMemory(ctx))
	}
	if held != nil {
		return fmt.Errorf("%w\n%s", err, held.Error())
	}
	failure, failed := errors.AsType[*toolError](err)
	if failed && slices.ContainsFunc(failure.faults, (*diagnostic).aboutStalePlan) {
		return engine.Overtaken("the plan is stale: the stack's state changed after the plan was made; plan again")
	}
	if exit, ok := errors.AsType[*proc.ExitError](err); ok && exit.Code < 0 {
		return fmt.Errorf("%w: %w; the stack's state may lack what the tool was making", engine.ErrUnknownOutcome, err)
	}
	return err
}
