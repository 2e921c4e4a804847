package worker

import (
	"context"
	"os"
	"sync"
	"time"
)

// killIfDeaf follows the third stop, at which a job kills its tools; or the first,
// if it has none. Reading a configuration, for one, cannot be interrupted.
func (s *supervisor) killIfDeaf(process *os.Process) {
	gentle := 2
	if s.lease.Prepares() {
		gentle = 0
	}
	if s.stops.beyond(gentle) {
		time.Sleep(killPatience)
		_ = process.Kill() // it does nothing to one that has been waited for
	}
}

// stops counts the times that a job has been told to stop, from all causes.
type stops struct {
	mu sync.Mutex
	n  int
	// over is true once the job has ended.
	over    bool
	changed chan struct{}
}

func (s *stops) update(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *stops) atLeast(n int) { s.update(func() { s.n = max(s.n, n) }) }

// beyond waits until the count has passed seen; it is false if the job ends first.
func (s *stops) beyond(seen int) bool {
	for {
		s.mu.Lock()
		n, over, changed := s.n, s.over, s.changed
		s.mu.Unlock()
		if n > seen || over {
			return n > seen
		}
		<-changed
	}
}

func (s *supervisor) gatherStops(ctx context.Context) {
	defer s.stops.update(func() { s.stops.over = true })
	cancels, lost := s.lease.Cancels(ctx), s.alive.Done()
	for interrupts := 0; ; {
		select {
		case n := <-cancels:
			s.stops.atLeast(n)
		case <-s.worker.Interrupts.Next():
			interrupts++
			s.stops.atLeast(interrupts)
		case <-lost:
			lost = nil
			s.stops.atLeast(1)
		case <-ctx.Done():
			return
		}
	}
}
