package funcs

import (
	"errors"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/corbel-iac/corbel/internal/value"
)

func addCollections(t Table) {
	typed := func(name string, t cty.Type) function.Parameter { return function.Parameter{Name: name, Type: t} }
	anyList := cty.List(cty.DynamicPseudoType)
	marked := Anything("value")
	marked.AllowMarked, marked.AllowUnknown = true, true
	shallow := typed("value", cty.DynamicPseudoType)
	shallow.AllowMarked = true

	t["length"] = Define(cty.Number, length, shallow)
	t["lookup"] = DefineVariadic(cty.DynamicPseudoType, lookup, shallow, Text("key"), marked)
	t["coalesce"] = DefineVariadic(cty.DynamicPseudoType, coalesce, Anything("values"))
	t["alltrue"] = Define(cty.Bool, whenKnown(func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(!slices.ContainsFunc(value.Elements(args[0]), func(v cty.Value) bool {
			return !v.RawEquals(cty.True)
		})), nil
	}), typed("list", cty.List(cty.Bool)))
	t["anytrue"] = Define(cty.Bool, whenKnown(func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(slices.ContainsFunc(value.Elements(args[0]), cty.True.RawEquals)), nil
	}), typed("list", cty.List(cty.Bool)))
	t["index"] = Define(cty.Number, whenKnown(index), typed("list", cty.DynamicPseudoType), Anything("value"))
	t["one"] = Define(cty.DynamicPseudoType, whenKnown(one), typed("list", cty.DynamicPseudoType))
	t["sum"] = Define(cty.Number, whenKnown(sum), typed("list", cty.List(cty.Number)))
	t["matchkeys"] = Define(cty.DynamicPseudoType, whenKnown(matchKeys),
		typed("values", anyList), typed("keys", anyList), typed("wanted", anyList))
	mapOfLists := cty.Map(cty.List(cty.String))
	t["transpose"] = Define(mapOfLists, whenKnown(transpose), typed("map", mapOfLists))
	t["nonsensitive"] = Define(cty.DynamicPseudoType, nonsensitive, marked)
	t["issensitive"] = Define(cty.Bool, func(args []cty.Value) (cty.Value, error) {
		if !args[0].IsKnown() && !args[0].HasMark(value.Sensitive) {
			return cty.UnknownVal(cty.Bool), nil
		}
		return cty.BoolVal(args[0].HasMark(value.Sensitive)), nil
	}, marked)
}

// whenKnown gives an unknown result if any part of an argument is unknown.
func whenKnown(impl func([]cty.Value) (cty.Value, error)) func([]cty.Value) (cty.Value, error) {
	return func(args []cty.Value) (cty.Value, error) {
		if !value.Known(cty.TupleVal(args)) {
			return cty.NilVal, errNotKnown
		}
		return impl(args)
	}
}

// errNotKnown is turned by spec into an unknown of the function's result type.
var errNotKnown = errors.New("not known")

func length(args []cty.Value) (cty.Value, error) {
	v, marks := args[0].Unmark()
	switch t := v.Type(); {
	case t == cty.String:
		return stdlib.Strlen(args[0])
	case t.IsObjectType():
		return cty.NumberIntVal(int64(len(t.AttributeTypes()))).WithMarks(marks), nil
	case t.IsTupleType() || t.IsCollectionType():
		return v.Length().WithMarks(marks), nil
	}
	return cty.NilVal, function.NewArgErrorf(0, "length needs a string, a list, a set or a map, not a %s",
		v.Type().FriendlyName())
}

func lookup(args []cty.Value) (cty.Value, error) {
	if !value.IsMap(args[0]) || len(args) > 3 {
		return cty.NilVal, errors.New("lookup takes a map, a key and perhaps a default")
	}
	if v, ok := value.Fields(args[0])[args[1].AsString()]; ok {
		return v, nil
	}
	if len(args) < 3 {
		return cty.NilVal, fmt.Errorf("the map has no key %q", args[1].AsString())
	}
	return args[2].WithSameMarks(args[0]), nil
}

func coalesce(args []cty.Value) (cty.Value, error) {
	types := make([]cty.Type, len(args))
	for i, v := range args {
		types[i] = v.Type()
	}
	common, _ := convert.UnifyUnsafe(types)
	if common == cty.NilType {
		return cty.NilVal, errors.New("all arguments must be of one type")
	}
	for _, v := range args {
		if !v.IsNull() && !v.RawEquals(cty.StringVal("")) {
			return convert.Convert(v, common)
		}
	}
	return cty.NilVal, errors.New("every argument is null or empty")
}

func index(args []cty.Value) (cty.Value, error) {
	i := slices.IndexFunc(value.Elements(args[0]), func(v cty.Value) bool { return v.Equals(args[1]).True() })
	if i < 0 {
		return cty.NilVal, errors.New("the list does not hold the value")
	}
	return cty.NumberIntVal(int64(i)), nil
}

func one(args []cty.Value) (cty.Value, error) {
	switch elements := value.Elements(args[0]); {
	case !value.IsList(args[0]) || len(elements) > 1:
		return cty.NilVal, function.NewArgErrorf(0, "the argument must be a list or set of at most one element")
	case len(elements) == 1:
		return elements[0], nil
	}
	return cty.NullVal(cty.DynamicPseudoType), nil
}

func sum(args []cty.Value) (cty.Value, error) {
	elements := value.Elements(args[0])
	if len(elements) == 0 || slices.ContainsFunc(elements, cty.Value.IsNull) {
		return cty.NilVal, function.NewArgErrorf(0, "the list must hold at least one number, and no null")
	}
	total := cty.Zero
	for _, e := range elements {
		total = total.Add(e)
	}
	return total, nil
}

func matchKeys(args []cty.Value) (cty.Value, error) {
	values := value.Elements(args[0])
	keys := value.Elements(args[1])
	wanted := value.Elements(args[2])
	if len(values) != len(keys) {
		return cty.NilVal, errors.New("values and keys must be equally long")
	}
	var out []cty.Value
	for i, key := range keys {
		if slices.ContainsFunc(wanted, func(w cty.Value) bool { return w.Equals(key).True() }) {
			out = append(out, values[i])
		}
	}
	if len(out) == 0 {
		return cty.ListValEmpty(args[0].Type().ElementType()), nil
	}
	return cty.ListVal(out), nil
}

func transpose(args []cty.Value) (cty.Value, error) {
	lists := map[string][]cty.Value{}
	fields := value.Fields(args[0])
	for _, key := range value.Keys(args[0]) {
		for _, e := range value.Elements(fields[key]) {
			if e.IsNull() {
				return cty.NilVal, function.NewArgErrorf(0, "the lists must hold no null")
			}
			lists[e.AsString()] = append(lists[e.AsString()], cty.StringVal(key))
		}
	}
	if len(lists) == 0 {
		return cty.MapValEmpty(cty.List(cty.String)), nil
	}
	out := map[string]cty.Value{}
	for key, list := range lists {
		out[key] = cty.ListVal(list)
	}
	return cty.MapVal(out), nil
}

func nonsensitive(args []cty.Value) (cty.Value, error) {
	v, marks := args[0].Unmark()
	delete(marks, value.Sensitive)
	return v.WithMarks(marks), nil
}
