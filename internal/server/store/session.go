package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"iter"
	"time"
)

// session is a series of statements. After the first error the rest do nothing
// and find nothing, and that error is the session's.
type session struct {
	*Store
	ctx context.Context
	// tx is nil if each statement stands alone.
	tx *sql.Tx
	// readOnly is true in a snapshot.
	readOnly bool
	err      error
	// raised are the signals to give once the transaction has committed.
	raised []signal
}

type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func (c *session) querier() querier {
	if c.tx != nil {
		return c.tx
	}
	return c.db
}

// read runs f with no transaction. An error of the database wins over f's own,
// which may only follow from it.
func (s *Store) read(ctx context.Context, f func(*session) error) error {
	c := &session{Store: s, ctx: ctx}
	return c.outcome(f(c))
}

// snapshot is read for statements that must all see one moment: a digest must not
// be shown with stacks that it does not name.
func (s *Store) snapshot(ctx context.Context, f func(*session) error) error {
	options := &sql.TxOptions{ReadOnly: true}
	if s.postgres != nil {
		options.Isolation = sql.LevelRepeatableRead
	}
	tx, err := s.db.BeginTx(ctx, options)
	if err != nil {
		return s.ledger.Explain(err)
	}
	defer func() { _ = tx.Rollback() }() // there is nothing to lose
	c := &session{Store: s, ctx: ctx, tx: tx, readOnly: true}
	return c.outcome(f(c))
}

// write runs f in a transaction, which is durable when it returns. Rows are locked
// in one order: deployment, run, turn.
func (s *Store) write(ctx context.Context, f func(*session) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return s.ledger.Explain(err)
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after a commit
	c := &session{Store: s, ctx: ctx, tx: tx}
	if err := c.outcome(f(c)); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return s.ledger.Explain(err)
	}
	for _, raised := range c.raised {
		s.signals.raise(raised)
	}
	return nil
}

func (c *session) outcome(err error) error {
	if c.err != nil {
		return c.ledger.Explain(c.err)
	}
	return err
}

func (c *session) check(err error) {
	if c.err == nil {
		c.err = err
	}
}

// exec returns how many rows were changed.
func (c *session) exec(query string, args ...any) int64 {
	if c.err != nil {
		return 0
	}
	result, err := c.querier().ExecContext(c.ctx, query, args...)
	if err != nil {
		c.check(err)
		return 0
	}
	n, _ := result.RowsAffected() // both drivers know
	return n
}

// rows yields, for each row, the function that scans it. No other statement may
// run inside the loop.
func (c *session) rows(query string, args ...any) iter.Seq[func(into ...any)] {
	return func(yield func(func(...any)) bool) {
		if c.err != nil {
			return
		}
		rows, err := c.querier().QueryContext(c.ctx, query, args...)
		if err != nil {
			c.check(err)
			return
		}
		scan := func(into ...any) { c.check(rows.Scan(into...)) }
		for c.err == nil && rows.Next() {
			if !yield(scan) {
				break
			}
		}
		c.check(errors.Join(rows.Close(), rows.Err()))
	}
}

// row returns the function that scans a query's first row, and says if there was one.
func (c *session) row(query string, args ...any) func(into ...any) bool {
	return func(into ...any) (found bool) {
		for scan := range c.rows(query, args...) {
			scan(into...)
			found = true
			break
		}
		return found && c.err == nil
	}
}

// texts returns the one column of a query.
func (c *session) texts(query string, args ...any) (all []string) {
	for scan := range c.rows(query, args...) {
		var text string
		scan(&text)
		all = append(all, text)
	}
	return all
}

// exists reports whether a query of one column finds a row.
func (c *session) exists(query string, args ...any) bool {
	return c.row(query, args...)(new(string))
}

// forUpdate locks the rows of a SELECT. In SQLite a transaction has them all.
func (c *session) forUpdate() string {
	if c.postgres == nil || c.tx == nil || c.readOnly {
		return ""
	}
	return " FOR UPDATE"
}

// now is the database's time in milliseconds, which machines need not agree with.
func (s *Store) now() string {
	if s.postgres == nil {
		return `CAST(unixepoch('subsec') * 1000 AS BIGINT)`
	}
	return `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`
}

// seal encrypts a value as JSON. The result opens only under the same label.
func (c *session) seal(label string, v any) []byte {
	data, err := json.Marshal(v)
	c.check(err)
	return c.ledger.Seal(label, data)
}

// open undoes seal. For a NULL it leaves into as it is.
func (c *session) open(label string, sealed []byte, into any) {
	if sealed == nil || c.err != nil {
		return
	}
	data, err := c.ledger.Open(label, sealed)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	c.check(err)
}

// timeOf takes 0 for no time.
func timeOf(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
