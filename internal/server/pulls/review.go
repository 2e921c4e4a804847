package pulls

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/corbel-iac/corbel/internal/git"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/forge"
	"github.com/corbel-iac/corbel/internal/server/store"
)

// review is one look at a pull request.
type review struct {
	*errand
	// pull is what the forge says now, and known what was stored before.
	pull  *forge.Pull
	known *store.Pull
	// writers has the forge's answers on who has write access.
	writers map[forge.User]bool
}

func newReview(e *errand) *review { return &review{errand: e, writers: map[forge.User]bool{}} }

// reviewPull starts or cancels a pull request's plan as need be, and then reports on it.
func (e *errand) reviewPull(ctx context.Context, number int) (err error) {
	if !e.settings.PullRequests {
		return e.settle(ctx, ignored(pullsAreOff))
	}
	r := newReview(e)
	r.known, err = e.Pull(ctx, e.name(), number)
	if err != nil {
		return err
	}
	r.pull, err = e.forge.Pull(ctx, number)
	if err != nil {
		return err
	}
	isOurs := r.pull.IsInto(e.settings.Ref)
	var result outcome
	switch {
	case r.known.IsNew && !isOurs:
		return e.settle(ctx, ignored("The pull request is into %s, which is not the deployment's ref.", r.pull.Base))
	case r.known.IsNew && !r.pull.Open:
		return e.settle(ctx, ignored("The pull request is closed."))
	case isOurs && r.pull.Open:
		result, err = r.planIfDue(ctx)
	default:
		result, err = r.withdraw(ctx)
	}
	if err == nil {
		err = e.settle(ctx, result)
	}
	if err != nil && r.known.Head.Problem == "" {
		return err
	}
	return errors.Join(err, r.report(ctx))
}

// sender returns who made the latest change to the pull request that the errand has heard of.
func (r *review) sender() string {
	login := r.pull.Author.Login
	for _, d := range r.waiting {
		if d.Said.Kind == forge.PullChanged && d.Sender != "" {
			login = d.Sender
		}
	}
	return login
}

// withdraw stops the plan of a pull request that is closed, or is now into another branch.
func (r *review) withdraw(ctx context.Context) (outcome, error) {
	known := r.known
	if err := r.stop(ctx, known.PlanRun, r.actor(r.sender())); err != nil {
		return outcome{}, err
	}
	known.Head.Decided, known.Head.Problem = false, ""
	switch {
	case !r.pull.IsInto(r.settings.Ref):
		known.Shown = store.ShownPlan{}
		return done("", "The pull request is now into %s.", r.pull.Base), r.SavePull(ctx, known)
	case !r.pull.Merged:
		return done("", "The pull request is closed."), r.SavePull(ctx, known)
	case known.Merged:
		return ignored("The pull request is merged."), nil
	}
	known.Merged, known.MergedBy = true, r.sender()
	return done(known.PushRun, "The pull request is merged."), r.NoteMerge(ctx, known)
}

// planIfDue plans an open pull request if it has a new head, or if someone has asked.
func (r *review) planIfDue(ctx context.Context) (outcome, error) {
	if err := r.noteHead(ctx); err != nil {
		return outcome{}, err
	}
	ask, err := r.findAsk(ctx)
	if err != nil {
		return outcome{}, err
	}
	head := &r.known.Head
	if ask != nil {
		return r.plan(ctx, ask.Sender, ask.Said.Comment.ID)
	}
	if head.Decided {
		return ignored("The commit %s has been dealt with already.", short(head.Commit)), nil
	}
	head.Untrusted, err = r.whyUntrusted(ctx)
	if err != nil {
		return outcome{}, err
	}
	if head.Untrusted == "" {
		return r.plan(ctx, r.sender(), r.known.LastAsk)
	}
	head.Decided, r.known.PlanRun = true, ""
	result := done("", "It is not planned until someone with write access asks, since %s.", head.Untrusted)
	return result, r.SavePull(ctx, r.known)
}

// noteHead takes in a new commit or a new base, and cancels the plan of the one before it.
func (r *review) noteHead(ctx context.Context) error {
	if !git.IsCommit(r.pull.Head) {
		return fmt.Errorf("the forge does not say yet which commit pull request %d has", r.pull.Number)
	}
	if r.known.Head.Base != r.pull.Base {
		r.known.Shown = store.ShownPlan{}
	} else if r.known.Head.Commit == r.pull.Head {
		return nil
	}
	if err := r.stop(ctx, r.known.PlanRun, r.actor(r.sender())); err != nil {
		return err
	}
	r.known.Head = store.Head{Commit: r.pull.Head, Base: r.pull.Base, Seen: r.pull.Seen, Noted: time.Now().UTC()}
	r.known.PlanRun = ""
	return r.SavePull(ctx, r.known)
}

// plan merges the head into the deployment's ref, and starts a plan of that.
func (r *review) plan(ctx context.Context, login string, lastAsk int64) (outcome, error) {
	known, actor := r.known, r.actor(login)
	pinned, warnings, err := r.storeMerge(ctx, r.pull)
	_, conflicts := errors.AsType[*git.ConflictError](err)
	if err != nil && !conflicts {
		// A forge may name a fork's commit a moment before it can be fetched. So the first failures are not shown.
		if r.Failures >= 2 && ctx.Err() == nil {
			known.Head.Problem = err.Error() + "\ncorbel will try again."
			err = errors.Join(err, r.SavePull(ctx, known))
		}
		return outcome{}, err
	}
	if err := r.stop(ctx, known.PlanRun, actor); err != nil {
		return outcome{}, err
	}
	known.LastAsk, known.PlanRun = lastAsk, ""
	known.Head.Decided, known.Head.Untrusted, known.Head.Problem = true, "", ""
	if conflicts {
		known.Head.Problem = err.Error()
		failed := outcome{status: api.DeliveryFailed, text: "It cannot be planned: " + err.Error() + "."}
		return failed, r.SavePull(ctx, known)
	}
	err = r.PlanPull(ctx, known, store.NewRun{
		Deployment: r.name(),
		Actor:      actor,
		Request:    api.RunRequest{Action: api.Plan, Ref: r.pull.Head},
		Pinned:     &pinned,
		Repos:      r.Repos,
		Pull:       r.pull.Number,
		Warnings:   warnings,
	})
	return done(known.PlanRun, "A plan of %s was started.", short(r.pull.Head)), err
}
