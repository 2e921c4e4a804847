package store

import (
	"context"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/server/api"
)

// Each of these has an index with the same condition, which is empty once the rows are filled.
const (
	unfilledDeployments = `SELECT DISTINCT deployment FROM corbel_deployed WHERE whole_us < 0`
	unfilledChecks      = `SELECT id FROM corbel_server_runs WHERE drifted < 0`
)

// fillOldRows completes the migration to version 5, which needs the key. It may be cut short and
// repeated, and several processes may do it at once.
func (s *Store) fillOldRows(ctx context.Context) error {
	var deployments, checks []string
	err := s.read(ctx, func(c *session) error {
		deployments = c.texts(unfilledDeployments)
		checks = c.texts(unfilledChecks)
		return nil
	})
	for _, name := range deployments {
		if err == nil {
			err = s.pinOldStacks(ctx, name)
		}
	}
	for _, id := range checks {
		if err == nil {
			err = s.read(ctx, func(c *session) error { return c.countOldDrift(id) })
		}
	}
	return err
}

// pinOldStacks gives each stack the one commit that its deployment used to keep for them all.
func (s *Store) pinOldStacks(ctx context.Context, name string) error {
	records, err := s.Ledger(name).Records(ctx)
	if err != nil {
		return err
	}
	return s.write(ctx, func(c *session) error {
		d, err := c.deployment(name)
		if api.IsNotFound(err) {
			return nil // it was deleted just now
		} else if err != nil {
			return err
		}
		const isOld = `SELECT id FROM corbel_deployed WHERE deployment = $1 AND id = $2 AND whole_us < 0`
		for _, record := range records {
			if d.Applied != nil && c.exists(isOld, name, record.ID) {
				c.pinStack(name, record.ID, appliedAs(record.Kind, record.Address.String()), *d.Applied)
				c.noteWhole(name, record.ID, *d.Applied, 0)
			}
		}
		c.exec(`UPDATE corbel_deployed SET whole_us = 0 WHERE deployment = $1 AND whole_us < 0`, name)
		return nil
	})
}

func (c *session) countOldDrift(runID string) error {
	drifted := 0
	for scan := range c.rows(`SELECT address, result FROM corbel_turns WHERE run = $1 AND status = 'changes'`, runID) {
		var address string
		var sealed []byte
		var result event.Result
		scan(&address, &sealed)
		c.open(turnLabel("result", runID, address), sealed, &result)
		if len(result.Drift) > 0 {
			drifted++
		}
	}
	c.exec(`UPDATE corbel_server_runs SET drifted = $2 WHERE id = $1 AND drifted < 0`, runID, drifted)
	return nil
}
