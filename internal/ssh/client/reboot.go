package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/clock"
)

const (
	defaultReboot = `PATH=$PATH:/sbin:/usr/sbin; if command -v shutdown >/dev/null && [ "$(uname)" != SunOS ]; then shutdown -r now; else reboot; fi`
	defaultBootID = `PATH=$PATH:/sbin:/usr/sbin; cat /proc/sys/kernel/random/boot_id 2>/dev/null || sysctl -n kern.boottime 2>/dev/null || who -b`
)

// Reboot says how to restart a host.
type Reboot struct {
	// Command starts the reboot; by default shutdown -r now, or reboot.
	Command string
	// BootID is a command whose output differs at each boot; by default it
	// prints the kernel's boot id or boot time.
	BootID string
	Become *Become
	// Timeout is how long the host may take to come back; by default ten minutes.
	Timeout time.Duration
	// OnStart is as Command.OnStart, and is given the boot id.
	OnStart func(bootID string) error
}

// BootID returns what identifies the host's current boot.
func (c *Client) BootID(ctx context.Context, r Reboot) (string, error) {
	var id string
	err := c.use(ctx, func(conn conn) (err error) {
		id, err = c.link.bootID(ctx, conn, r)
		return err
	})
	return id, c.named(err)
}

func (k *link) bootID(ctx context.Context, c conn, r Reboot) (string, error) {
	var out bytes.Buffer
	err := k.succeed(ctx, c, Command{Shell: cmp.Or(r.BootID, defaultBootID), Stdout: &out})
	id := strings.TrimSpace(out.String())
	if err == nil && id == "" {
		err = errors.New("the command printed nothing")
	}
	if err != nil {
		return "", fmt.Errorf("reading the boot id: %w", err)
	}
	return id, nil
}

// Reboot restarts the host, once, and waits until it has a new boot id. If it
// does not see one, the error wraps ErrUnknown.
func (c *Client) Reboot(ctx context.Context, r Reboot) error {
	before, err := c.BootID(ctx, r)
	if err != nil {
		return err
	}
	limit := cmp.Or(r.Timeout, 10*time.Minute)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w after %s", ErrTimeout, limit))
	defer cancel()
	var said tail
	started := false
	status, err := c.Run(ctx, Command{
		Shell:  cmp.Or(r.Command, defaultReboot),
		Become: r.Become,
		Stdout: &said,
		Stderr: &said,
		OnStart: func(Process) (err error) {
			if r.OnStart != nil {
				err = r.OnStart(before)
			}
			started = err == nil
			return err
		},
	})
	// The shutdown itself may cut the connection, or end the command by a signal.
	if !started {
		return err
	}
	if err == nil && status != 0 && status < 128 {
		return c.named(fmt.Errorf("the reboot command exited with status %d: %s", status, oneLine(said.String())))
	}
	notRestarted := errors.New("the host has not restarted")
	last := notRestarted
	for n := 0; clock.Sleep(ctx, backoff(min(n/2, 3))) == nil; n++ {
		conn, err := c.link.connect(ctx)
		var id string
		if err == nil && !conn.alive(ctx) {
			c.link.drop(conn)
			continue
		}
		if err == nil {
			id, err = c.link.bootID(ctx, conn, r)
		}
		switch {
		case err == nil && id != before:
			return nil
		case errors.Is(err, ErrHostKey):
			return c.named(fmt.Errorf("after the reboot: %w; %w", err, ErrUnknown))
		case ctx.Err() == nil:
			last = cmp.Or(err, notRestarted)
		}
	}
	return c.named(fmt.Errorf("waiting for the reboot: %w (%s): %w", context.Cause(ctx), last.Error(), ErrUnknown))
}
