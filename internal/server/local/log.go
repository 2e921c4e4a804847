package local

import (
	"encoding/json"
	"sort"
	"sync"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/server/api"
)

// runLog is an event.Sink that keeps one run's events, and works out from them how
// the run stands. It does not care whether they come from the run or from the ledger.
type runLog struct {
	// id is set in a log that is read from the ledger.
	id string
	// reading lets one request at a time add what the ledger has.
	reading sync.Mutex

	mu sync.Mutex
	// quota is nil for events that have passed the ledger's already.
	quota  ledger.Quota
	events []api.Logged
	// changed is closed at the next event.
	changed chan struct{}
	// order lists the keys of stacks.
	order   []string
	stacks  map[string]*api.RunStack
	plans   map[string]*event.Plan
	summary *event.Summary

	failure, digest, approvedBy string
	// asker is the one stack that awaits approval of a new plan.
	asker            string
	asking, stopping bool
}

func newRunLog(id string) *runLog {
	return &runLog{id: id, stacks: map[string]*api.RunStack{}, plans: map[string]*event.Plan{}}
}

func (l *runLog) stack(address string) *api.RunStack {
	if l.stacks[address] == nil {
		l.stacks[address] = &api.RunStack{Result: event.Result{Address: address, Status: api.StackQueued}}
		l.order = append(l.order, address)
	}
	return l.stacks[address]
}

func (l *runLog) Handle(e event.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.quota != nil && !l.quota.Admit(&e) {
		return
	}
	text, _ := json.Marshal(e) // it has nothing that JSON cannot hold
	if l.events = append(l.events, api.Logged{Seq: e.Seq, JSON: text}); l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
	switch e.Type {
	case event.Start:
		for _, s := range l.stacks {
			s.Result = event.Result{Address: s.Address, Kind: s.Kind, Status: api.StackQueued, Changes: s.Changes}
			s.Started, s.Ended = time.Time{}, time.Time{}
		}
	case event.Phase:
		if s := l.stack(e.Stack); s.Status != api.StackRunning {
			s.Status, s.Started = api.StackRunning, e.Time
		}
	case event.Planned:
		l.plans[e.Stack] = e.Plan
	case event.Finished:
		s := l.stack(e.Stack)
		s.Result, s.Started, s.Ended = *e.Result, e.Time.Add(-time.Duration(e.Result.Seconds*float64(time.Second))), e.Time
	case event.Failure:
		l.failure = e.Message
	case event.Asking:
		l.asking, l.digest, l.asker = true, e.Digest, e.Stack
	case event.Approved:
		l.asking, l.approvedBy = false, e.Actor
	case event.Ended:
		l.asking, l.summary = false, e.Summary
		for _, result := range e.Stacks {
			l.stack(result.Address).Result = result
		}
	}
}

// amend adds what the ledger's entry of a run does not say.
func (l *runLog) amend(b *api.RunBrief) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b.Digest, b.ApprovedBy, b.Stopping = l.digest, l.approvedBy, l.stopping && !b.Status.Ended()
	if l.asking && !l.stopping && !b.Status.Ended() {
		b.Status = api.AwaitingApproval
	}
}

// since returns the events after a seq, and a channel that closes when there are more.
func (l *runLog) since(seq int64) (events []api.Logged, more <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.events[sort.Search(len(l.events), func(i int) bool { return l.events[i].Seq > seq }):], l.changed
}

func (l *runLog) lastSeq() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.events) == 0 {
		return 0
	}
	return l.events[len(l.events)-1].Seq
}

func (l *runLog) ended() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.summary != nil
}

// noteStop reports whether the run had been told to stop before.
func (l *runLog) noteStop() (again bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	again, l.stopping = l.stopping, true
	return again
}
