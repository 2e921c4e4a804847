package python

import (
	"slices"

	"go.starlark.net/syntax"
)

// definition parses a def or a class, with its decorators.
func (p *parser) definition() []syntax.Stmt {
	var decorators []syntax.Expr
	for p.accept("@") {
		decorators = append(decorators, p.expression())
		p.expectKind(kindNewline, "the end of the line")
		defer p.restore(p.deeper())
	}
	if !p.peek().is("def", "class") {
		p.unexpected("'def' or 'class'")
	}
	parse := p.function
	if p.advance().is("class") {
		parse = p.class
	}
	name := p.name()
	body, variable := parse(name)
	x := call(name.pos, "$new", ident(name.pos, variable))
	for _, decorator := range slices.Backward(decorators) {
		x = apply(name.pos, decorator, x)
	}
	return append(body, assign(name.pos, p.bound(name.pos, name.text), x))
}

// function returns a def, and the variable that it binds.
func (p *parser) function(name token) ([]syntax.Stmt, string) {
	at, outer := name.pos, p.scope
	p.expect("(")
	params, entry := p.parameters(at, ")")
	if p.accept("->") {
		p.expression()
	}
	if outer.members != nil {
		// A method's name must not hide a global or a built-in one.
		name.text = outer.title + "." + name.text
		p.scope.members = nil
		if len(params) > 0 {
			if self, ok := params[0].(*syntax.Ident); ok {
				p.scope.self = self.Name
			}
		}
	}
	body := append([]syntax.Stmt{do(entry)}, p.block()...)
	p.scope = outer
	return []syntax.Stmt{&syntax.DefStmt{
		Def:    at,
		Name:   ident(at, name.text),
		Lparen: at,
		Params: params,
		Rparen: at,
		Body:   body,
	}}, name.text
}

// parameters parses up to and including end. entry is the call with which the
// function begins, which bounds recursion and accounts for *args and **kwargs.
func (p *parser) parameters(at syntax.Position, end string) (params []syntax.Expr, entry syntax.Expr) {
	var collected []syntax.Expr
	name := func() *syntax.Ident {
		t := p.name()
		if end == ")" && p.accept(":") {
			p.expression()
		}
		return ident(t.pos, t.text)
	}
	for !p.accept(end) {
		switch t := p.peek(); {
		case p.accept("/"):
		case t.is("*") && p.second().is(","):
			params = append(params, unary(p.advance().pos, syntax.STAR, nil))
		case p.accept("*"), p.accept("**"):
			op, id := syntax.STAR, name()
			if t.is("**") {
				op = syntax.STARSTAR
			}
			params = append(params, unary(t.pos, op, id))
			collected = append(collected, ident(t.pos, id.Name))
		default:
			var param syntax.Expr = name()
			if p.accept("=") {
				param = binary(t.pos, syntax.EQ, param, p.expression())
			}
			params = append(params, param)
		}
		if !p.peek().is(end) {
			p.expect(",")
		}
	}
	return params, call(at, "$enter", collected...)
}

// class returns statements that make a class and then set its attributes, and
// the variable that holds it meanwhile.
func (p *parser) class(name token) ([]syntax.Stmt, string) {
	at := name.pos
	outer := p.scope
	variable := p.temp()
	args := []syntax.Expr{text(at, name.text)}
	if p.accept("(") {
		args = append(args, p.arguments(at)...)
	}
	p.scope = scope{class: variable, title: name.text, members: map[string]bool{}}
	body := append([]syntax.Stmt{assign(at, ident(at, variable), call(at, "$class", args...))}, p.block()...)
	p.scope = outer
	return body, variable
}
