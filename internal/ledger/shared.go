package ledger

import (
	"context"
	"database/sql"
)

// A server keeps tables of its own in the ledger's database, under the same data
// key, and gives each deployment a scope.

// ServerScope is that of a server's data key. No project has it, since a project's
// name has no colon.
const ServerScope = "server:"

// DB returns the database.
func (l *Ledger) DB() *sql.DB { return l.db }

// Explain names the database in one of its errors, and adds the remedy.
func (l *Ledger) Explain(err error) error { return l.fail(err) }

// Seal encrypts a value such that it opens only for the same place.
func (l *Ledger) Seal(place string, plain []byte) []byte { return l.box.seal(place, plain) }

// Open decrypts what Seal returned.
func (l *Ledger) Open(place string, sealed []byte) ([]byte, error) { return l.box.open(place, sealed) }

// Derive returns 40 hex digits that are always the same for a purpose, and that
// cannot be had without the key.
func (l *Ledger) Derive(purpose string) string { return l.box.name("derived\x00" + purpose) }

// Scoped returns the ledger of another scope, which must not be closed. fence, if
// set, comes first in each of its writes, and may refuse it.
func (l *Ledger) Scoped(scope string, fence func(context.Context, *sql.Tx) error) *Ledger {
	return &Ledger{db: l.db, backend: l.backend, scope: scope, box: l.box, fence: fence}
}

// Count returns how many records there are, as part of a transaction.
func (l *Ledger) Count(ctx context.Context, tx *sql.Tx) (n int, err error) {
	err = tx.QueryRowContext(ctx, `SELECT count(*) FROM corbel_stacks WHERE scope = $1`, l.scope).Scan(&n)
	return n, err
}

// Has reports whether an id has a record, as part of a transaction.
func (l *Ledger) Has(ctx context.Context, tx *sql.Tx, id string) (has bool, err error) {
	const query = `SELECT count(*) > 0 FROM corbel_stacks WHERE scope = $1 AND id = $2`
	err = tx.QueryRowContext(ctx, query, l.scope, id).Scan(&has)
	return has, err
}

// Clear drops every record, memory and snapshot, as part of a transaction.
func (l *Ledger) Clear(ctx context.Context, tx *sql.Tx) error {
	tables := []string{"corbel_stacks", "corbel_memories", "corbel_files", "corbel_stack_files", "corbel_locks"}
	for _, table := range tables {
		if _, err := tx.ExecContext(ctx, `DELETE FROM `+table+` WHERE scope = $1`, l.scope); err != nil {
			return err
		}
	}
	return nil
}
