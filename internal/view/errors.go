package view

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/corbel-iac/corbel/internal/event"
)

const maxDiagnostics = 100

// Problem is a fault or warning in JSON.
type Problem struct {
	Severity string `json:"severity"`
	Summary  string `json:"summary"`
	Detail   string `json:"detail,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Column   int    `json:"column,omitempty"`
}

// Problems converts diagnostics for JSON.
func (v *View) Problems(diags hcl.Diagnostics) []Problem {
	problems := []Problem{}
	for _, d := range diags {
		p := Problem{Severity: "error", Summary: v.Secrets.Scrub(d.Summary), Detail: v.Secrets.Scrub(d.Detail)}
		if d.Severity == hcl.DiagWarning {
			p.Severity = "warning"
		}
		if d.Subject != nil {
			p.File = d.Subject.Filename
			p.Line = d.Subject.Start.Line
			p.Column = d.Subject.Start.Column
		}
		problems = append(problems, p)
	}
	return problems
}

// Error reports what ended a command: on standard error and, under --json, also
// as an event. sources holds the text of the files that faults point into.
func (v *View) Error(err error, sources map[string][]byte) {
	diags, ok := errors.AsType[hcl.Diagnostics](err)
	if !ok {
		diags = hcl.Diagnostics{{Severity: hcl.DiagError, Summary: err.Error()}}
	}
	v.Diagnostics(diags, sources)
	if v.JSON {
		v.Encode(struct {
			V        int       `json:"v"`
			Type     string    `json:"type"`
			Problems []Problem `json:"problems"`
		}{event.Version, "error", v.Problems(diags)})
	}
}

// Diagnostics prints faults and warnings to standard error, each with its line.
func (v *View) Diagnostics(diags hcl.Diagnostics, sources map[string][]byte) {
	var b strings.Builder
	for i, d := range diags[:min(len(diags), maxDiagnostics)] {
		label := v.paint(red, "Error:")
		if d.Severity == hcl.DiagWarning {
			label = v.paint(yellow, "Warning:")
		}
		if i > 0 {
			b.WriteByte('\n')
		}
		fmt.Fprintf(&b, "%s %s\n", label, printable(v.Secrets.Scrub(d.Summary)))
		if at := d.Subject; at != nil {
			fmt.Fprintf(&b, "  %s:%d:%d\n%s",
				at.Filename, at.Start.Line, at.Start.Column, v.excerpt(sources[at.Filename], *at))
		}
		b.WriteString(indent(printable(v.Secrets.Scrub(d.Detail)), "  "))
	}
	if more := len(diags) - maxDiagnostics; more > 0 {
		fmt.Fprintf(&b, "\n... and %d more.\n", more)
	}
	_, _ = v.Err.Write([]byte(b.String()))
}

// excerpt shows the first line of a span, underlined.
func (v *View) excerpt(src []byte, at hcl.Range) string {
	const maxWidth = 200
	if len(src) == 0 || at.Start.Byte > len(src) {
		return ""
	}
	start := bytes.LastIndexByte(src[:at.Start.Byte], '\n') + 1
	line, _, _ := bytes.Cut(src[start:], []byte("\n"))
	// A literal that is about to be made sensitive is not known to the scrubber
	// if the file did not get as far as being evaluated.
	if len(line) > maxWidth || bytes.Contains(line, []byte("sensitive(\"")) {
		return ""
	}
	clean := func(text []byte) string { return strings.ReplaceAll(printable(string(text)), "\t", "  ") }
	number := fmt.Sprint(at.Start.Line)
	shown := v.Secrets.Scrub(clean(line))
	text := "  " + v.paint(dim, number+" | ") + shown + "\n"
	if shown != clean(line) {
		return text
	}
	before := cells.String(clean(src[start:at.Start.Byte]))
	under := cells.String(clean(src[at.Start.Byte:max(at.Start.Byte, min(at.End.Byte, start+len(line)))]))
	margin := "  " + strings.Repeat(" ", len(number)+3+before)
	return text + margin + v.paint(red, strings.Repeat("^", max(1, under))) + "\n"
}
