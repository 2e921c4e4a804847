package local

import (
	"encoding/json"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/server/api"
)

// runLog is an event.Sink that keeps one run's events for those who follow it. It does
// not care whether they come from the run or from the ledger.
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
	// plans has the latest plan that each stack has shown.
	plans map[string]*event.Plan
	// digest is that of the latest question, and approvedBy gave the latest approval.
	digest, approvedBy string
}

func newRunLog(id string, quota ledger.Quota) *runLog {
	return &runLog{id: id, quota: quota, plans: map[string]*event.Plan{}}
}

func (l *runLog) Handle(e event.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.quota != nil && !l.quota.Admit(&e) {
		return
	}
	text, _ := json.Marshal(e) // it has nothing that JSON cannot hold
	l.events = append(l.events, api.Logged{Seq: e.Seq, JSON: text})
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
	switch e.Type {
	case event.Planned:
		l.plans[e.Stack] = e.Plan
	case event.Asking:
		l.digest = e.Digest
	case event.Approved:
		l.approvedBy = e.Actor
	}
}

// addApproval adds to a brief what the log says of the run's approval.
func (l *runLog) addApproval(brief *api.RunBrief) {
	l.mu.Lock()
	defer l.mu.Unlock()
	brief.Digest = l.digest
	brief.ApprovedBy = l.approvedBy
}

// page returns the plans after a cursor, by address: one more than the limit, if there are.
func (l *runLog) page(paging api.Paging) (plans []event.Plan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, address := range slices.Sorted(maps.Keys(l.plans)) {
		if address > paging.Cursor && len(plans) <= paging.Limit {
			plans = append(plans, *l.plans[address])
		}
	}
	return plans
}

// since returns the events after a seq, and a channel that closes when there are more.
func (l *runLog) since(seq int64) (events []api.Logged, more <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	first := sort.Search(len(l.events), func(i int) bool { return l.events[i].Seq > seq })
	return l.events[first:], l.changed
}

func (l *runLog) lastSeq() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.events) == 0 {
		return 0
	}
	return l.events[len(l.events)-1].Seq
}
