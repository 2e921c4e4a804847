// Package store is a server's database: deployments, runs and their turns, events,
// tokens and the audit log, in SQLite or PostgreSQL beside the ledger. A run moves
// on in the transaction that ends each of its turns, so no process owns it, and
// any may die. It starts no tool, and reads no configuration.
package store

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/lock"
	"github.com/corbel-iac/corbel/internal/secret"
)

// Store is safe for concurrent use, by any number of processes on PostgreSQL.
type Store struct {
	book   *ledger.Ledger
	db     *sql.DB
	log    *slog.Logger
	driver riverdriver.Driver[*sql.Tx]
	queue  *river.Client[*sql.Tx]
	// postgres is nil on SQLite.
	postgres *postgres
	signals  signals
	feeds    feeds
	// unclaimed is Watch's own: since when each job has been out of the queue with
	// its turn not taken.
	unclaimed map[int64]time.Time

	// lifetime ends when the store is closed.
	lifetime context.Context
	close    context.CancelFunc
}

type postgres struct {
	config    *pgx.ConnConfig
	listeners *pgxpool.Pool
	sslMode   string
}

// Options says where the store is.
type Options struct {
	// URL is that of a PostgreSQL database. Without it the store is a file in Dir.
	URL  string
	Dir  string
	Keys *secret.Keyring
	Log  *slog.Logger
}

// deploymentScope starts a scope that no project can have, since its name has no colon.
const deploymentScope = "deployment:"

const maxConnections = 8

// The keys of PostgreSQL's advisory locks. The first number is "corb", and keeps them
// apart from other programs'.
const (
	queueMigrationLock = `1668248162, 2`
	stateSchemaLock    = `1668248162, 3`
)

// lockLimits have PostgreSQL take back the rows that a vanished or frozen machine
// has locked, or waits for, well before its worker is given up.
var lockLimits = []string{`SET idle_in_transaction_session_timeout = '10s'`, `SET lock_timeout = '7s'`, `SET tcp_user_timeout = '15s'`}

// Open opens the store, making or migrating its tables if need be.
func Open(ctx context.Context, o Options) (_ *Store, err error) {
	s := &Store{log: o.Log}
	if o.URL != "" {
		s.book, err = ledger.OpenPostgres(ctx, o.URL, ledger.ServerScope, o.Keys, lockLimits...)
	} else if err = MakeDir(o.Dir); err == nil {
		s.book, err = ledger.OpenSQLite(ctx, filepath.Join(o.Dir, "server.db"), ledger.ServerScope, o.Keys)
	}
	if err != nil {
		return nil, err
	}
	s.db = s.book.DB()
	s.lifetime, s.close = context.WithCancel(context.Background())
	if err := s.setUp(ctx, o); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// MakeDir makes the data folder. Another user may pass through it, to the folders
// that are that user's, but not list it.
func MakeDir(dir string) error {
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return fmt.Errorf("cannot make the data folder; give another with --data: %w", err)
	}
	return nil
}

func (s *Store) setUp(ctx context.Context, o Options) error {
	if s.driver = riversqlite.New(s.db); o.URL != "" {
		config, err := pgxpool.ParseConfig(o.URL)
		if err != nil {
			return errors.New("CORBEL_DATABASE_URL has a pool setting that is not valid")
		}
		s.postgres = &postgres{config: config.ConnConfig}
		if s.postgres.listeners, err = pgxpool.NewWithConfig(s.lifetime, config); err != nil {
			return err
		}
		s.db.SetMaxOpenConns(maxConnections)
		s.db.SetMaxIdleConns(maxConnections)
		s.db.SetConnMaxIdleTime(time.Minute)
		s.driver = riverdatabasesql.NewWithPgxListener(s.db, s.postgres.listeners)
	}
	if err := s.book.Migrate(ctx, "corbel_server_version", migrations); err != nil {
		return err
	}
	if err := s.migrateQueue(ctx, o.Dir); err != nil {
		return s.book.Explain(fmt.Errorf("setting up the queue: %w", err))
	}
	var err error
	s.queue, err = river.NewClient(s.driver, s.queueConfig())
	return err
}

// migrateQueue takes turns, because River's migrator does not.
func (s *Store) migrateQueue(ctx context.Context, dir string) error {
	migrator, err := rivermigrate.New(s.driver, &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if s.postgres != nil {
		conn, err := pgx.ConnectConfig(ctx, s.postgres.config)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		_, encrypted := conn.PgConn().Conn().(*tls.Conn)
		s.postgres.sslMode = sslMode(s.postgres.config, encrypted)
		if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(`+queueMigrationLock+`)`); err != nil {
			return err
		}
	} else {
		release, err := lock.Wait(ctx, filepath.Join(dir, "server.db-migrate"))
		if err != nil {
			return err
		}
		defer release()
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return err
}

// Shared reports whether other machines may use the store too.
func (s *Store) Shared() bool { return s.postgres != nil }

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return s.book.Explain(s.db.PingContext(ctx)) }

// Ledger returns a deployment's, for reading.
func (s *Store) Ledger(deployment string) *ledger.Ledger {
	return s.book.Scoped(deploymentScope+deployment, nil)
}

// Close closes the database.
func (s *Store) Close() error {
	if s.close(); s.postgres != nil && s.postgres.listeners != nil {
		s.postgres.listeners.Close()
	}
	return s.book.Close()
}
