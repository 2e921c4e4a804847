package python

import (
	"go.starlark.net/syntax"
)

// expressions parses one expression, or a tuple with no brackets.
func (p *parser) expressions() syntax.Expr { return p.sequence(p.expression) }

func (p *parser) sequence(parse func() syntax.Expr) syntax.Expr {
	at := p.peek().pos
	return p.sequenceFrom(at, p.item(parse), parse)
}

func (p *parser) sequenceFrom(at syntax.Position, first syntax.Expr, parse func() syntax.Expr) syntax.Expr {
	if !p.peek().is(",") && starred(first) == nil {
		return first
	}
	return p.display(at, "$tuple", p.items(first, parse))
}

func (p *parser) item(parse func() syntax.Expr) syntax.Expr {
	at := p.peek().pos
	if p.accept("*") {
		return unary(at, syntax.STAR, p.operand())
	}
	return parse()
}

func (p *parser) items(first syntax.Expr, parse func() syntax.Expr) []syntax.Expr {
	items := []syntax.Expr{first}
	for p.accept(",") && p.atExpression() {
		items = append(items, p.item(parse))
	}
	return items
}

func (p *parser) atExpression() bool {
	t := p.peek()
	if t.kind == kindSymbol {
		return t.is("(", "[", "{", "-", "+", "~", "*", "not", "lambda", "None", "True", "False", "...")
	}
	return t.kind == kindName || t.kind >= kindNumber
}

func (p *parser) expression() syntax.Expr {
	defer p.restore(p.deeper())
	if at := p.peek().pos; p.accept("lambda") {
		params, entry := p.parameters(at, ":")
		return call(at, "$new", &syntax.LambdaExpr{
			Lambda: at,
			Params: params,
			Body:   binary(at, syntax.OR, entry, p.expression()),
		})
	}
	x := p.disjunction()
	at := p.peek().pos
	if !p.accept("if") {
		return x
	}
	condition := p.disjunction()
	p.expect("else")
	return &syntax.CondExpr{If: at, Cond: condition, True: x, ElsePos: at, False: p.expression()}
}

func (p *parser) disjunction() syntax.Expr {
	return p.logical("or", syntax.OR, func() syntax.Expr { return p.logical("and", syntax.AND, p.negation) })
}

func (p *parser) logical(word string, op syntax.Token, parse func() syntax.Expr) syntax.Expr {
	defer p.restore(p.depth)
	x := parse()
	for p.peek().is(word) {
		p.deeper()
		x = binary(p.advance().pos, op, x, parse())
	}
	return x
}

func (p *parser) negation() syntax.Expr {
	at := p.peek().pos
	if p.accept("not") {
		defer p.restore(p.deeper())
		return unary(at, syntax.NOT, p.negation())
	}
	return p.comparisons(p.operand())
}

func (p *parser) atComparison() bool {
	return p.peek().is("==", "!=", "<", "<=", ">", ">=", "in", "is") || p.peek().is("not") && p.second().is("in")
}

// comparisons parses what follows x in a chain such as x < y <= z.
func (p *parser) comparisons(x syntax.Expr) syntax.Expr {
	if !p.atComparison() {
		return x
	}
	defer p.restore(p.deeper())
	op, negated := p.advance(), false
	if op.is("not") {
		op, negated = p.advance(), true
	} else if op.is("is") {
		negated = p.accept("not")
	}
	at := op.pos
	compare := func(x, y syntax.Expr) syntax.Expr {
		if negated {
			return unary(at, syntax.NOT, call(at, "$"+op.text, x, y))
		}
		return call(at, "$"+op.text, x, y)
	}
	y := p.operand()
	if !p.atComparison() {
		return compare(x, y)
	}
	// The middle operand is evaluated once, as the argument of a function.
	left, right := p.temp(), p.temp()
	body := binary(at, syntax.AND, compare(ident(at, left), ident(at, right)), p.comparisons(ident(at, right)))
	return apply(at, &syntax.LambdaExpr{
		Lambda: at,
		Params: []syntax.Expr{ident(at, left), ident(at, right)},
		Body:   body,
	}, x, y)
}

// precedence lists the binary operators, loosest first.
var precedence = [][]string{{"|"}, {"^"}, {"&"}, {"<<", ">>"}, {"+", "-"}, {"*", "/", "//", "%"}}

// operand parses an expression that binds more tightly than a comparison.
func (p *parser) operand() syntax.Expr { return p.arithmetic(0) }

func (p *parser) arithmetic(level int) syntax.Expr {
	if level == len(precedence) {
		return p.factor()
	}
	defer p.restore(p.depth)
	x := p.arithmetic(level + 1)
	for p.peek().is(precedence[level]...) {
		p.deeper()
		op := p.advance()
		x = call(op.pos, "$"+op.text, x, p.arithmetic(level+1))
	}
	return x
}

func (p *parser) factor() syntax.Expr {
	defer p.restore(p.deeper())
	if op := p.peek(); op.is("-", "+", "~") {
		p.advance()
		return call(op.pos, "$unary"+op.text, p.factor())
	}
	for x := p.atom(); ; p.deeper() {
		switch at := p.peek().pos; {
		case p.accept("."):
			x = p.attribute(at, x, p.name().text)
		case p.accept("("):
			x = apply(at, x, p.arguments(at)...)
		case p.accept("["):
			x = call(at, "$index", x, p.sequence(p.subscript))
			p.expect("]")
		case p.accept("**"):
			return call(at, "$**", x, p.factor())
		default:
			return x
		}
	}
}

func (p *parser) attribute(at syntax.Position, x syntax.Expr, name string) syntax.Expr {
	if p.names.Method(name) {
		return call(at, "$attr", x, text(at, name))
	}
	return dot(at, x, name)
}

func (p *parser) subscript() syntax.Expr {
	at := p.peek().pos
	bound := func() syntax.Expr {
		if p.peek().is(":", "]", ",") {
			return ident(at, "None")
		}
		return p.expression()
	}
	if p.peek().is("]", ",") {
		p.unexpected("an index")
	}
	low := bound()
	if !p.accept(":") {
		return low
	}
	high := bound()
	if !p.accept(":") {
		return call(at, "$slice", low, high, ident(at, "None"))
	}
	return call(at, "$slice", low, high, bound())
}

// arguments parses to the end of a call. Starlark takes one * and one **, both last.
func (p *parser) arguments(at syntax.Position) []syntax.Expr {
	var positional, named, mappings []syntax.Expr
	spread := false
	for !p.accept(")") {
		switch t := p.peek(); {
		case p.accept("**"):
			mappings = append(mappings, p.expression())
		case t.kind == kindName && p.second().is("="):
			p.tokens = p.tokens[2:]
			named = append(named, binary(t.pos, syntax.EQ, ident(t.pos, t.text), p.expression()))
		case p.accept("*"):
			positional = append(positional, unary(t.pos, syntax.STAR, p.expression()))
			spread = true
		case named != nil || mappings != nil:
			fail(t.pos, "an argument with no name cannot follow one with a name")
		default:
			x := p.expression()
			if p.peek().is("for") {
				x = p.comprehension(t.pos, x)
			}
			positional = append(positional, x)
		}
		if !p.peek().is(")") {
			p.expect(",")
		}
	}
	args := append(positional, named...)
	if spread || len(positional) > 255 {
		args = append(named, unary(at, syntax.STAR, p.display(at, "$tuple", positional)))
	}
	if mappings != nil {
		args = append(args, unary(at, syntax.STARSTAR, call(at, "$merge", tuple(at, mappings...))))
	}
	return args
}

// atEmptyCallInMethod reports whether the parser is in a method, at a name that is followed by ().
func (p *parser) atEmptyCallInMethod() bool {
	return p.scope.self != "" && len(p.tokens) > 3 && p.tokens[1].is("(") && p.tokens[2].is(")")
}

func (p *parser) atom() syntax.Expr {
	switch t := p.peek(); {
	case t.kind == kindString || t.kind == kindBytes:
		return p.adjacent()
	case t.kind == kindNumber:
		literal := &syntax.Literal{Token: syntax.INT, TokenPos: t.pos, Value: p.advance().number}
		if _, ok := t.number.(float64); ok {
			literal.Token = syntax.FLOAT
		}
		return literal
	case t.kind == kindName && t.text == "super" && p.atEmptyCallInMethod():
		p.tokens = p.tokens[3:]
		return call(t.pos, "super", ident(t.pos, p.scope.class), ident(t.pos, p.scope.self))
	case t.kind == kindName && p.scope.members[t.text]:
		return dot(t.pos, ident(t.pos, p.scope.class), p.advance().text)
	case t.kind == kindName || t.is("None", "True", "False"):
		return ident(t.pos, p.advance().text)
	case p.accept("..."):
		return ident(t.pos, "None")
	case p.accept("("):
		return p.parenthesised(t.pos)
	case p.accept("["):
		return p.list(t.pos)
	case p.accept("{"):
		return p.braces(t.pos)
	}
	p.unexpected("a value")
	return nil
}
