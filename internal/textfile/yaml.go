package textfile

import (
	"fmt"
	"regexp"
	"strings"
)

var tabIndent = regexp.MustCompile(`(?m)^ *\t`)

// HasTabIndent reports whether a line of the text is indented with a tab.
func HasTabIndent(text string) bool { return tabIndent.MatchString(text) }

// ExplainYAML adds the cause to a YAML parser's error if that may be a tab or
// a no-break space, which look like spaces and which the parsers do not name.
func ExplainYAML(err error, text string) error {
	if err != nil && strings.Contains(err.Error(), "cannot start any token") && HasTabIndent(text) {
		return fmt.Errorf("%w; YAML is indented with spaces, not tabs", err)
	}
	if err != nil && strings.Contains(text, ":\u00a0") {
		return fmt.Errorf("%w; a colon in it is followed by a no-break space (U+00A0), where YAML needs a plain one", err)
	}
	return err
}
