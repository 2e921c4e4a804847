package store

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/api"
)

// Survey is what the runs have found of a deployment, besides its ledger.
type Survey struct {
	// Nodes are its stacks as its latest run read them.
	Nodes []api.Node
	// Drifted and Applying are sets of ids.
	Drifted, Applying map[string]bool
	// LastRun is nil if there has been none. Failed is true if the last apply or
	// destroy to end did not succeed, and was not cancelled.
	LastRun *api.RunBrief
	Failed  bool
}

// Survey returns what is known of a deployment.
func (s *Store) Survey(ctx context.Context, name string) (*Survey, error) {
	v := &Survey{Drifted: map[string]bool{}, Applying: map[string]bool{}}
	return v, s.read(ctx, func(c *session) error {
		var shape []byte
		if !c.row(`SELECT shape FROM corbel_deployments WHERE name = $1`, name)(&shape) {
			return api.NotFound("deployment", name)
		}
		c.open("shape/"+name, shape, &v.Nodes)
		for _, id := range c.texts(`SELECT id FROM corbel_deployed WHERE deployment = $1 AND drifted`, name) {
			v.Drifted[id] = true
		}
		for _, id := range c.texts(`SELECT id FROM corbel_turns WHERE deployment = $1 AND state = 'running' AND task IN ('apply', 'approved')`, name) {
			v.Applying[id] = true
		}
		if last := c.briefs(`deployment = $1 AND action <> 'state' ORDER BY created_us DESC LIMIT 1`, name); len(last) > 0 {
			v.LastRun = &last[0].RunBrief
		}
		last := c.texts(`SELECT status FROM corbel_server_runs WHERE deployment = $1 AND action IN ('apply', 'destroy')
			AND status IN ('succeeded', 'failed') ORDER BY created_us DESC LIMIT 1`, name)
		v.Failed = len(last) > 0 && last[0] == string(api.Failed)
		return nil
	})
}

// Resources returns what each stack had after its last apply, by the stack's id.
func (s *Store) Resources(ctx context.Context, name string) (map[string][]engine.Resource, error) {
	all := map[string][]engine.Resource{}
	return all, s.read(ctx, func(c *session) error {
		for scan := range c.rows(`SELECT id, resources FROM corbel_deployed WHERE deployment = $1`, name) {
			var id string
			var sealed []byte
			var found []engine.Resource
			scan(&id, &sealed)
			c.open("resources/"+name+"/"+id, sealed, &found)
			all[id] = found
		}
		return nil
	})
}

// Forget drops a stack's record, and leaves what it made and its state alone.
func (s *Store) Forget(ctx context.Context, actor, name string, stack api.Stack) error {
	return s.book.Scoped(deploymentScope+name, func(ctx context.Context, tx *sql.Tx) error {
		c := &session{Store: s, ctx: ctx, tx: tx}
		if _, err := c.deployment(name); err != nil {
			return err
		} else if open := c.nextChanging(name); open != "" {
			return api.Conflict("the run %s may change it; wait for that to end, or cancel it", open)
		} else if recorded, err := c.Ledger(name).Has(ctx, tx, stack.ID); !recorded {
			return cmp.Or(err, api.Conflict("there is no record of %s to forget: it is not applied", stack.Address))
		}
		c.exec(`DELETE FROM corbel_deployed WHERE deployment = $1 AND id = $2`, name, stack.ID)
		c.exec(`UPDATE corbel_deployment_keys SET abandoned = TRUE WHERE name = $1`, name)
		c.audit(api.AuditEntry{Actor: actor, Action: "stack.forget", Deployment: name, Detail: stack.Address})
		return c.err
	}).Delete(ctx, stack.ID)
}

// noteOutcome keeps what a turn found out about its stack.
func (c *session) noteOutcome(l *Lease, out *run.Outcome) {
	status, place := out.Result.Status, "resources/"+l.Deployment+"/"+l.id
	if l.Task == run.TaskDrift && status.OK() {
		c.exec(`INSERT INTO corbel_deployed (deployment, id, drifted) VALUES ($1, $2, $3)
			ON CONFLICT (deployment, id) DO UPDATE SET drifted = excluded.drifted`, l.Deployment, l.id, len(out.Result.Drift) > 0)
	}
	if l.Task == run.TaskPush {
		// No record counts state that was pushed and not yet applied, so it must outlive its deployment.
		if recorded, err := c.Ledger(l.Deployment).Has(c.ctx, c.tx, l.id); !recorded {
			c.check(err)
			c.exec(`UPDATE corbel_deployment_keys SET abandoned = TRUE WHERE name = $1`, l.Deployment)
		}
	}
	if !l.Task.Changes() {
		return
	}
	if recorded, err := c.Ledger(l.Deployment).Has(c.ctx, c.tx, l.id); !recorded {
		c.check(err)
		c.exec(`DELETE FROM corbel_deployed WHERE deployment = $1 AND id = $2`, l.Deployment, l.id)
		return
	}
	var sealed []byte
	var had []engine.Resource
	var drifted bool
	c.row(`SELECT drifted, resources FROM corbel_deployed WHERE deployment = $1 AND id = $2`, l.Deployment, l.id)(&drifted, &sealed)
	c.open(place, sealed, &had)
	if request := l.Terms.Request; (status == plan.Applied || status == plan.Unchanged) && len(request.Targets) == 0 && !request.NoRefresh {
		drifted = false
	}
	c.exec(`INSERT INTO corbel_deployed VALUES ($1, $2, $3, $4) ON CONFLICT (deployment, id) DO UPDATE SET drifted = excluded.drifted, resources = excluded.resources`,
		l.Deployment, l.id, drifted, c.seal(place, out.ResourcesAfter(had)))
}

// ClaimPlace refuses an exclusive location that another stack of this run has, or
// another deployment. A deployment keeps its claim while the stack is applied.
func (l *Lease) ClaimPlace(ctx context.Context, location string) error {
	return l.store.write(ctx, func(c *session) error {
		place := c.book.Derive("place\x00" + location)
		if c.exec(`INSERT INTO corbel_places VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, place, l.Deployment, l.id, l.Job.Run) > 0 {
			return nil
		}
		var deployment, id, other string
		c.row(`SELECT deployment, id, run FROM corbel_places WHERE place = $1`+c.forUpdate(), place)(&deployment, &id, &other)
		if other == l.Job.Run && id != l.id {
			return api.Conflict("the stack with the id %q lives at %s too, so each would destroy what the other made; give each a state location, or a name, of its own", id, location)
		} else if deployment != l.Deployment && c.stillAt(deployment, id, other) {
			return api.Conflict("a stack of another deployment lives at %s, so each would destroy what the other made; leave the location to its default, or put deployment.name in it", location)
		}
		c.exec(`UPDATE corbel_places SET deployment = $2, id = $3, run = $4 WHERE place = $1`, place, l.Deployment, l.id, l.Job.Run)
		return nil
	})
}

// stillAt is true of a stack that is applied, or may be about to be.
func (c *session) stillAt(deployment, id, claimedBy string) bool {
	recorded, err := c.Ledger(deployment).Has(c.ctx, c.tx, id)
	c.check(err)
	return recorded || len(c.texts(`SELECT id FROM corbel_server_runs WHERE id = $1 AND ended_ms = 0 AND action = 'apply'`, claimedBy)) > 0
}
