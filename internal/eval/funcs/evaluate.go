package funcs

import (
	"errors"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Evaluate is e.Value with two guards, and every expression of a project goes through it.
// It refuses an expression that passes the limits, and none of its errors quotes a
// sensitive value or anything that was computed from one.
func Evaluate(e hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	return (&evaluation{}).run(e, ctx)
}

// evaluation is the state of one expression, and of the templates that it renders.
type evaluation struct {
	steps int
	// refusal is set once a limit is passed. Nothing is evaluated after that, so try() cannot hide it.
	refusal *hcl.Diagnostic
	// isTrial is true of the evaluation of an operand before its time. It makes no trials of its own,
	// because those would multiply with each level of an expression, and count as no steps.
	isTrial bool
	// sharesNothing leaves all the work to HCL, however large the values. Tests compare the two ways.
	sharesNothing bool
}

func (ev *evaluation) run(e hclsyntax.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	role := kept
	if isBareName(e) {
		role = consulted // it makes nothing new
	}
	root := &part{Expression: e, evaluation: ev}
	v, diags := root.operand(e, role).Value(ctx)
	if ev.refusal != nil {
		return cty.DynamicVal, hcl.Diagnostics{ev.refusal}
	}
	return v, diags
}

func (ev *evaluation) refuse(at hcl.Range, err error) {
	if ev.refusal == nil {
		ev.refusal = Refusal(at, err)
	}
}

func (ev *evaluation) step(n int, at hcl.Range) {
	ev.steps += n
	if ev.steps > MaxSteps {
		ev.refuse(at, errTooManySteps)
	}
}

// role says what an expression does with one of its operands.
type role int

const (
	// consulted operands are looked into or passed on, so their size does not matter.
	consulted role = iota
	// kept operands may become a part of the result, so their sizes add up.
	kept
	// templateVars is the second argument of a function that renders a template.
	templateVars
	// The rest are the operands of a for expression.
	loopCollection
	loopCondition
	loopKey
	loopValue
)

// part is a node of a syntax tree, copied so that its operands are parts too. HCL
// evaluates the copy, and so each value and each error passes through Value.
type part struct {
	hclsyntax.Expression
	*evaluation
	parent *part
	role   role
	// written is the node of which Expression is the copy.
	written hclsyntax.Expression
	// ahead is set by the parent, if that has evaluated the part before HCL asks for it.
	ahead outcome
	latest
}

// latest is what a part knows of the last time that it was evaluated.
type latest struct {
	// operands has the operands' values. For a loop it has just one, and only if that is secret.
	operands []cty.Value
	// held is the size of the operands that are kept.
	held Size
	// overSecret is true of a loop over a collection that is secret as a whole.
	overSecret bool
	// failed is true of a loop once one of its rounds has given an error.
	failed bool
	// waiting has the operands that were evaluated ahead.
	waiting []*part
	// leftOut is the size of the entries that a call of merge() did not make, because nothing reads them.
	leftOut Size
	// isAttempt is true of try() and can(). withheld is the large value, if any, for which
	// their latest argument gave them a small one.
	isAttempt bool
	withheld  cty.Value
}

// operand returns a part for one of p's operands.
func (p *part) operand(e hclsyntax.Expression, as role) hclsyntax.Expression {
	if e == nil {
		return nil
	}
	child := &part{evaluation: p.evaluation, parent: p, role: as, written: e}
	child.Expression = child.withParts(e)
	return child
}

func (p *part) keptOperands(exprs []hclsyntax.Expression) []hclsyntax.Expression {
	parts := make([]hclsyntax.Expression, len(exprs))
	for i, e := range exprs {
		parts[i] = p.operand(e, kept)
	}
	return parts
}

// withParts copies a node, and makes its operands parts of p.
func (p *part) withParts(e hclsyntax.Expression) hclsyntax.Expression {
	switch e := e.(type) {
	case *hclsyntax.ParenthesesExpr:
		return &hclsyntax.ParenthesesExpr{Expression: p.operand(e.Expression, consulted), SrcRange: e.SrcRange}
	case *hclsyntax.RelativeTraversalExpr:
		c := *e
		c.Source = p.operand(e.Source, consulted)
		return &c
	case *hclsyntax.IndexExpr:
		c := *e
		c.Collection, c.Key = p.operand(e.Collection, consulted), p.operand(e.Key, kept)
		return &c
	case *hclsyntax.SplatExpr:
		c := *e
		c.Source, c.Each = p.operand(e.Source, consulted), p.operand(e.Each, consulted)
		return &c
	case *hclsyntax.FunctionCallExpr:
		c := *e
		c.Args = p.keptOperands(e.Args)
		for i, arg := range c.Args {
			arg.(*part).role = argumentRole(e, i)
		}
		return &c
	case *hclsyntax.ConditionalExpr:
		c := *e
		c.Condition = p.operand(e.Condition, consulted)
		c.TrueResult, c.FalseResult = p.operand(e.TrueResult, consulted), p.operand(e.FalseResult, consulted)
		return &c
	case *hclsyntax.BinaryOpExpr:
		c := *e
		as := kept
		if e.Op == hclsyntax.OpEqual || e.Op == hclsyntax.OpNotEqual {
			as = consulted
		}
		c.LHS, c.RHS = p.operand(e.LHS, as), p.operand(e.RHS, as)
		return &c
	case *hclsyntax.UnaryOpExpr:
		c := *e
		c.Val = p.operand(e.Val, kept)
		return &c
	case *hclsyntax.TupleConsExpr:
		c := *e
		c.Exprs = p.keptOperands(e.Exprs)
		return &c
	case *hclsyntax.ObjectConsExpr:
		c := *e
		c.Items = make([]hclsyntax.ObjectConsItem, len(e.Items))
		for i, item := range e.Items {
			c.Items[i].KeyExpr, c.Items[i].ValueExpr = p.operand(item.KeyExpr, kept), p.operand(item.ValueExpr, kept)
		}
		return &c
	case *hclsyntax.ObjectConsKeyExpr:
		c := *e
		// HCL looks at the syntax of a key that is a bare name.
		if e.ForceNonLiteral || !isBareName(e.Wrapped) {
			c.Wrapped = p.operand(e.Wrapped, consulted)
		}
		return &c
	case *hclsyntax.ForExpr:
		c := *e
		c.CollExpr, c.CondExpr = p.operand(e.CollExpr, loopCollection), p.operand(e.CondExpr, loopCondition)
		c.KeyExpr, c.ValExpr = p.operand(e.KeyExpr, loopKey), p.operand(e.ValExpr, loopValue)
		return &c
	case *hclsyntax.TemplateExpr:
		if e.IsStringLiteral() {
			return e
		}
		return &hclsyntax.TemplateExpr{Parts: p.keptOperands(e.Parts), SrcRange: e.SrcRange}
	case *hclsyntax.TemplateWrapExpr:
		return &hclsyntax.TemplateWrapExpr{Wrapped: p.operand(e.Wrapped, consulted), SrcRange: e.SrcRange}
	case *hclsyntax.TemplateJoinExpr:
		return &hclsyntax.TemplateJoinExpr{Tuple: p.operand(e.Tuple, consulted)}
	}
	return e
}

func isBareName(e hclsyntax.Expression) bool {
	_, isName := e.(*hclsyntax.ScopeTraversalExpr)
	return isName || hcl.ExprAsKeyword(e) != ""
}

func argumentRole(call *hclsyntax.FunctionCallExpr, i int) role {
	switch {
	case call.Name == "try" || call.Name == "can":
		return consulted
	case i == 0 && isBareName(call.Args[0]):
		return consulted // it was measured when it was made, and lookup(var.big, k) need not do so again
	case i == 1 && rendersTemplate(call):
		return templateVars
	}
	return kept
}

func rendersTemplate(call *hclsyntax.FunctionCallExpr) bool {
	return (call.Name == "templatefile" || call.Name == "templatestring") && len(call.Args) == 2 && !call.ExpandFinal
}

// Value evaluates the part, and tells its parent of the result.
func (p *part) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if p.ahead.isWaiting {
		p.ahead.isWaiting = false
		return p.ahead.value, p.ahead.diags
	}
	inLoop := p.role > loopCollection
	if inLoop {
		p.parent.beginRound(ctx)
	}
	if p.refusal != nil {
		return cty.DynamicVal, nil
	}
	p.latest = latest{operands: p.operands[:0], waiting: p.waiting[:0]}
	v, diags := p.evaluate(ctx)
	for _, operand := range p.waiting {
		operand.ahead = outcome{}
	}
	diags = p.vet(diags, ctx)
	p.report(v)
	switch {
	case p.refusal != nil:
		return cty.DynamicVal, nil
	case inLoop && diags.HasErrors() && p.parent.failed:
		return v, nil // one error says enough, and a million would fill the memory
	case inLoop && diags.HasErrors():
		p.parent.failed = true
	case p.parent.isAttempt:
		v = p.parent.withhold(v, diags)
	case p.role == templateVars:
		v = v.Mark(p.evaluation) // render takes this off, and goes on with the same evaluation
	}
	return v, diags
}

// beginRound is called on a loop before each of its operands is evaluated for an element.
func (p *part) beginRound(ctx *hcl.EvalContext) {
	p.step(1, p.Range())
	if !p.overSecret {
		return
	}
	// HCL marks the result of a loop over a sensitive collection, but not the loop's variables.
	for name, v := range ctx.Variables {
		ctx.Variables[name] = v.Mark(fromSecret)
	}
}

// report gives the parent what it needs to know of an operand's value.
func (p *part) report(v cty.Value) {
	parent := p.parent
	if p.role < loopCollection || len(parent.operands) == 0 && isSecret(v) {
		parent.operands = append(parent.operands, v)
	}
	if p.role == loopCollection {
		parent.overSecret = isSecret(v)
	}
	if p.role == kept || p.role == templateVars || p.role == loopKey || p.role == loopValue {
		p.keep(v)
		return
	}
	if _, isCall := p.Expression.(*hclsyntax.FunctionCallExpr); isCall {
		p.sizeOfResult(v)
	}
}

// keep adds an operand's size to what its parent holds.
func (p *part) keep(v cty.Value) {
	size := p.sizeOfResult(v)
	_, isKey := p.Expression.(*hclsyntax.ObjectConsKeyExpr)
	if isKey || p.role == loopKey {
		size.values = 0
	}
	p.parent.held = p.parent.held.Plus(size)
	if err := p.parent.held.Check(); err != nil {
		p.refuse(p.parent.Range(), err)
	}
}

// sizeOfResult returns the size of the part's value, and counts what a call has made as steps.
func (p *part) sizeOfResult(v cty.Value) Size {
	switch p.Expression.(type) {
	case *hclsyntax.TupleConsExpr, *hclsyntax.ObjectConsExpr, *hclsyntax.ForExpr:
		return p.held.Plus(Size{values: 1})
	case *hclsyntax.FunctionCallExpr:
		size := SizeOf(v).Plus(p.leftOut)
		if err := size.Check(); err != nil {
			p.refuse(p.Range(), err)
		}
		p.step(size.values+size.bytes/bytesPerStep, p.Range())
		return size
	}
	return SizeOf(v)
}

// vetted is the Extra of a diagnostic that is safe to show.
type vetted struct{}

// vet deals with the errors that arose in this part, as opposed to in its operands.
func (p *part) vet(diags hcl.Diagnostics, ctx *hcl.EvalContext) hcl.Diagnostics {
	var out hcl.Diagnostics
	for _, d := range diags {
		if _, done := d.Extra.(vetted); done {
			out = append(out, d)
			continue
		}
		if limit, passed := errors.AsType[limitError](callError(d)); passed {
			p.refuse(p.Range(), limit)
		}
		out = append(out, &hcl.Diagnostic{
			Severity: d.Severity, Summary: d.Summary, Detail: p.safeDetail(d, ctx), Subject: d.Subject, Extra: vetted{},
		})
	}
	return out
}

// callError returns what a function gave as its error, if that is what d reports.
func callError(d *hcl.Diagnostic) error {
	if extra, ok := d.Extra.(hclsyntax.FunctionCallDiagExtra); ok {
		return extra.FunctionCallError()
	}
	return nil
}

// evaluationOf takes off a template's variables the evaluation that they came from.
// It returns a new one if there is none.
func evaluationOf(vars cty.Value) (*evaluation, cty.Value) {
	for mark := range vars.Marks() {
		if ev, ok := mark.(*evaluation); ok {
			plain, marks := vars.Unmark()
			delete(marks, ev)
			return ev, plain.WithMarks(marks)
		}
	}
	return &evaluation{}, vars
}
