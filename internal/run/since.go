package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/source"
)

// commit is the project as it was at a git ref.
type commit struct {
	ref    string
	runner *Runner
	// ignored is true of the files that git ignores today.
	ignored func(source.Path) bool
}

// Since returns the stacks whose settings or source differ from those at a git
// commit, with their dependants; and the stacks that the commit had and the
// project no longer has. It needs no ledger, key or output.
func (r *Runner) Since(ctx context.Context, ref string) (changed, removed []addr.Stack, err error) {
	if err := r.start(); err != nil {
		return nil, nil, err
	}
	repo := r.git()
	root := r.Project.Config.Root
	oldRoot, err := repo.Export(ctx, root, ref, filepath.Join(r.Home.temp(r.scratchName), "since"))
	if err != nil {
		return nil, nil, fmt.Errorf("--since: %w", err)
	}
	ignored, err := repo.Ignored(ctx, root)
	if err != nil {
		return nil, nil, fmt.Errorf("--since: %w", err)
	}
	old := r.at(oldRoot)
	if old == nil {
		r.log(addr.Stack{}).Warn(fmt.Sprintf("The project at %s cannot be read, so every stack counts as changed.", ref))
		return r.Project.Graph.Stacks(), nil, nil
	}
	changed, removed = r.differFrom(ctx, &commit{ref: ref, runner: old, ignored: ignored})
	return changed, removed, context.Cause(ctx)
}

// differFrom is Since for a commit that has been read.
func (r *Runner) differFrom(ctx context.Context, since *commit) (changed, removed []addr.Stack) {
	r.since = since
	var mu sync.Mutex
	each(r.Parallel, r.Project.Nodes, func(n *eval.Node) {
		same, opaque := r.compareWith(ctx, n, since.runner, since.ignored)
		if same && opaque == "" {
			return
		}
		if same {
			r.log(n.Address).Warn(notSkipped(opaque))
		}
		mu.Lock()
		defer mu.Unlock()
		changed = append(changed, n.Address)
	})
	for _, n := range r.dropped() {
		if !n.Removed {
			removed = append(removed, n.Address)
		}
	}
	return r.Project.Graph.WithDownstream(changed), removed
}

// isAsAt reports whether all that can be told of a stack is as in an older copy of the project.
func (r *Runner) isAsAt(ctx context.Context, n *eval.Node, old *Runner, ignored func(source.Path) bool) bool {
	same, _ := r.compareWith(ctx, n, old, ignored)
	return same
}

// compareWith is isAsAt. It also returns the place, if any, where the stack reads files that cannot be told.
func (r *Runner) compareWith(
	ctx context.Context, n *eval.Node, old *Runner, ignored func(source.Path) bool,
) (same bool, opaque string) {
	was := old.Project.Node(n.Address)
	if was == nil || was.Removed != n.Removed {
		return false, ""
	}
	now, opaque, errNow := r.fingerprint(ctx, n, ignored)
	then, _, errThen := old.fingerprint(ctx, was, ignored)
	return errors.Join(errNow, errThen) == nil && now == then, opaque
}

// at returns a runner for another copy of the project, or nil if that has faults.
func (r *Runner) at(root string) *Runner {
	opts := r.Project.Options()
	opts.AnyVars = true
	cfg, diags := config.Load(root, eval.Kinds(opts.Engines))
	if diags.HasErrors() || cfg.Name == "" {
		return nil
	}
	project, diags := eval.Build(cfg, opts)
	if diags.HasErrors() {
		return nil
	}
	return r.sibling(project)
}

// sibling returns a runner that inspects another copy of the project.
func (r *Runner) sibling(project *eval.Project) *Runner {
	return &Runner{
		Project: project, Events: r.Events, Keys: r.Keys, Repeats: r.Repeats, Env: r.Env, Home: r.Home,
		scanner: &source.Scanner{Root: project.Config.Root}, scratchName: r.scratchName,
	}
}

// fingerprint is like a digest, but with references standing for outputs. Files
// that git ignores are in no commit, so they do not count.
func (r *Runner) fingerprint(
	ctx context.Context, n *eval.Node, ignored func(source.Path) bool,
) (sum, opaque string, _ error) {
	p, err := r.resolve(ctx, n, nil, nil, eval.Offline)
	if err != nil {
		return "", "", err
	}
	committed := func(paths []source.Path) (source.Snapshot, error) {
		files, err := r.scanner.Scan(paths)
		return slices.DeleteFunc(files, func(f source.File) bool { return ignored(f.Path) }), err
	}
	unsettled := r.Project.UnsettledReads(n, p.Result, nil, eval.Offline)
	others, errOthers := committed(slices.Concat(p.ToolReads, p.HookPrograms, unsettled.Files, unsettled.PossibleFiles))
	p.Stack.Source, err = committed(p.Paths)
	d := p.Digest(engine.Target{})
	parts := []string{
		p.Stack.Key(), d.Settings, d.Source, d.Hooks, d.Generated, r.Project.Unsettled(n, p.Result), others.Digest(),
	}
	for _, call := range slices.Sorted(maps.Keys(unsettled.FoundPaths)) {
		parts = append(parts, call, unsettled.FoundPaths[call])
	}
	for _, e := range n.Edges {
		parts = append(parts, r.Project.Node(e.Upstream).ID)
	}
	if !p.Watches {
		opaque = cmp.Or(p.Opaque, unsettled.Opaque)
	}
	return plan.Sum(parts...), opaque, errors.Join(err, errOthers)
}
