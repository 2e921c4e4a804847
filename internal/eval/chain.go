package eval

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

// step is an attribute or an index in a chain: a fixed key, or an expression and the names that it sees.
type step struct {
	key    cty.Value
	expr   hclsyntax.Expression
	locals map[string]cty.Value
}

// keysOfReference is how many steps after `stack` can matter: a stack, an instance, an output and an entry.
const keysOfReference = 4

func isChain(e hclsyntax.Expression) bool {
	switch e.(type) {
	case *hclsyntax.ScopeTraversalExpr, *hclsyntax.RelativeTraversalExpr, *hclsyntax.IndexExpr:
		return true
	}
	return false
}

// call walks a call's arguments. lookup(MAP, KEY) reads no more of the map than MAP[KEY] does.
func (w *walker) call(e *hclsyntax.FunctionCallExpr, locals map[string]cty.Value) {
	args := e.Args
	if e.Name == "lookup" && len(args) > 1 && !e.ExpandFinal && isChain(args[0]) {
		w.chain(args[0], []step{{expr: args[1], locals: locals}}, locals)
		args = args[1:]
	}
	for _, arg := range args {
		w.walk(arg, locals)
	}
}

// chain handles a name followed by attributes and indexes. later has the steps that are taken from
// its value elsewhere. Those can tell which entry of an output is read, and nothing more.
func (w *walker) chain(whole hclsyntax.Expression, later []step, locals map[string]cty.Value) {
	var steps []step // they are gathered last first
	fixed := func(t hcl.Traversal) {
		for _, traverser := range slices.Backward(t) {
			steps = append(steps, step{key: stepKey(traverser)})
		}
	}
	var root hcl.Traversal
	for e := whole; root == nil; {
		switch part := e.(type) {
		case *hclsyntax.IndexExpr:
			w.walk(part.Key, locals)
			steps = append(steps, step{expr: part.Key, locals: locals})
			e = part.Collection
		case *hclsyntax.RelativeTraversalExpr:
			fixed(part.Traversal)
			e = part.Source
		case *hclsyntax.ScopeTraversalExpr:
			root = part.Traversal
			fixed(root[1:])
		default:
			w.walk(e, locals)
			return
		}
	}
	slices.Reverse(steps)
	switch _, local := locals[root.RootName()]; {
	case local:
	case root.RootName() == "var" && w.seenVars != nil:
		if !w.alias(attributeOf(root), slices.Concat(steps, later)) {
			w.vars(root)
		}
	case root.RootName() == "stack":
		w.reference(whole.Range(), steps, later)
	}
}

// alias follows a var that is only another name for a reference, and reports whether it is one.
// steps are those after `var`.
func (w *walker) alias(name string, steps []step) bool {
	if name == "" || w.everyVar || w.seenVars[name] || !w.s.factsOf(name).namesStacks {
		return false
	}
	setting := w.s.folder().Var(name)
	_, overridden := w.s.p.opts.override(name)
	if overridden || setting.Under != nil || !isChain(setting.Expr) {
		return false
	}
	roots := setting.Expr.Variables()
	// Following vars that name vars, once for each use, could take exponential time.
	if slices.ContainsFunc(roots, func(t hcl.Traversal) bool { return w.s.anyVar(t, w.follows) }) {
		return false
	}
	w.walked = append(w.walked, setting.Expr)
	w.chain(setting.Expr, steps[1:], nil)
	return true
}

// reference visits the reference that some steps after `stack` make.
func (w *walker) reference(at hcl.Range, steps, later []step) {
	var keys []cty.Value
	for _, s := range steps {
		if s.expr != nil && len(keys) < keysOfReference {
			var diags hcl.Diagnostics
			s.key, diags = w.evalMarked(s.expr, s.locals)
			if len(keys) == 0 && diags.HasErrors() {
				w.keyFaults = append(w.keyFaults, diags...)
				return
			}
		}
		keys = append(keys, s.key)
	}
	r := w.s.resolve(at, keys)
	if r.endsAtOutput && len(later) > 0 {
		key := later[0].key
		if later[0].expr != nil {
			key, _ = w.evalMarked(later[0].expr, later[0].locals)
		}
		r.entry, _ = value.Text(key)
	}
	w.visit(r)
}

// mayReadOtherEntries reports whether evaluation may need entries of an output that the walk has not found.
// A branch that is not taken still decides the result's type, try(host.name, "none") is "none" only while there
// is no host, and a hook or an upstream may write a file that holds a key.
func (w *walker) mayReadOtherEntries() bool {
	comesLater := func(t hcl.Traversal) bool {
		if w.s.anyVar(t, varFacts.mayChange) {
			return true
		}
		atHand := []string{"stack", "var", "each", "self", "project", "deployment"}
		return !slices.Contains(atHand, t.RootName()) || t.RootName() == "self" && attributeOf(t) == "outputs"
	}
	return w.skippedReferences || slices.ContainsFunc(w.walked, func(e hclsyntax.Expression) bool {
		return e != nil && (callsAny(e, readsContent) || slices.ContainsFunc(e.Variables(), comesLater))
	})
}
