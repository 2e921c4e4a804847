package terraform

import (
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
	var load payload
	if err := engine.ReadPayload(p, payloadVersion, &load); err != nil {
		return cty.NilVal, err
	}
	opts := initOptions{planned: &load}
	w, err := e.open(ctx, s, opts)
	if err != nil {
		return cty.NilVal, err
	}
	if load.State != w.localPaths() {
		return cty.NilVal, engine.Held("its plan reaches its local state by a path that leads elsewhere from here; apply it in the checkout where it was made, or plan again")
	}
	path, err := s.WriteTemp("tfplan", load.Plan)
	err = errors.Join(err, w.checkErrored(), w.mirror.restore(load.Files))
	if err != nil {
		return cty.NilVal, err
	}
	args := slices.Concat([]string{"apply", "-json", "-input=false"}, w.lockFlags(), []string{path})
	// A second try is safe: the tool refuses a plan whose state has moved on.
	err = w.healing(ctx, opts, func() error {
		return w.locking(ctx, load.Lineage, func() error { return w.stream(ctx, args...) })
	})
	if err != nil {
		return cty.NilVal, w.explainFailure(ctx, err)
	}
	if p.Mode == plan.Destroy {
		return cty.EmptyObjectVal, nil
	}
	// The apply is done, and a Ctrl-C now must not make it look otherwise.
	current, err := w.currentState(context.WithoutCancel(ctx))
	if err != nil {
		return cty.NilVal, fmt.Errorf("it was applied, but its outputs cannot be read: %w", err)
	}
	return w.outputsOf(current)
}

func (w *workdir) explainFailure(ctx context.Context, err error) error {
	if rescueErr := w.rescueErrored(); rescueErr != nil {
		return errors.Join(err, rescueErr)
	}
	if held := w.checkErrored(); held != nil && w.Hosting != nil {
		return errors.Join(fmt.Errorf("%w\nIts state could not be saved; the next plan writes it to the backend",
			err), w.shareErrored(ctx))
	} else if held != nil {
		return fmt.Errorf("%w\n%s", err, held.Error())
	}
	failure, failed := errors.AsType[*toolError](err)
	if failed && slices.ContainsFunc(failure.faults, func(d *diagnostic) bool {
		return strings.HasPrefix(d.Summary, "Saved plan is stale") || strings.HasPrefix(d.Summary, "Saved plan does not match")
	}) {
		return engine.Held("the plan is stale: its state changed after it was made; plan again")
	}
	if exit, ok := errors.AsType[*proc.ExitError](err); ok && exit.Code < 0 {
		return fmt.Errorf("%w: %w; its state may lack what it was making", engine.ErrUnknownOutcome, err)
	}
	return err
}
