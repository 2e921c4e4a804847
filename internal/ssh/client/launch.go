package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// launchTimeout bounds the wait for a login shell or a become method.
const launchTimeout = 2 * time.Minute

// errNoPrompt is a become method that ended without asking for a password.
var errNoPrompt = errors.New("the method did not run the command")

// launch is a listener on the host, as the right user, that waits for a script.
// Until the script is sent nothing has happened there.
type launch struct {
	listener       listener
	pid            string
	stdin          io.WriteCloser
	stdout, stderr *stream
	// terminal and keyboard are the terminal's two sides, if there is one.
	terminal *stream
	keyboard io.Writer
	// merged means that the command writes to the terminal, which is then stdout.
	merged bool
	main   *session
	// sessions holds main and, under a terminal, the relay.
	sessions []*session
	stop     chan struct{}
}

func (l *launch) close() {
	close(l.stop)
	for _, s := range l.sessions {
		s.close()
	}
}

// wake asks a listener that was kept for reuse to announce itself again, so that a
// command is never sent into a connection that died while it was idle.
func (l *launch) wake(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, launchTimeout)
	defer cancel()
	if _, err := io.WriteString(l.stdin, l.listener.line(stay+"; "+announce)); err != nil {
		return err
	}
	return l.await(ctx, l.listener, nil)
}

// start launches a listener. With tty, the command's output goes to a terminal.
func (k *link) start(ctx context.Context, c conn, b *Become, tty bool) (*launch, error) {
	if b == nil {
		return startLaunch(ctx, c, nil, tty, tty)
	}
	_, known := k.needsTerminal.Load(*b)
	terminal := tty || known || b.wantsTerminal()
	l, err := startLaunch(ctx, c, b, terminal, tty)
	if terminal || !errors.Is(err, errNoPrompt) {
		return l, err
	}
	// sudo may insist on a terminal (requiretty). Its refusal can be in any language,
	// so the only way to tell is to try again with one.
	l, again := startLaunch(ctx, c, b, true, false)
	if again == nil {
		k.needsTerminal.Store(*b, true)
	} else if errors.Is(again, errNoTerminal) {
		return nil, err
	}
	return l, again
}

var errNoTerminal = errors.New("the host gives no terminal, or no named pipes in its temporary folder")

func startLaunch(ctx context.Context, c conn, b *Become, terminal, tty bool) (_ *launch, err error) {
	timedOut := transientf("the host did not start a shell in %s", launchTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, launchTimeout, timedOut)
	defer cancel()
	l := &launch{listener: newListener(), stop: make(chan struct{}), terminal: &stream{}}
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	if !terminal && b == nil {
		return l, l.open(ctx, c, l.listener, "", false)
	}
	next := Quote("/bin/sh", "-c", l.listener.script()) + " <&3 3<&-"
	if b != nil {
		next = b.commandLine(l.listener, terminal)
	}
	if terminal {
		err = l.openTerminal(ctx, c, next, tty)
	} else {
		err = l.open(ctx, c, newListener(), "exec "+next, false)
	}
	if err != nil {
		return nil, err
	}
	return l, l.await(ctx, l.listener, b)
}

// open starts a session with a listener, to which it sends script, if any, and
// makes the session's input and outputs the launch's.
func (l *launch) open(ctx context.Context, c conn, first listener, script string, terminal bool) error {
	s, err := c.start(ctx, request{command: first.command(), terminal: terminal})
	if err != nil {
		return err
	}
	l.sessions = append(l.sessions, s)
	if l.main == nil {
		l.main = s
	}
	l.stdin = s.stdin
	l.stdout = newStream(s.stdout, l.stop)
	l.stderr = newStream(s.stderr, l.stop)
	l.merged = terminal
	if terminal {
		l.stderr = &stream{}
	}
	if err := l.await(ctx, first, nil); err != nil {
		return err
	}
	if script != "" {
		// A failure to send shows as a session that ends.
		_, _ = io.WriteString(l.stdin, first.line(script))
	}
	return nil
}

// openTerminal runs next with a controlling terminal, but with its input, and
// unless tty its outputs, on named pipes that a second session relays. A
// terminal alone would merge the outputs, mangle binary data and limit lines.
func (l *launch) openTerminal(ctx context.Context, c conn, next string, tty bool) error {
	dir := `d=${TMPDIR:-/tmp}/.` + string(newListener())
	made := newListener()
	outputs := ` >"$d/o" 2>"$d/e"`
	relay := dir + `; exec 6<&0 3>"$d/i" 4<"$d/o" 5<"$d/e"; cat <&6 >&3 2>/dev/null & exec 3>&-; cat <&5 >&2 & p=$!; cat <&4; wait $p`
	if tty {
		outputs, relay = "", dir+`; cat >"$d/i"; exit`
	}
	// A terminal takes lines of limited length, so this script must stay short.
	// Its shell stays, because sshd stops reading a terminal that nothing has open.
	script := dir + `; stty -echo -onlcr && mkdir -m 700 "$d" || exit; trap 'rm -rf "$d"; exit' HUP TERM; ` +
		`mkfifo "$d/i" "$d/o" "$d/e" || { rm -rf "$d"; exit 1; }; corbel_n=` + string(made) + `; printf %s:0: ${corbel_n}O; ` +
		`exec 3<"$d/i"` + outputs + `; rm -rf "$d"; trap - HUP; ` + next + "; exit"
	if err := l.open(ctx, c, newListener(), script, true); err != nil {
		return err
	}
	if err := l.await(ctx, made, nil); err != nil {
		if isTransient(err) || ctx.Err() != nil {
			return err
		}
		return errNoTerminal
	}
	terminal, keyboard := l.stdout, l.stdin
	if err := l.open(ctx, c, newListener(), relay, false); err != nil {
		return err
	}
	l.keyboard = keyboard
	l.merged = tty
	if tty {
		l.stdout, l.stderr = terminal, &stream{}
	} else {
		l.terminal = terminal
	}
	return nil
}

// await reads until a listener has announced itself, dropping what came before,
// such as a login script's chatter. With b, it answers one password prompt.
func (l *launch) await(ctx context.Context, who listener, b *Become) error {
	outReady := false
	errReady := l.merged
	answered := false
	for {
		if _, pid, after, found := who.cut(l.stdout.seen, 'O'); found && !outReady {
			l.pid = pid
			l.stdout.seen = after
			outReady = true
		}
		if _, _, after, found := who.cut(l.stderr.seen, 'E'); found && !errReady {
			l.stderr.seen, errReady = after, true
		}
		if outReady && errReady {
			return nil
		}
		if l.stdout.chunks == nil && l.stderr.chunks == nil && l.terminal.chunks == nil {
			return l.failure(b, answered)
		}
		var asking *stream
		var asked <-chan time.Time
		if b != nil && !outReady && (l.merged || !errReady) {
			for _, s := range []*stream{l.stdout, l.stderr, l.terminal} {
				if quiet, ok := b.prompt(s.seen, who); ok && s.chunks != nil {
					asking, asked = s, time.After(quiet)
				}
			}
		}
		select {
		case chunk, open := <-l.stdout.chunks:
			l.stdout.keep(chunk, open)
		case chunk, open := <-l.stderr.chunks:
			l.stderr.keep(chunk, open)
		case chunk, open := <-l.terminal.chunks:
			l.terminal.keep(chunk, open)
		case <-asked:
			if b.Password == "" {
				return b.errorf("%s asks for a password, and none is set", b.method())
			}
			if answered {
				return b.errorf("the password is wrong")
			}
			// sudo -S reads its input; the others read the terminal.
			to := io.Writer(l.stdin)
			if b.method() != "sudo" && l.keyboard != nil {
				to = l.keyboard
			}
			_, _ = io.WriteString(to, b.Password+"\n")
			asking.seen, answered = nil, true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// failure explains a session that ended before its listener was heard.
func (l *launch) failure(b *Become, answered bool) error {
	said := oneLine(string(l.terminal.seen) + "\n" + string(l.stdout.seen) + "\n" + string(l.stderr.seen))
	said = strings.ReplaceAll(said, l.listener.script(), "...")
	if b != nil && b.Password != "" {
		said = strings.ReplaceAll(said, b.Password, "(password)")
	}
	status, known := l.main.wait()
	switch {
	case !known:
		return transientf("the connection was lost before the command started")
	case b == nil:
		return fmt.Errorf("the login did not start /bin/sh (exit status %d): %s", status, said)
	case answered:
		return b.errorf("the password is wrong, or the user is not allowed: %s", said)
	}
	return b.errorf("%w: %s", errNoPrompt, said)
}
