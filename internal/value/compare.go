package value

import (
	"bytes"
	"slices"

	"github.com/zclconf/go-cty/cty"
)

var comparisons Memo[bool]

// Same reports whether two values have the same Canonical form.
func Same(a, b cty.Value) bool {
	return comparisons.Do("same", func() bool { return same(a, b) }, a, b)
}

func same(a, b cty.Value) bool { return bytes.Equal(Canonical(a), Canonical(b)) }

// Identical reports whether two values are the same in their types and marks too.
func Identical(a, b cty.Value) bool {
	return comparisons.Do("identical", func() bool { return a.RawEquals(b) }, a, b)
}

// Refines reports whether now has all that was known of before.
func Refines(now, before cty.Value) bool {
	return comparisons.Do("refines", func() bool { return refines(now, before) }, now, before)
}

func refines(now, before cty.Value) bool {
	switch {
	case before != cty.NilVal && !before.IsKnown():
		return true
	case IsMap(before) && IsMap(now):
		was, is := Fields(before), Fields(now)
		for k := range is {
			if _, ok := was[k]; !ok {
				was[k] = cty.NilVal
			}
		}
		for k, e := range was {
			if !refines(is[k], e) {
				return false
			}
		}
		return true
	case IsList(before) && IsList(now):
		return slices.EqualFunc(Elements(now), Elements(before), refines)
	}
	return same(now, before)
}
