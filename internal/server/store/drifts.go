package store

import (
	"context"
	"time"

	"github.com/corbel-iac/corbel/internal/git"
	"github.com/corbel-iac/corbel/internal/server/api"
)

const dueDrifts = `SELECT name FROM corbel_deployments WHERE drift_due_ms BETWEEN 1 AND $1`

// NextDrift returns the next time that a schedule names.
type NextDrift func(schedule string) time.Time

// StartDueDrifts starts a check of each deployment whose time has come, unless it
// was never applied or is being checked or changed.
func (s *Store) StartDueDrifts(ctx context.Context, repos git.Prefixes, next NextDrift) error {
	var names []string
	err := s.read(ctx, func(c *session) error {
		names = c.texts(dueDrifts, time.Now().UnixMilli())
		return nil
	})
	for _, name := range names {
		if err != nil {
			break
		}
		err = s.write(ctx, func(c *session) error {
			c.startDueDrift(name, repos, next)
			return nil
		})
	}
	return err
}

func (c *session) startDueDrift(name string, repos git.Prefixes, next NextDrift) {
	d, err := c.deployment(name)
	if err != nil || !c.exists(dueDrifts+` AND name = $2`, time.Now().UnixMilli(), name) {
		return // the deployment was deleted, or another server was first
	}
	due := millis(next(d.Settings.DriftSchedule))
	c.exec(`UPDATE corbel_deployments SET drift_due_ms = $2 WHERE name = $1`, name, due)
	busy := c.exists(`SELECT id FROM corbel_server_runs WHERE deployment = $1 AND ended_ms = 0 AND
		(action = 'drift' OR action IN ('apply', 'destroy') AND status = 'running')`, name)
	applied, err := c.Ledger(name).Count(c.ctx, c.tx)
	c.check(err)
	if applied > 0 && !busy {
		c.createRun(d, NewRun{Actor: "drift_schedule", Repos: repos, Request: api.RunRequest{Action: api.Drift}})
	}
}
