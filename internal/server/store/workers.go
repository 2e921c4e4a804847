package store

import (
	"context"
	"time"

	"github.com/corbel-iac/corbel/internal/server/api"
)

// Register adds a worker, which is lost once timeout passes with no heartbeat. On
// SQLite there is one at a time, so any other is lost already.
func (s *Store) Register(ctx context.Context, w api.Worker, timeout time.Duration) error {
	return s.write(ctx, func(c *session) error {
		if !s.Shared() {
			c.exec(`DELETE FROM corbel_workers`)
		}
		c.exec(`INSERT INTO corbel_workers VALUES ($1, $2, $3, $4, $5, `+s.now()+`, $6) ON CONFLICT DO NOTHING`,
			w.ID, w.Host, w.PID, w.Pool, w.Parallel, timeout.Milliseconds())
		return nil
	})
}

// Heartbeat returns ErrFenced if the worker has been given up.
func (s *Store) Heartbeat(ctx context.Context, id string) error {
	return s.write(ctx, func(c *session) error {
		if c.exec(`UPDATE corbel_workers SET seen_ms = `+s.now()+` WHERE id = $1`, id) == 0 {
			return ErrFenced
		}
		return nil
	})
}

// Deregister removes a worker that has ended.
func (s *Store) Deregister(ctx context.Context, id string) error {
	return s.write(ctx, func(c *session) error {
		c.exec(`DELETE FROM corbel_workers WHERE id = $1`, id)
		return nil
	})
}

// Workers lists the workers after a cursor, with what each is doing.
func (s *Store) Workers(ctx context.Context, page api.Paging) (all []api.Worker, err error) {
	err = s.read(ctx, func(c *session) error {
		jobs := map[string][]api.Job{}
		const running = `SELECT worker, run, address FROM corbel_turns WHERE state = 'running' ORDER BY run, address`
		for scan := range c.rows(running) {
			var worker string
			var job api.Job
			scan(&worker, &job.Run, &job.Stack)
			jobs[worker] = append(jobs[worker], job)
		}
		const workers = `SELECT id, host, pid, pool, parallel, seen_ms FROM corbel_workers
			WHERE id > $1 ORDER BY id LIMIT $2`
		for scan := range c.rows(workers, page.Cursor, page.Limit+1) {
			var w api.Worker
			var seen int64
			scan(&w.ID, &w.Host, &w.PID, &w.Pool, &w.Parallel, &seen)
			w.Seen = timeOf(seen)
			w.Jobs = append([]api.Job{}, jobs[w.ID]...)
			all = append(all, w)
		}
		return nil
	})
	return all, err
}
