package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
)

// Errorf returns a fault at a span: a fixed title, then the reason and remedy.
func Errorf(at hcl.Range, title, detail string, args ...any) *hcl.Diagnostic {
	d := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: title, Detail: fmt.Sprintf(detail, args...)}
	if at.Filename != "" {
		d.Subject = &at
	}
	return d
}

// Place prints the file and line of a span.
func Place(at hcl.Range) string { return fmt.Sprintf("%s:%d", at.Filename, at.Start.Line) }

// Tidy sorts faults by place and drops repeats. A file that many folders include
// would otherwise report each of its faults once for every folder.
func Tidy(diags hcl.Diagnostics) hcl.Diagnostics {
	compare := func(a, b *hcl.Diagnostic) int {
		x := cmp.Or(a.Subject, &hcl.Range{})
		y := cmp.Or(b.Subject, &hcl.Range{})
		return cmp.Or(
			cmp.Compare(x.Filename, y.Filename),
			cmp.Compare(x.Start.Byte, y.Start.Byte),
			cmp.Compare(a.Summary, b.Summary),
			cmp.Compare(a.Detail, b.Detail),
		)
	}
	slices.SortStableFunc(diags, compare)
	return slices.CompactFunc(diags, func(a, b *hcl.Diagnostic) bool { return compare(a, b) == 0 })
}
