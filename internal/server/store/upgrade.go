package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/clock"
)

const versionTable = "corbel_server_version"

// migrate brings the server's tables up to date, unless a worker of an older corbel is running. That
// worker would go on applying without filling in the new columns, and a later destroy would then
// work from the wrong commit.
func (s *Store) migrate(ctx context.Context) error {
	version, err := s.ledger.Version(ctx, versionTable)
	if err != nil || version == len(migrations) {
		return err
	}
	if version > 0 {
		if err := s.refuseOldWorkers(ctx); err != nil {
			return err
		}
	}
	return s.ledger.Migrate(ctx, versionTable, migrations)
}

// refuseOldWorkers fails as soon as a worker of an older corbel gives a heartbeat. One that was killed
// looks like a running one until its timeout has passed, so this may take that long.
func (s *Store) refuseOldWorkers(ctx context.Context) error {
	first, err := s.oldWorkers(ctx)
	if err != nil || len(first) == 0 {
		return err
	}
	s.log.Info("waiting to see whether the workers of an older corbel have ended",
		"workers", slices.Sorted(maps.Keys(first)))
	for {
		if err := clock.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		latest, err := s.oldWorkers(ctx)
		if err != nil || len(latest) == 0 {
			return err
		}
		for id, heartbeat := range latest {
			if heartbeat != first[id] {
				return fmt.Errorf("the database must be migrated, but an older corbel is still using it "+
					"(workers: %s); stop every older server and worker, and then try again",
					strings.Join(slices.Sorted(maps.Keys(latest)), ", "))
			}
		}
	}
}

// oldWorkers returns the time of the last heartbeat of each worker that is not overdue. It returns none
// once another process has migrated the tables, since the workers may then be new ones. A heartbeat
// far in the future, as in a backup from a machine with another clock, counts as overdue.
func (s *Store) oldWorkers(ctx context.Context) (map[string]int64, error) {
	query := `SELECT id, seen_ms FROM corbel_workers
		WHERE abs(` + s.now() + ` - seen_ms) <= timeout_ms AND (SELECT version FROM ` + versionTable + `) < $1`
	heartbeats := map[string]int64{}
	err := s.read(ctx, func(c *session) error {
		for scan := range c.rows(query, len(migrations)) {
			var id string
			var heartbeat int64
			scan(&id, &heartbeat)
			heartbeats[id] = heartbeat
		}
		return nil
	})
	return heartbeats, err
}
