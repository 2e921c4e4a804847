package job

import (
	"sync"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
)

const batchBytes = 128 << 10

// relay is an event.Sink that sends each event at once or, while a batch is on its
// way, with the next. When that is full it waits, and the tool's output waits on disk.
type relay struct {
	link *link

	mu      sync.Mutex
	changed *sync.Cond
	quota   ledger.Quota
	batch   []event.Event
	size    int
	sending bool
}

func newRelay(l *link) *relay {
	r := &relay{link: l, quota: ledger.Quota{}}
	r.changed = sync.NewCond(&r.mu)
	return r
}

func (r *relay) Handle(e event.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.quota.Admit(&e) {
		return
	}
	for r.size >= batchBytes {
		r.changed.Wait()
	}
	r.batch = append(r.batch, e)
	r.size += ledger.Size(e)
	if !r.sending {
		r.sending = true
		go r.send()
	}
}

func (r *relay) send() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.batch) > 0 {
		batch := r.batch
		r.batch, r.size = nil, 0
		r.changed.Broadcast()
		r.mu.Unlock()
		_ = r.link.tell("Emit", batch) // a worker that refuses them also stops the job
		r.mu.Lock()
	}
	r.sending = false
	r.changed.Broadcast()
}

// flush returns when every event has been sent.
func (r *relay) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.sending {
		r.changed.Wait()
	}
}
