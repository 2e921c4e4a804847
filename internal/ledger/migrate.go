package ledger

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
)

// migrations holds the statements that lead to each version, from 1. One that
// has been released is never edited: add another.
var migrations = [][]string{{
	`CREATE TABLE corbel_version (version INTEGER NOT NULL)`,
	`INSERT INTO corbel_version VALUES (0)`,
	`CREATE TABLE corbel_keys (scope TEXT PRIMARY KEY, recipient TEXT NOT NULL, wrapped BLOB NOT NULL)`,
	`CREATE TABLE corbel_stacks (
		scope TEXT NOT NULL, id TEXT NOT NULL, address TEXT NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL,
		run TEXT NOT NULL, updated_ms BIGINT NOT NULL, head BLOB NOT NULL, outputs BLOB, stack BLOB,
		PRIMARY KEY (scope, id))`,
	`CREATE TABLE corbel_memories (scope TEXT NOT NULL, id TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (scope, id))`,
	`CREATE TABLE corbel_files (scope TEXT NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (scope, name))`,
	`CREATE TABLE corbel_stack_files (scope TEXT NOT NULL, id TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (scope, id, name))`,
	`CREATE INDEX corbel_stack_files_by_name ON corbel_stack_files (scope, name)`,
	`CREATE TABLE corbel_runs (
		id TEXT PRIMARY KEY, scope TEXT NOT NULL, command TEXT NOT NULL, actor TEXT NOT NULL,
		started_ms BIGINT NOT NULL, ended_ms BIGINT, summary BLOB)`,
	`CREATE INDEX corbel_runs_by_time ON corbel_runs (scope, started_ms)`,
	`CREATE TABLE corbel_events (run TEXT NOT NULL, first_seq BIGINT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (run, first_seq))`,
	`CREATE TABLE corbel_locks (scope TEXT NOT NULL, id TEXT NOT NULL, holder TEXT NOT NULL, PRIMARY KEY (scope, id))`,
}}

// Migrate brings a set of tables up to date. Its first step makes versionTable,
// with one row of one column, "version". BLOB stands for the type of bytes.
func (l *Ledger) Migrate(ctx context.Context, versionTable string, steps [][]string) error {
	version, err := l.version(ctx, l.db, versionTable)
	if err != nil || version == len(steps) {
		return l.fail(err)
	}
	return l.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if err := l.backend.exclusive(ctx, tx); err != nil {
			return err
		}
		version, err = l.version(ctx, tx, versionTable)
		if err != nil {
			return err
		}
		if version < 0 {
			return errDamaged
		}
		if version > len(steps) {
			return fmt.Errorf("the database has version %d, and this corbel knows up to %d; upgrade corbel",
				version, len(steps))
		}
		for _, step := range steps[version:] {
			for _, statement := range step {
				statement = strings.ReplaceAll(statement, "BLOB", l.backend.blobType())
				if _, err := tx.ExecContext(ctx, statement); err != nil {
					return err
				}
			}
		}
		_, err := tx.ExecContext(ctx, `UPDATE `+versionTable+` SET version = `+strconv.Itoa(len(steps)))
		return err
	})
}

// Version returns the version of the set of tables that versionTable belongs to, or 0 if they are not there.
func (l *Ledger) Version(ctx context.Context, versionTable string) (int, error) {
	version, err := l.version(ctx, l.db, versionTable)
	return version, l.fail(err)
}

// version is 0 for a new database.
func (l *Ledger) version(ctx context.Context, db querier, table string) (version int, err error) {
	var exists bool
	if err := db.QueryRowContext(ctx, l.backend.tableExists(), table).Scan(&exists); err != nil || !exists {
		return 0, err
	}
	err = db.QueryRowContext(ctx, `SELECT version FROM `+table).Scan(&version)
	return version, err
}
