// Package suggest finds the names that a mistyped one may have meant.
package suggest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/agext/levenshtein"
)

// Near returns up to three of names that are closest to given, if any is close.
// A name whose last path element is given counts as close.
func Near(given string, names []string) []string {
	type candidate struct {
		name     string
		distance int
	}
	var found []candidate
	lower := strings.ToLower(given)
	limit := min(3, 1+len(given)/3, len(given)-1)
	for _, name := range names {
		d := max(len(name)-len(given), len(given)-len(name))
		if d <= limit {
			d = levenshtein.Distance(lower, strings.ToLower(name), nil)
		}
		if d > limit && strings.HasSuffix(name, "/"+given) {
			d = limit
		}
		if d <= limit && name != given {
			found = append(found, candidate{name, d})
		}
	}
	slices.SortFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.name, b.name))
	})
	found = slices.Compact(found)
	var out []string
	for _, c := range found[:min(3, len(found))] {
		if c.distance == found[0].distance {
			out = append(out, c.name)
		}
	}
	return out
}

// Sentence returns ` Did you mean "x"?`, with its leading space, or nothing.
func Sentence(given string, names []string) string {
	near := Near(given, names)
	if len(near) == 0 {
		return ""
	}
	for i, name := range near {
		near[i] = strconv.Quote(name)
	}
	return " Did you mean " + strings.Join(near, " or ") + "?"
}

// OrList is Sentence, falling back to a list of the names if none is close and
// they are few. what is their plural, such as "outputs".
func OrList(given string, names []string, what string) string {
	if s := Sentence(given, names); s != "" || len(names) > 20 {
		return s
	}
	if len(names) == 0 {
		return " There are no " + what + "."
	}
	return " The " + what + " are: " + strings.Join(slices.Sorted(slices.Values(names)), ", ") + "."
}
