package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/corbel-iac/corbel/internal/testenv/manual"
)

var (
	// shownCommand finds the arguments of a corbel that stands where a shell takes a command.
	shownCommand = regexp.MustCompile(`(?:^\s*|\$ |\$\(|[|&;] |- |run: |exec |\w=\S* )(?:bin/)?corbel ((?:'[^']*'|"[^"]*"|\S\|\S|[^'"#|&;<>)\n])+)`)
	shellWord    = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
)

// TestTheManualsCommandsAreAccepted gives the command tree each command line that
// any page shows, in a block or in its prose.
func TestTheManualsCommandsAreAccepted(t *testing.T) {
	count := 0
	for _, page := range manual.Pages(t, "../..") {
		if page.Path == "docs/reference/commands.md" {
			continue // it is made from the tree
		}
		try := func(number int, line string, whole bool) {
			for _, m := range shownCommand.FindAllStringSubmatch(line, -1) {
				count++
				if err := accepts(m[1], whole); err != nil {
					t.Errorf("%s:%d: corbel %s: %v", page.Path, number, m[1], err)
				}
			}
		}
		for _, span := range page.Spans() {
			try(span.Line, span.Text, false)
		}
		for _, block := range page.Blocks {
			for i, line := range strings.Split(strings.ReplaceAll(block.Text, "\\\n", " "), "\n") {
				try(block.Line+i, line, true)
			}
		}
	}
	if count < 100 {
		t.Errorf("only %d command lines were found", count)
	}
}

// TestTheManualsFlagsExist checks the flags that pages name with no command. Those
// on other tools and on benchmarks, and the reference, name other programs' too.
func TestTheManualsFlagsExist(t *testing.T) {
	known := map[string]bool{}
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { known["--"+f.Name] = true })
		for _, child := range cmd.Commands() {
			walk(child)
		}
	}
	walk(Tree())
	for _, page := range manual.Pages(t, "../..") {
		if regexp.MustCompile(`^docs/(from|performance|reference)`).MatchString(page.Path) {
			continue
		}
		for _, span := range page.Spans() {
			if flag := regexp.MustCompile(`^--[\w-]+`).FindString(span.Text); flag != "" && !known[flag] {
				t.Errorf("%s:%d: no command takes %s", page.Path, span.Line, flag)
			}
		}
	}
}

func TestWrongCommandLinesAreFound(t *testing.T) {
	for _, line := range []string{
		"corbel plann", "$ corbel plan --yes", "A=b corbel state fetch x", "- run: exec corbel apply --lock-timeout soon",
		"x=$(corbel token revoke)", "corbel render --check --clean", "true | corbel explain a b", "corbel completion bash|csh",
	} {
		if m := shownCommand.FindStringSubmatch(line); m == nil || accepts(m[1], true) == nil {
			t.Errorf("%q passes", line)
		}
	}
}

// accepts parses a command line and runs nothing. It may have [optional] parts and
// one|choice. Unless it is whole, it may name a command and leave out all its arguments.
func accepts(line string, whole bool) error {
	var words []string
	for _, word := range shellWord.FindAllString(line, -1) {
		if word[0] == '\'' || word[0] == '"' {
			words = append(words, strings.Trim(word, `'"`))
		} else if first, others, ok := strings.Cut(word, "|"); ok {
			return errors.Join(accepts(strings.Replace(line, word, first, 1), whole), accepts(strings.Replace(line, word, others, 1), whole))
		} else {
			words = append(words, strings.Trim(word, "[]"))
		}
	}
	cmd, rest, err := Tree().Find(words)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	if err := errors.Join(cmd.ParseFlags(rest), cmd.ValidateFlagGroups()); err != nil {
		return err
	}
	args := cmd.Flags().Args()
	if cmd.HasSubCommands() && len(args) > 0 {
		return fmt.Errorf("%s has no command %q", cmd.CommandPath(), args[0])
	} else if len(args) == 0 && !whole || slices.Contains(rest, "--help") {
		return nil
	}
	return cmd.ValidateArgs(args)
}
