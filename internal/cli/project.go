package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/view"
)

// inspectCommand makes a command that looks at selected stacks, with no ledger.
func (a *app) inspectCommand(
	name, short string, do func(context.Context, *run.Runner, []*eval.Node) error,
) *cobra.Command {
	var sel selection
	cmd := command(name+" [SELECTOR...]", short, cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
		p, err := a.load()
		if err != nil {
			return err
		}
		r := a.inspector(p, name, a.view.Aside())
		nodes, err := sel.nodes(ctx, p, r, args)
		if err != nil {
			return err
		}
		return do(ctx, r, nodes)
	})
	a.selectionFlags(cmd, &sel)
	return cmd
}

func (a *app) listCommand() *cobra.Command {
	return a.inspectCommand("list", "List the stacks, each after those that it depends on",
		func(_ context.Context, _ *run.Runner, nodes []*eval.Node) error {
			a.view.List(nodes)
			return nil
		})
}

func (a *app) graphCommand() *cobra.Command {
	var format string
	cmd := a.inspectCommand("graph", "Draw the stacks and the outputs that flow between them",
		func(_ context.Context, _ *run.Runner, nodes []*eval.Node) error {
			return a.view.Graph(nodes, format)
		})
	cmd.Flags().StringVar(&format, "format", "tree", "the `FORMAT`: tree, dot or mermaid")
	return cmd
}

func (a *app) validateCommand() *cobra.Command {
	return a.inspectCommand("validate", "Check the configuration, with no key, credentials or state",
		func(ctx context.Context, r *run.Runner, nodes []*eval.Node) error {
			diags, err := r.Validate(ctx, addressesOf(nodes))
			if err != nil {
				return err
			}
			if diags.HasErrors() {
				return diags
			}
			a.view.Diagnostics(diags, a.sources)
			a.view.Result(struct {
				Valid    bool           `json:"valid"`
				Stacks   int            `json:"stacks"`
				Problems []view.Problem `json:"problems"`
			}{true, len(nodes), a.view.Problems(diags)}, "The configuration is valid (stacks checked: %d).", len(nodes))
			return nil
		})
}

func (a *app) explainCommand() *cobra.Command {
	cmd := command("explain ADDRESS", "Show each setting of a stack, and where it came from",
		cobra.ExactArgs(1), a.explain)
	cmd.ValidArgsFunction = a.completeAddresses
	return cmd
}

func (a *app) explain(_ context.Context, args []string) error {
	p, err := a.load()
	if err != nil {
		return err
	}
	stack, err := p.one(p.Graph.Stacks(), args[0])
	if err != nil {
		return err
	}
	_, diags := p.Evaluate(p.Node(stack), nil, eval.Offline)
	a.view.Explain(p.Node(stack), p.Explain(p.Node(stack)))
	if diags.HasErrors() {
		a.view.Diagnostics(diags, a.sources)
		return exitStatus(exitFailed)
	}
	return nil
}
