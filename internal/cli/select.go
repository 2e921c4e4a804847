package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/run"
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
	f.StringVar(&s.since, "since", "",
		"skip stacks that are the same as at `GITREF`, unless something that they depend on is not")
	cmd.ValidArgsFunction = a.completeAddresses
}

func (s selection) choice(p *project, selectors []string) run.Choice {
	return run.Choice{
		Here:           p.here,
		Selectors:      selectors,
		Labels:         s.labels,
		WithUpstream:   s.withUpstream,
		WithDownstream: s.withDownstream,
		Since:          s.since,
	}
}

// nodes returns the chosen stacks less the skipped, each after its upstreams.
func (s selection) nodes(ctx context.Context, p *project, r *run.Runner, selectors []string) ([]*eval.Node, error) {
	sel, err := s.choice(p, selectors).Among(ctx, p.Project, r)
	order, _ := p.Graph.Order()
	var nodes []*eval.Node
	for _, a := range order {
		if sel.Active(a) {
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
	stacks = slices.Compact(stacks)
	if err != nil {
		return addr.Stack{}, err
	}
	if len(stacks) > 1 {
		return addr.Stack{}, fmt.Errorf("%q names %d stacks, such as %s and %s; name one",
			selector, len(stacks), stacks[0], stacks[1])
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
