package value

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
)

// MaxDepth is how deeply a value or a configuration may nest.
const MaxDepth = 200

var depths Memo[bool]

// TooDeep reports whether a value nests more than MaxDepth deep.
func TooDeep(v cty.Value) bool {
	return v != cty.NilVal && depths.Do("", func() bool { return deeper(v.Type(), MaxDepth) }, v)
}

func deeper(t cty.Type, room int) bool {
	switch {
	case room < 0:
		return true
	case t.IsCollectionType():
		return deeper(t.ElementType(), room-1)
	case t.IsTupleType():
		return slices.ContainsFunc(t.TupleElementTypes(), func(e cty.Type) bool { return deeper(e, room-1) })
	case t.IsObjectType():
		for _, a := range t.AttributeTypes() {
			if deeper(a, room-1) {
				return true
			}
		}
	}
	return false
}

// MaxOutputBytes is the most JSON that one stack's outputs may take.
const MaxOutputBytes = 64 << 20
