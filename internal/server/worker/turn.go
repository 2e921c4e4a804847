package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/corbel-iac/corbel/internal/git"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/job"
	"github.com/corbel-iac/corbel/internal/server/store"
)

const (
	// prepareTimeout bounds fetching and reading a repository, which no setting does.
	prepareTimeout = 15 * time.Minute
	// resultPatience is how long a database that refuses a result is offered it.
	resultPatience = time.Minute
	// killPatience is how long a job's process may outlive the last word to stop.
	killPatience = 5 * time.Second
)

// turn is the worker's side of one job.
type turn struct {
	*Worker
	lease *store.Lease
	// alive ends if the worker is given up.
	alive context.Context
	order job.Order
	stops stops

	mu          sync.Mutex
	noted       bool
	preparation *job.Preparation
	outcome     *run.Outcome
}

func (t *turn) repos() git.Prefixes {
	if len(t.Repos) == 0 {
		return t.lease.Terms.Repos
	}
	return t.Repos
}

// persist waits out a database that is away.
func (t *turn) persist(f func(context.Context) error) error {
	err := store.Persist(t.alive, func() error { return f(context.WithoutCancel(t.alive)) })
	if errors.Is(err, store.ErrFenced) {
		t.stops.atLeast(1)
	}
	return err
}

// end calls f, which ends the turn, again after any refusal, for as long as patience
// lasts: nobody else ends the turn of a worker that lives.
func (t *turn) end(patience time.Duration, f func(context.Context) error) error {
	for started, told := time.Now(), false; ; told = true {
		err := t.persist(f)
		if api.IsNotFound(err) || err != nil && t.alive.Err() != nil {
			return store.ErrFenced
		} else if err == nil || errors.Is(err, store.ErrFenced) || time.Since(started) > patience {
			return err
		} else if !told {
			t.Log.Error("the end of a job cannot be recorded yet", "run", t.lease.Job.Run, "stack", t.lease.Job.Address, "error", err)
		}
		time.Sleep(time.Second)
	}
}

// take returns an error if the turn could not be ended with a word on how it went.
func (t *turn) take() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its worker failed: %v", cause)
		}
	}()
	ctx, done := context.WithCancel(context.Background())
	defer done()
	t.stops.changed = make(chan struct{})
	go t.gatherStops(ctx)
	source, err := t.source(ctx)
	if err == nil {
		t.order, err = t.newOrder()
	}
	if err != nil {
		return t.fail(err)
	}
	if err = t.runProcess(source, done); t.preparation != nil {
		return t.end(resultPatience, func(ctx context.Context) error { return t.lease.Prepared(ctx, *t.preparation) })
	} else if t.outcome != nil {
		return t.end(resultPatience, func(ctx context.Context) error { return t.lease.Finish(ctx, t.outcome) })
	}
	return err
}

// fail ends a turn whose process never started.
func (t *turn) fail(cause error) error {
	return t.persist(func(ctx context.Context) error {
		if t.lease.Prepares() {
			return t.lease.Prepared(ctx, job.Preparation{Error: cause.Error()})
		}
		out := run.Failure(ctx, cause, cause.Error())
		return t.lease.Finish(ctx, &out)
	})
}

func (t *turn) newOrder() (job.Order, error) {
	l := t.lease
	home, err := t.sandbox.home(l.Deployment, l.Key)
	order := job.Order{
		Run: l.Job.Run, Deployment: l.Deployment, Commit: l.Terms.Commit, Request: l.Terms.Request, Settings: l.Terms.Settings, Key: l.Key,
		Home: run.Home(home), Shared: t.Store.Shared(), Pool: t.Pool, Repos: t.repos(),
	}
	if order.Settings.GitURL = ""; !l.Prepares() {
		order.StackID, order.Outline, order.Step = l.StackID(), l.Outline, &l.Step
	}
	return order, err
}

// runProcess serves the job's process until it has ended, and then calls done.
func (t *turn) runProcess(source []byte, done func()) error {
	own, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer own.Close()
	cmd, stderr := t.sandbox.command(string(t.order.Home)), &head{}
	cmd.Stdin, cmd.Stderr, cmd.ExtraFiles, cmd.WaitDelay = bytes.NewReader(source), stderr, []*os.File{theirs}, time.Second
	err = cmd.Start()
	if theirs.Close(); err != nil {
		return fmt.Errorf("its process could not be started: %w", err)
	}
	if t.lease.Prepares() {
		defer time.AfterFunc(prepareTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	}
	go t.killIfDeaf(cmd.Process)
	server, served := rpc.NewServer(), make(chan struct{})
	_ = server.RegisterName(job.ServiceName, job.Service(&service{t})) // it has such methods
	go func() {
		defer close(served)
		server.ServeCodec(jsonrpc.NewServerCodec(own))
	}()
	err = cmd.Wait()
	done()
	own.Close()
	<-served
	// Only the first line: what follows is a stack trace, or may quote a secret.
	cause, _, _ := strings.Cut(stderr.String(), "\n")
	return fmt.Errorf("its process ended without a result (%v) %s", err, cause) //nolint:errorlint // err may be nil
}

func socketPair() (own net.Conn, theirs *os.File, err error) {
	// No process may be started between making these and marking them.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	if syscall.ForkLock.RUnlock(); err != nil {
		return nil, nil, err
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "job"), os.NewFile(uintptr(fds[1]), "worker")
	defer file.Close()
	if own, err = net.FileConn(file); err != nil {
		theirs.Close()
	}
	return own, theirs, err
}

// head keeps the start of what is written to it.
type head struct{ strings.Builder }

func (h *head) Write(p []byte) (int, error) {
	const limit = 1 << 10
	h.Builder.Write(p[:min(len(p), limit-h.Len())])
	return len(p), nil
}
