package proc

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrInterrupted is the cause of a context that Ctrl-C ended.
var ErrInterrupted = errors.New("interrupted")

// After a timeout nobody is there to press Ctrl-C again, so corbel sends the further
// signals by itself, after these delays. A tool gets long enough to finish a slow
// call and save its state.
const (
	toolGrace   = 10 * time.Minute
	scriptGrace = 10 * time.Second
	killGrace   = 5 * time.Second
	groupGrace  = 2 * time.Second
)

// Repeats tells running work of each Ctrl-C after the first, which ends the
// context. A nil Repeats never fires.
type Repeats struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that closes at the next repeat.
func (r *Repeats) Next() <-chan struct{} {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = make(chan struct{})
	}
	return r.next
}

// Raise reports a repeat.
func (r *Repeats) Raise() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next != nil {
		close(r.next)
		r.next = nil
	}
}

// supervise waits for the child, and stops it in steps: SIGINT when ctx ends,
// another at a repeat or when the grace runs out, and then SIGKILL. Signals may
// find the child gone, which is why their errors are dropped.
func (r *Runner) supervise(ctx context.Context, pid int, script bool, exited <-chan error) error {
	repeat := r.Repeats.Next()
	select {
	case err := <-exited:
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() < 0 {
			endGroup(pid)
		}
		return err
	case <-ctx.Done():
	}
	defer endGroup(pid)
	target, grace := pid, toolGrace
	if script {
		target = -pid
		grace = scriptGrace
	}
	var overdue <-chan time.Time
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		overdue = time.After(grace)
	}
	_ = syscall.Kill(target, syscall.SIGINT)
	for step := 0; ; step++ {
		select {
		case err := <-exited:
			return err
		case <-repeat:
			repeat = r.Repeats.Next()
		case <-overdue:
			overdue = time.After(killGrace)
		}
		if step == 0 {
			_ = syscall.Kill(target, syscall.SIGINT)
		} else {
			_ = syscall.Kill(-pid, syscall.SIGKILL)
		}
	}
}

// endGroup ends what a stopped child left running.
func endGroup(pid int) {
	if syscall.Kill(-pid, syscall.SIGTERM) != nil {
		return
	}
	for deadline := time.Now().Add(groupGrace); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if syscall.Kill(-pid, 0) != nil {
			return
		}
	}
	_ = syscall.Kill(-pid, syscall.SIGKILL)
}

// inForeground reports whether a terminal sends its Ctrl-C to corbel's group.
func inForeground() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}
