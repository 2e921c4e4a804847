package python

import (
	"slices"
	"strings"

	"go.starlark.net/syntax"
)

func (p *parser) module() (body []syntax.Stmt) {
	for p.peek().kind != kindEnd {
		body = append(body, p.statement()...)
	}
	return body
}

// block parses a colon and the statements under it.
func (p *parser) block() []syntax.Stmt {
	defer p.restore(p.deeper())
	body := []syntax.Stmt{&syntax.BranchStmt{Token: syntax.PASS, TokenPos: p.peek().pos}}
	p.expect(":")
	if p.peek().kind != kindNewline {
		return append(body, p.line()...)
	}
	p.advance()
	p.expectKind(kindIndent, "an indented block")
	for p.peek().kind != kindDedent {
		body = append(body, p.statement()...)
	}
	p.advance()
	return body
}

func (p *parser) statement() []syntax.Stmt {
	switch t := p.peek(); {
	case t.is("@", "def", "class"):
		return p.definition()
	case p.accept("if"):
		return p.conditional(t.pos)
	case p.accept("while"):
		loop := &syntax.WhileStmt{While: t.pos, Cond: p.expression()}
		// The call gives even an empty loop a line to be stopped at.
		loop.Body = append([]syntax.Stmt{do(call(t.pos, "$enter"))}, p.block()...)
		return p.loopElse(t.pos, loop, loop.Body)
	case p.accept("for"):
		to, item := p.sequence(p.operand), p.temp()
		p.expect("in")
		loop := &syntax.ForStmt{For: t.pos, Vars: ident(t.pos, item), X: call(t.pos, "$iter", p.expressions())}
		first := p.store(t.pos, to, ident(t.pos, item))
		loop.Body = append([]syntax.Stmt{first}, p.block()...)
		return p.loopElse(t.pos, loop, loop.Body)
	case p.accept("with"):
		return p.with(t.pos)
	case t.kind == kindName && t.text == "match":
		end := slices.IndexFunc(p.tokens, func(t token) bool { return t.kind == kindNewline })
		if p.tokens[end-1].is(":") {
			unsupported(t)
		}
	}
	return p.line()
}

func (p *parser) conditional(at syntax.Position) []syntax.Stmt {
	defer p.restore(p.deeper())
	s := &syntax.IfStmt{If: at, Cond: p.expression(), True: p.block()}
	s.ElsePos = p.peek().pos
	if p.accept("elif") {
		s.False = p.conditional(s.ElsePos)
	} else if p.accept("else") {
		s.False = p.block()
	}
	return []syntax.Stmt{s}
}

// loopElse parses a loop's else block, if it has one, to a flag that each break clears.
func (p *parser) loopElse(at syntax.Position, loop syntax.Stmt, body []syntax.Stmt) []syntax.Stmt {
	if !p.accept("else") {
		return []syntax.Stmt{loop}
	}
	flag := p.temp()
	var mark func(body []syntax.Stmt)
	mark = func(body []syntax.Stmt) {
		for i, s := range body {
			switch s := s.(type) {
			case *syntax.IfStmt:
				mark(s.True)
				mark(s.False)
			case *syntax.BranchStmt:
				if s.Token == syntax.BREAK {
					body[i] = &syntax.IfStmt{
						If:   at,
						Cond: ident(at, "True"),
						True: []syntax.Stmt{assign(at, ident(at, flag), ident(at, "False")), s},
					}
				}
			}
		}
	}
	mark(body)
	return []syntax.Stmt{
		assign(at, ident(at, flag), ident(at, "True")),
		loop,
		&syntax.IfStmt{If: at, Cond: ident(at, flag), True: p.block()},
	}
}

// with only names its values: no value here has anything to do on the way out.
func (p *parser) with(at syntax.Position) (body []syntax.Stmt) {
	for more := true; more; more = p.accept(",") {
		x := call(at, "$with", p.expression())
		if p.accept("as") {
			body = append(body, p.store(at, p.operand(), x))
		} else {
			body = append(body, do(x))
		}
	}
	return append(body, p.block()...)
}

// line parses simple statements up to the end of the line.
func (p *parser) line() []syntax.Stmt {
	body := p.simple()
	for p.accept(";") && p.peek().kind != kindNewline {
		body = append(body, p.simple()...)
	}
	p.expectKind(kindNewline, "the end of the line")
	return body
}

func (p *parser) simple() []syntax.Stmt {
	var s syntax.Stmt
	switch at := p.peek().pos; {
	case p.accept("pass"):
		return nil
	case p.accept("break"):
		s = &syntax.BranchStmt{Token: syntax.BREAK, TokenPos: at}
	case p.accept("continue"):
		s = &syntax.BranchStmt{Token: syntax.CONTINUE, TokenPos: at}
	case p.accept("return"):
		r := &syntax.ReturnStmt{Return: at}
		s = r
		if p.atExpression() {
			r.Result = p.expressions()
		}
	case p.accept("raise"):
		s = do(call(at, "$raise", p.expression()))
		if p.accept("from") {
			p.expression()
		}
	case p.accept("assert"):
		condition := p.expression()
		var args []syntax.Expr
		if p.accept(",") {
			args = append(args, p.expression())
		}
		s = do(binary(at, syntax.OR, condition, call(at, "$assert", args...)))
	case p.accept("del"):
		return p.deletion(at, p.sequence(p.operand))
	case p.accept("import"):
		return p.imports(at)
	case p.accept("from"):
		return p.importFrom(at)
	default:
		return p.assignment(at)
	}
	return []syntax.Stmt{s}
}

func (p *parser) deletion(at syntax.Position, x syntax.Expr) (body []syntax.Stmt) {
	if items, ok := p.displays[x]; ok {
		for _, item := range items {
			body = append(body, p.deletion(at, item)...)
		}
		return body
	}
	if args := calls(x, "$index"); args != nil {
		return []syntax.Stmt{do(call(at, "$del", args...))}
	}
	if owner, name := attributeOf(x); owner != nil {
		return []syntax.Stmt{do(call(at, "delattr", owner, text(at, name)))}
	}
	return []syntax.Stmt{assign(at, p.target(at, x), ident(at, "None"))}
}

func (p *parser) assignment(at syntax.Position) []syntax.Stmt {
	sides := []syntax.Expr{p.expressions()}
	if op := p.peek(); op.is("+=", "-=", "*=", "/=", "//=", "%=", "**=", "&=", "|=", "^=", "<<=", ">>=") {
		return p.augmented(p.advance(), sides[0])
	}
	if p.accept(":") {
		p.expression()
		if !p.peek().is("=") {
			return nil
		}
	}
	for p.accept("=") {
		sides = append(sides, p.expressions())
	}
	targets := sides[:len(sides)-1]
	x := sides[len(sides)-1]
	switch len(targets) {
	case 0:
		return []syntax.Stmt{do(x)}
	case 1:
		return []syntax.Stmt{p.store(at, targets[0], x)}
	}
	shared := p.temp()
	body := []syntax.Stmt{assign(at, ident(at, shared), x)}
	for _, to := range targets {
		body = append(body, p.store(at, to, ident(at, shared)))
	}
	return body
}

// augmented parses the rest of x += y, evaluating the parts of x once.
func (p *parser) augmented(op token, x syntax.Expr) (body []syntax.Stmt) {
	at := op.pos
	keep := func(x syntax.Expr) string {
		name := p.temp()
		body = append(body, assign(at, ident(at, name), x))
		return name
	}
	var place func() syntax.Expr
	if args := calls(x, "$index"); args != nil {
		owner, key := keep(args[0]), keep(args[1])
		place = func() syntax.Expr { return call(at, "$index", ident(at, owner), ident(at, key)) }
	} else if of, name := attributeOf(x); of != nil {
		owner := keep(of)
		place = func() syntax.Expr { return p.attribute(at, ident(at, owner), name) }
	} else if id, ok := x.(*syntax.Ident); ok {
		place = func() syntax.Expr { return ident(at, id.Name) }
	} else {
		fail(at, "%s needs one name, attribute or item on its left", op)
	}
	return append(body, p.store(at, place(), call(at, "$"+op.text, place(), p.expressions())))
}

func (p *parser) dotted() string {
	names := []string{p.name().text}
	for p.accept(".") {
		names = append(names, p.name().text)
	}
	return strings.Join(names, ".")
}

func (p *parser) imports(at syntax.Position) (body []syntax.Stmt) {
	for more := true; more; more = p.accept(",") {
		path := p.dotted()
		if p.accept("as") {
			body = append(body, assign(at, p.bound(at, p.name().text), call(at, "$import", text(at, path))))
			continue
		}
		top, _, _ := strings.Cut(path, ".")
		body = append(body, do(call(at, "$import", text(at, path))))
		body = append(body, assign(at, p.bound(at, top), call(at, "$import", text(at, top))))
	}
	return body
}

func (p *parser) importFrom(at syntax.Position) (body []syntax.Stmt) {
	path := ""
	for p.peek().is(".", "...") {
		path += p.advance().text
	}
	if path == "" || !p.peek().is("import") {
		path += p.dotted()
	}
	p.expect("import")
	if p.accept("*") {
		if !strings.HasPrefix(path+".", "crossplane.pythonic.") {
			fail(at, "import * is supported only from crossplane.pythonic; list the names")
		}
		return nil // every script has those names already
	}
	bracketed := p.accept("(")
	for more := true; more; more = p.accept(",") && !p.peek().is(")") {
		name := p.name().text
		as := name
		if p.accept("as") {
			as = p.name().text
		}
		body = append(body, assign(at, p.bound(at, as), call(at, "$from", text(at, path), text(at, name))))
	}
	if bracketed {
		p.expect(")")
	}
	return body
}
