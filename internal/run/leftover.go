package run

import (
	"context"
	"time"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
)

// leftover is what a plan has made outside corbel, such as a change set. It must be
// discarded unless the plan is applied or saved. The zero leftover is nothing.
type leftover struct {
	remove func()
	// stored is true if the plan was made by another job of a server's run.
	stored bool
}

// leftoverOf returns what a plan has left, if the stack's kind is one that leaves things.
func (r *Runner) leftoverOf(ctx context.Context, stack *prepared, p *plan.Plan) leftover {
	discarder, ok := stack.engine.(engine.Discarder)
	if !ok {
		return leftover{}
	}
	// The session is a new one, because the stack's lock may be gone by then.
	session := r.session(stack.Stack)
	return leftover{remove: func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		if err := discarder.Discard(ctx, session, p); err != nil {
			session.Warnf("What the plan left behind could not be removed: %s", Message(err))
		}
	}}
}

func (l *leftover) exists() bool { return l.remove != nil }

// discard removes the leftover, if there is one.
func (l *leftover) discard() {
	if l.exists() {
		l.remove()
	}
	l.forget()
}

// forget gives the leftover up to a plan that is being applied or was saved.
func (l *leftover) forget() { *l = leftover{} }
