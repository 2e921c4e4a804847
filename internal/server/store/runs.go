package store

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/git"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/api"
)

// Terms is what a run works from.
type Terms struct {
	Request api.RunRequest `json:"request"`
	Pinned
	// Repos are the prefixes of the server that took the request.
	Repos  git.Prefixes `json:"repos,omitempty"`
	Upkeep run.Upkeep   `json:"upkeep,omitzero"`
	// AsApplied is true if Pinned is that of the deployment's last apply.
	AsApplied bool `json:"as_applied,omitempty"`
}

// UsesApplied reports whether a run works from what was applied rather than from
// the ref. What is an orphan depends on the ref.
func UsesApplied(r api.RunRequest) bool {
	return r.Action != api.Apply && (r.Action != api.Plan || r.Destroy) && !r.Orphans
}

// refresh takes in a deployment's settings as they are now. A run from what was
// applied takes only those that may hold a credential that has been replaced.
func (t *Terms) refresh(now api.Settings) {
	s := &t.Settings
	if s.Env, s.Timeout = now.Env, now.Timeout; !t.AsApplied {
		s.Vars, s.SecretVars, s.VarFiles, s.Backend = now.Vars, now.SecretVars, now.VarFiles, now.Backend
		return
	}
	s.SecretVars = maps.Clone(s.SecretVars)
	for name := range s.SecretVars {
		if v, ok := now.SecretVars[name]; ok {
			s.SecretVars[name] = v
		}
	}
	if s.Backend != nil && now.Backend != nil && s.Backend.Type == now.Backend.Type {
		s.Backend = now.Backend
	}
}

// NewRun asks for a run.
type NewRun struct {
	Deployment, Actor string
	Request           api.RunRequest
	// Pinned is nil for a run that UsesApplied.
	Pinned         *Pinned
	IdempotencyKey string
	Upkeep         run.Upkeep
	Repos          git.Prefixes
}

// runRow is what decides how a run goes on.
type runRow struct {
	id, deployment, digest string
	action                 api.Action
	status                 api.RunStatus
	// task is that of the current pass, and empty until the run is prepared.
	task    run.Task
	cancels int
	created int64
	terms   Terms
	outline run.Outline
}

func (c *session) run(id string) (*runRow, error) {
	r := &runRow{id: id}
	var terms, outline []byte
	if !c.row(`SELECT deployment, action, status, task, digest, cancels, created_us, terms, outline FROM corbel_server_runs WHERE id = $1`+c.forUpdate(), id)(
		&r.deployment, &r.action, &r.status, &r.task, &r.digest, &r.cancels, &r.created, &terms, &outline) {
		return nil, api.NotFound("run", id)
	}
	c.open("terms/"+id, terms, &r.terms)
	c.open("outline/"+id, outline, &r.outline)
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
		r, err := c.run(id)
		if err != nil {
			return err
		}
		return f(c, d, r)
	})
}

func (c *session) saveTerms(r *runRow) {
	c.exec(`UPDATE corbel_server_runs SET terms = $2, commit_id = $3, source = $4 WHERE id = $1`,
		r.id, c.seal("terms/"+r.id, r.terms), r.terms.Commit, c.sourceName(r.terms.Pinned))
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
	var sealed []byte
	if n.IdempotencyKey == "" || !c.row(`SELECT id, terms FROM corbel_server_runs WHERE deployment = $1 AND idempotency_key = $2`, n.Deployment, n.IdempotencyKey)(&id, &sealed) {
		return "", nil
	}
	var terms Terms
	if c.open("terms/"+id, sealed, &terms); describe(terms.Request) != describe(n.Request) {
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
	r := &runRow{id: ledger.RunID(now, 6), deployment: d.Name, action: n.Request.Action, terms: Terms{Request: n.Request, Repos: n.Repos, Upkeep: n.Upkeep, Pinned: Pinned{Settings: d.Settings}}}
	if n.Pinned != nil {
		r.terms.Pinned = *n.Pinned
	}
	// The order of a deployment's runs must not depend on whose clock is ahead.
	c.row(`SELECT coalesce(max(created_us), 0) FROM corbel_server_runs WHERE deployment = $1`, d.Name)(&r.created)
	c.exec(`INSERT INTO corbel_server_runs (id, deployment, action, status, actor, idempotency_key, commit_id, source, created_us, terms)
		VALUES ($1, $2, $3, 'queued', $4, nullif($5, ''), $6, $7, $8, $9)`,
		r.id, d.Name, string(r.action), n.Actor, n.IdempotencyKey, r.terms.Commit, c.sourceName(r.terms.Pinned), max(now.UnixMicro(), r.created+1), c.seal("terms/"+r.id, r.terms))
	entry := api.AuditEntry{Actor: n.Actor, Action: "run.create", Deployment: d.Name, Run: r.id, Detail: strings.TrimSpace(describe(n.Request) + " " + r.terms.Commit)}
	if r.action == api.Upkeep {
		entry.Action, entry.Run, entry.Detail = "state."+string(n.Upkeep.Task), "", strings.Join(n.Request.Select, " ")
	}
	c.audit(entry)
	if first := c.nextChanging(d.Name); r.action.Changes() && first != r.id {
		c.emit(r.id, event.Event{Type: event.Warning, Message: "Waiting for the run " + first + " to end, since a deployment has one apply or destroy at a time. If that run awaits approval, approve or cancel it."})
	} else {
		c.admit(d, r)
	}
	return r.id
}

// nextChanging returns the one changing run of a deployment that may go on.
func (c *session) nextChanging(deployment string) (id string) {
	c.row(`SELECT id FROM corbel_server_runs WHERE deployment = $1 AND ended_ms = 0 AND action IN ('apply', 'destroy') ORDER BY created_us LIMIT 1`, deployment)(&id)
	return id
}

// admit has a run prepared, unless that has been asked for already.
func (c *session) admit(d *Deployment, r *runRow) {
	if c.exec(`INSERT INTO corbel_turns (run, address, deployment, id, pool, state) VALUES ($1, '', $2, '', '', 'waiting') ON CONFLICT DO NOTHING`, r.id, d.Name) == 0 {
		return
	}
	// State may be pushed for a stack that no applied commit has.
	if UsesApplied(r.terms.Request) && d.Applied != nil && r.terms.Upkeep.Task != run.TaskPush {
		r.terms.Pinned, r.terms.AsApplied = *d.Applied, true
		r.terms.refresh(d.Settings)
		c.saveTerms(r)
	}
	c.enqueue(Job{Run: r.id}, "", "")
}

// Approve lets a run apply the plans that have a digest. Settings that were
// changed meanwhile count from now, so a plan that they alter is held as stale.
func (s *Store) Approve(ctx context.Context, actor, id, digest string) error {
	return s.change(ctx, id, func(c *session, d *Deployment, r *runRow) error {
		if r.status != api.AwaitingApproval {
			return api.Conflict("the run is %s, and awaits no approval", r.status)
		} else if digest != r.digest {
			return api.Conflict("that is not the digest of the plans that await approval; read the run again, and review them")
		}
		r.terms.refresh(d.Settings)
		c.saveTerms(r)
		c.exec(`UPDATE corbel_server_runs SET status = 'running', approved_by = $2 WHERE id = $1`, id, actor)
		c.audit(api.AuditEntry{Actor: actor, Action: "run.approve", Deployment: d.Name, Run: id, Detail: digest})
		c.emit(id, event.Event{Type: event.Approved, Run: id, Digest: digest, Actor: actor})
		p := c.progress(d, r)
		if r.task == run.TaskPlan {
			p.beginPass(run.TaskApproved)
		} else {
			p.resumeAsking()
		}
		p.advance()
		return nil
	})
}

var cancelNotes = []string{
	"Cancelled by %s: running tools are finishing and saving their state. Cancelling again is passed on to them, and may lose state or leave it locked.",
	"Cancelled again by %s, which is passed on to the tools. Once more kills them.",
}

// Cancel is a Ctrl-C: no more turns start, and running tools are interrupted.
func (s *Store) Cancel(ctx context.Context, actor, id string) error {
	return s.change(ctx, id, func(c *session, d *Deployment, r *runRow) error {
		if r.status.Ended() {
			return api.Conflict("the run has ended: it is %s", r.status)
		}
		if r.action != api.Upkeep {
			c.audit(api.AuditEntry{Actor: actor, Action: "run.cancel", Deployment: d.Name, Run: id})
		}
		p := c.progress(d, r)
		if r.cancels < len(cancelNotes) && slices.ContainsFunc(slices.Collect(maps.Values(p.turns)), func(t *turnRow) bool { return t.state == running }) {
			c.emit(id, event.Event{Type: event.Warning, Message: strings.Replace(cancelNotes[r.cancels], "%s", actor, 1)})
		}
		r.cancels++
		c.exec(`UPDATE corbel_server_runs SET cancels = $2 WHERE id = $1`, id, r.cancels)
		c.raise(signal{cancelsChannel, id})
		p.advance()
		return nil
	})
}

// dropRuns takes a query of ids.
func (c *session) dropRuns(ids string, args ...any) {
	c.exec(`DELETE FROM corbel_server_events WHERE run IN (`+ids+`)`, args...)
	c.exec(`DELETE FROM corbel_turns WHERE run IN (`+ids+`)`, args...)
	c.exec(`DELETE FROM corbel_server_runs WHERE id IN (`+ids+`)`, args...)
}
