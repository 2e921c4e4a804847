package store

import (
	"strconv"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/history"
)

// runDriver moves one locked run on, within one transaction. Its machine decides what
// happens next, and the driver writes that to the tables and to the queue.
type runDriver struct {
	*session
	deployment *Deployment
	run        *runRow
	machine    *flow.Machine
	// reported is the result of the turn that has just ended, if one has. It is not stored yet.
	reported event.Result
	// events are emitted together when the run can go no further.
	events []event.Event
}

// drive restores a run's machine from the rows of its turns.
func (c *session) drive(deployment *Deployment, run *runRow) *runDriver {
	return c.restore(deployment, run, run.schedule.Stacks, `address <> ''`)
}

// largestPart is the most turns that are worth reading by name.
const largestPart = 100

// driveToFinish returns a driver that is good only for reporting the end of one turn. While other turns
// keep the pass going, it reads just those rows that the report can move or depends on.
func (c *session) driveToFinish(d *Deployment, run *runRow, finished addr.Stack, report flow.Report) *runDriver {
	var active string
	const another = `SELECT address FROM corbel_turns
		WHERE run = $1 AND state IN ('queued', 'running') AND address NOT IN ('', $2) LIMIT 1`
	if run.cancels > 0 || !c.row(another, run.id, finished.String())(&active) {
		return c.drive(d, run)
	}
	part := flow.Part(run.schedule.Stacks, finished, report, addr.Parse(active), largestPart)
	if part == nil {
		return c.drive(d, run)
	}
	places, addresses := make([]string, len(part)), make([]any, len(part))
	for i, member := range part {
		places[i], addresses[i] = "$"+strconv.Itoa(i+2), member.Address.String()
	}
	return c.restore(d, run, part, `address IN (`+strings.Join(places, ", ")+`)`, addresses...)
}

// restore takes a condition that finds the members' rows, whose arguments start at $2.
func (c *session) restore(d *Deployment, run *runRow, members []flow.Member, where string, args ...any) *runDriver {
	snapshot := flow.Snapshot{
		Pass:    run.pass,
		Stopped: run.cancels > 0,
		Asked:   run.status == api.AwaitingApproval,
		Turns:   map[addr.Stack]flow.Position{},
	}
	// Only a stack that is held can hold others, so only its result has to be opened.
	const query = `SELECT address, state, status, CASE WHEN status = 'held' THEN result END
		FROM corbel_turns WHERE run = $1 AND `
	for scan := range c.rows(query+where, append([]any{run.id}, args...)...) {
		var address string
		var position flow.Position
		var sealed []byte
		var result event.Result
		scan(&address, &position.State, &position.Status, &sealed)
		c.open(turnLabel("result", run.id, address), sealed, &result)
		position.Holds, position.Declined = result.Holds, flow.WasDeclined(result)
		snapshot.Turns[addr.Parse(address)] = position
	}
	machine := flow.Restore(run.workflow(), members, snapshot)
	return &runDriver{session: c, deployment: d, run: run, machine: machine}
}

// perform carries out the machine's actions, and then emits their events.
func (d *runDriver) perform(actions []flow.Action) {
	for _, action := range actions {
		switch action := action.(type) {
		case flow.BeginPass:
			d.beginPass(action)
		case flow.Queue:
			d.enqueue(Job{d.run.id, action.Address.String()}, action.Pool, action.Task)
		case flow.Pause:
			d.storeResult(d.run.id, d.reported, flow.Asking)
		case flow.Settle:
			d.settle(action)
		case flow.Ask:
			d.ask()
			if !d.applyIfShown() {
				d.announce()
			}
		case flow.End:
			d.end(history.StatusOf(action.Ending))
			d.announce()
		}
	}
	d.emit(d.run.id, d.events...)
	d.events = nil
}

// turnLabel is what a sealed column of a turn is bound to.
func turnLabel(column, runID, address string) string { return column + "/" + runID + "/" + address }

// storeResult gives a turn a result and a state.
func (c *session) storeResult(runID string, result event.Result, state flow.State) {
	sealed := c.seal(turnLabel("result", runID, result.Address), result)
	c.exec(`UPDATE corbel_turns SET state = $3, status = $4, result = $5 WHERE run = $1 AND address = $2`,
		runID, result.Address, string(state), string(result.Status), sealed)
}

func (d *runDriver) settle(action flow.Settle) {
	latest := d.reported
	if address := action.Address.String(); latest.Address == address {
		d.reported = event.Result{} // it is about to be stored, and the stack may be settled again
	} else {
		latest = d.result(d.run.id, address)
	}
	result := action.Result(latest)
	d.storeResult(d.run.id, result, flow.Done)
	d.events = append(d.events, event.Event{Type: event.Finished, Stack: result.Address, Result: &result})
}

func (d *runDriver) beginPass(action flow.BeginPass) {
	run := d.run
	first := run.pass == flow.Prepare
	run.pass = action.Task
	d.exec(`UPDATE corbel_server_runs SET task = $2 WHERE id = $1`, run.id, string(action.Task))
	// The statuses are those of flow.KeepsResult. Such a stack keeps its worker and its times too.
	d.exec(`UPDATE corbel_turns SET state = 'waiting', worker = '', started_ms = 0, ended_ms = 0, handoff = NULL
		WHERE run = $1 AND address <> '' AND status NOT IN ('failed', 'held')`, run.id)
	d.events = append(d.events, action.StartEvent(run.id, run.spec.Request.Options().Mode, len(run.schedule.Stacks)))
	if first && d.Shared() {
		d.warnOfEmptyPools()
	}
}

// warnOfEmptyPools explains a run that would otherwise wait in silence.
func (d *runDriver) warnOfEmptyPools() {
	known := map[string]bool{}
	for _, pool := range d.texts(`SELECT DISTINCT pool FROM corbel_workers`) {
		known[pool] = true
	}
	for _, member := range d.run.schedule.Stacks {
		if known[member.Pool] {
			continue
		}
		known[member.Pool] = true
		command := "corbel worker"
		if member.Pool != "" {
			command += " --pool " + member.Pool
		}
		message := "No worker serves its pool, so it waits until `" + command + "` is started."
		d.events = append(d.events, event.Event{Type: event.Warning, Stack: member.Address.String(), Message: message})
	}
}

// ask names the stored plans with a digest. They are sealed with random nonces, so the
// digest tells nothing of a secret, and no two questions have the same one.
func (d *runDriver) ask() {
	id := d.run.id
	digest := plan.Sum(id, d.run.digest)
	const query = `SELECT entry FROM corbel_turns WHERE run = $1 AND entry IS NOT NULL ORDER BY address`
	for scan := range d.rows(query, id) {
		var sealed []byte
		scan(&sealed)
		digest = plan.Sum(digest, string(sealed))
	}
	d.exec(`UPDATE corbel_server_runs SET status = 'awaiting_approval', digest = $2 WHERE id = $1`, id, digest)
	d.events = append(d.events, event.Event{Type: event.Asking, Run: id, Digest: digest})
}

// end drops the plans and outputs that the run carried, and lets the next run start.
func (d *runDriver) end(status api.RunStatus) {
	run := d.run
	d.exec(`UPDATE corbel_server_runs SET status = $2, ended_ms = $3 WHERE id = $1`,
		run.id, string(status), time.Now().UnixMilli())
	d.exec(`UPDATE corbel_turns SET state = 'done', handoff = NULL,
			entry = CASE WHEN leaves THEN entry END, written = CASE WHEN leaves THEN written END
		WHERE run = $1 AND (state <> 'done' OR handoff IS NOT NULL OR entry IS NOT NULL)`, run.id)
	if status == api.Succeeded && run.action == api.Apply {
		d.noteApplied(run)
	}
	if whole, err := d.wholeRun(run.id); err == nil {
		d.events = append(d.events, event.Event{Type: event.Ended, Run: run.id, Summary: whole.Summary()})
	}
	d.discardUnusedPlans()
	if run.action.Changes() {
		d.admitNext(d.deployment)
	}
	d.log.Info("run ended", "run", run.id, "deployment", d.deployment.Name, "action", run.action, "status", status)
}

// discardUnusedPlans queues the removal of what the plans that were not applied have left.
// The column leaves is true of those plans.
func (d *runDriver) discardUnusedPlans() {
	pools := map[string]string{}
	for scan := range d.rows(`SELECT address, pool FROM corbel_turns WHERE run = $1 AND leaves`, d.run.id) {
		var address, pool string
		scan(&address, &pool)
		pools[address] = pool
	}
	for address, pool := range pools {
		d.enqueue(Job{d.run.id, address}, pool, flow.Discard)
	}
}
