package store

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/corbel-iac/corbel/internal/clock"
)

// signal says that there is something new to read. It is a hint that may be lost:
// whoever waits for one also looks from time to time.
type signal struct{ channel, run string }

const (
	eventsChannel  = "corbel_events"
	cancelsChannel = "corbel_cancels"
)

type signals struct {
	mu        sync.Mutex
	watchers  map[signal]map[chan struct{}]bool
	listening map[string]bool
}

// raise gives a signal in every process, once the transaction has committed.
func (c *session) raise(s signal) {
	c.raised = append(c.raised, s)
	if c.postgres != nil {
		c.exec(`SELECT pg_notify($1, $2)`, s.channel, s.run)
	}
}

func (s *signals) raise(raised signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for watcher := range s.watchers[raised] {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}

// watch returns a channel that gets a signal for as long as ctx lasts.
func (s *Store) watch(ctx context.Context, wanted signal) <-chan struct{} {
	all, watcher := &s.signals, make(chan struct{}, 1)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.watchers == nil {
		all.watchers, all.listening = map[signal]map[chan struct{}]bool{}, map[string]bool{}
	}
	if all.watchers[wanted] == nil {
		all.watchers[wanted] = map[chan struct{}]bool{}
	}
	all.watchers[wanted][watcher] = true
	if s.postgres != nil && !all.listening[wanted.channel] {
		all.listening[wanted.channel] = true
		go s.listen(wanted.channel)
	}
	context.AfterFunc(ctx, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.watchers[wanted], watcher)
		if len(all.watchers[wanted]) == 0 {
			delete(all.watchers, wanted)
		}
	})
	return watcher
}

// listen passes on the signals of other processes, until the store is closed.
func (s *Store) listen(channel string) {
	for {
		err := s.listenOnce(channel)
		if clock.Sleep(s.lifetime, time.Second) != nil {
			return
		}
		s.log.Debug("listening again", "channel", channel, "error", err)
	}
}

func (s *Store) listenOnce(channel string) error {
	conn, err := pgx.ConnectConfig(s.lifetime, s.postgres.config)
	if err != nil {
		return err
	}
	defer conn.Close(s.lifetime)
	if _, err := conn.Exec(s.lifetime, "LISTEN "+channel); err != nil {
		return err
	}
	s.signals.raiseAll(channel) // for what was missed
	for {
		n, err := conn.WaitForNotification(s.lifetime)
		if err != nil {
			return err
		}
		s.signals.raise(signal{channel, n.Payload})
	}
}

func (s *signals) raiseAll(channel string) {
	s.mu.Lock()
	var watched []signal
	for wanted := range s.watchers {
		if wanted.channel == channel {
			watched = append(watched, wanted)
		}
	}
	s.mu.Unlock()
	for _, wanted := range watched {
		s.raise(wanted)
	}
}
