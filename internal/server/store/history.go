package store

import (
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/api"
)

// listedRun is a run with its place in its deployment's list.
type listedRun struct {
	api.RunBrief
	cursor string
}

// briefs takes what follows WHERE.
func (c *session) briefs(where string, args ...any) (all []listedRun) {
	for scan := range c.rows(`SELECT id, deployment, action, status, digest, commit_id, actor, approved_by, cancels, created_us, started_ms, ended_ms
		FROM corbel_server_runs WHERE `+where, args...) {
		var b api.RunBrief
		var cancels, created, started, ended int64
		scan(&b.ID, &b.Deployment, &b.Action, &b.Status, &b.Digest, &b.Commit, &b.Actor, &b.ApprovedBy, &cancels, &created, &started, &ended)
		b.Stopping, b.Created, b.Started, b.Ended = cancels > 0 && ended == 0, time.UnixMicro(created).UTC(), timeOf(started), timeOf(ended)
		all = append(all, listedRun{b, strconv.FormatInt(created, 10)})
	}
	return all
}

// Brief returns a run without its stacks.
func (s *Store) Brief(ctx context.Context, id string) (b api.RunBrief, err error) {
	err = s.read(ctx, func(c *session) error {
		found := c.briefs(`id = $1`, id)
		if len(found) == 0 {
			return api.NotFound("run", id)
		}
		b = found[0].RunBrief
		return nil
	})
	return b, err
}

// page lists a deployment's runs, the latest first. also is a further condition,
// whose one argument is $4.
func (c *session) page(deployment string, paging api.Paging, also, argument string) (api.Page[listedRun], error) {
	before := int64(math.MaxInt64)
	if paging.Cursor != "" {
		var err error
		if before, err = strconv.ParseInt(paging.Cursor, 10, 64); err != nil {
			return api.Page[listedRun]{}, api.Invalid("the cursor is not the next of a page of this list")
		}
	}
	found := c.briefs(`deployment = $1 AND created_us < $2 AND action <> 'state' AND `+also+` ORDER BY created_us DESC LIMIT $3`, deployment, before, paging.Limit+1, argument)
	return api.PageOf(found, paging.Limit, func(r listedRun) string { return r.cursor }), nil
}

// Runs lists a deployment's runs, the latest first; those of one status if it is set.
func (s *Store) Runs(ctx context.Context, deployment string, status api.RunStatus, paging api.Paging) (api.Page[api.RunBrief], error) {
	list := api.Page[api.RunBrief]{Items: []api.RunBrief{}}
	err := s.read(ctx, func(c *session) error {
		page, err := c.page(deployment, paging, `($4 = '' OR status = $4)`, string(status))
		for _, r := range page.Items {
			list.Items, list.Next = append(list.Items, r.RunBrief), page.Next
		}
		return err
	})
	return list, err
}

// History lists how a stack came out of each run in which it had a turn.
func (s *Store) History(ctx context.Context, deployment, address string, paging api.Paging) (api.Page[api.PastTurn], error) {
	list := api.Page[api.PastTurn]{Items: []api.PastTurn{}}
	err := s.read(ctx, func(c *session) error {
		page, err := c.page(deployment, paging, `id IN (SELECT run FROM corbel_turns WHERE deployment = $1 AND address = $4)`, address)
		for _, r := range page.Items {
			list.Items, list.Next = append(list.Items, api.PastTurn{Run: r.RunBrief, Result: c.result(r.ID, address)}), page.Next
		}
		return err
	})
	return list, err
}

func (c *session) result(runID, address string) event.Result {
	r := event.Result{Address: address, Status: api.StackQueued}
	var sealed []byte
	c.row(`SELECT result FROM corbel_turns WHERE run = $1 AND address = $2`, runID, address)(&sealed)
	c.open(turnPlace("result", runID, address), sealed, &r)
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
	r, err := c.run(id)
	brief := c.briefs(`id = $1`, id)
	if err != nil || len(brief) == 0 {
		return nil, api.NotFound("run", id)
	}
	whole := &api.Run{RunBrief: brief[0].RunBrief, Request: r.terms.Request, Orphans: append([]string{}, r.outline.Orphans...), Stacks: make([]api.RunStack, len(r.outline.Stacks))}
	var failure []byte
	c.row(`SELECT error FROM corbel_server_runs WHERE id = $1`, id)(&failure)
	c.open("error/"+id, failure, &whole.Error)
	byAddress := map[string]*api.RunStack{}
	for i, s := range r.outline.Stacks {
		whole.Stacks[i] = api.RunStack{Result: event.Result{Address: s.Address.String(), Kind: s.Kind}, After: addr.Strings(s.After), Pool: s.Pool}
		byAddress[s.Address.String()] = &whole.Stacks[i]
	}
	for scan := range c.rows(`SELECT address, state, worker, started_ms, ended_ms, result FROM corbel_turns WHERE run = $1 AND address <> ''`, id) {
		var address, worker string
		var state turnState
		var started, ended int64
		var result []byte
		scan(&address, &state, &worker, &started, &ended, &result)
		s := byAddress[address]
		if s == nil {
			continue
		}
		c.open(turnPlace("result", id, address), result, &s.Result)
		s.Worker, s.Started, s.Ended = worker, timeOf(started), timeOf(ended)
		s.Asking = r.status == api.AwaitingApproval && (state == asking || r.task == run.TaskPlan && s.Pending())
		switch {
		case r.status.Ended() || state == done || state == asking:
		case state == running:
			s.Result, s.Ended = event.Result{Address: address, Kind: s.Kind, Status: api.StackRunning, Changes: s.Changes}, time.Time{}
		default:
			s.Result = event.Result{Address: address, Kind: s.Kind, Status: api.StackQueued, Changes: s.Changes}
		}
		if r.terms.Request.Orphans && run.Removed(string(r.action), s.Status) {
			whole.Orphans = slices.DeleteFunc(whole.Orphans, func(orphan string) bool { return orphan == address })
		}
	}
	return whole, nil
}

// Plans lists the latest plan that each stack of a run has shown, by address.
func (s *Store) Plans(ctx context.Context, id string, paging api.Paging) (plans []event.Plan, err error) {
	err = s.read(ctx, func(c *session) error {
		for scan := range c.rows(`SELECT address, shown FROM corbel_turns WHERE run = $1 AND address > $2 AND shown IS NOT NULL ORDER BY address LIMIT $3`, id, paging.Cursor, paging.Limit+1) {
			var address string
			var sealed []byte
			var shown event.Plan
			scan(&address, &sealed)
			c.open(turnPlace("shown", id, address), sealed, &shown)
			plans = append(plans, shown)
		}
		return nil
	})
	return plans, err
}

// TakeStates returns what an api.Upkeep run exported, by address, and drops the run.
func (s *Store) TakeStates(ctx context.Context, id string) (map[string][]byte, error) {
	states := map[string][]byte{}
	return states, s.write(ctx, func(c *session) error {
		for scan := range c.rows(`SELECT address, export FROM corbel_turns WHERE run = $1 AND export IS NOT NULL`, id) {
			var address string
			var sealed, state []byte
			scan(&address, &sealed)
			c.open(turnPlace("export", id, address), sealed, &state)
			states[address] = state
		}
		c.dropRuns(`SELECT id FROM corbel_server_runs WHERE id = $1 AND action = 'state' AND ended_ms > 0`, id)
		return nil
	})
}
