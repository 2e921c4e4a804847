package store

import (
	"context"
	"sync"
	"time"

	"github.com/corbel-iac/corbel/internal/server/api"
)

// feed reads a run's new events once, for all its followers in this process. It
// waits for none of them: one that falls behind reads from the database.
type feed struct {
	followers int
	stop      context.CancelFunc

	mu sync.Mutex
	// recent ends with the event numbered last.
	recent []api.Logged
	size   int
	last   int64
	ended  bool
	// grown is closed when any of these changes.
	grown chan struct{}
}

type feeds struct {
	mu    sync.Mutex
	byRun map[string]*feed
}

func (s *Store) join(runID string, last int64, ended bool) (f *feed, leave func()) {
	all := &s.feeds
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byRun == nil {
		all.byRun = map[string]*feed{}
	}
	f = all.byRun[runID]
	if f == nil {
		ctx, stop := context.WithCancel(s.lifetime)
		f = &feed{stop: stop, last: last, ended: ended, grown: make(chan struct{})}
		all.byRun[runID] = f
		if !ended {
			go s.fill(ctx, runID, f)
		}
	}
	f.followers++
	return f, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		f.followers--
		if f.followers == 0 {
			f.stop()
			delete(all.byRun, runID)
		}
	}
}

func (c *session) logEnd(runID string) (last int64, ended, found bool) {
	found = c.row(`SELECT last_seq, ended_ms > 0 FROM corbel_server_runs WHERE id = $1`, runID)(&last, &ended)
	return last, ended, found
}

func (s *Store) fill(ctx context.Context, runID string, f *feed) {
	woken := s.watch(ctx, signal{eventsChannel, runID})
	for {
		var page []api.Logged
		var last int64
		var ended, found bool
		err := s.read(ctx, func(c *session) error {
			last, ended, found = c.logEnd(runID)
			if last > f.last {
				page = c.events(runID, f.last)
			}
			return nil
		})
		if err == nil {
			caughtUp := f.last+int64(len(page)) >= last
			f.add(page, !found || ended && caughtUp)
			if f.ended {
				return
			}
			if len(page) > 0 && !caughtUp {
				continue
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-woken:
		case <-time.After(lookEvery):
		}
	}
}

func (f *feed) add(page []api.Logged, ended bool) {
	if len(page) == 0 && !ended {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range page {
		f.recent = append(f.recent, e)
		f.size += len(e.JSON)
		f.last = e.Seq
	}
	for f.size > recentBytes {
		f.size -= len(f.recent[0].JSON)
		f.recent = f.recent[1:]
	}
	f.ended = ended
	close(f.grown)
	f.grown = make(chan struct{})
}

// Follow calls send with a run's events after a number, in order, until the run has
// ended. While nothing happens it calls send with none, every idle.
func (s *Store) Follow(
	ctx context.Context, runID string, after int64, idle time.Duration, send func([]api.Logged) error,
) error {
	var f *feed
	leave := func() {}
	defer func() { leave() }()
	err := s.read(ctx, func(c *session) error {
		last, ended, found := c.logEnd(runID)
		if !found {
			return api.NotFound("run", runID)
		}
		f, leave = s.join(runID, last, ended)
		return nil
	})
	for err == nil {
		f.mu.Lock()
		page, behind, ended, grown := f.recent, f.last-after, f.ended, f.grown
		f.mu.Unlock()
		switch {
		case behind > int64(len(page)):
			err = Persist(ctx, func() error {
				return s.read(ctx, func(c *session) error {
					page = c.events(runID, after)
					if len(page) == 0 {
						return api.NotFound("run", runID)
					}
					return nil
				})
			})
		case behind > 0:
			// A copy, so that a stalled follower keeps little of the log alive.
			page = page[int64(len(page))-behind:]
			page = append([]api.Logged(nil), page[:min(len(page), 500)]...)
		case ended:
			return nil
		default:
			select {
			case <-grown:
				continue
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(idle):
				page = nil
			}
		}
		if err == nil {
			after += int64(len(page))
			err = send(page)
		}
	}
	return err
}
