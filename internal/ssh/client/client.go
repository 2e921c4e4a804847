package client

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/corbel-iac/corbel/internal/clock"
)

// Client is one host of a Pool. Its errors begin with the host's name, user,
// address and port.
type Client struct {
	// OnRetry, if set, is told of each failure that will be tried again.
	OnRetry func(err error, wait time.Duration)

	name    string
	retries int
	boot    time.Duration
	link    *link
	spare   atomic.Pointer[spare]
}

// Client returns a host's client. It connects when first used.
func (p *Pool) Client(h Host) *Client {
	return &Client{name: cmp.Or(h.Name, h.Address), retries: h.Retries, boot: h.BootTimeout, link: p.link(h)}
}

// Connect makes sure that there is a working connection, and returns the host's key.
func (c *Client) Connect(ctx context.Context) (HostKey, error) {
	// The machine may have been replaced since the connection was last used.
	if old := c.link.current(); old != nil && !old.alive(ctx) {
		c.link.drop(old)
	}
	var key HostKey
	err := c.retry(ctx, time.Now().Add(c.boot), func(conn conn) error {
		key = conn.hostKey()
		return nil
	})
	return key, c.named(err)
}

func (c *Client) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s (%s): %w", c.name, c.link.where(), err)
}

// retry connects and calls attempt until the failure is not transient, or the
// retries are used up and the time until has passed.
func (c *Client) retry(ctx context.Context, until time.Time, attempt func(conn) error) error {
	for n := 0; ; n++ {
		conn, err := c.link.connect(ctx)
		if err == nil {
			err = attempt(conn)
		}
		if !isTransient(err) {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if n >= c.retries && !time.Now().Before(until) {
			if n > 0 {
				return fmt.Errorf("%w (tried %d times)", err, n+1)
			}
			return err
		}
		wait := backoff(n)
		if c.OnRetry != nil {
			c.OnRetry(err, wait)
		}
		if err := clock.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// backoff doubles from half a second up to eight, less up to half at random.
func backoff(n int) time.Duration {
	limit := 500 * time.Millisecond << min(n, 4)
	return limit - rand.N(limit/2)
}
