// Package view is the only code that prints: as plain text, as JSON, as a live
// terminal display or as Markdown. It decides nothing.
package view

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/corbel-iac/corbel/internal/secret"
)

// View writes to the user's standard output and error.
type View struct {
	Out, Err io.Writer
	// JSON keeps standard output for JSON alone.
	JSON    bool
	Color   bool
	Verbose bool
	// Secrets scrubs errors. Events arrive scrubbed.
	Secrets *secret.Scrubber

	mu     sync.Mutex
	failed error
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Write puts bytes on standard output as they are. A reader that has gone away
// is no error: a run goes on to its end, and its log is in the ledger.
func (v *View) Write(data []byte) {
	if _, err := v.Out.Write(data); err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.EIO) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.failed = fmt.Errorf("writing the output: %w", err)
	}
}

// Failed returns an error if some output could not be written.
func (v *View) Failed() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.failed
}

func (v *View) print(text string) { v.Write([]byte(text)) }

// Line prints a line for people: under --json, to standard error.
func (v *View) Line(format string, args ...any) {
	if v.JSON {
		v.Note(format, args...)
	} else {
		v.print(fmt.Sprintf(format, args...) + "\n")
	}
}

// Note prints a line to standard error.
func (v *View) Note(format string, args ...any) { _, _ = fmt.Fprintf(v.Err, format+"\n", args...) }

// Encode prints one line of JSON.
func (v *View) Encode(data any) {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(data); err != nil {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.failed = err
		return
	}
	v.print(b.String())
}

// Result prints data under --json, and otherwise the text as a line.
func (v *View) Result(data any, format string, args ...any) {
	if v.JSON {
		v.Encode(data)
	} else {
		v.Line(format, args...)
	}
}

type style string

const (
	plainStyle style = ""
	bold       style = "1"
	dim        style = "2"
	red        style = "31"
	green      style = "32"
	yellow     style = "33"
	magenta    style = "35"
	cyan       style = "36"
)

func (v *View) paint(s style, text string) string {
	if !v.Color || s == plainStyle || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// table lays rows out in columns, under a dim first row.
func (v *View) table(rows [][]string) string {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], cells.String(cell))
		}
	}
	var b strings.Builder
	for n, row := range rows {
		line := ""
		for i, cell := range row {
			line += cell + strings.Repeat(" ", widths[i]-cells.String(cell)+2)
		}
		line = strings.TrimRight(line, " ")
		if n == 0 {
			line = v.paint(dim, line)
		}
		b.WriteString(line + "\n")
	}
	return b.String()
}

func indent(text, by string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\n")
		if line != "" {
			b.WriteString(by + line)
		}
		b.WriteByte('\n')
	}
	return b.String()
}

func firstLine(text string, width int) string {
	line, _, _ := strings.Cut(text, "\n")
	return cells.TruncateString(printable(line), width, "...")
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
