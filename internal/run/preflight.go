package run

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
)

// findings is what can be told of a project with no tool and no output.
type findings struct {
	mu sync.Mutex
	// faults holds those of the selected stacks.
	faults map[addr.Stack]hcl.Diagnostics
	// locations holds who lives at each exclusive location.
	locations map[string][]*eval.Node
	// planHooks has every stack that has been looked at, and says whether it has a hook that runs when it is planned.
	planHooks map[addr.Stack]bool
}

func newFindings() *findings {
	return &findings{
		faults:    map[addr.Stack]hcl.Diagnostics{},
		locations: map[string][]*eval.Node{},
		planHooks: map[addr.Stack]bool{},
	}
}

// furtherCheck looks for more faults in a stack that evaluated without any.
type furtherCheck func(*prepared) hcl.Diagnostics

// inspect evaluates the selected stacks, and asks where every stack lives. It adds to f, and passes
// over the stacks that f has already. more may be nil.
func (r *Runner) inspect(
	ctx context.Context, f *findings, selected func(addr.Stack) bool, depth eval.Depth, more furtherCheck,
) *findings {
	each(r.Parallel, slices.DeleteFunc(slices.Clone(r.Project.Nodes), f.has), func(n *eval.Node) {
		_, locates := r.engineOf(n).(engine.Locator)
		var st *engine.Stack
		var faults hcl.Diagnostics
		if selected(n.Address) {
			st, faults = r.findFaults(ctx, n, depth, more)
		} else if locates {
			result, _ := r.Project.Evaluate(n, nil, eval.Offline)
			st = result.Stack
		}
		// A stack that could not be evaluated yet may have any hooks.
		planHooks := selected(n.Address) && (st == nil || slices.ContainsFunc(st.Hooks, runsAtPlan))
		f.add(n, faults, r.locationOf(n, st), planHooks)
	})
	f.addClashes(selected)
	return f
}

// locationOf returns a stack's exclusive location, or "" if it has none that can be told. st may be nil.
func (r *Runner) locationOf(n *eval.Node, st *engine.Stack) string {
	locator, locates := r.engineOf(n).(engine.Locator)
	if !locates || st == nil || n.HasTodoSetting() {
		return ""
	}
	return locator.ExclusiveLocation(st)
}

// findFaults returns a stack as far as it can be evaluated, and the faults of its configuration.
func (r *Runner) findFaults(
	ctx context.Context, n *eval.Node, depth eval.Depth, more furtherCheck,
) (*engine.Stack, hcl.Diagnostics) {
	// In a run, an error that is no fault of the configuration is met again in the
	// stack's turn, where it holds up that stack alone.
	stack, err := r.resolve(ctx, n, nil, nil, depth)
	faults, _ := errors.AsType[hcl.Diagnostics](err)
	faults = append(faults, r.Project.CheckPolicies(n)...)
	switch {
	case more == nil && slices.ContainsFunc(faults, eval.IsTodo):
		faults = nil // it fails in its own turn, so that the other stacks can be planned
	case more == nil:
	case err == nil:
		faults = append(faults, more(stack)...)
	case errors.Is(err, engine.ErrUnreachable) && ctx.Err() == nil:
		unchecked := stack.Stack.Errorf([]string{"source"}, "Source not checked", "%s: %s", n.Address, r.describe(err))
		unchecked[0].Severity = hcl.DiagWarning
		faults = append(faults, unchecked...)
	case !faults.HasErrors():
		faults = append(faults, eval.Diagnose(err, n)...)
	}
	if stack == nil {
		return nil, faults
	}
	return stack.Stack, append(faults, stack.Warnings...)
}

func (f *findings) has(n *eval.Node) bool {
	_, ok := f.planHooks[n.Address]
	return ok
}

func (f *findings) add(n *eval.Node, faults hcl.Diagnostics, location string, planHooks bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.planHooks[n.Address] = planHooks
	if len(faults) > 0 {
		f.faults[n.Address] = faults
	}
	if location != "" {
		f.locations[location] = append(f.locations[location], n)
	}
}

// addClashes gives a fault to each selected stack that shares its location with another.
func (f *findings) addClashes(selected func(addr.Stack) bool) {
	for location, nodes := range f.locations {
		slices.SortFunc(nodes, func(a, b *eval.Node) int { return addr.Compare(a.Address, b.Address) })
		for i, n := range nodes {
			if len(nodes) == 1 || !selected(n.Address) {
				continue
			}
			first, second := nodes[0], nodes[max(i, 1)]
			detail := clash(first.Address, second.Address, location)
			fault := config.Errorf(second.Block.Range, "Two stacks in one place", "%s", detail)
			f.faults[n.Address] = append(f.faults[n.Address], fault)
		}
	}
}

func (f *findings) all() (diags hcl.Diagnostics) {
	for _, faults := range f.faults {
		diags = append(diags, faults...)
	}
	return config.Tidy(diags)
}

// preflight refuses the whole run for any fault that shows before it starts. saved is true if the run
// applies a file.
func (run *Run) preflight(ctx context.Context, saved bool) error {
	s := run.scope
	isEvaluated := func(a addr.Stack) bool {
		node := s.nodes[a]
		return node != nil && s.activeIDs[node.ID] && !s.options.Orphans
	}
	f := newFindings()
	// A server's turns, and those of a saved plan, load their stacks themselves.
	if skipsUnchanged(s.options) && s.runner.Host == nil && !saved {
		run.resting = s.findResting(ctx, f)
	}
	s.runner.inspect(ctx, f, isEvaluated, eval.Full, nil)
	s.places.note(f)
	s.planHooks = f.planHooks
	diags := f.all()
	if !diags.HasErrors() {
		for _, warning := range diags {
			s.runner.log(addr.Stack{}).Warn(s.runner.describe(hcl.Diagnostics{warning}))
		}
		return nil
	}
	const mostBlockers = 5
	faulty := addr.Strings(slices.SortedFunc(maps.Keys(f.faults), addr.Compare))
	run.tracker.refuse(s.runner.describe(diags), func(a addr.Stack, result *event.Result) {
		if faults := f.faults[a]; faults.HasErrors() {
			result.Status = plan.Failed
			result.Error = s.runner.describe(config.Tidy(faults))
		} else {
			result.Status = plan.Blocked
			result.BlockedBy = faulty[:min(len(faulty), mostBlockers)]
		}
	})
	return diags
}

// Validate finds the faults of some stacks with no key, credential or state.
func (r *Runner) Validate(ctx context.Context, stacks []addr.Stack) (hcl.Diagnostics, error) {
	if err := r.start(); err != nil {
		return nil, err
	}
	selected := map[addr.Stack]bool{}
	for _, a := range stacks {
		selected[a] = true
	}
	isSelected := func(a addr.Stack) bool { return selected[a] }
	declared := r.declaredOutputs()
	return r.inspect(ctx, newFindings(), isSelected, eval.Offline, func(p *prepared) hcl.Diagnostics {
		_, diags := r.Project.Tasks(p.node, "", nil, p.seen.lookup(p.node.Address), eval.Offline)
		diags = append(diags, r.checkOutputsRead(p.node, declared)...)
		if validator, ok := p.engine.(engine.Validator); ok {
			diags = append(diags, validator.Validate(ctx, p.session)...)
		}
		return diags
	}).all(), nil
}
