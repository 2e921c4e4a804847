package python

import (
	"strconv"

	"go.starlark.net/syntax"
)

type parser struct {
	tokens []token
	names  Names
	depth  int
	temps  int
	// displays holds the items of each list and tuple, which may turn out to be a target.
	displays map[syntax.Expr][]syntax.Expr
	scope    scope
}

// scope is where in a class or function the parser is.
type scope struct {
	// class is the variable that holds the enclosing class, and title its name.
	class, title string
	// members is set directly in a class's body, and holds the names bound so far.
	members map[string]bool
	// self is the first parameter of the enclosing method.
	self string
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) second() token { return p.tokens[min(1, len(p.tokens)-1)] }

func (p *parser) advance() token {
	t := p.tokens[0]
	if t.kind != kindEnd {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (t token) is(symbols ...string) bool {
	for _, symbol := range symbols {
		if t.kind == kindSymbol && t.text == symbol {
			return true
		}
	}
	return false
}

func (p *parser) accept(symbol string) bool {
	found := p.peek().is(symbol)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.unexpected("'" + symbol + "'")
	}
}

func (p *parser) expectKind(k kind, what string) token {
	if p.peek().kind != k {
		p.unexpected(what)
	}
	return p.advance()
}

func (p *parser) name() token { return p.expectKind(kindName, "a name") }

func (p *parser) unexpected(want string) {
	t := p.peek()
	if t.kind == kindSymbol && remedies[t.text] != "" {
		unsupported(t)
	}
	fail(t.pos, "expected %s, but found %s", want, t)
}

// deeper counts one more level of the tree, which the compiler walks by
// recursion. It returns the depth to give to restore.
func (p *parser) deeper() int {
	p.depth++
	if p.depth > maxDepth {
		fail(p.peek().pos, "this is nested or chained too deeply; break it up")
	}
	return p.depth - 1
}

func (p *parser) restore(depth int) { p.depth = depth }

// temp returns a new variable's name.
func (p *parser) temp() string {
	p.temps++
	return "$" + strconv.Itoa(p.temps)
}

func ident(at syntax.Position, name string) *syntax.Ident {
	return &syntax.Ident{NamePos: at, Name: name}
}

func text(at syntax.Position, s string) syntax.Expr {
	return &syntax.Literal{Token: syntax.STRING, TokenPos: at, Value: s}
}

func integer(at syntax.Position, n int) syntax.Expr {
	return &syntax.Literal{Token: syntax.INT, TokenPos: at, Value: int64(n)}
}

func tuple(at syntax.Position, items ...syntax.Expr) *syntax.TupleExpr {
	return &syntax.TupleExpr{Lparen: at, List: items, Rparen: at}
}

func apply(at syntax.Position, fn syntax.Expr, args ...syntax.Expr) syntax.Expr {
	return &syntax.CallExpr{Fn: fn, Lparen: at, Args: args, Rparen: at}
}

func call(at syntax.Position, helper string, args ...syntax.Expr) syntax.Expr {
	return apply(at, ident(at, helper), args...)
}

// calls returns the arguments of x, if it is a call of helper.
func calls(x syntax.Expr, helper string) []syntax.Expr {
	if c, ok := x.(*syntax.CallExpr); ok {
		if fn, ok := c.Fn.(*syntax.Ident); ok && fn.Name == helper {
			return c.Args
		}
	}
	return nil
}

func dot(at syntax.Position, x syntax.Expr, name string) syntax.Expr {
	return &syntax.DotExpr{X: x, Dot: at, NamePos: at, Name: ident(at, name)}
}

func binary(at syntax.Position, op syntax.Token, x, y syntax.Expr) syntax.Expr {
	return &syntax.BinaryExpr{X: x, OpPos: at, Op: op, Y: y}
}

func unary(at syntax.Position, op syntax.Token, x syntax.Expr) syntax.Expr {
	return &syntax.UnaryExpr{OpPos: at, Op: op, X: x}
}

// starred returns what follows the * or ** of x, or nil.
func starred(x syntax.Expr) syntax.Expr {
	if u, ok := x.(*syntax.UnaryExpr); ok && (u.Op == syntax.STAR || u.Op == syntax.STARSTAR) {
		return u.X
	}
	return nil
}

func assign(at syntax.Position, target, x syntax.Expr) syntax.Stmt {
	return &syntax.AssignStmt{OpPos: at, Op: syntax.EQ, LHS: target, RHS: x}
}

func do(x syntax.Expr) syntax.Stmt { return &syntax.ExprStmt{X: x} }
