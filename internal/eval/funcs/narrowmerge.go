package funcs

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

// In merge(var.all, { own = self.name })[KEY], each stack would make a large map of its own only to take one
// entry of it. So merge() is given just that entry of the large map, and the rest is only counted.

// wantedKey returns the one key that the part's parent takes from its value, if that can be told beforehand.
func (p *part) wantedKey(ctx *hcl.EvalContext) (string, bool) {
	var key hclsyntax.Expression
	switch parent := p.parent.written.(type) {
	case *hclsyntax.IndexExpr:
		if parent.Collection == p.written {
			key = parent.Key
		}
	case *hclsyntax.FunctionCallExpr:
		isLookup := parent.Name == "lookup" && len(parent.Args) > 1 && !parent.ExpandFinal && isPure("lookup", ctx)
		if isLookup && parent.Args[0] == p.written {
			key = parent.Args[1]
		}
	}
	if key == nil || p.isTrial || !callsOnlyPure(key, ctx) {
		return "", false
	}
	v, diags := (&evaluation{isTrial: true}).run(key, ctx)
	text, ok := stringIn(v)
	return text, ok && len(diags) == 0
}

// narrowMerge cuts down the large argument of a call of merge(), if there is just one, and reports whether it has.
func (p *part) narrowMerge(call *hclsyntax.FunctionCallExpr, args []cty.Value, ctx *hcl.EvalContext) bool {
	at := slices.IndexFunc(args, value.IsLarge)
	large := args[at]
	isOther := func(v cty.Value) bool { return !value.IsMap(v) }
	// With a map in place of an object, the result might get another type.
	if anyLarge(args[at+1:]) || slices.ContainsFunc(args, isOther) || !large.Type().IsObjectType() {
		return false
	}
	wanted, ok := p.wantedKey(ctx)
	if !ok || value.Summarise(large).Marked { // a mark anywhere decides how much an error may say
		return false
	}

	// The entries that meet one of another argument are kept too, so all that is left out is in the true result.
	keys := []string{wanted}
	for _, other := range slices.Concat(args[:at], args[at+1:]) {
		keys = append(keys, value.Keys(other)...)
	}
	kept := map[string]cty.Value{}
	for _, key := range keys {
		if entry, found := value.Field(large, key); found {
			kept[key] = entry
		}
	}
	narrowed := cty.ObjectVal(kept)
	whole, rest := SizeOf(large), SizeOf(narrowed)
	if whole.Check() != nil {
		return false
	}
	p.leftOut = Size{values: whole.values - rest.values, bytes: whole.bytes - rest.bytes}
	call.Args[at].(*part).ahead.value = narrowed
	return true
}
