package local

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/server/api"
)

const (
	// keptLogs is how many runs' logs stay in memory, besides those going on here.
	keptLogs = 4
	// pollEvery is how often a stream looks at the ledger.
	pollEvery = 300 * time.Millisecond
)

// read returns a run with a log that is at least as new.
func (b *Backend) read(ctx context.Context, id string) (api.RunBrief, *runLog, error) {
	own := b.ownRun(id)
	brief, err := b.Brief(ctx, id)
	if err != nil {
		return brief, nil, err
	} else if own != nil {
		return brief, own.log, nil
	}
	l := b.openLog(id)
	l.reading.Lock()
	defer l.reading.Unlock()
	err = b.Ledger.EventsAfter(ctx, id, l.lastSeq(), l)
	return brief, l, err
}

func (b *Backend) openLog(id string) *runLog {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := newRunLog(id)
	if i := slices.IndexFunc(b.opened, func(l *runLog) bool { return l.id == id }); i >= 0 {
		l = b.opened[i]
		b.opened = slices.Delete(b.opened, i, i+1)
	} else if len(b.opened) == keptLogs {
		b.opened = slices.Delete(b.opened, 0, 1)
	}
	b.opened = append(b.opened, l)
	return l
}

// Run returns a run as it stands.
func (b *Backend) Run(ctx context.Context, id string) (*api.Run, error) {
	brief, l, err := b.read(ctx, id)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	request, known := b.requests[id]
	whole := &api.Run{RunBrief: brief, Request: request, Orphans: []string{}, Stacks: []api.RunStack{}}
	b.mu.Unlock()
	whole.Request.Action = brief.Action
	l.amend(&whole.RunBrief)
	l.describe(whole)
	if p, _ := b.project(); p != nil {
		// The ledger keeps no request, so one for just some of the stacks is made up from them.
		if order(whole, p); !known && brief.Status.Ended() && len(whole.Stacks) < len(p.Nodes) {
			for _, s := range whole.Stacks {
				whole.Request.Select = append(whole.Request.Select, "/"+s.Address)
			}
		}
	}
	return whole, nil
}

func (l *runLog) describe(whole *api.Run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	killed := l.summary == nil && whole.Status.Ended()
	if whole.Error = l.failure; killed {
		whole.Error = "Its process ended before the run did."
	} else if l.summary != nil {
		whole.Orphans = append(whole.Orphans, l.summary.Orphans...)
	}
	for _, address := range l.order {
		s := *l.stacks[address]
		s.Asking = whole.Status == api.AwaitingApproval && (l.asker == address || l.asker == "" && s.Pending())
		if shown := l.plans[address]; shown != nil && shown.Mode == plan.Destroy && whole.Action == api.Plan {
			whole.Request.Destroy = true
		}
		switch {
		case s.Asking && s.Status == api.StackRunning:
			s.Status = plan.Changes
		case killed && s.Status == api.StackRunning:
			s.Status = plan.Unknown
		case killed && s.Status == api.StackQueued:
			s.Status = plan.Interrupted
		}
		whole.Stacks = append(whole.Stacks, s)
	}
}

// order goes by the graph as it is now: the ledger does not keep that of a run.
func order(whole *api.Run, p *eval.Project) {
	var configured []addr.Stack
	for i, s := range whole.Stacks {
		if n := p.Node(addr.Parse(s.Address)); n != nil {
			configured, whole.Stacks[i].Kind = append(configured, n.Address), cmp.Or(s.Kind, n.Kind)
		}
	}
	slices.SortFunc(configured, addr.Compare)
	g := p.Graph.Only(configured)
	if whole.Request.Options().Mode == plan.Destroy {
		g = g.Reversed()
	}
	for i, s := range whole.Stacks {
		whole.Stacks[i].After = addr.Strings(g.Upstreams(addr.Parse(s.Address)))
	}
}

// Plans lists the latest plan that each stack of a run has shown, by address.
func (b *Backend) Plans(ctx context.Context, id string, paging api.Paging) (plans []event.Plan, err error) {
	_, l, err := b.read(ctx, id)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, address := range slices.Sorted(maps.Keys(l.plans)) {
		if address > paging.Cursor && len(plans) <= paging.Limit {
			plans = append(plans, *l.plans[address])
		}
	}
	return plans, nil
}

// Follow sends a run's events. That of a killed run ends with no summary.
func (b *Backend) Follow(ctx context.Context, id string, after int64, idle time.Duration, send func([]api.Logged) error) error {
	for sent := time.Now(); ; {
		brief, l, err := b.read(ctx, id)
		if err != nil {
			return err
		}
		events, more := l.since(after)
		if len(events) > 0 {
			after = events[len(events)-1].Seq
		}
		if len(events) > 0 || time.Since(sent) >= idle {
			sent, err = time.Now(), send(events)
		}
		if err != nil || brief.Status.Ended() {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-more:
			time.Sleep(pollEvery / 10) // a flood goes in batches
		case <-time.After(pollEvery):
		}
	}
}
