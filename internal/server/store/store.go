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
	ledger *ledger.Ledger
	db     *sql.DB
	log    *slog.Logger
	driver riverdriver.Driver[*sql.Tx]
	queue  *river.Client[*sql.Tx]
	// postgres is nil on SQLite.
	postgres  *postgres
	signals   signals
	feeds     feeds
	schedules schedules
	// outOfQueueSince is used by Maintain alone. It has the jobs that have left the queue
	// while their turns are still not leased.
	outOfQueueSince map[int64]time.Time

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
var lockLimits = []string{
	`SET idle_in_transaction_session_timeout = '10s'`,
	`SET lock_timeout = '7s'`,
	`SET tcp_user_timeout = '15s'`,
}

// Open opens the store, making or migrating its tables if need be.
func Open(ctx context.Context, o Options) (*Store, error) {
	opened, err := openLedger(ctx, o)
	if err != nil {
		return nil, err
	}
	s := &Store{ledger: opened, db: opened.DB(), log: o.Log}
	s.lifetime, s.close = context.WithCancel(context.Background())
	if err := s.setUp(ctx, o); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func openLedger(ctx context.Context, o Options) (*ledger.Ledger, error) {
	if o.URL != "" {
		return ledger.OpenPostgres(ctx, o.URL, ledger.ServerScope, o.Keys, lockLimits...)
	}
	if err := MakeDir(o.Dir); err != nil {
		return nil, err
	}
	return ledger.OpenSQLite(ctx, filepath.Join(o.Dir, "server.db"), ledger.ServerScope, o.Keys)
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
	if o.URL == "" {
		s.driver = riversqlite.New(s.db)
	} else if err := s.setUpPostgres(o.URL); err != nil {
		return err
	}
	if err := s.migrate(ctx); err != nil {
		return err
	}
	if err := s.gatherOldSecrets(ctx); err != nil {
		return err
	}
	if err := s.fillOldRows(ctx); err != nil {
		return err
	}
	if err := s.migrateQueue(ctx, o.Dir); err != nil {
		return s.ledger.Explain(fmt.Errorf("setting up the queue: %w", err))
	}
	var err error
	s.queue, err = river.NewClient(s.driver, s.queueConfig())
	return err
}

func (s *Store) setUpPostgres(url string) error {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return errors.New("CORBEL_DATABASE_URL has a pool setting that is not valid")
	}
	listeners, err := pgxpool.NewWithConfig(s.lifetime, config)
	if err != nil {
		return err
	}
	s.postgres = &postgres{config: config.ConnConfig, listeners: listeners}
	s.db.SetMaxOpenConns(maxConnections)
	s.db.SetMaxIdleConns(maxConnections)
	s.db.SetConnMaxIdleTime(time.Minute)
	s.driver = riverdatabasesql.NewWithPgxListener(s.db, listeners)
	return nil
}

// migrateQueue keeps other processes out meanwhile, because River's migrator does not.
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
func (s *Store) Ping(ctx context.Context) error { return s.ledger.Explain(s.db.PingContext(ctx)) }

// Ledger returns a deployment's, for reading.
func (s *Store) Ledger(deployment string) *ledger.Ledger {
	return s.ledger.Scoped(deploymentScope+deployment, nil)
}

// Close closes the database.
func (s *Store) Close() error {
	s.close()
	if s.postgres != nil {
		s.postgres.listeners.Close()
	}
	return s.ledger.Close()
}
