package store

import (
	"context"
	"database/sql"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/history"
)

// Survey returns what the runs have found of a deployment. Its nodes are those that
// the latest run from the deployment's ref read.
func (s *Store) Survey(ctx context.Context, name string) (*history.Survey, error) {
	survey := &history.Survey{Findings: map[string]history.Finding{}, Applying: map[string]bool{}}
	return survey, s.read(ctx, func(c *session) error {
		var nodes, fault []byte
		scan := c.row(`SELECT shape, shape_commit, shape_error FROM corbel_deployments WHERE name = $1`, name)
		if !scan(&nodes, &survey.BranchCommit, &fault) {
			return api.NotFound("deployment", name)
		}
		c.open("shape/"+name, nodes, &survey.Nodes)
		c.open("shape_error/"+name, fault, &survey.Error)
		c.surveyStacks(name, survey)
		c.surveyRuns(name, survey)
		return nil
	})
}

func (c *session) surveyStacks(name string, survey *history.Survey) {
	const findings = `SELECT id, drifted, checked, failed_check, whole_commit, whole_sum, whole_us
		FROM corbel_deployed WHERE deployment = $1`
	for scan := range c.rows(findings, name) {
		var id string
		var f history.Finding
		scan(&id, &f.Drifted, &f.Checked, &f.FailedCheck, &f.Whole.Commit, &f.Whole.Sum, &f.Whole.Order)
		survey.Findings[id] = f
	}
	const running = `SELECT id, task FROM corbel_turns WHERE deployment = $1 AND state = 'running'`
	for scan := range c.rows(running, name) {
		var id string
		var task flow.Task
		scan(&id, &task)
		survey.Applying[id] = task.Traits().Applies
	}
}

func (c *session) surveyRuns(name string, survey *history.Survey) {
	const listed = `deployment = $1 AND action <> 'state' AND ref = ''`
	if last := c.briefs(listed+` ORDER BY created_us DESC LIMIT 1`, name); len(last) > 0 {
		survey.LastRun = &last[0]
	}
	survey.OpenRun = history.OpenRun(c.briefs(listed+` AND ended_ms = 0 ORDER BY created_us`, name))
	var checked int64
	c.row(`SELECT ended_ms FROM corbel_server_runs WHERE deployment = $1 AND action = 'drift' AND status = 'succeeded'
		ORDER BY created_us DESC LIMIT 1`, name)(&checked)
	survey.Checked = timeOf(checked)
	// A run that was refused has no task, and has touched nothing.
	var lastChange api.RunStatus
	c.row(`SELECT status FROM corbel_server_runs WHERE deployment = $1 AND action IN ('apply', 'destroy')
		AND status IN ('succeeded', 'failed') AND task <> '' ORDER BY created_us DESC LIMIT 1`, name)(&lastChange)
	survey.Failed = lastChange == api.Failed
}

func resourcesLabel(deployment, id string) string { return "resources/" + deployment + "/" + id }

// Resources returns what each stack had after its last apply, by the stack's id.
func (s *Store) Resources(ctx context.Context, name string) (map[string][]engine.Resource, error) {
	all := map[string][]engine.Resource{}
	return all, s.read(ctx, func(c *session) error {
		for scan := range c.rows(`SELECT id, resources FROM corbel_deployed WHERE deployment = $1`, name) {
			var id string
			var sealed []byte
			var found []engine.Resource
			scan(&id, &sealed)
			c.open(resourcesLabel(name, id), sealed, &found)
			all[id] = found
		}
		return nil
	})
}

// Forget drops a stack's record, and leaves what it made and its state alone.
func (s *Store) Forget(ctx context.Context, actor, name string, stack api.Stack) error {
	// This runs in the transaction that deletes the record, and may refuse that.
	beforeDelete := func(ctx context.Context, tx *sql.Tx) error {
		c := &session{Store: s, ctx: ctx, tx: tx}
		if _, err := c.deployment(name); err != nil {
			return err
		}
		if open := c.firstChangingRun(name); open != "" {
			return api.Conflict("the run %s may change it; wait for that to end, or cancel it", open)
		}
		if !c.isRecorded(name, stack.ID) && c.err == nil {
			return api.Conflict("there is no record of %s to forget: it is not applied", stack.Address)
		}
		c.exec(`DELETE FROM corbel_deployed WHERE deployment = $1 AND id = $2`, name, stack.ID)
		c.keepStateForGood(name)
		c.audit(api.AuditEntry{Actor: actor, Action: "stack.forget", Deployment: name, Detail: stack.Address})
		return c.err
	}
	return s.ledger.Scoped(deploymentScope+name, beforeDelete).Delete(ctx, stack.ID)
}

// isRecorded reports whether a deployment's ledger has a record of a stack.
func (c *session) isRecorded(deployment, id string) bool {
	recorded, err := c.Ledger(deployment).Has(c.ctx, c.tx, id)
	c.check(err)
	return recorded
}

// keepStateForGood notes that a deployment has state which no record counts, so that the
// state and its key outlive the deployment. A later deployment of that name finds them.
func (c *session) keepStateForGood(deployment string) {
	c.exec(`UPDATE corbel_deployment_keys SET abandoned = TRUE WHERE name = $1`, deployment)
}

// noteFindings keeps what a turn found out about its stack: its drift, its resources, and what
// it has been applied with.
func (c *session) noteFindings(r *runRow, l *Lease, outcome run.Outcome) {
	if l.Task == flow.PushState && !c.isRecorded(l.Deployment, l.StackID) {
		c.keepStateForGood(l.Deployment)
	}
	applies := l.Task.Traits().Applies
	if !applies && l.Task != flow.Drift {
		return
	}
	if applies && !c.isRecorded(l.Deployment, l.StackID) {
		c.exec(`DELETE FROM corbel_deployed WHERE deployment = $1 AND id = $2`, l.Deployment, l.StackID)
		return
	}
	var finding history.Finding
	var sealed []byte
	var resources []engine.Resource
	label := resourcesLabel(l.Deployment, l.StackID)
	c.row(`SELECT drifted, checked, failed_check, resources FROM corbel_deployed WHERE deployment = $1 AND id = $2`,
		l.Deployment, l.StackID)(&finding.Drifted, &finding.Checked, &finding.FailedCheck, &sealed)
	c.open(label, sealed, &resources)

	options := r.spec.Request.Options()
	finding = finding.After(r.id, l.Task, options, outcome.Result)
	if outcome.Listed {
		resources = outcome.Resources
	} else {
		resources = history.ResourcesAfter(resources, outcome.Result)
	}
	c.exec(`INSERT INTO corbel_deployed (deployment, id, drifted, checked, failed_check, resources)
		VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (deployment, id) DO UPDATE
		SET drifted = excluded.drifted, checked = excluded.checked, failed_check = excluded.failed_check,
			resources = excluded.resources`,
		l.Deployment, l.StackID, finding.Drifted, finding.Checked, finding.FailedCheck, c.seal(label, resources))
	if history.AppliesWhole(l.Task, options, outcome.Result) {
		c.pinStack(l.Deployment, l.StackID, appliedAsIn(r, l), r.spec.Pinned)
		c.noteWhole(l.Deployment, l.StackID, r.spec.Pinned, r.created)
	}
	if len(outcome.Result.Drift) > 0 && l.Task == flow.Drift {
		c.exec(`UPDATE corbel_server_runs SET drifted = drifted + 1 WHERE id = $1`, r.id)
	}
}

// noteRefusedCheck counts a check for drift that could not begin as failed for all of its stacks.
// If it never found out which those are, its selection may be all that was wrong.
func (c *session) noteRefusedCheck(r *runRow) {
	const mark = `UPDATE corbel_deployed SET failed_check = $2 WHERE deployment = $1`
	request := r.spec.Request
	switch {
	case request.Action != api.Drift:
	case len(r.schedule.Stacks) > 0:
		c.exec(mark+` AND id IN (SELECT id FROM corbel_turns WHERE run = $2)`, r.deployment, r.id)
	case len(request.Select)+len(request.Labels) == 0:
		c.exec(mark, r.deployment, r.id)
	}
}
