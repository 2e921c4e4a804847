package run

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
)

// readLockPrefix starts the name of the lock, and of the work folder, for reading a stack's outputs.
const readLockPrefix = "read."

const (
	// cacheGrace keeps a download through a destroy and an apply, or a switch of branches and back.
	cacheGrace = 7 * 24 * time.Hour
	// pruneEvery spares most runs a look into every work folder.
	pruneEvery = 24 * time.Hour
	// prunePatience is how long the end of a run waits for a cache that another corbel is filling.
	prunePatience = time.Second
)

// tidy is the last step of a local run. It updates the marker, and frees the work folders
// and cached files that are no longer needed. Nothing in it can fail the run.
func (run *Run) tidy() {
	r, ctx := run.scope.runner, context.Background()
	recorded, err := r.History.IDs(ctx)
	if err == nil {
		err = r.updateMarker(ctx, recorded)
	}
	if err != nil {
		r.log(addr.Stack{}).Warn("corbel could not note which stacks were applied from this checkout: " + Message(err))
		return
	}
	var destroyed []string
	for _, member := range run.schedule.Stacks {
		if run.tracker.result(member.Address).Status == plan.Destroyed {
			destroyed = append(destroyed, member.ID)
		}
	}
	r.freeWork(recorded, destroyed)
	r.pruneCaches(ctx)
}

// freeWork removes the work folders of the stacks that have no record, and have just been
// destroyed or are no longer configured. It leaves one that is in use for the next run.
// recorded and destroyed are ids.
func (r *Runner) freeWork(recorded, destroyed []string) {
	folders, _ := os.ReadDir(r.workFolders())
	if len(folders) == 0 {
		return
	}
	needed := map[string]bool{}
	for _, n := range r.Project.Nodes {
		needed[r.slug(n.ID)] = true
	}
	for _, id := range destroyed {
		needed[r.slug(id)] = false
	}
	for _, id := range recorded {
		needed[r.slug(id)] = true
	}
	for _, folder := range folders {
		if !needed[strings.TrimPrefix(folder.Name(), readLockPrefix)] {
			path := filepath.Join(r.workFolders(), folder.Name())
			_ = r.Home.locks().IfFree(folder.Name(), func() { _ = os.RemoveAll(path) })
		}
	}
}

// pruneCaches lets each kind remove from its cache what no stack has used for some time.
func (r *Runner) pruneCaches(ctx context.Context) {
	stamp := filepath.Join(r.cacheFolders(), "pruned")
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()).Abs() < pruneEvery {
		return
	}
	kinds, _ := os.ReadDir(r.cacheFolders())
	if len(kinds) == 0 {
		return
	}
	workFolders := r.Home.allWorkFolders()
	ctx, cancel := context.WithTimeout(ctx, prunePatience)
	defer cancel()
	for _, kind := range kinds {
		if e, ok := r.Project.Engine(kind.Name()).(engine.CachePruner); ok {
			e.PruneCache(ctx, filepath.Join(r.cacheFolders(), kind.Name()), workFolders, time.Now().Add(-cacheGrace))
		}
	}
	_ = os.WriteFile(stamp, []byte("\n"), 0o600) // without it, the next run looks again
}

// allWorkFolders returns those of the stacks of every deployment, since they share the caches.
func (h Home) allWorkFolders() (folders []string) {
	for _, pattern := range []string{"stacks/*", "deployments/*/*"} {
		names, _ := fs.Glob(os.DirFS(h.path("work")), pattern) // the pattern is well formed
		for _, name := range names {
			folders = append(folders, h.path("work", name))
		}
	}
	return folders
}
