package funcs

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

// keyOfExpression returns a key of an expression's syntax and of the values that it names, which is the same
// in whichever file it stands. There is none if its value may depend on anything else.
func keyOfExpression(e hclsyntax.Expression, ctx *hcl.EvalContext) (value.Key, bool) {
	if !callsOnlyPure(e, ctx) {
		return value.Key{}, false
	}
	s := &syntax{}
	_ = hclsyntax.Walk(e, s) // it reports nothing
	for _, t := range hclsyntax.Variables(e) {
		v, diags := t.TraverseAbs(ctx)
		if diags.HasErrors() {
			return value.Key{}, false
		}
		s.values = append(s.values, v)
	}
	return value.KeyOf(string(s.text), s.values...), true
}

func callsOnlyPure(e hclsyntax.Expression, ctx *hcl.EvalContext) bool {
	only := true
	_ = hclsyntax.VisitAll(e, func(n hclsyntax.Node) hcl.Diagnostics {
		call, isCall := n.(*hclsyntax.FunctionCallExpr)
		only = only && (!isCall || isPure(call.Name, ctx))
		return nil
	})
	return only
}

// syntax writes down a tree without its places. The constants in it go to values.
type syntax struct {
	text   []byte
	values []cty.Value
}

func (s *syntax) Enter(n hclsyntax.Node) hcl.Diagnostics {
	s.text = fmt.Appendf(s.text, "(%T ", n)
	switch n := n.(type) {
	case *hclsyntax.LiteralValueExpr:
		s.values = append(s.values, n.Val)
	case *hclsyntax.ScopeTraversalExpr:
		s.traversal(n.Traversal)
	case *hclsyntax.RelativeTraversalExpr:
		s.traversal(n.Traversal)
	case *hclsyntax.FunctionCallExpr:
		s.text = fmt.Appendln(s.text, n.Name, n.ExpandFinal)
	case *hclsyntax.BinaryOpExpr:
		s.text = fmt.Appendf(s.text, "%p", n.Op)
	case *hclsyntax.UnaryOpExpr:
		s.text = fmt.Appendf(s.text, "%p", n.Op)
	case *hclsyntax.ForExpr:
		s.text = fmt.Appendln(s.text, n.KeyVar, n.ValVar, n.Group, n.KeyExpr == nil, n.CondExpr == nil)
	case *hclsyntax.ObjectConsKeyExpr:
		s.text = fmt.Appendln(s.text, n.ForceNonLiteral, hcl.ExprAsKeyword(n.Wrapped))
	}
	return nil
}

func (s *syntax) Exit(hclsyntax.Node) hcl.Diagnostics {
	s.text = append(s.text, ')')
	return nil
}

func (s *syntax) traversal(t hcl.Traversal) {
	for _, step := range t {
		switch step := step.(type) {
		case hcl.TraverseRoot:
			s.text = append(s.text, step.Name...)
		case hcl.TraverseAttr:
			s.text = append(append(s.text, '.'), step.Name...)
		case hcl.TraverseIndex:
			s.text = append(s.text, "[]"...)
			s.values = append(s.values, step.Key)
		}
	}
}
