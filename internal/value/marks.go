// Package value holds what every part of corbel needs of cty values: the marks
// that travel with them, exact JSON, and a stored form that keeps types, marks
// and unknowns.
package value

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"
)

// Mark is a property that follows a value through every expression.
type Mark string

const (
	// Sensitive values are never shown or stored in clear.
	Sensitive Mark = "sensitive"
	// Volatile values, such as a short-lived credential, differ at each reading
	// and so are in no digest.
	Volatile Mark = "volatile"
)

// Masked stands in for a sensitive value wherever one would be shown.
const Masked = "(sensitive)"

// Unknown stands in for a value that only an apply will tell.
const Unknown = "(known after apply)"

// IsSensitive reports whether v, or anything inside it, is sensitive.
func IsSensitive(v cty.Value) bool { return Has(v, Sensitive) }

// Has reports whether v, or anything inside it, carries the mark.
func Has(v cty.Value, m Mark) bool { return slices.Contains(Summarise(v).marks, m) }

var plainValues Memo[cty.Value]

// Plain returns v with no marks at any depth.
func Plain(v cty.Value) cty.Value {
	if !Summarise(v).Marked {
		return v
	}
	if IsMap(v) && v.Type().IsObjectType() && len(v.Type().AttributeTypes()) < fewMembers {
		// The object may be one stack's own, and a large field of it shared by all.
		object, _ := v.Unmark()
		fields := Fields(object)
		for name, field := range fields {
			fields[name] = Plain(field)
		}
		return cty.ObjectVal(fields)
	}
	return plainValues.Do("", func() cty.Value {
		plain, _ := v.UnmarkDeep()
		return plain
	}, v)
}

// present reports whether v is known and not null.
func present(v cty.Value) bool { return v != cty.NilVal && v.IsKnown() && !v.IsNull() }

// IsMap reports whether v is a known map or object that is not null.
func IsMap(v cty.Value) bool {
	return present(v) && (v.Type().IsObjectType() || v.Type().IsMapType())
}

// IsList reports whether v is a known list, set or tuple that is not null.
func IsList(v cty.Value) bool {
	return present(v) && (v.Type().IsListType() || v.Type().IsSetType() || v.Type().IsTupleType())
}

// Fields returns the entries of a map or object, each with the marks of the
// whole. For any other value it returns an empty map.
func Fields(v cty.Value) map[string]cty.Value {
	out := map[string]cty.Value{}
	if !IsMap(v) {
		return out
	}
	v, marks := v.Unmark()
	for it := v.ElementIterator(); it.Next(); {
		k, e := it.Element()
		out[k.AsString()] = e.WithMarks(marks)
	}
	return out
}

// Field returns one of the Fields, without going through the others.
func Field(v cty.Value, key string) (cty.Value, bool) {
	if !IsMap(v) {
		return cty.NilVal, false
	}
	v, marks := v.Unmark()
	if v.Type().IsObjectType() && v.Type().HasAttribute(key) {
		return v.GetAttr(key).WithMarks(marks), true
	}
	if index := cty.StringVal(key); v.Type().IsMapType() && v.HasIndex(index).True() {
		return v.Index(index).WithMarks(marks), true
	}
	return cty.NilVal, false
}

// Keys returns the sorted keys of a map or object.
func Keys(v cty.Value) []string { return slices.Sorted(maps.Keys(Fields(v))) }

// Elements returns the members of a list, set or tuple, each with the marks of
// the whole. For any other value it returns nil.
func Elements(v cty.Value) []cty.Value {
	if !IsList(v) {
		return nil
	}
	v, marks := v.Unmark()
	var out []cty.Value
	for it := v.ElementIterator(); it.Next(); {
		_, e := it.Element()
		out = append(out, e.WithMarks(marks))
	}
	return out
}

// Map rebuilds v, as objects and tuples, with f applied to each leaf: a string,
// number, bool, null or unknown. A leaf reaches f with the marks of all that
// holds it.
func Map(v cty.Value, f func(cty.Value) cty.Value) cty.Value {
	switch {
	case v == cty.NilVal:
		return v
	case IsMap(v):
		fields := Fields(v)
		for k, e := range fields {
			fields[k] = Map(e, f)
		}
		return cty.ObjectVal(fields).WithSameMarks(v)
	case IsList(v):
		elements := Elements(v)
		for i, e := range elements {
			elements[i] = Map(e, f)
		}
		return cty.TupleVal(elements).WithSameMarks(v)
	}
	return f(v)
}

// Text returns a known string or number as text, whatever its marks.
func Text(v cty.Value) (string, bool) {
	if !present(v) {
		return "", false
	}
	v, _ = v.Unmark()
	switch v.Type() {
	case cty.String:
		return v.AsString(), true
	case cty.Number:
		return numberText(v), true
	}
	return "", false
}

// Strings returns a tuple of texts.
func Strings(texts []string) cty.Value {
	elements := make([]cty.Value, len(texts))
	for i, text := range texts {
		elements[i] = cty.StringVal(text)
	}
	return cty.TupleVal(elements)
}

// Leaves calls f with every leaf of v, as Map does.
func Leaves(v cty.Value, f func(cty.Value)) {
	switch {
	case v == cty.NilVal:
	case IsMap(v):
		for _, e := range Fields(v) {
			Leaves(e, f)
		}
	case IsList(v):
		for _, e := range Elements(v) {
			Leaves(e, f)
		}
	default:
		f(v)
	}
}

// Known reports whether every part of v is known.
func Known(v cty.Value) bool { return !Summarise(v).Unknown }

// KnownPart returns v without the entries of its maps that are unknown. A member
// of a list that is unknown becomes null, so that the others keep their places.
func KnownPart(v cty.Value) cty.Value {
	switch {
	case Known(v):
		return v
	case IsMap(v):
		fields := Fields(v)
		for k, e := range fields {
			fields[k] = KnownPart(e)
			if !e.IsKnown() {
				delete(fields, k)
			}
		}
		return cty.ObjectVal(fields).WithSameMarks(v)
	case IsList(v):
		elements := Elements(v)
		for i, e := range elements {
			elements[i] = KnownPart(e)
		}
		return cty.TupleVal(elements).WithSameMarks(v)
	}
	return cty.NullVal(cty.DynamicPseudoType)
}
