package local

import (
	"context"
	"crypto/rand"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/api"
)

// Why a stack is held, in the CLI's words.
const (
	notApproved      = "it was not approved"
	laterNotApproved = "its new plan was not approved"
)

// lockPatience lets a run wait out another that has one of its stacks, as a server's does.
const lockPatience = time.Minute

// ownRun is a run of this process.
type ownRun struct {
	*run.Run
	request api.RunRequest
	key     string
	log     *runLog
	stop    context.CancelCauseFunc

	mu sync.Mutex
	// digest is that of the open question, which closing approved answers.
	digest   string
	approved chan struct{}
}

func (b *Backend) ownRun(id string) *ownRun {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.own[id]
}

// Start begins a run on the configuration as it is now. A key counts while its run goes on.
func (b *Backend) Start(_ context.Context, _, name, key string, request api.RunRequest) (string, error) {
	if err := b.is(name); err != nil {
		return "", err
	}
	b.starting.Lock()
	defer b.starting.Unlock()
	if id, err := b.admit(key, request); id != "" || err != nil {
		return id, err
	}
	r, done, err := b.Open(string(request.Action))
	if err != nil {
		return "", api.Invalid("%s", run.Message(err))
	}
	ctx, stop := context.WithCancelCause(b.life)
	o := &ownRun{request: request, key: key, log: newRunLog(""), stop: stop}
	faults := o.begin(ctx, r)
	if o.Run == nil {
		stop(nil)
		return "", api.Invalid("%s", r.Project.Options().Secrets.Scrub(run.Message(errors.Join(faults, done()))))
	}
	b.mu.Lock()
	b.own[o.ID], b.requests[o.ID] = o, request
	b.mu.Unlock()
	b.going.Go(func() {
		defer stop(nil)
		if faults != nil {
			r.Events.Emit(event.Event{Type: event.Failure, Message: run.Message(faults)})
		} else {
			o.carryOut(ctx)
		}
		_, err := o.End()
		if err = errors.Join(err, done()); err != nil {
			b.Log.Error("a run did not end cleanly", "run", o.ID, "error", err)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.own, o.ID)
	})
	return o.ID, nil
}

// admit returns the run that has a key already, or refuses a second one that changes things.
func (b *Backend) admit(key string, request api.RunRequest) (id string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, o := range b.own {
		if key != "" && o.key == key && reflect.DeepEqual(o.request, request) {
			return id, nil
		} else if key != "" && o.key == key {
			return "", api.Conflict("the key was used for another request")
		} else if request.Action.Changes() && o.request.Action.Changes() && !o.log.ended() {
			err = api.Conflict("the %s %s has not ended; approve it, cancel it or wait for it first", o.request.Action, id)
		}
	}
	if b.life.Err() != nil {
		return "", api.Conflict("corbel ui is stopping")
	}
	return "", err
}

// Wait returns when every run has ended. Call it once the context of New has.
func (b *Backend) Wait() {
	b.starting.Lock()
	defer b.starting.Unlock()
	b.going.Wait()
}

// begin sets Run unless the request itself is at fault.
func (o *ownRun) begin(ctx context.Context, r *run.Runner) error {
	q := o.request
	o.log.quota, r.LockTimeout = ledger.Quota{}, lockPatience
	r.Events.Attach(o.log)
	sel, err := r.Choose(ctx, run.Choice{Selectors: q.Select, Labels: q.Labels, WithUpstream: q.WithUpstream, WithDownstream: q.WithDownstream}, q.Options())
	if err != nil {
		return err
	}
	if o.Run, err = r.Begin(ctx, sel, q.Options()); o.Run != nil {
		o.log.mu.Lock()
		defer o.log.mu.Unlock()
		for _, s := range o.Outline().Stacks {
			o.log.stack(s.Address.String()).Kind = s.Kind
		}
	}
	return err
}

func (o *ownRun) carryOut(ctx context.Context) {
	switch {
	case o.request.Action == api.Plan:
		o.Plan(ctx)
	case o.request.Action == api.Drift:
		o.Drift(ctx)
	case o.request.AutoApprove:
		o.ApplyAll(ctx)
	default:
		f := o.Plan(ctx)
		if s := o.Summary(); ctx.Err() != nil || s.Count(plan.Changes)+s.Count(plan.Deferred) > 0 && !o.ask(ctx, "") {
			o.Decline(notApproved)
			return
		}
		o.ApplyApproved(ctx, f, false, func(ctx context.Context, p *plan.Plan, shown *event.Plan) error {
			// As on a server, whose pages these are.
			if !p.Safe() && !o.ask(ctx, shown.Address) {
				return engine.Held(laterNotApproved)
			}
			return nil
		})
	}
}

// ask waits for the approval of one stack's new plan or, with no address, of all the plans.
func (o *ownRun) ask(ctx context.Context, address string) bool {
	approved := make(chan struct{})
	o.mu.Lock()
	o.digest, o.approved = rand.Text(), approved
	o.Events.Emit(event.Event{Type: event.Asking, Run: o.ID, Stack: address, Digest: o.digest})
	o.mu.Unlock()
	select {
	case <-approved:
		return true
	case <-ctx.Done():
		o.mu.Lock()
		defer o.mu.Unlock()
		o.digest = ""
		return false
	}
}

// steerable returns a run that is going on here.
func (b *Backend) steerable(ctx context.Context, id string) (*ownRun, error) {
	o := b.ownRun(id)
	brief, err := b.Brief(ctx, id)
	if err == nil && brief.Status.Ended() {
		err = api.Conflict("the run has ended")
	} else if err == nil && o == nil {
		err = api.Conflict("this run belongs to another corbel process; answer it, or stop it with Ctrl-C, in its own terminal")
	}
	return o, err
}

// Approve answers the question that has a digest.
func (b *Backend) Approve(ctx context.Context, actor, id, digest string) error {
	o, err := b.steerable(ctx, id)
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.digest == "" || o.digest != digest {
		return api.Conflict("the run does not await approval of the plans with this digest; read it again")
	}
	o.digest = ""
	o.Events.Emit(event.Event{Type: event.Approved, Run: id, Digest: digest, Actor: actor})
	close(o.approved)
	return nil
}

// Cancel is Ctrl-C: the first stops the run, and each further one goes to its tools.
func (b *Backend) Cancel(ctx context.Context, _, id string) error {
	o, err := b.steerable(ctx, id)
	if err != nil {
		return err
	}
	if o.log.noteStop() {
		o.Repeats.Raise()
	}
	o.stop(proc.ErrInterrupted)
	return nil
}
