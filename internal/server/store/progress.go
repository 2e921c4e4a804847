package store

import (
	"slices"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/api"
)

// turnState is how far a stack's turn is in the current pass.
type turnState string

const (
	// waiting is for the turns before it.
	waiting turnState = "waiting"
	queued  turnState = "queued"
	running turnState = "running"
	// asking has a new plan that needs an approval of its own.
	asking turnState = "asking"
	done   turnState = "done"
)

type turnRow struct {
	state  turnState
	status plan.Status
	leaves bool
}

// progress moves one locked run on. Which stack is blocked, and what a turn does,
// are the lifecycle's to say; this says when.
type progress struct {
	*session
	d     *Deployment
	r     *runRow
	turns map[string]*turnRow
	// events are emitted together when the run can go no further.
	events []event.Event
}

func (c *session) progress(d *Deployment, r *runRow) *progress {
	p := &progress{session: c, d: d, r: r, turns: map[string]*turnRow{}}
	for scan := range c.rows(`SELECT address, state, status, leaves FROM corbel_turns WHERE run = $1`, r.id) {
		address, t := "", &turnRow{}
		scan(&address, &t.state, &t.status, &t.leaves)
		p.turns[address] = t
	}
	return p
}

func (p *progress) turn(s run.Outlined) *turnRow {
	if t := p.turns[s.Address.String()]; t != nil {
		return t
	}
	return &turnRow{state: done} // only after an error of the database
}

func turnPlace(column, runID, address string) string { return column + "/" + runID + "/" + address }

// settle gives a turn its result, and a state in which no worker has it.
func (p *progress) settle(r event.Result, state turnState) {
	p.exec(`UPDATE corbel_turns SET state = $3, status = $4, result = $5 WHERE run = $1 AND address = $2`,
		p.r.id, r.Address, string(state), string(r.Status), p.seal(turnPlace("result", p.r.id, r.Address), r))
	if t := p.turns[r.Address]; t != nil {
		t.state, t.status = state, r.Status
	}
	if state == done {
		p.events = append(p.events, event.Event{Type: event.Finished, Stack: r.Address, Result: &r})
	}
}

// firstTask is that of a run's first pass.
func (t *Terms) firstTask() run.Task {
	switch r := t.Request; {
	case r.Action == api.Drift:
		return run.TaskDrift
	case r.Action == api.Upkeep:
		return t.Upkeep.Task
	case r.Action.Changes() && r.AutoApprove:
		return run.TaskApplyAll
	}
	return run.TaskPlan
}

// beginPass gives every stack another turn, but for one whose plan did not succeed.
func (p *progress) beginPass(task run.Task) {
	p.r.task = task
	p.exec(`UPDATE corbel_server_runs SET task = $2 WHERE id = $1`, p.r.id, string(task))
	p.exec(`UPDATE corbel_turns SET state = 'waiting', worker = '', started_ms = 0, ended_ms = 0, handoff = NULL
		WHERE run = $1 AND address <> '' AND status NOT IN ('failed', 'held')`, p.r.id)
	phase := "plan"
	if task.Changes() {
		phase = string(p.r.terms.Request.Options().Mode)
	}
	p.events = append(p.events, event.Event{Type: event.Start, Run: p.r.id, Phase: phase, Total: len(p.r.outline.Stacks)})
	for _, s := range p.r.outline.Stacks {
		if t := p.turn(s); t.status == plan.Failed || t.status == plan.Held {
			p.settle(p.result(p.r.id, s.Address.String()), done)
		} else {
			t.state = waiting
		}
	}
}

func (p *progress) resumeAsking() {
	for _, t := range p.turns {
		if t.state == asking {
			t.state = waiting
		}
	}
}

// advance starts every turn that can start and, if none is under way, asks for
// approval, begins the next pass or ends the run.
func (p *progress) advance() {
	defer func() { p.emit(p.r.id, p.events...) }()
	stopped := p.r.cancels > 0
	if p.r.task == "" {
		if t := p.turns[""]; stopped && (t == nil || t.state != running) {
			p.end(api.Cancelled)
		}
		return
	}
	for p.err == nil {
		states := p.release(stopped)
		approvable := p.r.task == run.TaskPlan && p.r.action.Changes()
		switch {
		case states[queued] || states[running]:
		case approvable && stopped:
			p.decline()
			p.end(api.Cancelled)
		case states[asking] || approvable && slices.ContainsFunc(p.r.outline.Stacks, p.pending):
			p.ask()
		case approvable:
			p.beginPass(run.TaskApproved)
			continue
		case !slices.ContainsFunc(p.r.outline.Stacks, func(s run.Outlined) bool { return !p.turn(s).status.OK() }):
			p.end(api.Succeeded)
		case stopped:
			p.end(api.Cancelled)
		default:
			p.end(api.Failed)
		}
		return
	}
}

func (p *progress) pending(s run.Outlined) bool {
	return event.Result{Status: p.turn(s).status}.Pending()
}

// release queues or settles each turn whose own upstreams are done, and returns
// the states that the turns are then in.
func (p *progress) release(stopped bool) map[turnState]bool {
	states := map[turnState]bool{}
	for _, s := range p.r.outline.Stacks {
		t, address := p.turn(s), s.Address.String()
		if t.state == asking && stopped {
			p.settle(run.Declined(p.result(p.r.id, address), "its new plan was not approved"), done)
		} else if before, ready := p.before(s); ready && (t.state == waiting || t.state == queued && stopped) {
			independent := p.r.task == run.TaskDrift || p.r.action == api.Upkeep
			if result, ok := run.Unreached(event.Result{Address: address, Kind: s.Kind}, before, independent, stopped); ok {
				p.settle(result, done)
			} else {
				t.state = queued
				p.enqueue(Job{p.r.id, address}, s.Pool, p.r.task)
			}
		}
		states[t.state] = true
	}
	return states
}

// before returns those results of the turns before a stack's that could block it.
func (p *progress) before(s run.Outlined) (results []event.Result, ready bool) {
	if state := p.turn(s).state; state != waiting && state != queued {
		return nil, false
	}
	for _, a := range s.After {
		if t := p.turn(run.Outlined{Address: a}); t.state != done {
			return nil, false
		} else if !t.status.OK() {
			results = append(results, p.result(p.r.id, a.String()))
		}
	}
	return results, true
}

func (p *progress) decline() {
	for _, s := range p.r.outline.Stacks {
		if p.pending(s) {
			p.settle(run.Declined(p.result(p.r.id, s.Address.String()), "it was not approved"), done)
		}
	}
}

// ask names the stored plans. They are sealed with random nonces, so the digest
// tells nothing of a secret, and no two askings have the same one.
func (p *progress) ask() {
	sum := plan.Sum(p.r.id, p.r.digest)
	for scan := range p.rows(`SELECT entry FROM corbel_turns WHERE run = $1 AND entry IS NOT NULL ORDER BY address`, p.r.id) {
		var sealed []byte
		scan(&sealed)
		sum = plan.Sum(sum, string(sealed))
	}
	p.exec(`UPDATE corbel_server_runs SET status = 'awaiting_approval', digest = $2 WHERE id = $1`, p.r.id, sum)
	p.events = append(p.events, event.Event{Type: event.Asking, Run: p.r.id, Digest: sum})
}

// end drops the plans and outputs that the run carried, and lets the next one start.
func (p *progress) end(status api.RunStatus) {
	id := p.r.id
	p.exec(`UPDATE corbel_server_runs SET status = $2, ended_ms = $3 WHERE id = $1`, id, string(status), time.Now().UnixMilli())
	p.exec(`UPDATE corbel_turns SET state = 'done', handoff = NULL, entry = CASE WHEN leaves THEN entry END, written = CASE WHEN leaves THEN written END
		WHERE run = $1 AND (state <> 'done' OR handoff IS NOT NULL OR entry IS NOT NULL)`, id)
	if status == api.Succeeded && p.r.action == api.Apply {
		p.noteApplied(p.r)
	}
	if whole, err := p.wholeRun(id); err == nil {
		p.events = append(p.events, event.Event{Type: event.Ended, Run: id, Summary: whole.Summary()})
	}
	for _, s := range p.r.outline.Stacks {
		if p.turn(s).leaves {
			p.enqueue(Job{id, s.Address.String()}, s.Pool, run.TaskDiscard)
		}
	}
	if next := p.nextChanging(p.d.Name); next != "" && p.r.action.Changes() {
		if r, err := p.run(next); err == nil {
			p.admit(p.d, r)
		}
	}
	p.log.Info("run ended", "run", id, "deployment", p.d.Name, "action", p.r.action, "status", status)
}
