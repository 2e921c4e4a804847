// Package worker takes jobs from a store's queue. It holds the key and reaches the
// database, and so reads no repository's configuration: each job is a process of
// its own, whose requests it carries out for as long as the turn is still its own.
package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"

	"github.com/corbel-iac/corbel/internal/git"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/store"
)

// DefaultTimeout leaves time to find a lost worker within 30 seconds.
const DefaultTimeout = 20 * time.Second

// Config is how a worker is set up.
type Config struct {
	Store *store.Store
	Log   *slog.Logger
	// Dir is the data folder, absolute.
	Dir      string
	Pool     string
	Parallel int
	// Timeout is how long a silence makes the worker lost. Too short a one gives
	// up a busy machine's applies as unknown.
	Timeout time.Duration
	// Repos, if empty, are those of the server that took a run's request.
	Repos git.Prefixes
	// PassEnv names variables that tools get besides those that they always do.
	PassEnv []string
	// RunAs is the user of the jobs; empty means the worker's own.
	RunAs string
	// Interrupts passes Ctrl-C on to the jobs of a worker that is draining.
	Interrupts *proc.Repeats
}

// Worker is one that has started.
type Worker struct {
	Config
	sandbox *sandbox
	life    atomic.Pointer[life]
	// last is the archive that was used last, as the next job is likely to want it.
	last atomic.Pointer[archive]
	// Drain lets the running jobs end, takes no more, and returns when it has none.
	Drain func() error
}

// life is the worker under one id. A worker that was given up goes on under another.
type life struct {
	id  string
	ctx context.Context
	end context.CancelFunc
}

// Start has a worker take jobs until it is drained.
func Start(ctx context.Context, config Config) (*Worker, error) {
	w := &Worker{Config: config}
	var err error
	w.sandbox, err = newSandbox(config)
	if err != nil {
		return nil, err
	}
	consumer, err := w.Store.Consumer(w.Pool, w.Parallel, w.work)
	if err == nil {
		err = w.register(ctx)
	}
	if err != nil {
		return nil, err
	}
	alive, stop := context.WithCancel(context.WithoutCancel(ctx))
	if err := consumer.Start(alive); err != nil {
		stop()
		return nil, err
	}
	go w.beat(alive)
	w.Drain = func() error {
		w.Log.Info("draining: the running jobs go on to their end; Ctrl-C interrupts them",
			"worker", w.life.Load().id)
		err := consumer.Stop(alive)
		stop()
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		return errors.Join(err, w.Store.Deregister(brief, w.life.Load().id))
	}
	return w, nil
}

func (w *Worker) register(ctx context.Context) error {
	host, _ := os.Hostname() // it only helps people find the worker
	l := &life{id: fmt.Sprintf("%s-%d-%s", host, os.Getpid(), strings.ToLower(rand.Text()[:6]))}
	me := api.Worker{ID: l.id, Host: host, PID: os.Getpid(), Pool: w.Pool, Parallel: w.Parallel}
	if err := w.Store.Register(ctx, me, w.Timeout); err != nil {
		return err
	}
	l.ctx, l.end = context.WithCancel(context.Background())
	w.life.Store(l)
	w.Log.Info("worker started", "worker", l.id, "pool", w.Pool, "parallel", w.Parallel)
	return nil
}

// beat does not stop the jobs while the database is away: their tools may be doing
// well, and nothing else can be started meanwhile.
func (w *Worker) beat(ctx context.Context) {
	tick := time.NewTicker(w.Timeout / 20)
	defer tick.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		l := w.life.Load()
		brief, cancel := context.WithTimeout(ctx, w.Timeout/4)
		err := w.Store.Heartbeat(brief, l.id)
		if errors.Is(err, store.ErrFenced) && ctx.Err() == nil {
			w.Log.Error("this worker was given up as lost: its jobs are interrupted, and it starts afresh",
				"worker", l.id)
			l.end()
			err = w.register(brief)
		}
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			w.Log.Warn("heartbeats are failing", "worker", l.id, "error", err)
		}
		failing = err != nil
	}
}

func (w *Worker) work(ctx context.Context, job *river.Job[store.Job]) error {
	l := w.life.Load()
	var lease *store.Lease
	err := store.Persist(l.ctx, func() (err error) {
		lease, err = w.Store.TakeLease(ctx, l.id, job.ID, job.Args)
		return err
	})
	log := w.Log.With("worker", l.id, "run", job.Args.Run, "stack", job.Args.Address)
	switch {
	case errors.Is(err, store.ErrBusy), errors.Is(err, store.ErrFenced):
		return river.JobSnooze(200 * time.Millisecond)
	case err != nil:
		log.Error("a job cannot be leased, and will be queued again", "error", err)
		return err
	case lease == nil:
		return nil
	}
	log = log.With("deployment", lease.Deployment, "task", lease.Task)
	started := time.Now()
	s := &supervisor{worker: w, lease: lease, alive: l.ctx}
	err = s.take()
	switch {
	case errors.Is(err, store.ErrFenced):
		log.Warn("job ended too late to count")
	case err != nil:
		log.Error("job broke down", "error", err)
		return s.end(math.MaxInt64, func(ctx context.Context) error { return lease.Abandon(ctx, err.Error()) })
	default:
		log.Info("job ended", "seconds", time.Since(started).Seconds())
	}
	return nil
}
