package cli

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/eval"
)

func (a *app) fmtCommand() *cobra.Command {
	var check bool
	cmd := command("fmt", "Lay out the configuration files at or below this folder, and those they include",
		cobra.NoArgs, func(context.Context, []string) error {
			return a.format(check)
		})
	cmd.Flags().BoolVar(&check, "check", false, "change nothing, and exit 1 if a file would change")
	return cmd
}

// format lays out the files, or with check only reports those that would change.
func (a *app) format(check bool) error {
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
		faults = append(faults, diags...)
		if diags.HasErrors() || bytes.Equal(config.Format(src), src) {
			continue
		}
		changed = append(changed, name)
		if !check {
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
	}
	if check && len(changed) > 0 {
		return exitStatus(exitFailed)
	}
	return nil
}
