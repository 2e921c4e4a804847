package store

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/corbel-iac/corbel/internal/clock"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/testenv/pgtest"
)

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openAndClose(ctx context.Context, o Options) error {
	s, err := Open(ctx, o)
	if err != nil {
		return err
	}
	return s.Close()
}

// openBesideWorker opens the store a second time, while a worker of the running one gives heartbeats.
func openBesideWorker(t *testing.T, running *Store, o Options) error {
	t.Helper()
	mustSucceed(t, running.Register(t.Context(), api.Worker{ID: "busy"}, time.Hour))
	ctx, stop := context.WithCancel(t.Context())
	var worker sync.WaitGroup
	worker.Go(func() {
		for clock.Sleep(ctx, 20*time.Millisecond) == nil {
			_ = running.Heartbeat(t.Context(), "busy") // the next makes up for one that fails
		}
	})
	err := openAndClose(t.Context(), o)
	stop()
	worker.Wait()
	mustSucceed(t, running.Deregister(t.Context(), "busy"))
	return err
}

func TestNothingIsMigratedUnderARunningWorker(t *testing.T) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { checkMigrationAndWorkers(t, newOptions(t)) })
	t.Run("PostgreSQL", func(t *testing.T) {
		o := newOptions(t)
		o.URL = pgtest.Start(t)
		checkMigrationAndWorkers(t, o)
	})
}

func checkMigrationAndWorkers(t *testing.T, o Options) {
	t.Helper()
	ctx := t.Context()
	old, err := Open(ctx, o)
	mustSucceed(t, err)
	defer old.Close()
	expectVersion := func(when string, want int) {
		t.Helper()
		version, err := old.ledger.Version(ctx, versionTable)
		if err != nil || version != want {
			t.Fatalf("%s, the version is %d (%v), want %d", when, version, err, want)
		}
	}

	mustSucceed(t, old.Downgrade(ctx, 1))
	err = openBesideWorker(t, old, o)
	if err == nil || !strings.Contains(err.Error(), "an older corbel is still using it (workers: busy)") {
		t.Errorf("beside a running worker, the error is: %v", err)
	}
	expectVersion("after a refusal", 1)

	mustSucceed(t, old.Register(ctx, api.Worker{ID: "killed"}, 300*time.Millisecond))
	var openers sync.WaitGroup
	for range 2 {
		openers.Go(func() {
			if err := openAndClose(ctx, o); err != nil {
				t.Errorf("after a worker was killed: %v", err)
			}
		})
	}
	openers.Wait()
	expectVersion("after a worker was killed", len(migrations))

	// A process that lost the race to migrate must not take the winner's worker for an old one.
	mustSucceed(t, old.Register(ctx, api.Worker{ID: "new"}, time.Hour))
	found, err := old.oldWorkers(ctx)
	if err != nil || len(found) > 0 {
		t.Errorf("the old workers of a migrated database are %v (%v)", found, err)
	}
}
