package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/corbel-iac/corbel/internal/clock"
)

// stopTimeout bounds the attempt to end a command.
const stopTimeout = 30 * time.Second

// stopResult is the result of a command that was asked to stop. One that
// succeeded all the same may have finished its work, or may have handled the
// signal and left early: it can neither count as done nor be run again unasked.
func stopResult(ctx context.Context, failure error, end *endFilter) error {
	switch {
	case failure != nil && !end.ended:
		return fmt.Errorf("%w, and stopping it failed (%s): %w", context.Cause(ctx), failure.Error(), ErrUnknown)
	case end.ended && end.status%stayed == 0:
		return fmt.Errorf("%w, but it exited with status 0 and may have finished: %w", context.Cause(ctx), ErrUnknown)
	}
	return context.Cause(ctx)
}

// tableFunction defines table, which prints each process's id, parent, group and
// state. It reads /proc where it can, because small systems have no ps.
const tableFunction = `
table() {
	if [ -r /proc/self/stat ]; then
		for f in /proc/[0-9]*/stat; do
			read -r line <"$f" || continue
			set -- ${line##*) }
			echo "${line%% *} $2 $3 $1"
		done 2>/dev/null
	else
		ps -A -o pid= -o ppid= -o pgid= -o state= || ps -A -o pid= -o ppid= -o pgid= -o s=
	fi
}
`

// stopScript ends the process groups of process $1 and of its descendants: by
// TERM, and by KILL five seconds later.
const stopScript = tableFunction + `
all=$(table) family=" $1 " groups=" " before=
[ -n "$all" ] || exit 1
while [ "$family$groups" != "$before" ]; do
	before=$family$groups
	while read -r pid parent group state; do
		case $family in *" $pid "*) ;; *" $parent "*) family="$family$pid " ;; *) continue ;; esac
		case $groups in *" $group "*) ;; *) [ "$group" -gt 1 ] && groups="$groups$group " ;; esac
	done <<END
$all
END
done
signal() { for group in $groups; do kill -"$1" -"$group" 2>/dev/null; done; }
running() {
	table | while read -r pid parent group state; do
		case $state in Z*) continue ;; esac
		case $groups in *" $group "*) echo "$pid" ;; esac
	done
}
signal TERM
for pause in 0 1 1 1 1 1 KILL 1; do
	if [ $pause = KILL ]; then signal KILL; else sleep $pause; fi
	[ -n "$(running)" ] || exit 0
done
exit 1
`

// stop ends a listener's command from a second session, as the same user.
// Closing the channel would not: sshd leaves a command without a terminal running.
func (k *link) stop(ctx context.Context, c conn, b *Become, pid string) error {
	if n, err := strconv.Atoi(pid); err != nil || n <= 1 {
		return fmt.Errorf("the host gave %q as its process id", pid)
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	l, err := k.start(ctx, c, b, false)
	// Other commands on this connection may be using up its sessions.
	for isTransient(err) && !isDone(c) && clock.Sleep(ctx, backoff(0)) == nil {
		l, err = k.start(ctx, c, b, false)
	}
	if err != nil {
		return err
	}
	defer l.close()
	token := rand.Text()
	result := &endFilter{token: []byte("\036" + token)}
	cmd := Command{Argv: []string{"/bin/sh", "-c", stopScript, "sh", pid}}
	if _, err := io.WriteString(l.stdin, l.listener.line(cmd.script(token))); err != nil {
		return err
	}
	for !result.ended {
		select {
		case chunk, open := <-l.stdout.chunks:
			result.write(chunk)
			if !open {
				return errors.New("the connection was lost")
			}
		case <-ctx.Done():
			return errors.New("the host does not answer")
		}
	}
	if result.status != 0 {
		return errors.New("some of its processes are still running")
	}
	return nil
}

// Process identifies a command on its host, even to a later connection.
type Process struct {
	PID string `json:"pid"`
	// Mark is in the command line of that process, and of no later one with its id.
	Mark string `json:"mark"`
}

// Running reports whether a command whose connection was lost is still running.
func (c *Client) Running(ctx context.Context, p Process, b *Become) (bool, error) {
	const script = tableFunction + `case $(cat "/proc/$1/cmdline" || ps -ww -o args= -p "$1") in *"$2"*) ;; *) exit 1 ;; esac
table | { while read -r pid parent rest; do [ "$parent" != "$1" ] || exit 0; done; exit 1; }`
	status, err := c.Query(ctx, func() Command {
		return Command{Argv: []string{"/bin/sh", "-c", script, "sh", p.PID, p.Mark}, Become: b}
	})
	return status == 0 && err == nil, err
}
