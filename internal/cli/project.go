package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/view"
)

const starter = `project %q {}

# A stack is one piece of infrastructure. Stacks may be in any folder below this
# one, in files named corbel.hcl or *.corbel.hcl.
#
# stack "terraform" "network" {
#   source = "./modules/network"
#   inputs = { cidr = "10.0.0.0/16" }
# }
#
# stack "exec" "announce" {
#   apply  = ["./announce.sh"]
#   inputs = { vpc = stack.network.vpc_id }
# }
`

func (a *app) initCommand() *cobra.Command {
	return command("init [NAME]", "Start a project in this folder", cobra.MaximumNArgs(1), func(_ context.Context, args []string) error {
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		name := strings.Trim(regexp.MustCompile(`[^\pL\pM\pN_.-]+`).ReplaceAllString(filepath.Base(dir), "-"), "-.")
		if len(args) > 0 {
			name = args[0]
		}
		if !config.ValidName(name) {
			return fmt.Errorf("%q cannot be a project's name; give one of letters, digits, _ and -: corbel init NAME", name)
		}
		if _, err := os.Stat(config.FileName); err == nil {
			return fmt.Errorf("this folder already has a %s, which is left as it is; a project's root needs the line: project %q {}", config.FileName, name)
		}
		if err := errors.Join(textfile.WriteAtomic(config.FileName, fmt.Appendf(nil, starter, name), 0o644), ignoreHome()); err != nil {
			return err
		}
		a.view.Result(struct {
			Project string `json:"project"`
			Root    string `json:"root"`
		}{name, dir}, "Started the project %q. Add a stack to %s, and run `corbel plan`.", name, config.FileName)
		return nil
	})
}

func ignoreHome() error {
	text, err := os.ReadFile(".gitignore")
	if err != nil && !errors.Is(err, fs.ErrNotExist) || regexp.MustCompile(`(?m)^/?\.corbel/?\r?$`).Match(text) {
		return err
	}
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return textfile.WriteAtomic(".gitignore", append(text, ".corbel/\n"...), 0o644)
}

// inspectCommand makes a command that looks at selected stacks, with no ledger.
func (a *app) inspectCommand(name, short string, do func(context.Context, *run.Runner, []*eval.Node) error) *cobra.Command {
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
	return a.inspectCommand("list", "List the stacks, each after those that it depends on", func(_ context.Context, _ *run.Runner, nodes []*eval.Node) error {
		a.view.List(nodes)
		return nil
	})
}

func (a *app) graphCommand() *cobra.Command {
	var format string
	cmd := a.inspectCommand("graph", "Draw the stacks and the outputs that flow between them", func(_ context.Context, _ *run.Runner, nodes []*eval.Node) error {
		return a.view.Graph(nodes, format)
	})
	cmd.Flags().StringVar(&format, "format", "tree", "the `FORMAT`: tree, dot or mermaid")
	return cmd
}

func (a *app) validateCommand() *cobra.Command {
	return a.inspectCommand("validate", "Check the configuration, with no key, credentials or state", func(ctx context.Context, r *run.Runner, nodes []*eval.Node) error {
		diags, err := r.Validate(ctx, addressesOf(nodes))
		if err != nil {
			return err
		} else if diags.HasErrors() {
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
	cmd := command("explain ADDRESS", "Show each setting of a stack, and where it came from", cobra.ExactArgs(1), func(_ context.Context, args []string) error {
		p, err := a.load()
		if err != nil {
			return err
		}
		stack, err := p.one(p.Graph.Stacks(), args[0])
		if err != nil {
			return err
		}
		_, diags := p.Evaluate(p.Node(stack), nil, eval.Offline)
		if a.view.Explain(p.Node(stack), p.Explain(p.Node(stack))); diags.HasErrors() {
			a.view.Diagnostics(diags, a.sources)
			return exitStatus(exitFailed)
		}
		return nil
	})
	cmd.ValidArgsFunction = a.completeAddresses
	return cmd
}

func (a *app) fmtCommand() *cobra.Command {
	var check bool
	cmd := command("fmt", "Lay out the configuration files at or below this folder, and those they include", cobra.NoArgs, func(context.Context, []string) error {
		root, here, err := config.FindRoot(".")
		if err != nil {
			return err
		}
		// Only syntax matters here: a file with other faults can still be laid out.
		cfg, _ := config.Load(root, eval.Kinds(a.engines()))
		a.sources = cfg.Sources
		changed := []string{}
		var faults hcl.Diagnostics
		for _, name := range slices.Sorted(maps.Keys(cfg.Sources)) {
			if !addr.Within(name, here) || strings.HasPrefix(name, "../") {
				continue
			}
			_, src, diags := config.ReadSyntax(root, name)
			if faults = append(faults, diags...); diags.HasErrors() || bytes.Equal(config.Format(src), src) {
				continue
			}
			if changed = append(changed, name); !check {
				if err := cfg.Rewrite(name, config.Format(src)); err != nil {
					return err
				}
			}
		}
		if a.view.JSON || len(changed) > 0 {
			a.view.Result(changed, "%s", strings.Join(changed, "\n"))
		}
		if faults.HasErrors() {
			return faults
		} else if check && len(changed) > 0 {
			return exitStatus(exitFailed)
		}
		return nil
	})
	cmd.Flags().BoolVar(&check, "check", false, "change nothing, and exit 1 if a file would change")
	return cmd
}
