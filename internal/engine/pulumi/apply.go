package pulumi

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
)

// Apply previews again, unless the plan was made under the lock that is still
// held, and goes on only if it would do no more than was approved.
func (Engine) Apply(ctx context.Context, s *engine.Session, p *plan.Plan) (cty.Value, error) {
	var load payload
	if err := engine.ReadPayload(p, payloadVersion, &load); err != nil {
		return cty.NilVal, err
	}
	w, err := open(s)
	if err != nil {
		return cty.NilVal, err
	}
	flags, err := w.addressFlags(load.Targets, load.Replace)
	if err != nil {
		return cty.NilVal, err
	}
	if p.Mode == plan.Apply {
		if _, err := w.existing(ctx); err != nil {
			return cty.NilVal, err
		}
	}
	if err := w.checkStillCovered(ctx, p, load); err != nil {
		return cty.NilVal, err
	}
	current, _, err := w.state(ctx)
	if err != nil {
		return cty.NilVal, err
	}
	if p.Mode == plan.Destroy {
		return cty.EmptyObjectVal, w.destroy(ctx, current, flags)
	}
	if err := w.change(ctx, current, slices.Concat([]string{"up"}, flags, w.policyFlags())...); err != nil {
		return cty.NilVal, err
	}
	// The update is done, and a Ctrl-C now must not make it look otherwise.
	_, outputs, err := w.state(context.WithoutCancel(ctx))
	if err != nil {
		return cty.NilVal, fmt.Errorf("it was applied, but its outputs cannot be read: %w", err)
	}
	return outputs, nil
}

// existing returns the stack's state, having made the stack if there was none.
func (w *workspace) existing(ctx context.Context) (*snapshot, error) {
	current, _, err := w.state(ctx)
	if err != nil || current != nil {
		return current, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err := w.ensurePassphrase(); err != nil {
		return nil, err
	}
	return nil, w.create(ctx)
}

func (w *workspace) checkStillCovered(ctx context.Context, approved *plan.Plan, load payload) error {
	unseen := slices.ContainsFunc(approved.Changes, func(c plan.Change) bool { return c.Type == stackType })
	if noted, _ := os.ReadFile(filepath.Join(w.s.Dirs.Temp, previewedNote)); bytes.Equal(noted, digestOf(w.s, approved)) && !unseen {
		return nil
	}
	now, err := w.plan(ctx, engine.Request{Mode: approved.Mode, Targets: load.Targets, Replace: load.Replace})
	if err != nil {
		return err
	}
	var more []string
	for _, c := range now.Changes {
		if !approved.Covers(&plan.Plan{Changes: []plan.Change{c}}) {
			more = append(more, string(c.Action)+" "+c.Address)
		}
	}
	if len(more) > 0 {
		return engine.Held("it would now do more than was approved (%s); plan again",
			strings.Join(more[:min(len(more), 10)], ", "))
	}
	return nil
}

// change runs an operation that has been approved.
func (w *workspace) change(ctx context.Context, current *snapshot, args ...string) error {
	stackFile, err := w.writeStackFile(ctx, current)
	if err == nil {
		_, err = w.operate(ctx, stackFile, append(args, "--yes", "--skip-preview")...)
	}
	return err
}

// destroy removes the stack itself too, unless targets limit it. The passphrase
// stays, for the backups of the state that Pulumi keeps.
func (w *workspace) destroy(ctx context.Context, current *snapshot, targets []string) error {
	if current.applied() {
		if err := w.change(ctx, current, append([]string{"destroy"}, targets...)...); err != nil {
			return err
		}
	}
	if current == nil || len(targets) > 0 {
		return nil
	}
	_, err := w.inStub(context.WithoutCancel(ctx), nil, "stack", "rm", "--yes", "--preserve-config")
	return err
}
