package store

import (
	"log/slog"
	"os"
	"path/filepath"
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
