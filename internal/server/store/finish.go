package store

import (
	"context"
	"slices"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/job"
)

// Prepared ends the turn that prepares a run. If the run had no commit, the worker
// has put one in Terms.
func (l *Lease) Prepared(ctx context.Context, found job.Preparation) error {
	return l.change(ctx, func(c *session, d *Deployment, r *runRow) {
		if r.terms.Commit != l.Terms.Commit {
			r.terms.Commit = l.Terms.Commit
			c.saveTerms(r)
		}
		c.prepared(d, r, found)
	})
}

func (c *session) prepared(d *Deployment, r *runRow, found job.Preparation) {
	if found.Nodes != nil && !r.terms.AsApplied {
		c.exec(`UPDATE corbel_deployments SET shape = $2, shape_us = $3 WHERE name = $1 AND shape_us < $3`, d.Name, c.seal("shape/"+d.Name, found.Nodes), r.created)
	}
	r.outline = found.Outline
	c.exec(`UPDATE corbel_server_runs SET outline = $2 WHERE id = $1`, r.id, c.seal("outline/"+r.id, r.outline))
	c.exec(`UPDATE corbel_turns SET state = 'done' WHERE run = $1 AND address = ''`, r.id)
	for _, s := range r.outline.Stacks {
		c.exec(`INSERT INTO corbel_turns (run, address, deployment, id, pool, state) VALUES ($1, $2, $3, $4, $5, 'waiting')`, r.id, s.Address.String(), d.Name, s.ID, s.Pool)
	}
	p := c.progress(d, r)
	switch {
	case r.cancels > 0 && found.Error != "":
		p.r.outline = run.Outline{}
		c.exec(`UPDATE corbel_server_runs SET outline = NULL WHERE id = $1`, r.id)
		p.advance()
	case found.Error != "":
		c.exec(`UPDATE corbel_server_runs SET error = $2 WHERE id = $1`, r.id, c.seal("error/"+r.id, found.Error))
		for _, result := range found.Results {
			p.settle(result, done)
		}
		p.events = []event.Event{{Type: event.Failure, Run: r.id, Message: found.Error}}
		p.end(api.Failed)
		c.emit(r.id, p.events...)
	default:
		p.beginPass(r.terms.firstTask())
		p.warnOfEmptyPools()
		p.advance()
	}
}

// warnOfEmptyPools explains a run that would else wait in silence.
func (p *progress) warnOfEmptyPools() {
	known := p.texts(`SELECT DISTINCT pool FROM corbel_workers`)
	for _, s := range p.r.outline.Stacks {
		if p.Shared() && !slices.Contains(known, s.Pool) {
			known = append(known, s.Pool)
			command := "corbel worker"
			if s.Pool != "" {
				command += " --pool " + s.Pool
			}
			p.events = append(p.events, event.Event{Type: event.Warning, Stack: s.Address.String(), Message: "No worker serves its pool, so it waits until `" + command + "` is started."})
		}
	}
}

// Finish ends a stack's turn.
func (l *Lease) Finish(ctx context.Context, out *run.Outcome) error {
	return l.change(ctx, func(c *session, d *Deployment, r *runRow) { c.finish(d, r, l, out) })
}

func (c *session) finish(d *Deployment, r *runRow, l *Lease, out *run.Outcome) {
	address := l.Job.Address
	if l.Task == run.TaskDiscard {
		c.exec(`UPDATE corbel_turns SET state = 'done', leaves = FALSE, entry = NULL, written = NULL WHERE run = $1 AND address = $2`, r.id, address)
		return
	}
	// nil is SQL's NULL, which leaves what the column had.
	sealed := func(column string, set bool, v any) any {
		if !set {
			return nil
		}
		return c.seal(turnPlace(column, r.id, address), v)
	}
	c.exec(`UPDATE corbel_turns SET ended_ms = $3, handoff = $4, shown = coalesce($5, shown), entry = coalesce($6, entry), export = $7, leaves = ($8 OR leaves AND NOT $9)
		WHERE run = $1 AND address = $2`, r.id, address, time.Now().UnixMilli(), sealed("handoff", true, out.Handoff), sealed("shown", out.Shown != nil, out.Shown),
		sealed("entry", out.Entry != nil, out.Entry), sealed("export", out.State != nil, out.State), out.Leaves, out.Handoff.Changed || out.Result.Status == plan.Unknown)
	if len(out.Written) > 0 {
		c.exec(`UPDATE corbel_turns SET written = $3 WHERE run = $1 AND address = $2`, r.id, address, c.book.Seal(turnPlace("written", r.id, address), out.Written))
	}
	c.noteOutcome(l, out)
	p, state := c.progress(d, r), done
	if out.Asking {
		state = asking
	}
	for _, s := range r.outline.Stacks {
		if s.Address.String() == address {
			out.Result.Address, out.Result.Kind = address, s.Kind
		}
	}
	p.settle(out.Result, state)
	p.advance()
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
	result := event.Result{Status: plan.Failed, Error: reason}
	if l.Task.Changes() {
		result.Status, result.Error = plan.Unknown, reason+", so there is no word on what it did; it is not tried again by itself"
	}
	c.finish(d, r, l, &run.Outcome{Result: result, Handoff: run.Handoff{Status: result.Status}})
}
