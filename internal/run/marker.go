package run

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/textfile"
)

const markerVersion = 1

// marker says which stacks were applied from a checkout. It is kept in git's own folder, so
// that it outlasts a `git clean -xdf`, which removes the ledger and the default state together.
type marker struct {
	Version int `json:"version"`
	// Home is the id of the .corbel folder whose ledger has the Applied stacks.
	Home string `json:"home"`
	// Applied and Lost have stacks' ids. Those in Lost were applied from a folder that is gone.
	Applied []string `json:"applied,omitempty"`
	Lost    []string `json:"lost,omitempty"`
}

// markerPath returns "" for a project that needs no marker, or has no place for one.
func (r *Runner) markerPath(ctx context.Context) string {
	if r.History == nil || r.History.IsShared() {
		return ""
	}
	checkout := r.repository(ctx)
	if checkout.GitDir == "" {
		return ""
	}
	return filepath.Join(checkout.GitDir, "corbel", r.slug("applied/"+checkout.Prefix)+".json")
}

func (h Home) id() string {
	id, _ := os.ReadFile(h.path("id")) // a folder has none until a marker names it
	return string(id)
}

func readMarker(path string) (m marker, _ error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	if err != nil {
		return m, fmt.Errorf("%s, which lists the stacks that were applied from this checkout, cannot be read: %w; "+
			"remove it, and the next run writes it again", path, err)
	}
	if m.Version > markerVersion {
		return m, fmt.Errorf("%s has version %d, and this corbel knows up to %d; upgrade corbel",
			path, m.Version, markerVersion)
	}
	return m, nil
}

// lost returns the ids of the stacks that were applied from a .corbel folder other than this one.
func (m marker) lost(home Home) []string {
	if m.Home == home.id() {
		return m.Lost
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Applied, m.Lost))))
}

// lostStacks returns the ids of the stacks whose records went with an earlier .corbel folder.
func (r *Runner) lostStacks(ctx context.Context) ([]string, error) {
	path := r.markerPath(ctx)
	if path == "" {
		return nil, nil
	}
	m, err := readMarker(path)
	return m.lost(r.Home), err
}

// updateMarker brings the marker up to date with the ids of the ledger's records. forgotten are
// the ids of lost stacks that are to be dropped from it.
func (r *Runner) updateMarker(ctx context.Context, recorded []string, forgotten ...string) error {
	path := r.markerPath(ctx)
	if path == "" {
		return nil
	}
	was, err := readMarker(path)
	if err != nil {
		return err
	}
	now := marker{Version: markerVersion, Home: r.Home.id(), Applied: slices.Sorted(slices.Values(recorded))}
	for _, id := range was.lost(r.Home) {
		if _, isBack := slices.BinarySearch(now.Applied, id); !isBack && !slices.Contains(forgotten, id) {
			now.Lost = append(now.Lost, id)
		}
	}
	if now.Home == was.Home && slices.Equal(now.Applied, was.Applied) && slices.Equal(now.Lost, was.Lost) {
		return nil
	}
	isNewHome := now.Home == ""
	if isNewHome {
		now.Home = rand.Text()
	}
	data, err := json.Marshal(now)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	if err := textfile.WriteAtomic(path, data, 0o644); err != nil || !isNewHome {
		return err
	}
	return textfile.WriteAtomic(r.Home.path("id"), []byte(now.Home), 0o600)
}

// checkLost holds a stack that has no record, if its plan would make or run again what an
// earlier .corbel folder knew of, or would take that for destroyed.
func (c checker) checkLost(p *plan.Plan) error {
	runsCommands := slices.ContainsFunc(p.Changes, func(c plan.Change) bool { return c.Action == plan.Run })
	isUnknownToPlan := p.StateMissing || runsCommands || p.Mode == plan.Destroy && len(p.Changes) == 0
	if !slices.Contains(c.recorded.lost, c.node.ID) || !isUnknownToPlan {
		return nil
	}
	return engine.Held("the stack was applied from this checkout, but the .corbel folder that knew of it has been "+
		"removed, as `git clean -x` does, so what it made may still be running. Restore that folder; or pass "+
		"--create-new, or run `corbel forget /%s`, to start afresh. "+
		"A backend keeps state outside the checkout, and CORBEL_DATABASE_URL the ledger", c.node.Address)
}
