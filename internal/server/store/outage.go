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
)

// Transient reports whether an error is that of a database that is away, busy or full.
func Transient(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		const standby, idleTooLong, lockedTooLong = "25006", "25P03", "55P03"
		return slices.Contains([]string{"08", "40", "53", "57"}, refusal.Code[:2]) || slices.Contains([]string{standby, idleTooLong, lockedTooLong}, refusal.Code)
	} else if refusal, ok := errors.AsType[*sqlite.Error](err); ok {
		return slices.Contains([]int{sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL}, refusal.Code()&0xff)
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, network := errors.AsType[*net.OpError](err)
	return connecting || network || pgconn.SafeToRetry(err) || pgconn.Timeout(err) ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}

// Persist calls f until it does not fail for want of the database, or ctx ends.
// f must be safe to repeat, since a commit may take effect and go unanswered.
func Persist(ctx context.Context, f func() error) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := f()
		if err == nil || !Transient(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
