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
