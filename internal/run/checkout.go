package run

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/source"
)

// checkoutGuard keeps a stack from running files that were edited while the run was applying.
// The stacks of a local run share one checkout, in which a person may go on working. A nil
// guard allows anything; a server's run needs none, since it has the files of one commit.
// It is safe for concurrent use.
type checkoutGuard struct {
	runner *Runner
	began  time.Time
	// reviewed is false under --yes. Nobody has then seen the files, so they may be edited until
	// their stack's turn, but git may not replace them with those of another commit.
	reviewed bool
	writers  writers
	moves    *commitWatch

	mu       sync.Mutex
	approved map[addr.Stack]approvedFiles
	// announced has what engines have said that they write.
	announced map[fileVersion]bool
}

type fileVersion struct {
	path source.Path
	hash string
}

// approvedFiles is a stack's files as they were approved.
type approvedFiles struct {
	// hashes has those that the stack reads, and possible those that it may read.
	hashes, possible map[string]string
	// paths are the files and folders that were searched for hashes.
	paths []source.Path
	// complete is true if they include every file of the project that an expression can read.
	complete bool
	// lacksSought is true if the plan does not say which files findup() may look for, so none can be compared.
	lacksSought bool
	// rebuilt lists those that the stack's planning wrote, and so will write again.
	rebuilt []string
}

func (r *Runner) newCheckoutGuard(ctx context.Context, reviewed bool) *checkoutGuard {
	return &checkoutGuard{
		runner:   r,
		began:    time.Now().Add(-clockTick),
		reviewed: reviewed,
		moves:    r.watchCommit(ctx),
		approved: map[addr.Stack]approvedFiles{},

		announced: map[fileVersion]bool{},
	}
}

// pathsOf returns all that a stack reads, and the part of that which its expressions read.
func (g *checkoutGuard) pathsOf(stack *prepared, lacksSought bool) (all, byExpressions []source.Path) {
	byExpressions = g.runner.Project.FilesToWatch(stack.node, stack.Result, stack.seen.lookup, !lacksSought)
	all = slices.Concat(stack.Paths, stack.ToolReads, stack.HookScripts, byExpressions)
	return all, byExpressions
}

// approve takes a stack's files, which have just been found to be those of its plan, as the
// approved ones. planned may be nil.
func (g *checkoutGuard) approve(stack *prepared, planned *plan.Reads) error {
	if g == nil || stack.isRestored() {
		return nil
	}
	lacksSought := planned != nil && !planned.HasSoughtFiles
	paths, _ := g.pathsOf(stack, lacksSought)
	hashes, err := g.runner.fileHashes(paths)
	if err != nil {
		return err
	}
	for _, f := range stack.Stack.Source {
		hashes[string(f.Path)] = f.Hash // this is the reading that was compared with the plan
	}
	files := approvedFiles{hashes: hashes, paths: paths, lacksSought: lacksSought}
	if planned != nil {
		files.possible, files.complete, files.rebuilt = planned.PossibleFiles, !planned.Opaque, planned.Written
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.approved[stack.node.Address] = files
	return nil
}

// working notes that a stack's hooks or tool may write files until done is called. p may be nil.
func (g *checkoutGuard) working(stack *prepared, p *plan.Plan) (done func()) {
	if g == nil || !g.reviewed {
		return func() {}
	}
	return g.writers.begin(stack, p)
}

// writing is engine.Session.Writing.
func (g *checkoutGuard) writing(abs string, content []byte) {
	if g == nil {
		return
	}
	version := fileVersion{source.Rel(g.runner.Project.Config.Root, abs), source.Hash(content)}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.announced[version] = true
}

// check holds a stack if any file that it reads is not the approved one.
func (g *checkoutGuard) check(ctx context.Context, stack *prepared) error {
	if g == nil || stack.isRestored() || !g.reviewed && len(g.moves.files(ctx)) == 0 {
		return nil
	}
	g.mu.Lock()
	lacksSought := g.approved[stack.node.Address].lacksSought
	g.mu.Unlock()
	paths, byExpressions := g.pathsOf(stack, lacksSought)
	return g.checkPaths(ctx, stack, paths, byExpressions, true)
}

// checkHooks is check for the files that the stack's hooks name.
func (g *checkoutGuard) checkHooks(ctx context.Context, stack *prepared) error {
	if g == nil || stack.isRestored() {
		return nil
	}
	return g.checkPaths(ctx, stack, stack.HookScripts, nil, false)
}

// checkPaths checks the files at some paths. whole is true if those are all of the stack's.
func (g *checkoutGuard) checkPaths(
	ctx context.Context, stack *prepared, paths, byExpressions []source.Path, whole bool,
) error {
	if !g.reviewed {
		moved := slices.DeleteFunc(slices.Clone(g.moves.files(ctx)), func(file source.Path) bool {
			return !slices.ContainsFunc(paths, file.Within) || !g.isTouched(file)
		})
		if len(moved) == 0 {
			return nil
		}
		return engine.Held("git checked out another commit during the run, which changed %s; "+
			"run again to apply that commit", nameFiles(moved))
	}
	now, err := g.runner.fileHashes(paths)
	if err != nil {
		return err
	}
	changed := g.changedFiles(stack, now, byExpressions)
	if !whole {
		changed = slices.DeleteFunc(changed, func(file source.Path) bool { return !slices.Contains(paths, file) })
	}
	changed = g.withoutOwnWork(ctx, changed)
	if len(changed) == 0 {
		return nil
	}
	return engine.Held("the plan is stale: %s changed after it was made; plan again. "+
		"If a command of this run writes such a file, name it there or, if it is built, have git ignore it",
		nameFiles(changed))
}

// changedFiles returns the files of a stack that are not as they were approved.
func (g *checkoutGuard) changedFiles(
	stack *prepared, now map[string]string, byExpressions []source.Path,
) (changed []source.Path) {
	g.mu.Lock()
	defer g.mu.Unlock()
	approved := g.approved[stack.node.Address]
	for _, name := range differingKeys(approved.hashes, now) {
		file := source.Path(name)
		possible, wasPossible := approved.possible[name]
		_, isRead := slices.BinarySearch(byExpressions, file)
		isChanged := g.isTouched(file)
		switch {
		case slices.Contains(stack.Generated, file), slices.Contains(approved.rebuilt, name),
			g.announced[fileVersion{file, now[name]}]:
			isChanged = false
		case now[name] == "":
			// With more known, the stack may only have stopped reading a file that is still there.
			isChanged = !source.Exists(file.Abs(stack.Stack.Root))
		case approved.hashes[name] != "", slices.ContainsFunc(approved.paths, file.Within):
			isChanged = true
		case wasPossible:
			isChanged = possible != now[name]
		case isRead && approved.complete && file.Within("//") && !file.Installed():
			isChanged = true // it is new, or it would have been among the possible ones
		}
		if isChanged {
			changed = append(changed, file)
		}
	}
	return changed
}

// isTouched reports whether a file may have been written since the run began. A file
// system's clock lags behind by up to one of its ticks.
func (g *checkoutGuard) isTouched(file source.Path) bool {
	changed := g.changedAt(file)
	return changed.After(g.began.Add(-source.Tick(changed)))
}

// changedAt returns when a file was last written or, at the latest, removed.
func (g *checkoutGuard) changedAt(file source.Path) time.Time {
	abs := file.Abs(g.runner.Project.Config.Root)
	for {
		info, err := os.Stat(abs)
		if err == nil {
			return source.ChangedAt(info)
		}
		if abs == filepath.Dir(abs) {
			return time.Now()
		}
		abs = filepath.Dir(abs)
	}
}

// withoutOwnWork drops the files that this run has written. No system says who wrote a file. So
// one counts as the run's if it changed while a stack was at work, it did not come with another
// commit, and git ignores it or that stack names it.
func (g *checkoutGuard) withoutOwnWork(ctx context.Context, files []source.Path) []source.Path {
	ignored := sync.OnceValue(func() func(source.Path) bool {
		// Outside a repository this fails, and then nothing is ignored.
		ignored, _ := g.runner.git().Ignored(ctx, g.runner.Project.Config.Root)
		return ignored
	})
	return slices.DeleteFunc(files, func(file source.Path) bool {
		atWork := g.writers.at(g.changedAt(file))
		if len(atWork) == 0 || slices.Contains(g.moves.files(ctx), file) {
			return false
		}
		if !file.FromRoot() || file.Installed() || ignored()(file) && !isLocalSettings(file) {
			return true
		}
		return slices.ContainsFunc(atWork, func(w *writer) bool { return w.names(file) })
	})
}

// isLocalSettings reports whether a file is of a sort that git ignores because each person
// keeps their own, and not because it is built.
func isLocalSettings(file source.Path) bool {
	name := strings.TrimSuffix(filepath.Base(string(file)), ".json")
	return strings.HasSuffix(name, ".tfvars") || strings.HasSuffix(name, ".env") || strings.HasPrefix(name, ".env.")
}
