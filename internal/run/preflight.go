package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/plan"
)

// findings is what can be told of a project with no tool and no output.
type findings struct {
	mu sync.Mutex
	// faults holds those of the selected stacks.
	faults map[addr.Stack]hcl.Diagnostics
	// claims holds who lives at each exclusive location.
	claims map[string][]*eval.Node
}

// inspect evaluates the selected stacks, and asks where every stack lives.
// more, if set, looks further at each selected stack that has no fault.
func (r *Runner) inspect(ctx context.Context, selected func(addr.Stack) bool, depth eval.Depth, more func(*prepared) hcl.Diagnostics) *findings {
	f := &findings{faults: map[addr.Stack]hcl.Diagnostics{}, claims: map[string][]*eval.Node{}}
	each(r.Parallel, r.Project.Nodes, func(n *eval.Node) {
		locator, claims := r.Project.Engine(n.Kind).(engine.Locator)
		var st *engine.Stack
		var faults hcl.Diagnostics
		if selected(n.Address) {
			// Any error that is no fault of the configuration is met again in the
			// stack's turn, where it holds up that stack alone.
			p, err := r.resolve(ctx, n, nil, nil, depth)
			errors.As(err, &faults)
			if faults = append(faults, r.Project.CheckPolicies(n)...); p != nil {
				st = p.Stack
			}
			if more != nil && err == nil {
				faults = append(faults, more(p)...)
			} else if more != nil && !faults.HasErrors() {
				faults = append(faults, eval.Diagnose(err, n)...)
			}
		} else if claims {
			result, _ := r.Project.Evaluate(n, nil, eval.Offline)
			st = result.Stack
		}
		location := ""
		if claims && st != nil {
			location = locator.ExclusiveLocation(st)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if len(faults) > 0 {
			f.faults[n.Address] = faults
		}
		if location != "" {
			f.claims[location] = append(f.claims[location], n)
		}
	})
	for location, nodes := range f.claims {
		slices.SortFunc(nodes, func(a, b *eval.Node) int { return addr.Compare(a.Address, b.Address) })
		for i, n := range nodes {
			if len(nodes) > 1 && selected(n.Address) {
				first, second := nodes[0], nodes[max(i, 1)]
				f.faults[n.Address] = append(f.faults[n.Address], config.Errorf(second.Block.Range, "Two stacks in one place", "%s", clash(first.Address, second.Address, location)))
			}
		}
	}
	return f
}

func clash(a, b addr.Stack, location string) string {
	return fmt.Sprintf("%s and %s both live at %s, so each would destroy what the other made. Give each a state location, or a name, of its own.", a, b, location)
}

func (f *findings) all() (diags hcl.Diagnostics) {
	for _, faults := range f.faults {
		diags = append(diags, faults...)
	}
	return config.Tidy(diags)
}

func (run *Run) noteClaims(f *findings) {
	for location, nodes := range f.claims {
		run.exclusive.Store(location, nodes[0].Address)
	}
}

// preflight refuses the whole run for any fault that shows before it starts.
func (run *Run) preflight(ctx context.Context) error {
	f := run.inspect(ctx, func(a addr.Stack) bool {
		m := run.members[a]
		return m != nil && m.orphan == nil && !m.skipped
	}, eval.Full, nil)
	run.noteClaims(f)
	diags := f.all()
	if !diags.HasErrors() {
		return nil
	}
	faulty := addr.Strings(slices.SortedFunc(maps.Keys(f.faults), addr.Compare))
	for a, m := range run.members {
		if faults := f.faults[a]; faults.HasErrors() {
			m.result.Status, m.result.Error = plan.Failed, run.secrets().Scrub(Message(config.Tidy(faults)))
		} else {
			m.result.Status, m.result.BlockedBy = plan.Blocked, faulty[:min(len(faulty), 5)]
		}
	}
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
	return r.inspect(ctx, func(a addr.Stack) bool { return selected[a] }, eval.Offline, func(p *prepared) hcl.Diagnostics {
		_, diags := r.Project.Tasks(p.node, "", nil, p.seen.lookup(p.node.Address), eval.Offline)
		if validator, ok := p.engine.(engine.Validator); ok {
			diags = append(diags, validator.Validate(ctx, p.session)...)
		}
		return diags
	}).all(), nil
}
