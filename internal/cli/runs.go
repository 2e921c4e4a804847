package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/view"
)

// runFlags is what plan, apply, destroy and drift have in common.
type runFlags struct {
	selection
	options     plan.Options
	lockTimeout time.Duration
	yes         bool
	remote      remoteFlags
}

func (a *app) addRunFlags(cmd *cobra.Command, rf *runFlags) {
	a.selectionFlags(cmd, &rf.selection)
	rf.remote.addFlags(cmd)
	f, o := cmd.Flags(), &rf.options
	f.DurationVar(&rf.lockTimeout, "lock-timeout", 0, "wait this long for a stack that another corbel holds")
	name := cmd.Name()
	if name == "drift" {
		return
	}
	f.StringArrayVar(&o.Targets, "target", nil, "limit the one selected stack to the object `ADDR`; may be repeated")
	f.BoolVar(&o.NoRefresh, "no-refresh", false, "trust the tools' state, and do not look at what exists")
	f.BoolVar(&o.RetryUnknown, "retry-unknown", false, "run a command again although the outcome of its last run is unknown")
	f.BoolVar(&o.CreateNew, "create-new", false, "go on although a stack looks renamed, or its state looks left behind")
	if name != "destroy" {
		f.StringArrayVar(&o.Replace, "replace", nil, "replace the object `ADDR` of the one selected stack; may be repeated")
		f.BoolVar(&o.Changed, "changed", false, "skip stacks that are as they were at their last successful apply")
		f.BoolVar(&o.Upgrade, "upgrade", false, "let the tools take newer providers and modules")
	}
	if name != "apply" {
		f.BoolVar(&o.Orphans, "orphans", false, "select stacks that were applied and are no longer configured, and no others")
	}
	if name != "plan" {
		f.BoolVarP(&rf.yes, "yes", "y", false, "approve everything, unseen")
	}
}

// inRun begins a run, has do carry it out, and ends it with its summary. saved,
// if set, gives the stacks, options and vars in place of the flags.
func (a *app) inRun(ctx context.Context, name string, rf *runFlags, selectors []string, saved *plan.File, do func(*run.Run, *view.Run) error) (*event.Summary, error) {
	vars, err := a.parseVars()
	if err != nil {
		return nil, err
	}
	if saved != nil {
		if len(vars) > 0 && !maps.Equal(vars, saved.Vars) {
			return nil, errors.New("the plan was made with other --var values, which it carries; leave --var out, or plan again")
		}
		vars, rf.options = saved.Vars, saved.Options
	}
	p, err := a.loadWith(vars)
	if err != nil {
		return nil, err
	}
	shown := a.view.Run()
	defer shown.Close()
	r, err := a.runner(ctx, p, name, shown)
	if err != nil {
		return nil, err
	}
	r.LockTimeout = rf.lockTimeout
	sel, err := rf.stacks(ctx, p, r, selectors, saved)
	if err != nil {
		return nil, err
	}
	undo := collectLessOften()
	current, err := r.Begin(ctx, sel, rf.options)
	undo()
	if current == nil {
		return nil, err
	}
	if faults, ok := errors.AsType[hcl.Diagnostics](err); ok {
		a.view.Diagnostics(faults, a.sources)
		err = nil
	} else if err == nil {
		err = do(current, shown)
	}
	summary, endErr := current.End()
	if err = errors.Join(err, endErr); err == nil && !summary.OK() {
		err = exitStatus(exitFailed)
	} else if err == nil && ctx.Err() != nil {
		err = exitStatus(exitInterrupted)
	}
	return summary, err
}

func (rf *runFlags) stacks(ctx context.Context, p *project, r *run.Runner, selectors []string, saved *plan.File) (run.Selection, error) {
	if saved != nil {
		return r.SelectionOf(saved)
	}
	return r.Choose(ctx, rf.choice(p, selectors), rf.options)
}

func (a *app) planCommand() *cobra.Command {
	rf := &runFlags{}
	var out, markdown string
	var destroy, detailed bool
	cmd := command("plan [SELECTOR...]", "Show what an apply would do", cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
		if rf.options.Mode = plan.Apply; destroy {
			rf.options.Mode = plan.Destroy
		}
		summary, plans, err := a.plan(ctx, rf, args, out)
		if summary != nil && markdown != "" {
			if err := textfile.WriteAtomic(markdown, view.Comment(summary, plans), 0o644); err != nil {
				return err
			}
		}
		if err == nil && detailed && summary.Count(plan.Changes)+summary.Count(plan.Deferred) > 0 {
			return exitStatus(exitChanges)
		}
		return err
	})
	f := cmd.Flags()
	f.StringVar(&out, "out", "", "save the plan, encrypted, in `FILE`")
	f.BoolVar(&destroy, "destroy", false, "plan to destroy the stacks")
	f.BoolVar(&detailed, "detailed-exitcode", false, "exit 2 if any stack has changes or is deferred")
	f.StringVar(&markdown, "markdown", "", "write the plan as a pull-request comment to `FILE`")
	a.addRunFlags(cmd, rf)
	return cmd
}

func (a *app) plan(ctx context.Context, rf *runFlags, selectors []string, out string) (summary *event.Summary, plans []*event.Plan, err error) {
	if rf.remote.wanted() {
		return a.onServer(ctx, api.Plan, rf, selectors)
	}
	summary, err = a.inRun(ctx, "plan", rf, selectors, nil, func(r *run.Run, _ *view.Run) error {
		f := r.Plan(ctx)
		if plans = r.Plans(); out == "" || ctx.Err() != nil {
			return nil
		}
		return a.savePlan(r, f, out)
	})
	return summary, plans, err
}

func (a *app) savePlan(r *run.Run, f *plan.File, path string) error {
	key, err := a.keys.GetOrMake()
	if err != nil {
		return err
	}
	data, err := f.Encode(key)
	if err == nil {
		err = textfile.WriteAtomic(path, data, 0o600)
	}
	if err == nil {
		r.Keep()
	}
	return err
}

func (a *app) applyCommand() *cobra.Command {
	rf := &runFlags{options: plan.Options{Mode: plan.Apply}}
	var file, deferred string
	var cmd *cobra.Command
	cmd = command("apply [SELECTOR...]", "Plan, ask, and apply", cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
		if file == "" {
			if cmd.Flags().Changed("deferred") {
				return errors.New("--deferred goes with --plan")
			}
			return a.approveAndApply(ctx, "apply", rf, args)
		}
		if rf.remote.wanted() {
			return rf.remote.check()
		}
		var extra string
		cmd.LocalNonPersistentFlags().VisitAll(func(f *pflag.Flag) {
			if f.Changed && !slices.Contains([]string{"plan", "deferred", "yes", "lock-timeout"}, f.Name) {
				extra = "--" + f.Name
			}
		})
		if len(args) > 0 {
			extra = "a selector"
		}
		if extra != "" {
			return fmt.Errorf("--plan applies the whole of a saved plan, as it was made; give %s to `corbel plan` instead", extra)
		}
		return a.applySaved(ctx, rf, file, deferred)
	})
	cmd.Flags().StringVar(&file, "plan", "", "apply the plan that was saved in `FILE`")
	cmd.Flags().StringVar(&deferred, "deferred", "safe", "with --plan, `WHICH` plans made later are applied: stop (none), safe or all")
	a.addRunFlags(cmd, rf)
	return cmd
}

func (a *app) applySaved(ctx context.Context, rf *runFlags, path, deferred string) error {
	later, err := run.Deferred(deferred)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	saved, err := plan.DecodeFile(data, path, a.keys)
	if err != nil {
		return err
	}
	_, err = a.inRun(ctx, string(saved.Options.Mode), rf, nil, saved, func(r *run.Run, _ *view.Run) error {
		r.ApplyApproved(ctx, saved, true, later)
		return nil
	})
	return err
}

func (a *app) destroyCommand() *cobra.Command {
	rf := &runFlags{options: plan.Options{Mode: plan.Destroy}}
	cmd := command("destroy [SELECTOR...]", "Remove what stacks made, in reverse order", cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
		return a.approveAndApply(ctx, "destroy", rf, args)
	})
	a.addRunFlags(cmd, rf)
	return cmd
}

func (a *app) approveAndApply(ctx context.Context, name string, rf *runFlags, selectors []string) error {
	if !rf.yes && !view.IsTerminal(a.stdin) && rf.remote.wanted() {
		return errors.New("there is no terminal to ask for approval on; pass --yes, or start and approve the run through the server's API")
	} else if !rf.yes && !view.IsTerminal(a.stdin) {
		return errors.New("there is no terminal to ask for approval on; pass --yes, or save a plan with `corbel plan --out FILE` and run `corbel apply --plan FILE`")
	}
	if rf.remote.wanted() {
		_, _, err := a.onServer(ctx, api.Action(name), rf, selectors)
		return err
	}
	_, err := a.inRun(ctx, name, rf, selectors, nil, func(r *run.Run, shown *view.Run) error {
		if rf.yes {
			r.ApplyAll(ctx)
			return nil
		}
		f := r.Plan(ctx)
		summary := r.Summary()
		if n := summary.Count(plan.Changes) + summary.Count(plan.Deferred); n > 0 && ctx.Err() == nil {
			shown.Review(summary)
			if !shown.Confirm(ctx, a.stdin, view.Question(summary)) {
				r.Decline("it was not approved")
				return nil
			}
		} else if ctx.Err() != nil {
			return nil
		}
		r.ApplyApproved(ctx, f, false, func(ctx context.Context, _ *plan.Plan, p *event.Plan) error {
			if !shown.Confirm(ctx, a.stdin, view.LaterQuestion(p)) {
				return engine.Held("its new plan was not approved")
			}
			return nil
		})
		return nil
	})
	return err
}

func (a *app) driftCommand() *cobra.Command {
	rf := &runFlags{options: plan.Options{Mode: plan.Apply}}
	cmd := command("drift [SELECTOR...]", "Find what was changed outside corbel; exit 2 if anything was", cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
		var summary *event.Summary
		var err error
		if rf.remote.wanted() {
			summary, _, err = a.onServer(ctx, api.Drift, rf, args)
		} else {
			summary, err = a.inRun(ctx, "drift", rf, args, nil, func(r *run.Run, _ *view.Run) error {
				r.Drift(ctx)
				return nil
			})
		}
		if err == nil && slices.ContainsFunc(summary.Stacks, func(r event.Result) bool { return len(r.Drift) > 0 }) {
			return exitStatus(exitChanges)
		}
		return err
	})
	a.addRunFlags(cmd, rf)
	return cmd
}
