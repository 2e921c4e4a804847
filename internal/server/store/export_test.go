package store

import (
	"context"
	"time"
)

// ReapAt is one round of Maintain, at a time of the test's choosing.
func (s *Store) ReapAt(ctx context.Context, now time.Time) error { return s.reap(ctx, now, time.Hour) }

// CancelJob takes a job out of the queue, as its loss would.
func (s *Store) CancelJob(ctx context.Context, id int64) error {
	_, err := s.queue.JobCancel(ctx, id)
	return err
}
