// Command manpages writes a man page for each of corbel's commands, and the
// completion scripts, for `make dist`. None of it is linked into corbel.
//
//	manpages DIR VERSION
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/corbel-iac/corbel/internal/cli"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: manpages DIR VERSION")
		os.Exit(2)
	}
	if err := write(cli.Tree(), os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "manpages:", err)
		os.Exit(1)
	}
}

func write(root *cobra.Command, dir, version string) error {
	man := filepath.Join(dir, "man")
	completions := filepath.Join(dir, "completions")
	err := errors.Join(
		os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755),
		root.GenBashCompletionFileV2(filepath.Join(completions, "corbel.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_corbel")),
		root.GenFishCompletionFile(filepath.Join(completions, "corbel.fish"), true))
	for _, cmd := range withDescendants(root) {
		err = errors.Join(err, os.WriteFile(filepath.Join(man, pageName(cmd)+".1"), []byte(page(cmd, version)), 0o644))
	}
	return err
}

func withDescendants(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			all = append(all, withDescendants(child)...)
		}
	}
	return all
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

var escapes = strings.NewReplacer(
	`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.",
)

// text makes roff print s as it is, and take no line of it for a request.
func text(s string) string { return escapes.Replace("\n" + strings.Trim(s, "\n"))[1:] }

func page(cmd *cobra.Command, version string) string {
	var b strings.Builder
	fmt.Fprintf(&b, ".TH %s 1 \"\" \"corbel %s\" \"corbel manual\"\n.nh\n.ad l\n",
		text(strings.ToUpper(pageName(cmd))), text(version))
	fmt.Fprintf(&b, ".SH NAME\n%s \\- %s\n", text(pageName(cmd)), text(cmd.Short))
	usage := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		usage = cmd.CommandPath() + " COMMAND [flags]"
	}
	fmt.Fprintf(&b, ".SH SYNOPSIS\n\\fB%s\\fR%s\n",
		text(cmd.CommandPath()), text(strings.TrimPrefix(usage, cmd.CommandPath())))
	if cmd.Long != "" {
		fmt.Fprintf(&b, ".SH DESCRIPTION\n%s\n", text(cmd.Long))
	}
	if cmd.HasAvailableSubCommands() {
		b.WriteString(".SH COMMANDS\n")
		for _, child := range cmd.Commands() {
			if child.IsAvailableCommand() {
				fmt.Fprintf(&b, ".TP\n\\fB%s\\fR(1)\n%s\n", text(pageName(child)), text(child.Short))
			}
		}
	}
	b.WriteString(options("OPTIONS", cmd.NonInheritedFlags()))
	b.WriteString(options("OPTIONS OF EVERY COMMAND", cmd.InheritedFlags()))
	if cmd.Example != "" {
		fmt.Fprintf(&b, ".SH EXAMPLES\n.nf\n%s\n.fi\n", text(cmd.Example))
	}
	if cmd.HasParent() {
		fmt.Fprintf(&b, ".SH SEE ALSO\n\\fB%s\\fR(1)\n", text(pageName(cmd.Parent())))
	} else {
		b.WriteString(".SH SEE ALSO\nThe manual is the folder docs of the archive, or /usr/share/doc/corbel/docs.\n")
	}
	return b.String()
}

func options(title string, flags *pflag.FlagSet) (section string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		argument, usage := pflag.UnquoteUsage(f)
		name := "--" + f.Name
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		switch f.DefValue {
		case "", "false", "0", "0s", "[]":
		default:
			usage += " (default " + f.DefValue + ")"
		}
		section += fmt.Sprintf(".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n",
			text(name), text(strings.ToUpper(argument)), text(usage))
	})
	if section == "" {
		return ""
	}
	return ".SH " + title + "\n" + section
}
