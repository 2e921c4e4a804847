package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/api"
)

var (
	// ErrFenced refuses the write of a worker that no longer has its turn.
	ErrFenced = errors.New("this worker was given up as lost, so nothing more that it does is recorded")
	// ErrBusy means that another run is at work on the stack.
	ErrBusy = errors.New("another run is at work on the stack")
)

// Lease is one turn in one worker's hands. Every write through it first checks,
// in the same transaction, that the turn is still that worker's.
type Lease struct {
	Job        Job
	Deployment string
	// Key is the deployment's own.
	Key   string
	Terms Terms
	// Outline and Step are zero in the turn that prepares the run.
	Outline run.Outline
	run.Step

	store      *Store
	id, worker string
	job        int64
	batches    int64
}

// Prepares reports whether this is the turn that prepares the run.
func (l *Lease) Prepares() bool { return l.Job.Address == "" }

// StackID is the id of the turn's stack.
func (l *Lease) StackID() string { return l.id }

// Claim takes a job's turn for a worker. It returns nil if the turn is not to be
// taken any more, and ErrBusy if it is not to be taken yet.
func (s *Store) Claim(ctx context.Context, worker string, jobID int64, job Job) (l *Lease, err error) {
	busy := false
	err = s.change(ctx, job.Run, func(c *session, d *Deployment, r *runRow) error {
		lease := &Lease{Job: job, Deployment: d.Name, Key: d.Key, Terms: r.terms, Outline: r.outline, store: s, worker: worker, job: jobID}
		var entry, written []byte
		var state turnState
		var told int
		// A turn that is this worker's already was claimed by a commit that went unanswered.
		if !c.row(`SELECT id, task, state, batches, entry, written FROM corbel_turns WHERE run = $1 AND address = $2 AND job = $3 AND (state = 'queued' OR state = 'running' AND worker = $4)`,
			job.Run, job.Address, jobID, worker)(&lease.id, &lease.Task, &state, &told, &entry, &written) {
			return nil
		}
		if len(c.texts(`SELECT id FROM corbel_workers WHERE id = $1`, worker)) == 0 {
			return ErrFenced
		}
		var other string
		if !lease.Prepares() && c.row(`SELECT run FROM corbel_turns WHERE state = 'running' AND deployment = $1 AND id = $2 AND run <> $3`, d.Name, lease.id, job.Run)(&other) {
			if busy = true; told == 0 && !r.status.Ended() {
				c.exec(`UPDATE corbel_turns SET batches = 1 WHERE run = $1 AND address = $2`, job.Run, job.Address)
				c.emit(r.id, event.Event{Type: event.Output, Stack: job.Address, Stream: event.Stderr, Line: "Waiting for the run " + other + ", which is at work on this stack."})
			}
			return nil
		}
		now := time.Now().UnixMilli()
		if r.status == api.Queued {
			c.exec(`UPDATE corbel_server_runs SET status = 'running', started_ms = $2 WHERE id = $1`, r.id, now)
		}
		c.exec(`UPDATE corbel_turns SET state = 'running', worker = $3, batches = 0, started_ms = CASE WHEN task = 'discard' THEN started_ms ELSE $4 END
			WHERE run = $1 AND address = $2`, job.Run, job.Address, worker, now)
		c.open(turnPlace("entry", r.id, job.Address), entry, &lease.Entry)
		if written != nil {
			var err error
			lease.Written, err = c.book.Open(turnPlace("written", r.id, job.Address), written)
			c.check(err)
		}
		c.completeStep(r, lease)
		l = lease
		return nil
	})
	if _, gone := errors.AsType[*api.Error](err); gone {
		return nil, nil // its deployment is gone
	} else if busy && err == nil {
		return nil, ErrBusy
	}
	return l, err
}

func (c *session) completeStep(r *runRow, l *Lease) {
	l.Upkeep = r.terms.Upkeep
	l.Keep, l.Before = l.Task == run.TaskPlan && r.action.Changes(), map[addr.Stack]run.Handoff{}
	for _, s := range r.outline.Stacks {
		if s.Address.String() != l.Job.Address {
			continue
		}
		l.Address = s.Address
		for _, a := range s.After {
			var sealed []byte
			var h run.Handoff
			c.row(`SELECT status, handoff FROM corbel_turns WHERE run = $1 AND address = $2`, r.id, a.String())(&h.Status, &sealed)
			c.open(turnPlace("handoff", r.id, a.String()), sealed, &h)
			l.Before[a] = h
		}
	}
}

// hold locks the turn, and reports whether it is still the lease's.
func (c *session) hold(l *Lease) bool {
	return len(c.texts(`SELECT id FROM corbel_turns WHERE run = $1 AND address = $2 AND job = $3 AND worker = $4 AND state = 'running'`+c.forUpdate(),
		l.Job.Run, l.Job.Address, l.job, l.worker)) > 0
}

// Ledger returns the deployment's, fenced.
func (l *Lease) Ledger() *ledger.Ledger {
	return l.store.book.Scoped(deploymentScope+l.Deployment, func(ctx context.Context, tx *sql.Tx) error {
		c := &session{Store: l.store, ctx: ctx, tx: tx}
		if !c.hold(l) && c.err == nil {
			return ErrFenced
		}
		return c.err
	})
}

func (l *Lease) change(ctx context.Context, f func(*session, *Deployment, *runRow)) error {
	return l.store.change(ctx, l.Job.Run, func(c *session, d *Deployment, r *runRow) error {
		if !c.hold(l) {
			return ErrFenced
		}
		f(c, d, r)
		return nil
	})
}

// NoteApplied makes the run's commit and settings those that a destroy will use.
func (l *Lease) NoteApplied(ctx context.Context) error {
	return l.change(ctx, func(c *session, _ *Deployment, r *runRow) { c.noteApplied(r) })
}

func (c *session) noteApplied(r *runRow) {
	c.exec(`UPDATE corbel_deployments SET applied = $2, applied_source = $3 WHERE name = $1`,
		r.deployment, c.seal("applied/"+r.deployment, r.terms.Pinned), c.sourceName(r.terms.Pinned))
}

// Emit adds events to the run's log. After an error it must be called with the same
// events again or not at all, and by one goroutine at a time.
func (l *Lease) Emit(ctx context.Context, events []event.Event) error {
	if l.Task == run.TaskDiscard {
		return nil // the log has ended
	}
	err := l.store.write(ctx, func(c *session) error {
		c.texts(`SELECT id FROM corbel_server_runs WHERE id = $1`+c.forUpdate(), l.Job.Run)
		if c.exec(`UPDATE corbel_turns SET batches = $5 + 1 WHERE run = $1 AND address = $2 AND job = $3 AND worker = $4 AND state = 'running' AND batches = $5`,
			l.Job.Run, l.Job.Address, l.job, l.worker, l.batches) > 0 {
			c.emit(l.Job.Run, events...)
		} else if !c.hold(l) {
			return ErrFenced
		}
		return nil
	})
	if err == nil {
		l.batches++
	}
	return err
}

// Cancels sends the number of times that the run has been cancelled, whenever it
// grows, for as long as ctx lasts.
func (l *Lease) Cancels(ctx context.Context) <-chan int {
	counts, woken := make(chan int), l.store.watch(ctx, signal{cancelsChannel, l.Job.Run})
	go func() {
		for told := 0; l.Task != run.TaskDiscard; {
			n := 0
			// A failed read is made up for by the next.
			_ = l.store.read(ctx, func(c *session) error {
				c.row(`SELECT cancels FROM corbel_server_runs WHERE id = $1`, l.Job.Run)(&n)
				return nil
			})
			send := counts
			if n <= told {
				send = nil
			}
			select {
			case send <- n:
				told = n
			case <-woken:
			case <-time.After(2 * time.Second):
			case <-ctx.Done():
				return
			}
		}
	}()
	return counts
}
