package store

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/history"
)

// briefs takes what follows WHERE.
func (c *session) briefs(where string, args ...any) (all []api.RunBrief) {
	const columns = `SELECT id, deployment, action, status, digest, commit_id, actor, approved_by,
		cancels, drifted, created_us, started_ms, ended_ms, ref, pull,
		coalesce(plans_destroy, FALSE), coalesce(targeted, FALSE),
		CASE WHEN targeted IS NULL AND action <> 'state' THEN terms END
		FROM corbel_server_runs WHERE `
	for scan := range c.rows(columns+where, args...) {
		var b api.RunBrief
		var created, started, ended int64
		var sealed []byte
		scan(&b.ID, &b.Deployment, &b.Action, &b.Status, &b.Digest, &b.Commit, &b.Actor, &b.ApprovedBy,
			&b.Cancels, &b.Drifted, &created, &started, &ended, &b.Ref, &b.PullRequest, &b.Destroy, &b.Partial, &sealed)
		if sealed != nil { // the run is from before version 7
			var spec RunSpec
			c.open("terms/"+b.ID, sealed, &spec)
			b.NoteOptions(spec.Request.Options())
		}
		b.Stopping = b.Cancels > 0 && ended == 0
		b.Created = time.UnixMicro(created).UTC()
		b.Started = timeOf(started)
		b.Ended = timeOf(ended)
		all = append(all, b)
	}
	return all
}

func (c *session) brief(id string) (api.RunBrief, error) {
	found := c.briefs(`id = $1`, id)
	if len(found) == 0 {
		return api.RunBrief{}, api.NotFound("run", id)
	}
	return found[0], nil
}

// Brief returns a run without its stacks.
func (s *Store) Brief(ctx context.Context, id string) (b api.RunBrief, err error) {
	err = s.read(ctx, func(c *session) error {
		b, err = c.brief(id)
		return err
	})
	return b, err
}

// page lists a deployment's runs, the latest first. also is a further condition,
// whose one argument is $4.
func (c *session) page(deployment string, paging api.Paging, also, argument string) (api.Page[api.RunBrief], error) {
	before := int64(math.MaxInt64)
	if paging.Cursor != "" {
		var err error
		before, err = strconv.ParseInt(paging.Cursor, 10, 64)
		if err != nil {
			return api.Page[api.RunBrief]{}, api.Invalid("the cursor is not the next of a page of this list")
		}
	}
	found := c.briefs(`deployment = $1 AND created_us < $2 AND action <> 'state' AND `+also+`
		ORDER BY created_us DESC LIMIT $3`, deployment, before, paging.Limit+1, argument)
	cursor := func(b api.RunBrief) string { return strconv.FormatInt(b.Created.UnixMicro(), 10) }
	return api.PageOf(found, paging.Limit, cursor), nil
}

// Runs lists a deployment's runs, the latest first; those of one status if it is set.
func (s *Store) Runs(
	ctx context.Context, deployment string, status api.RunStatus, paging api.Paging,
) (page api.Page[api.RunBrief], err error) {
	err = s.read(ctx, func(c *session) error {
		page, err = c.page(deployment, paging, `($4 = '' OR status = $4)`, string(status))
		return err
	})
	return page, err
}

// History lists how a stack came out of each run in which it had a turn.
func (s *Store) History(
	ctx context.Context, deployment, address string, paging api.Paging,
) (api.Page[api.PastTurn], error) {
	const hadTurn = `id IN (SELECT run FROM corbel_turns WHERE deployment = $1 AND address = $4)`
	list := api.Page[api.PastTurn]{Items: []api.PastTurn{}}
	err := s.read(ctx, func(c *session) error {
		page, err := c.page(deployment, paging, hadTurn, address)
		list.Next = page.Next
		for _, brief := range page.Items {
			list.Items = append(list.Items, api.PastTurn{Run: brief, Result: c.result(brief.ID, address)})
		}
		return err
	})
	return list, err
}

// result returns a stack's latest result in a run.
func (c *session) result(runID, address string) event.Result {
	r := event.Result{Address: address, Status: api.StackQueued}
	var sealed []byte
	c.row(`SELECT result FROM corbel_turns WHERE run = $1 AND address = $2`, runID, address)(&sealed)
	c.open(turnLabel("result", runID, address), sealed, &r)
	return r
}

// Run returns a run as it stands.
func (s *Store) Run(ctx context.Context, id string) (whole *api.Run, err error) {
	err = s.snapshot(ctx, func(c *session) error {
		whole, err = c.wholeRun(id)
		return err
	})
	return whole, err
}

func (c *session) wholeRun(id string) (*api.Run, error) {
	r, err := c.runRow(id)
	if err != nil {
		return nil, err
	}
	brief, err := c.brief(id)
	if err != nil {
		return nil, err
	}
	return history.Run(brief, r.spec.Request, c.progress(r)), nil
}

// endings gives the ending for each status of a run that has one. The status is all
// that a server stores of it.
var endings = map[api.RunStatus]flow.Ending{
	api.Succeeded: flow.Succeeded,
	api.Failed:    flow.Failed,
	api.Cancelled: flow.Cancelled,
}

// progress reads how a run stands.
func (c *session) progress(r *runRow) *flow.Progress {
	progress := flow.NewProgress(r.schedule, r.spec.Request.Options())
	progress.Pass = r.pass
	progress.Ending = endings[r.status]
	var failure []byte
	c.row(`SELECT error FROM corbel_server_runs WHERE id = $1`, r.id)(&failure)
	c.open("error/"+r.id, failure, &progress.Error)

	turns := map[string]*flow.Turn{}
	for i := range progress.Turns {
		turns[progress.Turns[i].Address.String()] = &progress.Turns[i]
	}
	const query = `SELECT address, state, worker, started_ms, ended_ms, result FROM corbel_turns WHERE run = $1`
	for scan := range c.rows(query, r.id) {
		var address, worker string
		var state flow.State
		var started, ended int64
		var result []byte
		scan(&address, &state, &worker, &started, &ended, &result)
		turn := turns[address]
		if turn == nil {
			continue // this is the turn that prepared the run
		}
		c.open(turnLabel("result", r.id, address), result, &turn.Result)
		turn.State = state
		if r.status.Ended() {
			turn.State = flow.Done // the row's state may be that of a discard
		}
		turn.Worker = worker
		turn.Started = timeOf(started)
		turn.Ended = timeOf(ended)
	}
	return progress
}

// Plans lists the latest plan that each stack of a run has shown, by address.
func (s *Store) Plans(ctx context.Context, id string, paging api.Paging) (plans []event.Plan, err error) {
	const query = `SELECT address, shown FROM corbel_turns WHERE run = $1 AND address > $2 AND shown IS NOT NULL
		ORDER BY address LIMIT $3`
	err = s.read(ctx, func(c *session) error {
		for scan := range c.rows(query, id, paging.Cursor, paging.Limit+1) {
			var address string
			var sealed []byte
			var shown event.Plan
			scan(&address, &sealed)
			c.open(turnLabel("shown", id, address), sealed, &shown)
			plans = append(plans, shown)
		}
		return nil
	})
	return plans, err
}

// TakeStates returns what an api.StateWork run exported, by address, and drops the run.
func (s *Store) TakeStates(ctx context.Context, id string) (map[string][]byte, error) {
	states := map[string][]byte{}
	return states, s.write(ctx, func(c *session) error {
		for scan := range c.rows(`SELECT address, export FROM corbel_turns WHERE run = $1 AND export IS NOT NULL`, id) {
			var address string
			var sealed, state []byte
			scan(&address, &sealed)
			c.open(turnLabel("export", id, address), sealed, &state)
			states[address] = state
		}
		c.dropRuns(`SELECT id FROM corbel_server_runs WHERE id = $1 AND action = 'state' AND ended_ms > 0`, id)
		return nil
	})
}
