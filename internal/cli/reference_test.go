package cli

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/view"
)

var update = flag.Bool("update", false, "write docs/reference")

// TestReference keeps docs/reference the same as the schemas and commands.
func TestReference(t *testing.T) {
	pages := map[string][]byte{
		"stack.md":    view.Reference("Settings of every stack", "These are taken by a stack of any kind. See [Configuration](../configuration.md).", config.Common),
		"commands.md": commandReference(),
	}
	for kind, e := range newEngines() {
		intro := fmt.Sprintf("%s See [the guide](../kinds/%s.md), and the [settings of every stack](stack.md).", e.Schema().Doc, kind)
		pages[kind+".md"] = view.Reference("Settings of `"+kind+"` stacks", intro, e.Schema().Body)
	}
	for name, want := range pages {
		path := filepath.Join("..", "..", "docs", "reference", name)
		if *update {
			if err := os.WriteFile(path, want, 0o644); err != nil {
				t.Fatal(err)
			}
		} else if got, _ := os.ReadFile(path); !bytes.Equal(got, want) {
			t.Errorf("docs/reference/%s is out of date; run `make docs`", name)
		}
	}
}

func commandReference() []byte {
	var b bytes.Buffer
	flags := func(set *pflag.FlagSet) {
		header := "\n| flag | |\n|---|---|\n"
		set.VisitAll(func(f *pflag.Flag) {
			argument, usage := pflag.UnquoteUsage(f)
			name := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(argument))
			if f.Shorthand != "" {
				name = "-" + f.Shorthand + "`, `" + name
			}
			if !strings.Contains(" false 0 0s [] ", " "+f.DefValue+" ") && f.DefValue != "" {
				usage += " (default `" + f.DefValue + "`)"
			}
			fmt.Fprintf(&b, "%s| `%s` | %s |\n", header, name, strings.ReplaceAll(usage, "|", "\\|"))
			header = ""
		})
	}
	root := (&app{view: &view.View{}}).root()
	b.WriteString("<!-- Generated from the commands by `make docs`. -->\n# Commands and flags\n\nSee [The command line](../cli.md) for selectors, statuses and JSON. Every command takes these:\n")
	flags(root.PersistentFlags())
	var walk func(*cobra.Command)
	walk = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			if !cmd.Hidden && !cmd.HasSubCommands() {
				fmt.Fprintf(&b, "\n## `%s %s`\n\n%s.\n", parent.CommandPath(), cmd.Use, cmd.Short)
				flags(cmd.LocalNonPersistentFlags())
			} else if cmd.HasPersistentFlags() {
				fmt.Fprintf(&b, "\n## `%s`\n\n%s. Each of its commands takes these:\n", cmd.CommandPath(), cmd.Short)
				flags(cmd.PersistentFlags())
			}
			walk(cmd)
		}
	}
	walk(root)
	return b.Bytes()
}
