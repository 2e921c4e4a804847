package store

import (
	"context"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/server/job"
)

// Prepared ends the turn that prepares a run. If the run had no commit, the worker
// has put one in the lease's Spec.
func (l *Lease) Prepared(ctx context.Context, found job.Preparation) error {
	return l.change(ctx, func(c *session, d *Deployment, r *runRow) {
		if r.spec.Commit != l.Spec.Commit {
			r.spec.Commit = l.Spec.Commit
			c.saveSpec(r)
		}
		c.prepared(d, r, found)
	})
}

func (c *session) prepared(d *Deployment, r *runRow, found job.Preparation) {
	if !r.spec.AsApplied && !r.spec.Unmerged() {
		c.noteShape(r, r.spec.Commit, found)
	}
	c.exec(`UPDATE corbel_turns SET state = 'done' WHERE run = $1 AND address = ''`, r.id)
	if found.Error == "" {
		c.storeSchedule(r, found)
		driver := c.drive(d, r)
		driver.perform(driver.machine.Begin())
		return
	}
	// After a cancel, the error is likely to be no more than the word of that.
	if r.cancels == 0 {
		c.storeRefusal(r, found)
		c.noteRefusedCheck(r)
	}
	driver := c.drive(d, r)
	driver.perform(driver.machine.Refuse())
}

func (c *session) storeSchedule(r *runRow, found job.Preparation) {
	schedule := found.Schedule
	r.schedule = schedule
	c.exec(`UPDATE corbel_server_runs SET outline = $2 WHERE id = $1`, r.id, c.seal("outline/"+r.id, schedule))
	for _, member := range schedule.Stacks {
		address := member.Address.String()
		var vicinity any // a nil is SQL's NULL
		if v, has := found.Vicinities[member.Address]; has {
			vicinity = c.seal(turnLabel("vicinity", r.id, address), v)
		}
		c.exec(`INSERT INTO corbel_turns (run, address, deployment, id, pool, state, vicinity)
			VALUES ($1, $2, $3, $4, $5, 'waiting', $6)`,
			r.id, address, r.deployment, member.ID, member.Pool, vicinity)
	}
}

func (c *session) storeRefusal(r *runRow, found job.Preparation) {
	c.storeSchedule(r, found)
	c.exec(`UPDATE corbel_server_runs SET error = $2 WHERE id = $1`, r.id, c.seal("error/"+r.id, found.Error))
	for _, result := range found.Results {
		c.storeResult(r.id, result, flow.Done)
	}
	c.emit(r.id, event.Event{Type: event.Failure, Run: r.id, Message: found.Error})
}

// Finish ends a stack's turn.
func (l *Lease) Finish(ctx context.Context, report job.Report) error {
	return l.change(ctx, func(c *session, d *Deployment, r *runRow) { c.finish(d, r, l, report) })
}

func (c *session) finish(d *Deployment, r *runRow, l *Lease, report job.Report) {
	if l.Task == flow.Discard {
		// The run has ended already.
		c.exec(`UPDATE corbel_turns SET state = 'done', leaves = FALSE, entry = NULL, written = NULL
			WHERE run = $1 AND address = $2`, r.id, l.Job.Address)
		return
	}
	c.storeReport(l.Job, report)
	c.storeShowing(l.Job, report.Showing)
	c.noteFindings(r, l, report.Outcome)
	member, _ := r.schedule.Find(l.Job.Address)
	result := report.Result
	result.Address, result.Kind = l.Job.Address, member.Kind
	driver := c.driveToFinish(d, r, member.Address, report.Report())
	driver.reported = result
	driver.perform(driver.machine.Finish(member.Address, report.Report()))
}

// storeReport keeps what later turns and readers need of a turn, apart from its result.
func (c *session) storeReport(job Job, report job.Report) {
	// A nil is SQL's NULL, and leaves what the column had.
	var shown, entry, exported, checkoutChanges any
	label := func(column string) string { return turnLabel(column, job.Run, job.Address) }
	if report.Shown != nil {
		shown = c.seal(label("shown"), report.Shown)
	}
	if report.Entry != nil {
		entry = c.seal(label("entry"), report.Entry)
	}
	if report.State != nil {
		exported = c.seal(label("export"), report.State)
	}
	if len(report.CheckoutChanges) > 0 {
		checkoutChanges = c.ledger.Seal(label("written"), report.CheckoutChanges)
	}
	c.exec(`UPDATE corbel_turns SET ended_ms = $3, handoff = $4, shown = coalesce($5, shown),
			entry = coalesce($6, entry), export = $7, written = coalesce($8, written),
			leaves = ($9 OR leaves AND NOT $10)
		WHERE run = $1 AND address = $2`,
		job.Run, job.Address, time.Now().UnixMilli(), c.seal(label("handoff"), report.Handoff),
		shown, entry, exported, checkoutChanges, report.NeedsDiscard, report.UsedUp)
	for _, dependant := range report.Refused {
		address := dependant.Result.Address
		c.exec(`UPDATE corbel_turns SET shown = $3 WHERE run = $1 AND address = $2 AND state = 'waiting'`,
			job.Run, address, c.seal(turnLabel("shown", job.Run, address), dependant.Shown))
	}
}

// Abandon ends a turn of which there is no word. One that may have changed
// something is unknown; any other has failed.
func (l *Lease) Abandon(ctx context.Context, reason string) error {
	return l.change(ctx, func(c *session, d *Deployment, r *runRow) { c.abandon(d, r, l, reason) })
}

func (c *session) abandon(d *Deployment, r *runRow, l *Lease, reason string) {
	if l.Prepares() {
		c.prepared(d, r, job.Preparation{Error: reason})
		return
	}
	outcome := run.Outcome{Result: event.Result{Status: plan.Failed, Error: reason}}
	if l.Task.Traits().Changes {
		outcome.Result.Status = plan.Unknown
		outcome.Result.Error += ", so there is no word on what it did; it is not tried again by itself"
		// The plan may be being applied, so what it left must not be removed.
		outcome.UsedUp = true
	}
	outcome.Handoff.Status = outcome.Result.Status
	c.finish(d, r, l, job.Report{Outcome: outcome})
}
