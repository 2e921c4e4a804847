package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/view"
)

func (a *app) docsCommand() *cobra.Command {
	var out string
	cmd := a.inspectCommand("docs", "Describe the stacks in Markdown: an index with the graph, and a page for each",
		func(ctx context.Context, r *run.Runner, nodes []*eval.Node) error {
			pages := make([]view.StackPage, len(nodes))
			for i, n := range nodes {
				var err error
				pages[i], err = describe(ctx, r, n)
				if err != nil {
					return err
				}
			}
			files := []engine.Document{{Name: view.IndexPage, Content: view.Index(r.Project.Config.Name, pages)}}
			for _, page := range pages {
				files = append(files, engine.Document{Name: view.PagePath(page.Node.Address), Content: view.Page(page)})
			}
			if out != "" {
				return a.writeFiles(out, files)
			}
			a.view.Documents(files)
			return nil
		})
	cmd.Flags().StringVar(&out, "out", "", "write the pages into `DIR`, rather than print them")
	return cmd
}

func describe(ctx context.Context, r *run.Runner, n *eval.Node) (page view.StackPage, err error) {
	page = view.StackPage{Node: n, Dependants: r.Project.Graph.Downstreams(n.Address)}
	page.Tasks, err = r.Tasks(n.Address)
	if err != nil {
		return page, err
	}
	err = run.Inspect(ctx, r, n.Address, func(d engine.Describer, s *engine.Session) (err error) {
		page.Description, err = d.Describe(ctx, s)
		return err
	})
	// Whatever the kind, an output that another stack reads is one that it has.
	for _, a := range page.Dependants {
		for _, name := range r.Project.Node(a).Edge(n.Address).Outputs {
			if !slices.ContainsFunc(page.Outputs, func(f engine.Field) bool { return f.Name == name }) {
				page.Outputs = append(page.Outputs, engine.Field{Name: name})
			}
		}
	}
	return page, err
}

// writeFiles writes those that differ from what is there, and lists them all.
func (a *app) writeFiles(dir string, files []engine.Document) error {
	paths := []string{}
	for _, f := range files {
		path := filepath.Join(dir, f.Name)
		paths = append(paths, path)
		if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, f.Content) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return fmt.Errorf("writing %s: %w", path, err)
		}
		if err := textfile.WriteAtomic(path, f.Content, 0o644); err != nil {
			return err
		}
	}
	a.view.Result(paths, "Files written to %s: %d.", dir, len(files))
	return nil
}
