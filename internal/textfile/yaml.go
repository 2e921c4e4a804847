package textfile

import (
	"fmt"
	"regexp"
	"strings"
)

var tabIndent = regexp.MustCompile(`(?m)^ *\t`)

// HasTabIndent reports whether a line of the text is indented with a tab.
func HasTabIndent(text string) bool { return tabIndent.MatchString(text) }

// ExplainYAML adds the cause to a YAML parser's error if that is a tab, which
// the parsers report as some character that cannot start a token.
func ExplainYAML(err error, text string) error {
	if err != nil && strings.Contains(err.Error(), "cannot start any token") && HasTabIndent(text) {
		return fmt.Errorf("%w; YAML is indented with spaces, not tabs", err)
	}
	return err
}
