package run

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
)

// listResources asks the tool what the stack has, if that may have changed.
func (t *turn) listResources(ctx context.Context, out *Outcome) {
	if t.p == nil || t.claim == nil || t.m.entry.Plan == nil {
		return
	}
	lister, ok := t.p.engine.(engine.Lister)
	if settled := t.record != nil && t.record.Status == plan.Applied; !ok || !t.m.changed && settled {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	found, err := lister.Resources(ctx, t.p.session)
	if err != nil && !errors.Is(err, engine.ErrNotApplied) {
		t.p.session.Warnf("Its resources could not be listed: %s", Message(err))
		return
	}
	for i := range found {
		found[i].Address = t.secrets().Scrub(found[i].Address)
	}
	out.Resources, out.Listed = found, true
}

// ResourcesAfter returns what a stack has after an apply, given what it had. Where
// the tool has no list, that follows from the changes.
func (o *Outcome) ResourcesAfter(had []engine.Resource) []engine.Resource {
	if o.Listed {
		return o.Resources
	} else if o.Result.Status != plan.Applied && o.Result.Status != plan.Destroyed {
		return had
	}
	touched := map[string]bool{}
	var now []engine.Resource
	for _, c := range o.Result.Changes {
		if touched[c.Address] = true; c.Action != plan.Delete && c.Action != plan.Forget && c.Action != plan.Run {
			now = append(now, engine.Resource{Address: c.Address, Type: c.Type})
		}
	}
	return append(slices.DeleteFunc(had, func(r engine.Resource) bool { return touched[r.Address] }), now...)
}
