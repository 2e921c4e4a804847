package funcs

import (
	"math"
	"math/big"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

// When each stack looks for its own member of a large collection, no result can be shared. Instead the
// collection is cut down to the members that matter, and the function or the loop goes through those.

// narrowArgument returns a small first argument with which a call gives the same result or error.
func narrowArgument(function string, args []cty.Value) (cty.Value, bool) {
	if len(args) < 2 || !value.IsLarge(args[0]) {
		return cty.NilVal, false
	}
	switch function {
	case "lookup":
		return narrowMap(args[0], args[1])
	case "element":
		return narrowList(args[0], args[1])
	case "contains", "index":
		return narrowTexts(args[0], args[1])
	}
	return cty.NilVal, false
}

// stringIn returns a known string, whatever its marks.
func stringIn(v cty.Value) (string, bool) {
	if v.Type() != cty.String {
		return "", false
	}
	return value.Text(v)
}

func narrowMap(m, key cty.Value) (cty.Value, bool) {
	name, ok := stringIn(key)
	if !ok || !value.IsMap(m) {
		return cty.NilVal, false
	}
	entries := map[string]cty.Value{}
	if entry, found := value.Field(m, name); found {
		entries[name] = entry
	}
	return cty.ObjectVal(entries).WithSameMarks(m), true
}

// narrowList keeps one member, which element() finds with any index, since it wraps around.
func narrowList(list, index cty.Value) (cty.Value, bool) {
	list, marks := list.Unmark()
	index, _ = index.Unmark()
	isNumber := index.Type() == cty.Number && index.IsKnown() && !index.IsNull()
	if !isNumber || !value.IsList(list) || list.Type().IsSetType() {
		return cty.NilVal, false
	}
	i, accuracy := index.AsBigFloat().Int64()
	if accuracy != big.Exact || i < 0 || i > math.MaxInt32 {
		return cty.NilVal, false
	}
	member := list.Index(cty.NumberIntVal(i % int64(list.LengthInt())))
	return cty.TupleVal([]cty.Value{member}).WithMarks(marks), true
}

// textIndex has the first position of each text in a list, and the marks of all its parts.
type textIndex struct {
	positions map[string]int
	marks     cty.ValueMarks
}

var textIndexes value.Memo[*textIndex]

// indexOfTexts returns nil unless list holds only known strings.
func indexOfTexts(list cty.Value) *textIndex {
	if !value.IsList(list) {
		return nil
	}
	return textIndexes.Do("", func() *textIndex {
		plain, marks := list.UnmarkDeep()
		index := &textIndex{positions: map[string]int{}, marks: marks}
		for i, member := range slices.Backward(value.Elements(plain)) {
			text, ok := stringIn(member)
			if !ok {
				return nil
			}
			index.positions[text] = i
		}
		return index
	}, list)
}

// narrowTexts keeps the wanted text, if the list has it. Any mark in the list goes to the result.
func narrowTexts(list, wanted cty.Value) (cty.Value, bool) {
	text, ok := stringIn(wanted)
	if !ok {
		return cty.NilVal, false
	}
	index := indexOfTexts(list)
	if index == nil {
		return cty.NilVal, false
	}
	if _, found := index.positions[text]; found {
		return value.Strings([]string{text}).WithMarks(index.marks), true
	}
	return cty.EmptyTupleVal.WithMarks(index.marks), true
}

// positionIn returns what index() does for a text that is in a list of texts.
func positionIn(list, wanted cty.Value) (cty.Value, bool) {
	text, ok := stringIn(wanted)
	if !ok {
		return cty.NilVal, false
	}
	index := indexOfTexts(list)
	if index == nil {
		return cty.NilVal, false
	}
	i, found := index.positions[text]
	return cty.NumberIntVal(int64(i)).WithMarks(index.marks).WithSameMarks(wanted), found
}

// narrowLoop is for a loop whose condition is like `v.name == self.name`. It returns the members that
// pass, and the steps that the rounds of the others would have taken.
func narrowLoop(e *hclsyntax.ForExpr, collection cty.Value, ctx *hcl.EvalContext) (_ cty.Value, steps int, ok bool) {
	own, other := equalityIn(e)
	summary := value.Summarise(collection)
	keepsKeys := value.IsMap(collection) || value.IsList(collection) && e.KeyVar == ""
	if own == nil || !keepsKeys || summary.Marked || summary.Unknown || !callsOnlyPure(other, ctx) {
		return cty.NilVal, 0, false
	}
	trial := &evaluation{isTrial: true}
	wanted, diags := trial.run(other, ctx)
	text, isText := stringIn(wanted)
	if len(diags) > 0 || !isText || wanted.IsMarked() {
		return cty.NilVal, 0, false
	}
	groups := groupMembers(collection, own[1:], own.RootName() != e.ValVar)
	if groups == nil {
		return cty.NilVal, 0, false
	}
	fields, elements := map[string]cty.Value{}, []cty.Value{}
	for _, m := range groups[text] {
		elements = append(elements, m.value)
		if value.IsMap(collection) {
			fields[m.key.AsString()] = m.value
		}
	}
	steps = (collection.LengthInt() - len(elements)) * (1 + trial.steps)
	if value.IsMap(collection) {
		return cty.ObjectVal(fields), steps, true
	}
	return cty.TupleVal(elements), steps, true
}

// equalityIn returns the sides of a loop's condition, if one names a part of the round's own key or
// value and the other is the same in each round. Otherwise own is nil.
func equalityIn(e *hclsyntax.ForExpr) (own hcl.Traversal, other hclsyntax.Expression) {
	equality, ok := e.CondExpr.(*hclsyntax.BinaryOpExpr)
	if !ok || equality.Op != hclsyntax.OpEqual {
		return nil, nil
	}
	isOwn := func(t hcl.Traversal) bool { return t.RootName() == e.KeyVar || t.RootName() == e.ValVar }
	for _, sides := range [][2]hclsyntax.Expression{{equality.LHS, equality.RHS}, {equality.RHS, equality.LHS}} {
		name, ok := sides[0].(*hclsyntax.ScopeTraversalExpr)
		if ok && isOwn(name.Traversal) && !slices.ContainsFunc(sides[1].Variables(), isOwn) {
			return name.Traversal, sides[1]
		}
	}
	return nil, nil
}

type member struct{ key, value cty.Value }

var memberGroups value.Memo[map[string][]member]

// groupMembers groups the members of a collection by the text at a path in their keys or values.
// It returns nil if one has no text there.
func groupMembers(collection cty.Value, path hcl.Traversal, byKey bool) map[string][]member {
	s := &syntax{values: []cty.Value{collection, cty.BoolVal(byKey)}}
	s.traversal(path)
	return memberGroups.Do(string(s.text), func() map[string][]member {
		groups := map[string][]member{}
		for it := collection.ElementIterator(); it.Next(); {
			key, v := it.Element()
			start := v
			if byKey {
				start = key
			}
			found, diags := path.TraverseRel(start)
			text, ok := stringIn(found)
			if diags.HasErrors() || !ok {
				return nil
			}
			groups[text] = append(groups[text], member{key, v})
		}
		return groups
	}, s.values...)
}
