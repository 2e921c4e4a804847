// Package proc runs child processes so that stopping loses nothing. A child has
// a session of its own, so a terminal's signals reach it only through corbel,
// and it writes to unlinked files rather than pipes, so it outlives a killed
// corbel unharmed. The package knows no tool by name.
package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/corbel-iac/corbel/internal/secret"
)

// Runner starts the processes of one stack.
type Runner struct {
	// Env is the whole environment that each child starts from.
	Env []string
	// SpoolDir holds the unlinked output files. Empty means the system's.
	SpoolDir string
	// Secrets keeps the cuts in overlong lines out of secrets. It may be nil.
	Secrets *secret.Scrubber
	// Repeats passes on a second Ctrl-C. It may be nil.
	Repeats *Repeats
	// Guard keeps the stack locked while a child lives. It may be nil.
	Guard Guard
}

// Guard is a lock that must outlive corbel for as long as a child does.
type Guard interface {
	// Inherit returns the open files that hold the lock.
	Inherit() []*os.File
	// Started is told of each child.
	Started(pid int, name string)
}

// Command is one program to run.
type Command struct {
	// Argv[0] is looked up on the child's PATH or, with a slash in it, from Dir.
	Argv []string
	Dir  string
	// Env is added to the runner's, as NAME=VALUE. A bare NAME removes it.
	Env []string
	// Stdin reaches the child through an unlinked file.
	Stdin []byte
	// Stdout and Stderr get each line as it is printed, never at the same time.
	// Nil drops the lines.
	Stdout, Stderr func(line string)
	// Capture, if set, gets standard output byte for byte, in place of Stdout.
	Capture io.Writer
	// MaxLine is the length past which a line comes in pieces; zero is 64 KB.
	MaxLine int
	// Reserve is how much standard output can still be written once the disk has
	// filled; zero is enough for an error message.
	Reserve int64
	// TailLines is how many lines an ExitError has; zero is 10.
	TailLines int
	// Script marks a user's command rather than a tool with state. It is
	// interrupted as a terminal would, with its whole group, and after a
	// timeout it has seconds rather than minutes to end.
	Script bool
}

// ExitError reports a child that did not exit with status 0.
type ExitError struct {
	Name string
	// Code is the exit status, or -1 if a signal ended the child.
	Code   int
	Signal syscall.Signal
	// Tail is the last lines of standard error or, with none, of Stdout.
	Tail []string
}

func (e *ExitError) Error() string {
	text := fmt.Sprintf("%s exited with status %d", e.Name, e.Code)
	if e.Code < 0 {
		text = fmt.Sprintf("%s was ended by a signal (%s)", e.Name, e.Signal)
	}
	if len(e.Tail) > 0 {
		text += ": " + strings.Join(e.Tail, "\n")
	}
	return text
}

// Run runs a command to its end. When ctx ends the child gets one SIGINT and
// time to finish, and what it leaves running is ended. The error is an
// *ExitError if and only if the child started and failed.
func (r *Runner) Run(ctx context.Context, c Command) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	cmd, err := r.command(c)
	if err != nil {
		return err
	}
	out, err := r.openStreams(cmd, c)
	if err != nil {
		return fmt.Errorf("cannot make a file for the output of %s: %w", c.Argv[0], err)
	}
	defer out.close()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	exited, err := r.start(cmd, c)
	if err != nil {
		return err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = r.supervise(ctx, cmd.Process.Pid, c.Script, exited)
	}()
	copyErr := out.follow(done)
	if err != nil {
		return exitError(c, err, out.tail())
	}
	return copyErr
}

// Output runs a command and returns its standard output, of at most limit bytes.
func (r *Runner) Output(ctx context.Context, c Command, limit int) ([]byte, error) {
	buf := &boundedBuffer{limit: limit, name: c.Argv[0]}
	c.Capture = buf
	err := r.Run(ctx, c)
	return buf.data, err
}

// Attach runs a command on the user's own terminal, whose Ctrl-C reaches it
// directly. Only Argv, Dir and Env of c apply.
func (r *Runner) Attach(ctx context.Context, c Command, stdin io.Reader, stdout, stderr io.Writer) error {
	cmd, err := r.command(c)
	if err != nil {
		return err
	}
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.WaitDelay = time.Second // a daemon may keep a pipe open
	exited, err := r.start(cmd, c)
	if err != nil {
		return err
	}
	select {
	case err = <-exited:
	case <-ctx.Done():
		if !errors.Is(context.Cause(ctx), ErrInterrupted) || !inForeground() {
			_ = cmd.Process.Signal(syscall.SIGINT) // it may have ended just now
		}
		err = <-exited
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return exitError(c, err, nil)
	}
	return nil
}

func (r *Runner) command(c Command) (*exec.Cmd, error) {
	if len(c.Argv) == 0 || c.Argv[0] == "" {
		return nil, errors.New("the command is empty")
	}
	env := MergeEnv(r.Env, c.Env)
	if c.Dir != "" {
		env = MergeEnv(env, []string{"PWD=" + c.Dir})
	}
	path, err := LookPath(c.Argv[0], c.Dir, env)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: path, Args: c.Argv, Dir: c.Dir, Env: env}
	if r.Guard != nil {
		cmd.ExtraFiles = r.Guard.Inherit()
	}
	return cmd, nil
}

func (r *Runner) start(cmd *exec.Cmd, c Command) (<-chan error, error) {
	if err := cmd.Start(); err != nil {
		hint := ""
		if errors.Is(err, syscall.ENOEXEC) || errors.Is(err, syscall.ENOENT) {
			hint = "; a script needs a first line such as #!/bin/sh, and LF line ends"
		}
		return nil, fmt.Errorf("cannot start %s: %w%s", c.Argv[0], err, hint)
	}
	if r.Guard != nil {
		r.Guard.Started(cmd.Process.Pid, filepath.Base(c.Argv[0]))
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	return exited, nil
}

func exitError(c Command, err error, tail []string) error {
	e := &ExitError{Name: filepath.Base(c.Argv[0]), Code: -1, Tail: tail}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		e.Code = exit.ExitCode()
		if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			e.Signal = status.Signal()
		}
		return e
	}
	return fmt.Errorf("waiting for %s: %w", e.Name, err)
}

type boundedBuffer struct {
	data  []byte
	limit int
	name  string
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > b.limit {
		return 0, fmt.Errorf("%s printed more than %d MB", b.name, b.limit>>20)
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
