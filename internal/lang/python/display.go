package python

import (
	"slices"

	"go.starlark.net/syntax"
)

// display makes a list, tuple or set of items, some of which may be starred.
// The helper takes a tuple of iterables, and joins them.
func (p *parser) display(at syntax.Position, helper string, items []syntax.Expr) syntax.Expr {
	var runs []syntax.Expr
	var run *syntax.TupleExpr
	for _, item := range items {
		if x := starred(item); x != nil {
			runs, run = append(runs, x), nil
			continue
		}
		if run == nil {
			run = tuple(at)
			runs = append(runs, run)
		}
		run.List = append(run.List, item)
	}
	x := call(at, helper, tuple(at, runs...))
	if helper != "$set" {
		p.displays[x] = items
	}
	return x
}

func (p *parser) parenthesised(at syntax.Position) (x syntax.Expr) {
	if p.accept(")") {
		return tuple(at)
	}
	x = p.item(p.expression)
	if p.peek().is("for") {
		x = p.comprehension(at, x)
	} else {
		x = p.sequenceFrom(at, x, p.expression)
	}
	p.expect(")")
	return x
}

func (p *parser) list(at syntax.Position) (x syntax.Expr) {
	if p.accept("]") {
		return p.display(at, "$list", nil)
	}
	x = p.item(p.expression)
	if p.peek().is("for") {
		x = p.comprehension(at, x)
	} else {
		x = p.display(at, "$list", p.items(x, p.expression))
	}
	p.expect("]")
	return x
}

// braces parses a dict or a set.
func (p *parser) braces(at syntax.Position) (x syntax.Expr) {
	if p.peek().is("}", "**") {
		return p.dict(at, nil)
	}
	x = p.item(p.expression)
	switch {
	case starred(x) == nil && p.accept(":"):
		pair := tuple(at, x, p.expression())
		if !p.peek().is("for") {
			return p.dict(at, pair)
		}
		x = call(at, "$merge", tuple(at, p.comprehension(at, pair)))
	case p.peek().is("for"):
		x = call(at, "$set", tuple(at, p.comprehension(at, x)))
	default:
		x = p.display(at, "$set", p.items(x, p.expression))
	}
	p.expect("}")
	return x
}

// dict parses the rest of a dict, to $merge of mappings and of tuples of pairs.
func (p *parser) dict(at syntax.Position, first *syntax.TupleExpr) syntax.Expr {
	var runs []syntax.Expr
	var run *syntax.TupleExpr
	if first != nil {
		run = tuple(at, first)
		runs = append(runs, run)
	}
	for (runs == nil || p.accept(",")) && !p.peek().is("}") {
		if p.accept("**") {
			runs, run = append(runs, p.operand()), nil
			continue
		}
		if run == nil {
			run = tuple(at)
			runs = append(runs, run)
		}
		key := p.expression()
		p.expect(":")
		run.List = append(run.List, tuple(at, key, p.expression()))
	}
	p.expect("}")
	return call(at, "$merge", tuple(at, runs...))
}

// comprehension parses the clauses after body. A generator is a list too.
func (p *parser) comprehension(at syntax.Position, body syntax.Expr) syntax.Expr {
	defer p.restore(p.depth)
	if starred(body) != nil {
		fail(at, "a comprehension cannot unpack with *")
	}
	c := &syntax.Comprehension{Lbrack: at, Body: call(at, "$new", body), Rbrack: at}
	for ; ; p.deeper() {
		switch at := p.peek().pos; {
		case p.accept("for"):
			vars := p.target(at, p.sequence(p.operand))
			p.expect("in")
			c.Clauses = append(c.Clauses, &syntax.ForClause{
				For:  at,
				Vars: vars,
				In:   at,
				X:    call(at, "$iter", p.disjunction()),
			})
		case p.accept("if"):
			c.Clauses = append(c.Clauses, &syntax.IfClause{If: at, Cond: p.disjunction()})
		default:
			return c
		}
	}
}

// target turns what was parsed as an expression into something to assign to.
func (p *parser) target(at syntax.Position, x syntax.Expr) syntax.Expr {
	if items, ok := p.displays[x]; ok {
		targets := tuple(at)
		for _, item := range items {
			if starred(item) != nil {
				fail(at, "a starred name is supported only at the top of an assignment or a for statement; unpack it on a line of its own")
			}
			targets.List = append(targets.List, p.target(at, item))
		}
		return targets
	}
	if args := calls(x, "$index"); args != nil {
		return &syntax.IndexExpr{X: call(at, "$at", args[0]), Lbrack: at, Y: args[1], Rbrack: at}
	}
	if owner, name := attributeOf(x); owner != nil {
		return dot(at, owner, name)
	}
	id, ok := x.(*syntax.Ident)
	if !ok || isKeyword(id.Name) {
		fail(at, "this cannot be assigned to")
	}
	return p.bound(at, id.Name)
}

// attributeOf takes x.name apart, or returns nil.
func attributeOf(x syntax.Expr) (owner syntax.Expr, name string) {
	if args := calls(x, "$attr"); args != nil {
		return args[0], args[1].(*syntax.Literal).Value.(string)
	}
	if d, ok := x.(*syntax.DotExpr); ok {
		return d.X, d.Name.Name
	}
	return nil, ""
}

// bound is the target for a name: in a class's body, an attribute of the class.
func (p *parser) bound(at syntax.Position, name string) syntax.Expr {
	if p.scope.members == nil {
		return ident(at, name)
	}
	p.scope.members[name] = true
	return dot(at, ident(at, p.scope.class), name)
}

// store assigns x to what was parsed as the expression to.
func (p *parser) store(at syntax.Position, to, x syntax.Expr) syntax.Stmt {
	items, unpacks := p.displays[to]
	if star := slices.IndexFunc(items, func(item syntax.Expr) bool { return starred(item) != nil }); star >= 0 {
		items[star] = starred(items[star])
		x = call(at, "$unpack", x, integer(at, star), integer(at, len(items)-star-1))
	} else if unpacks {
		x = call(at, "$iter", x)
	}
	return assign(at, p.target(at, to), x)
}
