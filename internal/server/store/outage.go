package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/corbel-iac/corbel/internal/clock"
)

// Transient reports whether an error is that of a database that is away, busy or full.
func Transient(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return slices.Contains(transientClasses, refusal.Code[:2]) || slices.Contains(transientCodes, refusal.Code)
	}
	if refusal, ok := errors.AsType[*sqlite.Error](err); ok {
		code := refusal.Code() & 0xff
		return code == sqlite3.SQLITE_BUSY || code == sqlite3.SQLITE_FULL
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, network := errors.AsType[*net.OpError](err)
	closed := slices.ContainsFunc(closedErrors, func(target error) bool { return errors.Is(err, target) })
	return connecting || network || closed || pgconn.SafeToRetry(err) || pgconn.Timeout(err)
}

var (
	// These are PostgreSQL's classes for a lost connection, a rollback, a want of
	// resources, and a shutdown.
	transientClasses = []string{"08", "40", "53", "57"}
	// These are its codes for a standby, a transaction left idle, and a lock that timed out.
	transientCodes = []string{"25006", "25P03", "55P03"}
	closedErrors   = []error{driver.ErrBadConn, pgconn.ErrConnClosed, io.ErrUnexpectedEOF, io.EOF}
)

// Persist calls f until it does not fail for want of the database, or ctx ends.
// f must be safe to repeat, since a commit may take effect and go unanswered.
func Persist(ctx context.Context, f func() error) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := f()
		if err == nil || !Transient(err) {
			return err
		}
		if clock.Sleep(ctx, pause) != nil {
			return err
		}
	}
}
