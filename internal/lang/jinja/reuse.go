package jinja

import (
	"slices"
	"strings"
)

// macro is a macro, or the body of a call tag, with the scope that defined it.
type macro struct {
	name     string
	params   []string
	defaults map[string]expression
	frame    *frame
	body     statement
	home     *scope
}

// signature enters a macro's frame and reads its parameters.
func (p *parser) signature(name string) macro {
	m := macro{name: name, defaults: map[string]expression{}, frame: p.enter()}
	m.frame.captures = true
	if !p.skip("(") {
		return m
	}
	p.separated(")", func() {
		param := p.name()
		p.frame.mentioned[param] = true
		m.params = append(m.params, param)
		if p.skip("=") {
			m.defaults[param] = p.expression()
		} else if len(m.defaults) > 0 {
			fail("the parameter %s needs a default, since one before it has one", param)
		}
	})
	return m
}

func (p *parser) macroTag() statement {
	name := p.name()
	if !p.sees("(") {
		p.expect("(")
	}
	m := p.signature(name)
	m.body, _ = p.inner("endmacro")
	p.leave()
	p.noteSet(name)
	return simple(func(s *scope) { s.set(name, m.in(s)) })
}

func (m macro) in(s *scope) *macro {
	m.home = s
	return &m
}

func (p *parser) callTag() statement {
	m := p.signature("caller")
	p.leave()
	callee := p.primary()
	for p.skip(".") {
		of, name := callee, p.name()
		callee = func(s *scope) Value { return getAttr(of(s), name) }
	}
	if !p.sees("(") {
		p.expect("(")
	}
	args := p.arguments()
	p.frame = m.frame
	m.body, _ = p.inner("endcall")
	p.leave()
	return simple(func(s *scope) {
		f, a := callee(s), args(s)
		a.name("caller", m.in(s))
		s.write(text(call(f, a)))
	})
}

func (m *macro) call(a arguments) Value {
	s := m.home.enter(m.frame)
	var lacking []string
	for i, param := range m.params {
		if i < len(a.positional) {
			s.vars[param] = a.positional[i]
		} else if v, given := a.named.remove(param); given {
			s.vars[param] = v
		} else {
			s.vars[param] = undefined("the macro %s was not given %q", m.name, param)
			lacking = append(lacking, param)
		}
	}
	takes := func(special string) bool { return m.frame.read[special] && !slices.Contains(m.params, special) }
	if takes("caller") {
		caller, _ := a.named.remove("caller")
		s.vars["caller"] = caller
		if caller == nil {
			s.vars["caller"] = undefined("the macro %s was not called from a call tag", m.name)
		}
	}
	if takes("kwargs") {
		s.vars["kwargs"] = a.named
	} else if len(a.named.keys) > 0 {
		fail("the macro %s takes no argument %s", m.name, a.named.keys[0])
	}
	extra := a.positional[min(len(m.params), len(a.positional)):]
	if takes("varargs") {
		s.vars["varargs"] = tuple(extra)
	} else if len(extra) > 0 {
		fail("the macro %s takes at most %d arguments", m.name, len(m.params))
	}
	for _, param := range lacking {
		if e := m.defaults[param]; e != nil {
			s.vars[param] = e(s)
		}
	}
	return s.capture(m.body)
}

// module is an imported template.
type module struct {
	body string
	*rendering
}

func (m *module) attribute(name string) (Value, bool) { return m.set[name], m.exported[name] }

// module renders a template on its own: once, or afresh if it sees the scope.
func (s *scope) module(names Value, withContext, optional bool) *module {
	t := s.r.find(names, optional)
	key := repr(names, 0)
	if t == nil {
		return &module{}
	}
	if m := s.r.modules[key]; m != nil && !withContext {
		return m
	}
	var out strings.Builder
	var given map[string]Value
	if withContext {
		given = s.visible()
	}
	m := &module{rendering: s.r.run(t, given, &out)}
	m.body = out.String()
	if !withContext {
		s.r.modules[key] = m
	}
	return m
}

func (p *parser) context(otherwise bool) bool {
	return p.skip("with", "context") || !p.skip("without", "context") && otherwise
}

func (p *parser) includeTag() statement {
	names := p.expression()
	optional := p.skip("ignore", "missing")
	withContext := p.context(true)
	for f := p.frame; f != nil && !withContext; f = f.parent {
		if f.captures && f.parent != nil {
			refuse("include without context, inside a macro or a set block,")
		}
	}
	return simple(func(s *scope) { s.write(s.module(names(s), withContext, optional).body) })
}

func (p *parser) importTag(from bool) statement {
	name := p.expression()
	var wanted, aliases []string
	if !from {
		p.expect("as")
		aliases = []string{p.name()}
	} else {
		p.expect("import")
		for more := true; more; more = p.skip(",") && !p.sees("with", "context") && !p.sees("without", "context") {
			alias := p.name()
			wanted = append(wanted, alias)
			if strings.HasPrefix(alias, "_") {
				fail("%s cannot be imported, since it starts with an underscore", alias)
			} else if p.skip("as") {
				alias = p.name()
			}
			aliases = append(aliases, alias)
		}
	}
	withContext := p.context(false)
	p.noteSet(aliases...)
	return simple(func(s *scope) {
		m := s.module(text(name(s)), withContext, false)
		for i, alias := range aliases {
			if from {
				s.set(alias, getAttr(m, wanted[i]))
			} else {
				s.set(alias, m)
			}
			if s.frame.top {
				s.of.exported[alias] = false
			}
		}
	})
}

func (p *parser) extendsTag() statement {
	if !p.frame.top {
		fail("extends must be at the top level")
	}
	name := p.expression()
	return simple(func(s *scope) {
		if s.of.parent != nil {
			fail("a template can extend only one other")
		}
		s.of.parent = s.r.find(text(name(s)), false)
		s.of.addBlocks(s.of.parent)
	})
}

type block struct {
	frame *frame
	body  statement
}

func (p *parser) blockTag() statement {
	name := p.name()
	scoped := p.skip("scoped")
	required := p.skip("required")
	if p.blocks[name] != nil {
		fail("the block %s is defined twice", name)
	} else if scoped {
		p.noteRead("loop")
	}
	outer := p.frame
	p.frame = nil
	b := &block{frame: p.enter()}
	p.blocks[name], b.frame.captures = b, true
	b.body, _ = p.inner("endblock")
	p.skip(name)
	p.frame = outer
	return simple(func(s *scope) {
		if s.frame.top && s.of.parent != nil {
			return
		}
		if required && len(s.of.blocks[name]) < 2 {
			fail("the block %s is required, and nothing overrides it", name)
		}
		from := &scope{r: s.r, of: s.of}
		if scoped {
			from.vars = s.visible()
		} else {
			from.vars = s.outermost().vars
		}
		s.write(from.block(name, 0))
	})
}

// outermost returns the scope that a template or a block was started from.
func (s *scope) outermost() *scope {
	for s.parent != nil {
		s = s.parent
	}
	return s
}

func (s *scope) block(name string, version int) string {
	leave := s.r.nest()
	versions := s.of.blocks[name]
	inner := s.enter(versions[version].frame)
	inner.vars["super"] = undefined("no parent has a block %s", name)
	if version+1 < len(versions) {
		inner.vars["super"] = with("", func([]Value) Value { return s.block(name, version+1) })
	}
	out := inner.capture(versions[version].body)
	leave()
	return out
}

// blocks is the variable self.
type blocks struct{ s *scope }

func (b blocks) attribute(name string) (Value, bool) {
	return with("", func([]Value) Value { return b.s.outermost().block(name, 0) }), b.s.of.blocks[name] != nil
}
