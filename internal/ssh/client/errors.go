package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

// What errors of this package wrap, for errors.Is.
var (
	// ErrUnknown is a command that may have started and whose end was not seen.
	ErrUnknown = errors.New("the command may have started, and its outcome is unknown")
	// ErrHostKey is an unknown, changed or revoked host key.
	ErrHostKey = errors.New("host key refused")
	// ErrAuth is a login that the host refused.
	ErrAuth = errors.New("login refused")
	// ErrBecome is a failure to become another user.
	ErrBecome = errors.New("become failed")
	// ErrTimeout is a command that was ended for taking too long.
	ErrTimeout = errors.New("timed out")
)

// transient marks a failure that changed nothing on the host and may go away, so that it can be retried.
type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

func isTransient(err error) bool { return errors.As(err, new(transient)) }

func transientf(format string, args ...any) error { return transient{fmt.Errorf(format, args...)} }

// The causes that both transports name alike.
const (
	causeRefused  = "connection refused: nothing listens on that port, or the host is still booting"
	causeTimeout  = "timed out: the host is down, or a firewall drops the connection"
	causeNoRoute  = "no route to the host"
	causeNoName   = "the name does not resolve"
	causeHangUp   = "the connection was closed before the login: sshd may be starting, or over its MaxStartups"
	bannerBooting = "System is booting up"
)

// networkError puts the likely cause in place of the system's wording.
func networkError(err error) error {
	var dns *net.DNSError
	switch {
	case errors.As(err, &dns):
		return transientf("%s: %s", causeNoName, dns.Err)
	case errors.Is(err, syscall.ECONNREFUSED):
		return transientf(causeRefused)
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded),
		errors.Is(err, syscall.ETIMEDOUT):
		return transientf(causeTimeout)
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return transientf(causeNoRoute)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return transientf(causeHangUp)
	}
	return transient{err}
}
