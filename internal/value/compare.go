package value

import (
	"bytes"
	"slices"

	"github.com/zclconf/go-cty/cty"
)

// Same reports whether two values have the same Canonical form.
func Same(a, b cty.Value) bool { return bytes.Equal(Canonical(a), Canonical(b)) }

// Refines reports whether now has all that was known of before.
func Refines(now, before cty.Value) bool {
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
			if !Refines(is[k], e) {
				return false
			}
		}
		return true
	case IsList(before) && IsList(now):
		return slices.EqualFunc(Elements(now), Elements(before), Refines)
	}
	return Same(now, before)
}
