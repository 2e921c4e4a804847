package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
)

const (
	// maxLosses is how often a turn that changes nothing is given to another worker.
	maxLosses = 3
	// claimPatience is how long after its job left the queue a turn must be claimed.
	claimPatience = 5 * time.Second
)

// reap recovers the turns of lost workers, and those whose jobs were lost. inTouch
// is how long the caller has reached the database without a break: after an outage
// the workers get a third of their timeout to show that they live.
func (s *Store) reap(ctx context.Context, inTouch time.Duration) error {
	var silent []string
	var lost []*Lease
	err := s.read(ctx, func(c *session) error {
		overdue := `FROM corbel_workers WHERE seen_ms + timeout_ms < ` + s.now() + ` AND timeout_ms <= $1`
		if silent = c.texts(`SELECT id `+overdue, 3*inTouch.Milliseconds()); len(silent) > 0 {
			c.exec(`DELETE `+overdue, 3*inTouch.Milliseconds())
			s.log.Warn("workers are lost", "workers", silent)
		}
		for scan := range c.rows(`SELECT run, address, job, worker FROM corbel_turns t WHERE
			state = 'running' AND worker NOT IN (SELECT id FROM corbel_workers) OR
			state = 'queued' AND NOT EXISTS
				(SELECT 1 FROM river_job j WHERE j.id = t.job AND j.state IN ('available', 'scheduled', 'retryable'))`) {
			l := &Lease{store: s}
			scan(&l.Job.Run, &l.Job.Address, &l.job, &l.worker)
			lost = append(lost, l)
		}
		return nil
	})
	unclaimed := map[int64]time.Time{}
	for _, l := range lost {
		if l.worker == "" {
			if unclaimed[l.job] = cmp.Or(s.unclaimed[l.job], time.Now()); time.Since(unclaimed[l.job]) < claimPatience {
				continue
			}
		}
		// One run's trouble is no outage, and must not keep other workers from being given up.
		if err := s.change(ctx, l.Job.Run, l.recover); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			s.log.Warn("a lost job cannot be recovered yet", "run", l.Job.Run, "stack", l.Job.Address, "error", err)
		}
	}
	s.unclaimed = unclaimed
	return err
}

func (l *Lease) recover(c *session, d *Deployment, r *runRow) error {
	var pool string
	var state turnState
	var losses int
	if !c.row(`SELECT id, pool, task, state, losses FROM corbel_turns WHERE run = $1 AND address = $2 AND job = $3 AND worker = $4 AND state IN ('queued', 'running')`+c.forUpdate(),
		l.Job.Run, l.Job.Address, l.job, l.worker)(&l.id, &pool, &l.Task, &state, &losses) {
		return nil // another process was first
	}
	c.exec(`DELETE FROM river_job WHERE id = $1`, l.job)
	l.Deployment, l.Terms = d.Name, r.terms
	reason := "its worker " + l.worker + " was lost"
	switch {
	case state == queued:
		c.enqueue(l.Job, pool, l.Task)
	case l.Task.Changes() || losses >= maxLosses || r.cancels > 0:
		c.abandon(d, r, l, reason)
	default:
		if !r.status.Ended() {
			c.emit(r.id, event.Event{Type: event.Warning, Stack: l.Job.Address, Message: "Starting again on another worker: " + reason + " before anything was changed."})
		}
		c.exec(`UPDATE corbel_turns SET losses = losses + 1 WHERE run = $1 AND address = $2`, l.Job.Run, l.Job.Address)
		c.enqueue(l.Job, pool, l.Task)
	}
	return nil
}
