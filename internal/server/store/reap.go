package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/corbel-iac/corbel/internal/run/flow"
)

const (
	// maxLosses is how often a turn that may be retried is given to another worker.
	maxLosses = 3
	// leasePatience is how long after its job has left the queue a turn must be leased.
	leasePatience = 5 * time.Second
)

// reap recovers the turns of lost workers, and those whose jobs were lost. inTouch
// is how long the caller has reached the database without a break: after an outage
// the workers get a third of their timeout to show that they live.
func (s *Store) reap(ctx context.Context, now time.Time, inTouch time.Duration) error {
	var lost, jobless []*Lease
	err := s.read(ctx, func(c *session) error {
		c.giveUpSilentWorkers(inTouch)
		lost = c.leasesWhere(`state = 'running' AND worker NOT IN (SELECT id FROM corbel_workers)`)
		jobless = c.leasesWhere(`state = 'queued' AND NOT ` + jobIsInQueue)
		return nil
	})
	if err != nil {
		return err
	}
	for _, l := range append(lost, s.overdue(now, jobless)...) {
		// One run's trouble is no outage, and must not keep other workers from being given up.
		if err := s.change(ctx, l.Job.Run, l.recover); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			s.log.Warn("a lost job cannot be recovered yet", "run", l.Job.Run, "stack", l.Job.Address, "error", err)
		}
	}
	return nil
}

func (c *session) giveUpSilentWorkers(inTouch time.Duration) {
	overdue := `FROM corbel_workers WHERE seen_ms + timeout_ms < ` + c.now() + ` AND timeout_ms <= $1`
	silent := c.texts(`SELECT id `+overdue, 3*inTouch.Milliseconds())
	if len(silent) > 0 {
		c.exec(`DELETE `+overdue, 3*inTouch.Milliseconds())
		c.log.Warn("workers are lost", "workers", silent)
	}
}

// leasesWhere returns enough of some turns' leases to recover them.
func (c *session) leasesWhere(condition string) (all []*Lease) {
	for scan := range c.rows(`SELECT run, address, job, worker FROM corbel_turns WHERE ` + condition) {
		l := &Lease{store: c.Store}
		scan(&l.Job.Run, &l.Job.Address, &l.jobID, &l.worker)
		all = append(all, l)
	}
	return all
}

// overdue returns those of the queued turns without a job that have had none for
// leasePatience, as happens when a worker dies just as it is handed one.
func (s *Store) overdue(now time.Time, jobless []*Lease) (overdue []*Lease) {
	since := map[int64]time.Time{}
	for _, l := range jobless {
		since[l.jobID] = cmp.Or(s.outOfQueueSince[l.jobID], now)
		if now.Sub(since[l.jobID]) >= leasePatience {
			overdue = append(overdue, l)
		}
	}
	s.outOfQueueSince = since
	return overdue
}

// recover queues a lost turn again if that is safe, and otherwise abandons it.
func (l *Lease) recover(c *session, d *Deployment, r *runRow) error {
	var pool string
	var state flow.State
	var losses int
	scan := c.row(`SELECT id, pool, task, state, losses FROM corbel_turns
		WHERE run = $1 AND address = $2 AND job = $3 AND worker = $4 AND state IN ('queued', 'running')`+c.forUpdate(),
		l.Job.Run, l.Job.Address, l.jobID, l.worker)
	if !scan(&l.StackID, &pool, &l.Task, &state, &losses) {
		return nil // another process was first
	}
	c.cancelJob(l.jobID)
	l.Deployment, l.Spec = d.Name, r.spec
	reason := "the worker " + l.worker + " was lost"
	switch {
	case state == flow.Queued:
		c.enqueue(l.Job, pool, l.Task)
	case !l.Task.Traits().Retryable || losses >= maxLosses || r.cancels > 0:
		c.abandon(d, r, l, reason)
	default:
		if !r.status.Ended() {
			c.warn(r.id, l.Job.Address, "Starting again on another worker: "+reason+" before anything was changed.")
		}
		c.exec(`UPDATE corbel_turns SET losses = losses + 1 WHERE run = $1 AND address = $2`, l.Job.Run, l.Job.Address)
		c.enqueue(l.Job, pool, l.Task)
	}
	return nil
}
