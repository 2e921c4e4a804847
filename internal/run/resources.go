package run

import (
	"context"
	"errors"
	"time"

	"github.com/corbel-iac/corbel/internal/engine"
)

// listResources asks a stack's tool what the stack has made. listed is false if the kind
// has no such list, or if the tool could not give it.
func (r *Runner) listResources(ctx context.Context, stack *prepared) (_ []engine.Resource, listed bool) {
	lister, ok := stack.engine.(engine.Lister)
	if !ok {
		return nil, false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	found, err := lister.Resources(ctx, stack.session)
	if err != nil && !errors.Is(err, engine.ErrNotApplied) {
		stack.session.Warnf("The stack's resources could not be listed: %s", Message(err))
		return nil, false
	}
	for i := range found {
		found[i].Address = r.secrets().Scrub(found[i].Address)
	}
	return found, true
}
