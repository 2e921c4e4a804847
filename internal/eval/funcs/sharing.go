package funcs

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/corbel-iac/corbel/internal/value"
)

// HCL and cty go through all of a value whenever it is given to a function, compared, or chosen by a
// condition. If each of a thousand stacks does that to a map with an entry for each, the cost grows with
// the square. So a part evaluates its operands ahead of HCL, in the same order, and if one is large it
// looks for the result of the same work on the same operands. Only a result with no error is remembered,
// so every error is HCL's own.

// result is what a piece of work gave, and what it counted towards the limits.
type result struct {
	value cty.Value
	steps int
	held  Size
}

var results value.Memo[result]

// outcome is what an operand gave when it was evaluated ahead.
type outcome struct {
	value cty.Value
	diags hcl.Diagnostics
	// isWaiting is true until HCL asks for it.
	isWaiting bool
}

// evaluate gives what p.byHCL does.
func (p *part) evaluate(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if p.sharesNothing {
		return p.byHCL(ctx)
	}
	switch e := p.Expression.(type) {
	case *hclsyntax.FunctionCallExpr:
		return p.call(e, ctx)
	case *hclsyntax.ConditionalExpr:
		return p.conditional(e, ctx)
	case *hclsyntax.BinaryOpExpr:
		return p.comparison(e, ctx)
	case *hclsyntax.ForExpr:
		return p.loop(e, ctx)
	case *hclsyntax.SplatExpr:
		return p.splat(e, ctx)
	}
	return p.byHCL(ctx)
}

// byHCL has HCL evaluate the part, with the outcomes of any operands that were evaluated ahead.
func (p *part) byHCL(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := p.Expression.Value(ctx)
	if p.overSecret && v.HasMark(value.Sensitive) {
		v = withoutMark(v, fromSecret)
	}
	return v, diags
}

// evaluateAhead returns the values of some operands, and whether they all came with no error.
func (p *part) evaluateAhead(ctx *hcl.EvalContext, operands ...hclsyntax.Expression) ([]cty.Value, bool) {
	values, ok := make([]cty.Value, len(operands)), true
	for i, e := range operands {
		operand := e.(*part)
		v, diags := operand.Value(ctx)
		operand.ahead = outcome{v, diags, true}
		p.waiting = append(p.waiting, operand)
		values[i], ok = v, ok && len(diags) == 0
	}
	return values, ok && p.refusal == nil
}

// once returns the remembered result for a key, or else has HCL work it out.
func (p *part) once(key value.Key, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if known, ok := p.recall(key); ok {
		p.held = known.held
		return known.value, nil
	}
	before := p.steps
	v, diags := p.byHCL(ctx)
	if len(diags) == 0 && p.refusal == nil {
		results.Put(key, result{v, p.steps - before, p.held}, v)
	}
	return v, diags
}

// recall returns a remembered result, and counts its steps. If they would pass the limit it
// returns none, so that the work is done again and is refused at the right place.
func (ev *evaluation) recall(key value.Key) (result, bool) {
	known, ok := results.Get(key)
	if !ok || ev.steps+known.steps > MaxSteps {
		return result{}, false
	}
	ev.steps += known.steps
	return known, true
}

func anyLarge(values []cty.Value) bool { return slices.ContainsFunc(values, value.IsLarge) }

func functionIn(ctx *hcl.EvalContext, name string) (function.Function, bool) {
	for ; ctx != nil; ctx = ctx.Parent() {
		if f, ok := ctx.Functions[name]; ok {
			return f, true
		}
	}
	return function.Function{}, false
}

// isPure reports whether a name stands for one of the Pure functions in a context.
func isPure(name string, ctx *hcl.EvalContext) bool {
	f, exists := functionIn(ctx, name)
	return exists && f == Pure()[name]
}

func (p *part) call(e *hclsyntax.FunctionCallExpr, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	switch {
	case e.Name == "sensitive" && len(e.Args) == 1 && !e.ExpandFinal:
		return p.markingCall(e, ctx)
	case !isPure(e.Name, ctx):
		return p.byHCL(ctx)
	case e.Name == "try" || e.Name == "can":
		return p.attempt(e, ctx)
	case e.ExpandFinal:
		return p.expandedCall(e, ctx)
	}
	f := Pure()[e.Name]
	required := len(f.Params())
	if len(e.Args) < required || len(e.Args) > required && f.VarParam() == nil {
		return p.byHCL(ctx) // it evaluates no argument
	}
	args, ok := p.evaluateAhead(ctx, e.Args...)
	if !ok || !anyLarge(args) {
		return p.byHCL(ctx)
	}
	if e.Name == "index" {
		if position, found := positionIn(args[0], args[1]); found {
			return position, nil
		}
	}
	if e.Name == "merge" && p.narrowMerge(e, args, ctx) {
		return p.byHCL(ctx)
	}
	if narrowed, ok := narrowArgument(e.Name, args); ok {
		args[0], e.Args[0].(*part).ahead.value = narrowed, narrowed
		if !anyLarge(args) {
			return p.byHCL(ctx)
		}
	}
	return p.once(value.KeyOf("call "+e.Name, args...), ctx)
}

// markingCall is for sensitive(). cty searches an argument until it finds a mark, so a large one is marked first.
func (p *part) markingCall(e *hclsyntax.FunctionCallExpr, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if _, exists := functionIn(ctx, e.Name); exists {
		args, ok := p.evaluateAhead(ctx, e.Args...)
		if ok && anyLarge(args) {
			e.Args[0].(*part).ahead.value = args[0].Mark(value.Sensitive)
		}
	}
	return p.byHCL(ctx)
}

// expandedCall is for f(a, list...). HCL evaluates the list first, and the others only if it is a known list.
func (p *part) expandedCall(e *hclsyntax.FunctionCallExpr, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	f, last := Pure()[e.Name], len(e.Args)-1
	if last > 0 && (f.VarParam() == nil || last < len(f.Params())) {
		return p.byHCL(ctx) // whether the others are evaluated depends on the list's length
	}
	list, ok := p.evaluateAhead(ctx, e.Args[last])
	if !ok || !value.IsList(list[0]) {
		return p.byHCL(ctx)
	}
	args, ok := p.evaluateAhead(ctx, e.Args[:last]...)
	args = append(args, list[0])
	if !ok || !anyLarge(args) {
		return p.byHCL(ctx)
	}
	return p.once(value.KeyOf("expanded call "+e.Name, args...), ctx)
}

// attempt is for try() and can(), which ask only whether an argument fails and whether it is wholly known.
// They are given a small value in place of a large one.
func (p *part) attempt(e *hclsyntax.FunctionCallExpr, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	p.isAttempt = !e.ExpandFinal
	v, diags := p.byHCL(ctx)
	if e.Name == "try" && p.withheld != cty.NilVal && !diags.HasErrors() {
		return p.withheld, diags
	}
	return v, diags
}

// withhold returns what an attempt is given for the value of its latest argument.
func (p *part) withhold(v cty.Value, diags hcl.Diagnostics) cty.Value {
	p.withheld = cty.NilVal
	switch {
	case diags.HasErrors() || !value.IsLarge(v):
		return v
	case !value.Known(v):
		return cty.DynamicVal
	}
	p.withheld = v
	return cty.True
}

// conditional takes two looks, because HCL evaluates the condition only if the results' types agree.
func (p *part) conditional(e *hclsyntax.ConditionalExpr, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	branches, ok := p.evaluateAhead(ctx, e.TrueResult, e.FalseResult)
	if !ok || !anyLarge(branches) {
		return p.byHCL(ctx)
	}
	agreement := value.KeyOf("types agree", branches...)
	if _, agree := results.Get(agreement); !agree {
		v, diags := p.byHCL(ctx)
		if len(diags) == 0 && p.refusal == nil {
			results.Put(agreement, result{})
			results.Put(value.KeyOf("conditional", p.operands...), result{value: v}, v) // the condition is the last
		}
		return v, diags
	}
	condition, ok := p.evaluateAhead(ctx, e.Condition)
	if !ok {
		return p.byHCL(ctx)
	}
	return p.once(value.KeyOf("conditional", append(branches, condition[0])...), ctx)
}

func (p *part) comparison(e *hclsyntax.BinaryOpExpr, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	label := "=="
	if e.Op == hclsyntax.OpNotEqual {
		label = "!="
	} else if e.Op != hclsyntax.OpEqual {
		return p.byHCL(ctx)
	}
	sides, ok := p.evaluateAhead(ctx, e.LHS, e.RHS)
	if !ok || !anyLarge(sides) {
		return p.byHCL(ctx)
	}
	return p.once(value.KeyOf(label, sides...), ctx)
}

func (p *part) loop(e *hclsyntax.ForExpr, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	collection, ok := p.evaluateAhead(ctx, e.CollExpr)
	if !ok || !anyLarge(collection) {
		return p.byHCL(ctx)
	}
	written := *p.written.(*hclsyntax.ForExpr)
	if !p.isTrial {
		matching, steps, ok := narrowLoop(&written, collection[0], ctx)
		if ok && p.steps+steps <= MaxSteps {
			p.steps += steps
			e.CollExpr.(*part).ahead.value = matching
			return p.byHCL(ctx)
		}
	}
	written.CollExpr = &hclsyntax.LiteralValueExpr{Val: collection[0]}
	return p.onceAsWritten(&written, ctx)
}

func (p *part) splat(e *hclsyntax.SplatExpr, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	source, ok := p.evaluateAhead(ctx, e.Source)
	if !ok || !anyLarge(source) {
		return p.byHCL(ctx)
	}
	written := *p.written.(*hclsyntax.SplatExpr)
	written.Source = &hclsyntax.LiteralValueExpr{Val: source[0]}
	return p.onceAsWritten(&written, ctx)
}

func (p *part) onceAsWritten(e hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	key, ok := keyOfExpression(e, ctx)
	if !ok {
		return p.byHCL(ctx)
	}
	return p.once(key, ctx)
}
