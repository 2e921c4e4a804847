package client

import (
	"context"
	"io"
	"time"
)

// conn is a logged-in connection, of either transport.
type conn interface {
	// start opens a session.
	start(ctx context.Context, r request) (*session, error)
	// alive asks whether the connection still works.
	alive(ctx context.Context) bool
	// done is closed when the connection has ended.
	done() <-chan struct{}
	hostKey() HostKey
	close()
}

// request is a command line for the login shell, or a subsystem's name.
type request struct {
	command   string
	subsystem bool
	terminal  bool
}

// session is one command's channel.
type session struct {
	stdin          io.WriteCloser
	stdout, stderr io.Reader
	// wait is called once both outputs have ended. It reports false if the host
	// gave no exit status.
	wait func() (status int, known bool)
	// close frees the session, and does not wait for the host.
	close func()
}

// route is a host with its configuration resolved.
type route struct {
	host   Host
	config config
	// via is the connection to the last bastion, or nil.
	via  conn
	keys *keyCache
}

func (r route) connectTimeout() time.Duration {
	if r.host.ConnectTimeout > 0 {
		return r.host.ConnectTimeout
	}
	return time.Duration(r.config.number("connecttimeout", 30)) * time.Second
}

// keepalive returns how often, in seconds, the host is asked for a sign of
// life, and how many it may miss.
func (r route) keepalive() (interval, count int) {
	return r.config.number("serveraliveinterval", 15), r.config.number("serveralivecountmax", 3)
}

func isDone(c conn) bool {
	select {
	case <-c.done():
		return true
	default:
		return false
	}
}
