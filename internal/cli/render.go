package cli

import (
	"cmp"
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/view"
)

func (a *app) renderCommand() *cobra.Command {
	var sel selection
	var out string
	var check, clean bool
	cmd := command("render [SELECTOR...]", "Write the templates and manifests that the stacks would send",
		cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
			return a.render(ctx, args, sel, out, check, clean)
		})
	a.selectionFlags(cmd, &sel)
	cmd.Flags().StringVar(&out, "out", "", "write into `DIR` (default: rendered, under the root); - prints instead")
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and fail if a file is missing, out of date or edited")
	cmd.Flags().BoolVar(&clean, "clean", false, "remove the files that were written")
	cmd.MarkFlagsMutuallyExclusive("check", "clean")
	return cmd
}

func (a *app) render(ctx context.Context, args []string, sel selection, out string, check, clean bool) error {
	if out == "-" && (check || clean) {
		return errors.New("--check and --clean need a folder, not --out -")
	}
	p, err := a.load()
	if err != nil {
		return err
	}
	r := a.inspector(p, "render", a.view.Aside())
	nodes, err := sel.nodes(ctx, p, r, args)
	if err != nil {
		return err
	}
	stacks := addressesOf(nodes)
	var rendered []*run.Rendered
	if !clean {
		rendered, err = r.Render(ctx, stacks, func() (*run.Runner, error) {
			return a.runner(ctx, p, "render", a.view.Aside())
		})
	}
	err = cmp.Or(context.Cause(ctx), err)
	if err != nil {
		return err
	}
	if out == "-" {
		return a.reportRendered(a.printRendered(rendered), true)
	}
	if out == "" {
		out = filepath.Join(p.Config.Root, "rendered")
	}
	folder, err := openRenderFolder(out)
	if err != nil {
		return err
	}
	// A stack that is gone from the project cannot be selected, so its files
	// go with any selection that is not narrowed.
	whole := len(args) == 0 && sel.labels == nil && sel.since == ""
	chosen := addr.Strings(stacks)
	configured := addr.Strings(p.Graph.Stacks())
	files, err := folder.update(rendered, check, func(stack string) bool {
		gone := !slices.Contains(configured, stack) && addr.Within(stack, p.here)
		return slices.Contains(chosen, stack) || whole && gone
	})
	if err != nil {
		return err
	}
	return a.reportRendered(files, false)
}

func renderFailure(one *run.Rendered) view.RenderedFile {
	return view.RenderedFile{Stack: one.Stack.String(), State: view.FileFailed, Error: run.Message(one.Err)}
}

// printRendered prints the documents, and returns the stacks that have none.
func (a *app) printRendered(rendered []*run.Rendered) (failed []view.RenderedFile) {
	texts := map[string]string{}
	for _, one := range rendered {
		if one.Err != nil {
			failed = append(failed, renderFailure(one))
			continue
		}
		for _, d := range one.Documents {
			name := path.Join(one.Stack.String(), d.Name)
			texts[name] = string(d.Content)
			if !a.view.JSON {
				a.view.RenderedText(name, d.Content, len(rendered) == 1 && len(one.Documents) == 1)
			}
		}
	}
	if a.view.JSON && failed == nil {
		a.view.Encode(texts)
	}
	return failed
}

func (a *app) reportRendered(files []view.RenderedFile, onlyFailures bool) error {
	if len(files) > 0 || !onlyFailures {
		a.view.Rendered(files)
	}
	if slices.ContainsFunc(files, func(f view.RenderedFile) bool { return !f.Fine() }) {
		return exitStatus(exitFailed)
	}
	return nil
}
