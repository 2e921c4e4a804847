package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/view"
)

// runFlags is what plan, apply, destroy and drift have in common.
type runFlags struct {
	selection
	options plan.Options
	yes     bool
	remote  remoteFlags
}

func (a *app) addRunFlags(cmd *cobra.Command, rf *runFlags) {
	a.selectionFlags(cmd, &rf.selection)
	rf.remote.addFlags(cmd)
	f, o := cmd.Flags(), &rf.options
	name := cmd.Name()
	if name == "drift" {
		return
	}
	f.StringArrayVar(&o.Targets, "target", nil, "limit the one selected stack to the object `ADDR`; may be repeated")
	f.BoolVar(&o.NoRefresh, "no-refresh", false, "trust the tools' state, and do not look at what exists")
	f.BoolVar(&o.RetryUnknown, "retry-unknown", false,
		"run a command again although the outcome of its last run is unknown")
	f.BoolVar(&o.CreateNew, "create-new", false, "go on although a stack looks renamed, or its state looks left behind")
	if name != "destroy" {
		f.BoolVar(&o.NoPreview, "no-preview", false, "do not preview deferred stacks, nor hold an upstream for their sake")
		f.StringArrayVar(&o.Replace, "replace", nil,
			"replace the object `ADDR` of the one selected stack; may be repeated")
		f.BoolVar(&o.Changed, "changed", false, "skip stacks that are as they were at their last successful apply")
		f.BoolVar(&o.Upgrade, "upgrade", false, "let the tools take newer providers and modules")
	}
	if name != "apply" {
		f.BoolVar(&o.Orphans, "orphans", false,
			"select stacks that were applied and are no longer configured, and no others")
		f.BoolVar(&o.ForceOrphans, "force-orphans", false, "with --orphans, destroy one although it may be in use")
	}
	if name != "plan" {
		f.BoolVarP(&rf.yes, "yes", "y", false, "approve everything, unseen")
	}
}

// localRun is a run that the command line asks of this machine.
type localRun struct {
	command   string
	flags     *runFlags
	selectors []string
	// saved, if set, gives the stacks, options and vars in place of the flags.
	saved *plan.File
}

// inRun begins a run, has execute carry it out, and ends it with its summary.
func (a *app) inRun(ctx context.Context, l localRun, execute func(*run.Run, *view.Run) error) (*event.Summary, error) {
	collectAsUsual := sync.OnceFunc(collectLessOften())
	defer collectAsUsual()
	p, err := a.loadFor(l.saved)
	if err != nil {
		return nil, err
	}
	shown := a.view.Run()
	defer shown.Close()
	r, err := a.runner(ctx, p, l.command, shown)
	if err != nil {
		return nil, err
	}
	current, err := l.begin(ctx, p, r)
	collectAsUsual()
	if current == nil {
		return nil, err
	}
	if faults, ok := errors.AsType[hcl.Diagnostics](err); ok {
		a.view.Diagnostics(faults, a.sources)
		err = nil
	} else if err == nil {
		err = execute(current, shown)
	}
	summary, endErr := current.End()
	err = errors.Join(err, endErr)
	switch {
	case err != nil:
		return summary, err
	case !summary.OK():
		return summary, exitStatus(exitFailed)
	case ctx.Err() != nil:
		return summary, exitStatus(exitInterrupted)
	}
	return summary, nil
}

// loadFor loads the project with the vars and deployment of a saved plan or, if there is none, of the flags.
func (a *app) loadFor(saved *plan.File) (*project, error) {
	vars, err := a.parseVars()
	if err != nil {
		return nil, err
	}
	if saved == nil {
		return a.loadWith(vars)
	}
	if len(vars) > 0 && !maps.Equal(vars, saved.Vars) {
		return nil, errors.New("the plan was made with other --var values, which it carries; " +
			"leave --var out, or plan again")
	}
	if chosen := a.flags.deployment; chosen != "" && chosen != saved.Deployment {
		madeFor := cmp.Or(saved.Deployment, "no deployment")
		return nil, fmt.Errorf("the plan was made for %s, and not for the deployment %s; "+
			"leave --deployment out and unset CORBEL_DEPLOYMENT, or plan again", madeFor, chosen)
	}
	a.flags.deployment = saved.Deployment
	return a.loadWith(saved.Vars)
}

func (l localRun) begin(ctx context.Context, p *project, r *run.Runner) (*run.Run, error) {
	var sel run.Selection
	var err error
	options := l.flags.options
	if l.saved != nil {
		options = l.saved.Options
		options.NoPreview = options.NoPreview || l.flags.options.NoPreview
		options.RetryUnknown = options.RetryUnknown || l.flags.options.RetryUnknown
		sel, err = r.SelectionOf(l.saved)
	} else {
		sel, err = r.Choose(ctx, l.flags.choice(p, l.selectors), options)
	}
	if err != nil {
		return nil, err
	}
	return r.Begin(ctx, sel, options)
}

func (a *app) planCommand() *cobra.Command {
	rf := &runFlags{options: plan.Options{Mode: plan.Apply}}
	var out, markdown string
	var destroy, detailed bool
	do := func(ctx context.Context, args []string) error {
		if destroy {
			rf.options.Mode = plan.Destroy
		}
		summary, plans, err := a.plan(ctx, rf, args, out)
		if summary != nil && markdown != "" {
			if err := textfile.WriteAtomic(markdown, view.Comment(summary, plans), 0o644); err != nil {
				return err
			}
		}
		if err == nil && detailed && slices.ContainsFunc(summary.Stacks, event.Result.Pending) {
			return exitStatus(exitChanges)
		}
		return err
	}
	cmd := command("plan [SELECTOR...]", "Show what an apply would do", cobra.ArbitraryArgs, do)
	f := cmd.Flags()
	f.StringVar(&out, "out", "", "save the plan, encrypted, in `FILE`")
	f.BoolVar(&destroy, "destroy", false, "plan to destroy the stacks")
	f.BoolVar(&detailed, "detailed-exitcode", false, "exit 2 if any stack has changes or is deferred")
	f.StringVar(&markdown, "markdown", "", "write the plan as a pull-request comment to `FILE`")
	a.addRunFlags(cmd, rf)
	return cmd
}

// plan saves the plans in the file out, unless that is empty.
func (a *app) plan(
	ctx context.Context, rf *runFlags, selectors []string, out string,
) (summary *event.Summary, plans []*event.Plan, err error) {
	if rf.remote.wanted() {
		return a.onServer(ctx, api.Plan, rf, selectors)
	}
	if rf.remote.cmd.Flags().Changed("ref") {
		return nil, nil, errors.New("--ref goes with --server; here, check the branch out and plan that")
	}
	l := localRun{command: "plan", flags: rf, selectors: selectors}
	summary, err = a.inRun(ctx, l, func(r *run.Run, _ *view.Run) error {
		r.Execute(ctx, flow.Once(flow.Plan), nil)
		plans = r.Plans()
		if out == "" || ctx.Err() != nil {
			return nil
		}
		return a.savePlan(r, out)
	})
	return summary, plans, err
}

func (a *app) savePlan(r *run.Run, path string) error {
	key, err := a.keys.GetOrMake()
	if err != nil {
		return err
	}
	data, err := r.File().Encode(key)
	if err != nil {
		return err
	}
	if err := textfile.WriteAtomic(path, data, 0o600); err != nil {
		return err
	}
	r.MarkSaved()
	return nil
}

func (a *app) driftCommand() *cobra.Command {
	rf := &runFlags{options: plan.Options{Mode: plan.Apply}}
	do := func(ctx context.Context, args []string) error {
		summary, err := a.drift(ctx, rf, args)
		hasDrift := func(r event.Result) bool { return len(r.Drift) > 0 }
		if err == nil && slices.ContainsFunc(summary.Stacks, hasDrift) {
			return exitStatus(exitChanges)
		}
		return err
	}
	cmd := command("drift [SELECTOR...]", "Find what was changed outside corbel; exit 2 if anything was",
		cobra.ArbitraryArgs, do)
	a.addRunFlags(cmd, rf)
	return cmd
}

func (a *app) drift(ctx context.Context, rf *runFlags, selectors []string) (*event.Summary, error) {
	if rf.remote.wanted() {
		summary, _, err := a.onServer(ctx, api.Drift, rf, selectors)
		return summary, err
	}
	l := localRun{command: "drift", flags: rf, selectors: selectors}
	return a.inRun(ctx, l, func(r *run.Run, _ *view.Run) error {
		r.Execute(ctx, flow.Once(flow.Drift), nil)
		return nil
	})
}
