package store

import (
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/corbel-iac/corbel/internal/secret"
)

func newOptions(t *testing.T) Options {
	return Options{Dir: t.TempDir(), Keys: &secret.Keyring{File: filepath.Join(t.TempDir(), "key.txt")}, Log: slog.New(slog.DiscardHandler)}
}

// A first `corbel server &` is followed at once by `corbel token create`.
func TestSeveralMayMakeOneStoreAtOnce(t *testing.T) {
	for range 3 {
		o := newOptions(t)
		var openers sync.WaitGroup
		for range 4 {
			openers.Go(func() {
				s, err := Open(t.Context(), o)
				if err == nil {
					err = s.Close()
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		openers.Wait()
	}
}

func TestOpeningAStoreDoesNotReadEveryRow(t *testing.T) {
	s, err := Open(t.Context(), newOptions(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for _, query := range []string{unfilledChecks, unfilledDeployments} {
		var how string
		err := s.db.QueryRowContext(t.Context(), `EXPLAIN QUERY PLAN `+query).Scan(new(int), new(int), new(int), &how)
		if err != nil || !strings.Contains(how, "_unfilled") {
			t.Errorf("%s is answered by %q: %v", query, how, err)
		}
	}
}

func TestRunsThatTakeTurnsKeepTheirSchedules(t *testing.T) {
	var kept schedules
	large := &openedSchedule{runID: "large", sealed: []byte("sealed")}
	kept.add(large)
	for i := range 3 * keptSchedules {
		kept.add(&openedSchedule{runID: strconv.Itoa(i)})
		if kept.find("large", large.sealed) != large {
			t.Fatalf("the schedule in use was dropped after %d others", i+1)
		}
	}
	if kept.find("large", []byte("another")) != nil || kept.find("0", nil) != nil || len(kept.recent) != keptSchedules {
		t.Errorf("a schedule that was replaced or unused is among the %d that are kept", len(kept.recent))
	}
}

func TestADamagedStoreIsNotToBeThrownAway(t *testing.T) {
	o := newOptions(t)
	if err := os.WriteFile(filepath.Join(o.Dir, "server.db"), []byte(strings.Repeat("no database ", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Open(t.Context(), o)
	if err == nil || !strings.Contains(err.Error(), "from a backup") || strings.Contains(err.Error(), "only history is lost") {
		t.Errorf("the error is: %v", err)
	}
}
