package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/suggest"
)

// selection is the flags that choose stacks, beside the selectors.
type selection struct {
	labels                       []string
	withUpstream, withDownstream bool
	since                        string
}

func (a *app) selectionFlags(cmd *cobra.Command, s *selection) {
	f := cmd.Flags()
	f.StringArrayVar(&s.labels, "label", nil, "only stacks with this `LABEL`; if repeated, with all of them")
	f.BoolVar(&s.withUpstream, "with-upstream", false, "add all that the stacks depend on")
	f.BoolVar(&s.withDownstream, "with-downstream", false, "add all that depends on the stacks")
	f.StringVar(&s.since, "since", "", "skip stacks that are the same as at `GITREF`, unless something that they depend on is not")
	cmd.ValidArgsFunction = a.completeAddresses
}

// choose applies the selectors and labels, then --since, then the two --with flags.
func (s selection) choose(ctx context.Context, p *project, r *run.Runner, selectors []string) (run.Selection, error) {
	stacks, err := addr.Select(p.Graph.Stacks(), p.here, selectors)
	if err != nil {
		return run.Selection{}, err
	}
	for _, label := range s.labels {
		var known []string
		stacks = slices.DeleteFunc(stacks, func(a addr.Stack) bool {
			known = append(known, p.Node(a).Labels...)
			return !p.Node(a).HasLabel(label)
		})
		if slices.Sort(known); len(stacks) == 0 {
			return run.Selection{}, fmt.Errorf("no selected stack has the label %q.%s", label, suggest.OrList(label, slices.Compact(known), "labels"))
		}
	}
	active := stacks
	if s.since != "" {
		changed, removed, err := r.Since(ctx, s.since)
		if err != nil {
			return run.Selection{}, err
		}
		if len(removed) > 0 {
			event.StackLog{Log: r.Events}.Warn(fmt.Sprintf("Configured at %s and no longer, and not destroyed by this run: %s.", s.since, strings.Join(addr.Strings(removed), ", ")))
		}
		active = slices.DeleteFunc(slices.Clone(stacks), func(a addr.Stack) bool { return !contains(changed, a) })
	}
	if s.withDownstream {
		active = p.Graph.WithDownstream(active)
	}
	if s.withUpstream {
		active = p.Graph.WithUpstream(active)
	}
	sel := run.Selection{Stacks: slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(stacks, active)), addr.Compare)), Skipped: map[addr.Stack]bool{}}
	for _, a := range stacks {
		sel.Skipped[a] = !contains(active, a)
	}
	return sel, nil
}

func contains(sorted []addr.Stack, a addr.Stack) bool {
	_, found := slices.BinarySearchFunc(sorted, a, addr.Compare)
	return found
}

// nodes returns the chosen stacks less the skipped, each after its upstreams.
func (s selection) nodes(ctx context.Context, p *project, r *run.Runner, selectors []string) ([]*eval.Node, error) {
	sel, err := s.choose(ctx, p, r, selectors)
	order, _ := p.Graph.Order()
	var nodes []*eval.Node
	for _, a := range order {
		if contains(sel.Stacks, a) && !sel.Skipped[a] {
			nodes = append(nodes, p.Node(a))
		}
	}
	return nodes, err
}

func addressesOf(nodes []*eval.Node) []addr.Stack {
	stacks := make([]addr.Stack, len(nodes))
	for i, n := range nodes {
		stacks[i] = n.Address
	}
	return stacks
}

// one returns the single stack, of all, that a selector names.
func (p *project) one(all []addr.Stack, selector string) (addr.Stack, error) {
	stacks, err := addr.Select(all, p.here, []string{selector})
	if stacks = slices.Compact(stacks); err != nil {
		return addr.Stack{}, err
	} else if len(stacks) > 1 {
		return addr.Stack{}, fmt.Errorf("%q names %d stacks, such as %s and %s; name one", selector, len(stacks), stacks[0], stacks[1])
	}
	return stacks[0], nil
}

// openOne is open for a command on one configured stack.
func (a *app) openOne(ctx context.Context, command, selector string) (*run.Runner, addr.Stack, error) {
	p, r, err := a.open(ctx, command)
	if err != nil {
		return nil, addr.Stack{}, err
	}
	stack, err := p.one(p.Graph.Stacks(), selector)
	return r, stack, err
}

func (a *app) completeAddresses(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if a.setUp() == nil {
		if p, err := a.load(); err == nil {
			for _, n := range p.Nodes {
				if addr.Within(n.Address.Folder, p.here) {
					names = append(names, strings.TrimPrefix(n.Address.String()[len(p.here):], "/"))
				}
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
