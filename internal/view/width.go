package view

import (
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/clipperhouse/displaywidth"
)

// cells measures text as a terminal lays it out, with colours taking no room.
var cells = displaywidth.Options{ControlSequences: true}

// escapeSequence matches a control sequence, or a command such as setting the title.
var escapeSequence = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\))`)
})

// printable keeps a tool's text from moving the cursor or retitling the terminal.
func printable(text string) string {
	control := func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' }
	if !strings.ContainsFunc(text, control) {
		return text
	}
	return strings.Map(func(r rune) rune {
		if control(r) {
			return ' '
		}
		return r
	}, escapeSequence().ReplaceAllString(text, ""))
}

// fitEnd pads plain text to a width, or keeps as much of its end as fits.
func fitEnd(text string, width int) string {
	if cells.String(text) > width {
		runes := []rune(text)
		for len(runes) > 0 && cells.String(string(runes)) >= width {
			runes = runes[1:]
		}
		text = "…" + string(runes)
	}
	return text + strings.Repeat(" ", max(0, width-cells.String(text)))
}
