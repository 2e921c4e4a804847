package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Command is one of Shell, Argv and Script, and how to run it.
type Command struct {
	// Shell is a command line for sh.
	Shell string
	// Argv is a program and its arguments, which no shell interprets.
	Argv []string
	// Script is a file's text, run by the interpreter on its #! line, else by sh.
	Script string

	Env map[string]string
	// Stdin is read only once the command has been sent.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// TTY gives the command a terminal, to which both its outputs go.
	TTY    bool
	Become *Become
	// Timeout, if not zero, ends the command with ErrTimeout.
	Timeout time.Duration
	// Shared lets the command use the session of the client's last Shared command,
	// which saves a login shell, a become and two round trips. What an earlier one
	// left in the background may then write to this one's outputs, so they should
	// only be shown. A command with a Script, Stdin or TTY never shares.
	Shared bool
	// OnStart is called at most once, at the last moment before the command may
	// start. If it fails, the command does not.
	OnStart func(Process) error
}

var envName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Validate reports the first fault that needs no connection to be found.
func (c Command) Validate() error {
	text := c.Shell + c.Script + strings.Join(c.Argv, "")
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		if !envName.MatchString(name) {
			return fmt.Errorf("%q cannot be the name of an environment variable", name)
		}
		text += c.Env[name]
	}
	if strings.Contains(text, "\x00") {
		return errors.New("a command, script or environment variable cannot hold a NUL byte: pass such data in stdin or an upload")
	}
	if c.Become != nil {
		return c.Become.Validate()
	}
	return nil
}

func (c Command) shares() bool { return c.Shared && c.Script == "" && c.Stdin == nil && !c.TTY }

// script returns the text for the listener: the command, then the end marks.
// The marks tell the command's own status from ssh's, and let a step end while
// a daemon that it started still holds its outputs.
func (c Command) script(token string) string {
	var s strings.Builder
	run := "exec /bin/sh -c " + Quote(c.Shell)
	switch {
	case c.Script != "":
		interpreter := []string{"/bin/sh"}
		first, ok := strings.CutPrefix(strings.SplitN(c.Script, "\n", 2)[0], "#!")
		if ok && strings.TrimSpace(first) != "" {
			interpreter = strings.Fields(first)
		}
		// It is given to its interpreter because /tmp may be mounted noexec.
		fmt.Fprintf(&s, `corbel_d=${TMPDIR:-/tmp}/.%s; trap 'rm -rf "$corbel_d"' EXIT; `, newListener())
		fmt.Fprintf(&s, `mkdir -m 700 "$corbel_d" && printf %%s %s >"$corbel_d/script" && `, Quote(c.Script))
		run = "exec " + Quote(interpreter...) + ` "$corbel_d/script"`
	case len(c.Argv) > 0 && strings.HasPrefix(c.Argv[0], "-"):
		// Shells disagree on whether exec takes options.
		run = fmt.Sprintf(`exec "$(command -v -- %s || echo ./%[1]s)" %s`, Quote(c.Argv[0]), Quote(c.Argv[1:]...))
		if strings.Contains(c.Argv[0], "/") {
			run = "exec ./" + Quote(c.Argv...)
		}
	case len(c.Argv) > 0:
		run = "exec " + Quote(c.Argv...)
	}
	status := "$corbel_s"
	if c.shares() {
		// In a session of its own, a command can be stopped without what earlier
		// ones left running. Where there is no setsid, the listener does not stay.
		fmt.Fprintf(&s, `[ "$corbel_x" ] || corbel_x=$(command -v setsid); corbel_m=0; [ -z "$corbel_x" ] || { %s; corbel_m=%d; }; `, stay, stayed)
		run = `exec ${corbel_x:+"$corbel_x"}` + strings.TrimPrefix(run, "exec") + " </dev/null"
		status = "$((corbel_s+corbel_m))"
	}
	s.WriteString("(")
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		fmt.Fprintf(&s, "export %s=%s; ", name, Quote(c.Env[name]))
	}
	if c.TTY && c.Stdin == nil {
		run += " <&1"
	}
	fmt.Fprintf(&s, "%s); corbel_s=$?; ", run)
	if !c.TTY {
		fmt.Fprintf(&s, `printf '\036%s%%03d' %s >&2; `, token, status)
	}
	fmt.Fprintf(&s, `printf '\036%s%%03d' %s`, token, status)
	// The listener outlives a TERM to its group, to report how the command took it.
	return "trap corbel_then=exit TERM; " + s.String()
}

// Run runs a command and returns its exit status. Failures before it starts are
// retried. Once it may have started, an error wraps ErrUnknown unless the
// command is known to have been ended, by its timeout or by ctx.
func (c *Client) Run(ctx context.Context, cmd Command) (int, error) {
	if err := cmd.Validate(); err != nil {
		return 0, c.named(err)
	}
	var status int
	err := c.use(ctx, func(conn conn) (err error) {
		status, err = c.run(ctx, conn, cmd)
		return err
	})
	return status, c.named(err)
}

// Query runs a command that changes nothing, and so is repeated if the
// connection is lost. It calls command for each attempt, for a fresh input and
// outputs.
func (c *Client) Query(ctx context.Context, command func() Command) (int, error) {
	var status int
	err := c.use(ctx, func(conn conn) (err error) {
		cmd := command()
		if err := cmd.Validate(); err != nil {
			return err
		}
		status, err = c.run(ctx, conn, cmd)
		return repeatable(ctx, err)
	})
	return status, c.named(err)
}

// use retries an attempt while holding a share of the connection's sessions.
func (c *Client) use(ctx context.Context, attempt func(conn) error) error {
	if err := c.link.commands.enter(ctx); err != nil {
		return err
	}
	defer c.link.commands.leave()
	return c.retry(ctx, time.Time{}, func(conn conn) error {
		err := attempt(conn)
		if isTransient(err) {
			c.Release() // the host may allow no session beside the spare one
		}
		return err
	})
}

// repeatable replaces ErrUnknown with the failure behind it. It is for a command
// that is safe to repeat, where it does not matter whether the command started.
func repeatable(ctx context.Context, err error) error {
	switch {
	case !errors.Is(err, ErrUnknown):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, ErrTimeout):
		return ErrTimeout
	}
	return transientf("the connection was lost")
}

// lingerTime is how long output is awaited after a command's end, from what it
// left running.
const lingerTime = 500 * time.Millisecond

// spare is a listener that has finished a Shared command, and is kept for the next.
type spare struct {
	launch *launch
	conn   conn
	become *Become
}

// Release ends the session that Shared commands use. The client can be used again.
func (c *Client) Release() { c.keep(nil) }

func (c *Client) keep(s *spare) {
	if old := c.spare.Swap(s); old != nil {
		old.launch.close()
	}
}

// listener returns the spare listener if it suits and still answers, else a new one.
func (c *Client) listener(ctx context.Context, conn conn, cmd Command) (*launch, error) {
	if cmd.shares() {
		if s := c.spare.Swap(nil); s != nil {
			if s.conn == conn && reflect.DeepEqual(s.become, cmd.Become) && s.launch.wake(ctx) == nil {
				return s.launch, nil
			}
			s.launch.close()
		}
	}
	return c.link.start(ctx, conn, cmd.Become, cmd.TTY)
}

func (c *Client) run(ctx context.Context, conn conn, cmd Command) (int, error) {
	l, err := c.listener(ctx, conn, cmd)
	if err != nil {
		return 0, err
	}
	status, err := c.link.send(ctx, conn, l, cmd)
	if err == nil && status >= stayed {
		c.keep(&spare{l, conn, cmd.Become})
		return status - stayed, nil
	}
	l.close()
	return status, err
}

// send gives a command to a listener, and passes on its output until it ends.
func (k *link) send(ctx context.Context, c conn, l *launch, cmd Command) (int, error) {
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if cmd.OnStart != nil {
		if err := cmd.OnStart(Process{l.pid, string(l.listener)}); err != nil {
			return 0, err
		}
	}
	if cmd.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, cmd.Timeout, fmt.Errorf("%w after %s", ErrTimeout, cmd.Timeout))
		defer cancel()
	}
	token := rand.Text()
	go func() {
		if !cmd.shares() {
			defer l.stdin.Close()
		}
		_, err := io.WriteString(l.stdin, l.listener.line(cmd.script(token)))
		if err == nil && cmd.Stdin != nil {
			_, _ = io.Copy(l.stdin, cmd.Stdin) // a command need not read all its input
		}
	}()
	stdout := &endFilter{token: []byte("\036" + token), out: cmd.Stdout}
	stderr := &endFilter{token: stdout.token, out: cmd.Stderr, ended: l.merged}
	stdout.write(l.stdout.seen)
	stderr.write(l.stderr.seen)
	l.stdout.seen, l.stderr.seen = nil, nil

	var linger <-chan time.Time
	var stopped chan error
	var stopping bool
	cancelled := ctx.Done()
	for l.stdout.chunks != nil || l.stderr.chunks != nil {
		if stdout.status >= stayed && stderr.ended {
			break
		}
		if linger == nil && stdout.ended && stderr.ended {
			linger, cancelled = time.After(lingerTime), nil
		}
		select {
		case chunk, open := <-l.stdout.chunks:
			stdout.write(chunk)
			if !open {
				l.stdout.chunks = nil
			}
		case chunk, open := <-l.stderr.chunks:
			stderr.write(chunk)
			if !open {
				l.stderr.chunks = nil
			}
		case chunk, open := <-l.terminal.chunks:
			l.terminal.keep(chunk, open)
		case <-linger:
			l.stdout.chunks, l.stderr.chunks = nil, nil
		case <-cancelled:
			cancelled = nil
			stopping = true
			stopped = make(chan error, 1)
			go func(result chan<- error) { result <- k.stop(context.WithoutCancel(ctx), c, cmd.Become, l.pid) }(stopped)
		case err := <-stopped:
			if err != nil || stdout.ended {
				return 0, stopResult(ctx, err, stdout)
			}
			// Its end mark may still be on the way.
			stopped, linger = nil, time.After(lingerTime)
		}
	}
	if stopped != nil {
		return 0, stopResult(ctx, <-stopped, stdout)
	}
	if stopping {
		return 0, stopResult(ctx, nil, stdout)
	}
	stdout.pass(stdout.held)
	stderr.pass(stderr.held)
	if stdout.ended {
		return stdout.status, cmp.Or(stdout.err, stderr.err)
	}
	// Without its mark, the listener was killed or the connection was lost. The
	// former says nothing of the command, which may still be running.
	if _, known := l.main.wait(); known {
		return 0, fmt.Errorf("the command's shell on the host was killed: %w", ErrUnknown)
	}
	return 0, fmt.Errorf("the connection was lost: %w", ErrUnknown)
}
