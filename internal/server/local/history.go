package local

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/api"
)

const (
	// startGrace covers the moment between a run's entry in the ledger and its lock.
	startGrace = 2 * time.Second
	// elsewhereGrace is how long a run of a shared ledger is taken to go on, since
	// its process may be on another machine.
	elsewhereGrace = 12 * time.Hour
)

// pastRun is an entry of the ledger's history. One that is going on, or was
// killed, has no summary.
type pastRun struct {
	api.RunBrief
	summary *event.Summary
}

func (r pastRun) resultOf(address string) (event.Result, bool) {
	if r.summary != nil {
		for _, result := range r.summary.Stacks {
			if result.Address == address {
				return result, true
			}
		}
	}
	return event.Result{}, false
}

// history spares decrypting every summary at each request.
type history struct {
	mu sync.Mutex
	// runs has the latest first, and is replaced rather than changed.
	runs []pastRun
}

// runs returns the history, the latest first.
func (b *Backend) runs(ctx context.Context) ([]pastRun, error) {
	runs, err := b.recorded(ctx)
	runs = slices.Clone(runs)
	for i := range runs {
		if own := b.ownRun(runs[i].ID); own != nil && !runs[i].Status.Ended() {
			own.log.amend(&runs[i].RunBrief)
		}
	}
	return runs, err
}

func (b *Backend) recorded(ctx context.Context) ([]pastRun, error) {
	h := &b.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.runs == nil {
		// The first reading only finds the runs whose processes are to be looked for.
		if err := b.reread(ctx, h); err != nil {
			return nil, err
		}
	}
	err := b.reread(ctx, h)
	return h.runs, err
}

func (b *Backend) reread(ctx context.Context, h *history) error {
	// Who is alive is settled before the ledger is read, so that a run that ends in
	// between is not taken for killed. All from h.runs[settled] on stay as they are.
	settled, gone := 0, map[string]bool{}
	for i, r := range h.runs {
		if !r.Status.Ended() {
			settled, gone[r.ID] = i+1, !b.mayBeGoing(r.RunBrief)
		} else if r.summary == nil {
			gone[r.ID] = true
		}
	}
	var fresh []pastRun
	err := b.Ledger.Runs(ctx, func(r ledger.Run) bool {
		if settled < len(h.runs) && r.ID == h.runs[settled].ID {
			fresh = append(fresh, h.runs[settled:]...)
			return false
		}
		fresh = append(fresh, b.past(r, gone[r.ID]))
		return true
	})
	if err == nil {
		h.runs = fresh
	}
	return err
}

func (b *Backend) mayBeGoing(r api.RunBrief) bool {
	age := time.Since(r.Created)
	return age < startGrace || b.Shared && age < elsewhereGrace || run.HomeOf(b.Root).Going(r.ID)
}

func (b *Backend) past(r ledger.Run, gone bool) pastRun {
	brief := api.RunBrief{ID: r.ID, Deployment: b.Name, Action: api.Action(r.Command), Actor: r.Actor, Status: api.Running, Created: r.Started.UTC(), Started: r.Started.UTC()}
	if r.Summary != nil {
		brief.Status, brief.Ended = statusOf(r.Summary), r.Ended.UTC()
	} else if gone {
		brief.Status = api.Failed
	}
	return pastRun{brief, r.Summary}
}

// statusOf takes a run for cancelled if nothing went wrong in it but a stop or a refusal.
func statusOf(s *event.Summary) api.RunStatus {
	status := api.Succeeded
	for _, r := range s.Stacks {
		if r.Status == plan.Interrupted || r.Status == plan.Held && (r.Error == notApproved || r.Error == laterNotApproved) {
			status = api.Cancelled
		} else if !r.Status.OK() && r.Status != plan.Blocked {
			return api.Failed
		}
	}
	if status == api.Succeeded && !s.OK() {
		return api.Failed
	}
	return status
}

// drifted returns the addresses in which drift was found, and that were not applied since.
func drifted(runs []pastRun) map[string]bool {
	found := map[string]bool{}
	for _, r := range slices.Backward(runs) {
		if r.summary == nil || r.Action == api.Plan {
			continue
		}
		for _, result := range r.summary.Stacks {
			if result.Status.OK() && result.Status != plan.Skipped {
				found[result.Address] = r.Action == api.Drift && len(result.Drift) > 0
			}
		}
	}
	return found
}

// after returns the runs that follow a cursor, which is a run's id.
func (b *Backend) after(ctx context.Context, name, cursor string) ([]pastRun, error) {
	if err := b.is(name); err != nil {
		return nil, err
	}
	runs, err := b.runs(ctx)
	i := slices.IndexFunc(runs, func(r pastRun) bool { return r.ID == cursor })
	if err == nil && cursor != "" && i < 0 {
		return nil, api.Invalid("the cursor is not the next of a page of this list")
	}
	return runs[i+1:], err
}

// Runs lists the ledger's runs, whoever made them.
func (b *Backend) Runs(ctx context.Context, name string, status api.RunStatus, paging api.Paging) (api.Page[api.RunBrief], error) {
	runs, err := b.after(ctx, name, paging.Cursor)
	var briefs []api.RunBrief
	for _, r := range runs {
		if status == "" || r.Status == status {
			briefs = append(briefs, r.RunBrief)
		}
	}
	return api.PageOf(briefs, paging.Limit, func(r api.RunBrief) string { return r.ID }), err
}

// History lists how a stack came out of each run that has ended.
func (b *Backend) History(ctx context.Context, name, address string, paging api.Paging) (api.Page[api.PastTurn], error) {
	runs, err := b.after(ctx, name, paging.Cursor)
	var turns []api.PastTurn
	for _, r := range runs {
		if result, ok := r.resultOf(address); ok {
			turns = append(turns, api.PastTurn{Run: r.RunBrief, Result: result})
		}
	}
	return api.PageOf(turns, paging.Limit, func(t api.PastTurn) string { return t.Run.ID }), err
}

// Brief returns a run without its stacks.
func (b *Backend) Brief(ctx context.Context, id string) (api.RunBrief, error) {
	runs, err := b.runs(ctx)
	if i := slices.IndexFunc(runs, func(r pastRun) bool { return r.ID == id }); i >= 0 {
		return runs[i].RunBrief, nil
	} else if err == nil {
		err = api.NotFound("run", id)
	}
	return api.RunBrief{}, err
}
