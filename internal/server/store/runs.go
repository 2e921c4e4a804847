package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/git"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/history"
)

// NewRun asks for a run.
type NewRun struct {
	Deployment, Actor string
	Request           api.RunRequest
	// Pinned is nil for a run that UsesApplied.
	Pinned         *Pinned
	IdempotencyKey string
	State          run.StateRequest
	Repos          git.Prefixes
	// Pull and Push are those of the RunSpec.
	Pull int
	Push *Push
	// Warnings start the run's log.
	Warnings []string
}

// runRow is what decides how a run goes on.
type runRow struct {
	id, deployment, digest string
	action                 api.Action
	status                 api.RunStatus
	// pass is the task of the current pass, and flow.Prepare before the first.
	pass flow.Task
	// cancels counts the times that the run has been cancelled.
	cancels  int
	created  int64
	spec     RunSpec
	schedule flow.Schedule
}

func (c *session) runRow(id string) (*runRow, error) {
	r := &runRow{id: id}
	var spec, schedule []byte
	scan := c.row(`SELECT deployment, action, status, task, digest, cancels, created_us, terms, outline
		FROM corbel_server_runs WHERE id = $1`+c.forUpdate(), id)
	if !scan(&r.deployment, &r.action, &r.status, &r.pass, &r.digest, &r.cancels, &r.created, &spec, &schedule) {
		return nil, api.NotFound("run", id)
	}
	c.open("terms/"+id, spec, &r.spec)
	r.schedule = c.openSchedule(id, schedule)
	return r, c.err
}

// change calls f in a transaction, with a run and its deployment locked.
func (s *Store) change(ctx context.Context, id string, f func(*session, *Deployment, *runRow) error) error {
	return s.write(ctx, func(c *session) error {
		var name string
		if !c.row(`SELECT deployment FROM corbel_server_runs WHERE id = $1`, id)(&name) {
			return api.NotFound("run", id)
		}
		d, err := c.deployment(name)
		if err != nil {
			return err
		}
		r, err := c.runRow(id)
		if err != nil {
			return err
		}
		return f(c, d, r)
	})
}

// RunWithKey returns the id of the run that a request has started already, or "".
func (s *Store) RunWithKey(ctx context.Context, n NewRun) (id string, err error) {
	err = s.read(ctx, func(c *session) error {
		id, err = c.runWithKey(n)
		return err
	})
	return id, err
}

func (c *session) runWithKey(n NewRun) (id string, _ error) {
	if n.IdempotencyKey == "" {
		return "", nil
	}
	var sealed []byte
	scan := c.row(`SELECT id, terms FROM corbel_server_runs WHERE deployment = $1 AND idempotency_key = $2`,
		n.Deployment, n.IdempotencyKey)
	if !scan(&id, &sealed) {
		return "", nil
	}
	var spec RunSpec
	c.open("terms/"+id, sealed, &spec)
	if describe(spec.Request) != describe(n.Request) {
		return "", api.Invalid("that Idempotency-Key started the run %s, from another request; use a new key", id)
	}
	return id, nil
}

func describe(r api.RunRequest) string {
	text, _ := json.Marshal(r) // it has only text and booleans
	return string(text)
}

// CreateRun adds a run, and starts it unless it must wait for a changing run.
func (s *Store) CreateRun(ctx context.Context, n NewRun) (id string, err error) {
	err = s.write(ctx, func(c *session) error {
		d, err := c.deployment(n.Deployment)
		if err == nil {
			err = checkMayStart(d, n.Request)
		}
		if err == nil {
			id, err = c.runWithKey(n)
		}
		if err == nil && id == "" {
			id = c.createRun(d, n)
		}
		return err
	})
	return id, err
}

func (c *session) createRun(d *Deployment, n NewRun) string {
	now := time.Now()
	spec := RunSpec{Request: n.Request, Repos: n.Repos, State: n.State, Pinned: Pinned{Settings: d.Settings}}
	spec.Pull, spec.Push = n.Pull, n.Push
	if n.Pinned != nil {
		spec.Pinned = *n.Pinned
	}
	r := &runRow{id: ledger.RunID(now, 6), deployment: d.Name, action: n.Request.Action, spec: spec}
	// The order of a deployment's runs must not depend on whose clock is ahead.
	var latest int64
	c.row(`SELECT coalesce(max(created_us), 0) FROM corbel_server_runs WHERE deployment = $1`, d.Name)(&latest)
	r.created = max(now.UnixMicro(), latest+1)
	brief := api.RunBrief{Action: r.action}
	brief.NoteOptions(n.Request.Options())
	c.exec(`INSERT INTO corbel_server_runs
			(id, deployment, action, status, actor, idempotency_key, commit_id, source, created_us, terms,
			ref, pull, pushed, plans_destroy, targeted)
		VALUES ($1, $2, $3, 'queued', $4, nullif($5, ''), $6, $7, $8, $9, $10, $11, $12, $13, $14)`,
		r.id, d.Name, string(r.action), n.Actor, n.IdempotencyKey, spec.Commit, c.sourceName(spec.Pinned),
		r.created, c.seal("terms/"+r.id, spec), n.Request.Ref, n.Pull, n.Push != nil, brief.Destroy, brief.Partial)
	c.auditNewRun(n.Actor, r)
	for _, warning := range n.Warnings {
		c.warn(r.id, "", warning)
	}

	if first := c.firstChangingRun(d.Name); r.action.Changes() && first != r.id {
		c.warn(r.id, "", "Waiting for the run "+first+" to end, since a deployment has one apply or destroy at a time. "+
			"If that run awaits approval, approve or cancel it.")
	} else {
		c.admit(d, r)
	}
	return r.id
}

func (c *session) auditNewRun(actor string, r *runRow) {
	entry := api.AuditEntry{Actor: actor, Deployment: r.deployment}
	if r.action == api.StateWork {
		entry.Action = "state." + string(r.spec.State.Task)
		entry.Detail = strings.Join(r.spec.Request.Select, " ")
	} else {
		entry.Action = "run.create"
		entry.Run = r.id
		entry.Detail = strings.TrimSpace(describe(r.spec.Request) + " " + r.spec.Commit)
	}
	c.audit(entry)
}

// firstChangingRun returns the one apply or destroy of a deployment that may go on, or "".
func (c *session) firstChangingRun(deployment string) (id string) {
	c.row(`SELECT id FROM corbel_server_runs WHERE deployment = $1 AND ended_ms = 0 AND action IN ('apply', 'destroy')
		ORDER BY created_us LIMIT 1`, deployment)(&id)
	return id
}

// admitNext starts the apply or destroy that has waited longest, if there is one.
func (c *session) admitNext(d *Deployment) {
	id := c.firstChangingRun(d.Name)
	if id == "" {
		return
	}
	if r, err := c.runRow(id); err == nil {
		c.admit(d, r)
	}
}

// admit has a run prepared, unless that has been asked for already.
func (c *session) admit(d *Deployment, r *runRow) {
	added := c.exec(`INSERT INTO corbel_turns (run, address, deployment, id, pool, state)
		VALUES ($1, '', $2, '', '', 'waiting') ON CONFLICT DO NOTHING`, r.id, d.Name)
	if added == 0 {
		return
	}
	// State may be pushed for a stack that no applied commit has.
	if UsesApplied(r.spec.Request) && d.Applied != nil && r.spec.State.Task != flow.PushState {
		r.spec.Pinned = *d.Applied
		r.spec.AsApplied = true
		r.spec.refresh(d.Settings)
		c.saveSpec(r)
	}
	c.enqueue(Job{Run: r.id}, "", flow.Prepare)
}

// Approve lets a run apply the plans that have a digest. Settings that were
// changed meanwhile count from now, so a plan that they alter is held as stale.
func (s *Store) Approve(ctx context.Context, actor, id string, approval api.Approval) error {
	digest := approval.Digest
	return s.change(ctx, id, func(c *session, d *Deployment, r *runRow) error {
		if r.status != api.AwaitingApproval {
			return api.Conflict("the run is %s, and awaits no approval", r.status)
		}
		if digest != r.digest {
			return api.Conflict("that is not the digest of the plans that await approval; " +
				"read the run again, and review them")
		}
		if err := c.checkMayApprove(d, id, actor); err != nil {
			return err
		}
		c.tellForge(r)
		r.spec.refresh(d.Settings)
		r.spec.Deferred = cmp.Or(approval.Deferred, r.spec.Deferred)
		c.saveSpec(r)
		c.exec(`UPDATE corbel_server_runs SET status = 'running', approved_by = $2 WHERE id = $1`, id, actor)
		c.audit(api.AuditEntry{Actor: actor, Action: "run.approve", Deployment: d.Name, Run: id, Detail: digest})
		c.emit(id, event.Event{Type: event.Approved, Run: id, Digest: digest, Actor: actor})
		driver := c.drive(d, r)
		driver.perform(driver.machine.Answer(true))
		return nil
	})
}

// Decline holds some of the stacks whose later plans await approval. The run asks again about the others.
func (s *Store) Decline(ctx context.Context, actor, id string, decline api.Decline) error {
	return s.change(ctx, id, func(c *session, d *Deployment, r *runRow) error {
		whole, err := c.wholeRun(id)
		if err == nil {
			err = history.CheckDecline(whole, decline)
		}
		if err != nil {
			return err
		}
		c.exec(`UPDATE corbel_server_runs SET status = 'running' WHERE id = $1`, id)
		detail := strings.Join(decline.Stacks, ", ")
		c.audit(api.AuditEntry{Actor: actor, Action: "run.decline", Deployment: d.Name, Run: id, Detail: detail})
		c.tellForge(r)
		var addresses []addr.Stack
		for _, address := range decline.Stacks {
			addresses = append(addresses, addr.Parse(address))
			c.emit(id, event.Event{Type: event.Declined, Run: id, Stack: address, Digest: decline.Digest, Actor: actor})
		}
		driver := c.drive(d, r)
		driver.perform(driver.machine.Decline(addresses))
		return nil
	})
}

// cancelNotes are what the log says of the first cancel and of the second.
var cancelNotes = []string{
	"Cancelled by %s: running tools are interrupted, and get time to save their state. " +
		"Cancelling again is passed on to them, and may lose state or leave it locked.",
	"Cancelled again by %s, which is passed on to the tools. Once more kills them.",
}

// Cancel is a Ctrl-C: no more turns start, and running tools are interrupted.
func (s *Store) Cancel(ctx context.Context, actor, id string) error {
	return s.CancelAfter(ctx, actor, id, api.Unconditionally)
}

// CancelAfter is Cancel, but does nothing if the run has been cancelled more than seen times.
func (s *Store) CancelAfter(ctx context.Context, actor, id string, seen int) error {
	return s.change(ctx, id, func(c *session, d *Deployment, r *runRow) error {
		if seen != api.Unconditionally && r.cancels > seen {
			return nil
		}
		if r.status.Ended() {
			return api.Conflict("the run has ended: it is %s", r.status)
		}
		if r.action != api.StateWork {
			c.audit(api.AuditEntry{Actor: actor, Action: "run.cancel", Deployment: d.Name, Run: id})
		}
		busy := c.exists(`SELECT address FROM corbel_turns WHERE run = $1 AND state = 'running'`, id)
		if busy && r.cancels < len(cancelNotes) {
			c.warn(id, "", fmt.Sprintf(cancelNotes[r.cancels], actor))
		}
		r.cancels++
		c.exec(`UPDATE corbel_server_runs SET cancels = $2 WHERE id = $1`, id, r.cancels)
		c.raise(signal{cancelsChannel, id})
		if busy && r.pass == flow.Prepare {
			return nil // the run ends when the worker that is preparing it reports
		}
		driver := c.drive(d, r)
		driver.perform(driver.machine.Stop())
		return nil
	})
}

// dropRuns takes a query of ids.
func (c *session) dropRuns(ids string, args ...any) {
	c.exec(`DELETE FROM corbel_server_events WHERE run IN (`+ids+`)`, args...)
	c.exec(`DELETE FROM corbel_turns WHERE run IN (`+ids+`)`, args...)
	c.exec(`DELETE FROM corbel_server_runs WHERE id IN (`+ids+`)`, args...)
}
