package store

import (
	"context"
	"regexp"
	"slices"
	"time"
)

// ReapAt is one round of Maintain, at a time of the test's choosing.
func (s *Store) ReapAt(ctx context.Context, now time.Time) error { return s.reap(ctx, now, time.Hour) }

// CancelJob takes a job out of the queue, as its loss would.
func (s *Store) CancelJob(ctx context.Context, id int64) error {
	_, err := s.queue.JobCancel(ctx, id)
	return err
}

// Downgrade takes away the tables, indexes and columns that the migrations after a version have added.
// It removes the workers too, since they are stopped before an upgrade.
func (s *Store) Downgrade(ctx context.Context, version int) error {
	made := regexp.MustCompile(`^CREATE (?:UNIQUE )?(TABLE|INDEX) (\w+)`)
	added := regexp.MustCompile(`^ALTER TABLE (\w+) ADD COLUMN (\w+)`)
	return s.write(ctx, func(c *session) error {
		for _, statement := range slices.Backward(slices.Concat(migrations[version:]...)) {
			if m := made.FindStringSubmatch(statement); m != nil {
				c.exec(`DROP ` + m[1] + ` ` + m[2])
			} else if m := added.FindStringSubmatch(statement); m != nil {
				c.exec(`ALTER TABLE ` + m[1] + ` DROP COLUMN ` + m[2])
			}
		}
		c.exec(`DELETE FROM corbel_workers`)
		c.exec(`UPDATE corbel_server_version SET version = $1`, version)
		return nil
	})
}

// StoredPartBytes is how much room the parts of all sources take.
func (s *Store) StoredPartBytes(ctx context.Context) (size int, err error) {
	err = s.read(ctx, func(c *session) error {
		c.row(`SELECT coalesce(sum(length(data)), 0) FROM corbel_parts`)(&size)
		return nil
	})
	return size, err
}

// PutWholeSource stores an archive as the first release did.
func (s *Store) PutWholeSource(ctx context.Context, p Pinned, archive []byte) error {
	return s.write(ctx, func(c *session) error {
		name := s.sourceName(p)
		c.exec(`INSERT INTO corbel_sources (name, stored_ms, data) VALUES ($1, $2, $3)`,
			name, time.Now().UnixMilli(), s.ledger.Seal("source/"+name, archive))
		return nil
	})
}
