package jinja

import "slices"

func (p *parser) ifTag() statement {
	defer p.nested()()
	f := p.frame
	f.branches++
	condition := p.tuple(p.or)
	then, end := p.inner("elif", "else", "endif")
	otherwise := simple(func(*scope) {})
	at := place{p.file, p.peek().line}
	switch end {
	case "elif":
		otherwise = p.ifTag()
	case "else":
		otherwise, _ = p.inner("endif")
	}
	f.branches--
	return func(s *scope) jump {
		if truth(condition(s)) {
			return then(s)
		}
		s.r.at = at
		return otherwise(s)
	}
}

// target is what a value is assigned to: a name, or names to unpack it into.
type target struct {
	name  string
	parts []target
}

func (p *parser) target() target {
	defer p.nested()()
	one := func() target {
		if p.skip("(") {
			t := p.target()
			p.expect(")")
			return t
		}
		name := p.name()
		if _, is := literals[name]; is {
			fail("%s cannot be assigned to", name)
		}
		return target{name: name}
	}
	parts := []target{one()}
	if !p.sees(",") {
		return parts[0]
	}
	for p.skip(",") && !p.sees(")") {
		parts = append(parts, one())
	}
	return target{parts: parts}
}

func (t target) names() []string {
	if t.parts == nil {
		return []string{t.name}
	}
	return slices.Concat(mapped(t.parts, target.names)...)
}

func (t target) assign(s *scope, v Value) {
	if t.parts == nil {
		s.set(t.name, v)
		return
	}
	all := items(v)
	if len(all) != len(t.parts) {
		fail("%d values cannot be unpacked into %d names", len(all), len(t.parts))
	}
	for i, part := range t.parts {
		part.assign(s, all[i])
	}
}

func (p *parser) setTag() statement {
	to, field := p.target(), ""
	if to.parts == nil && p.skip(".") {
		field = p.name()
		p.noteRead(to.name)
	}
	var e expression
	if p.skip("=") {
		e = p.tuple(p.expression)
	} else {
		e = p.captured("endset", false)
	}
	if field == "" {
		p.noteSet(to.names()...)
		return simple(func(s *scope) { to.assign(s, e(s)) })
	}
	return simple(func(s *scope) {
		ns, ok := s.lookup(to.name).(*namespace)
		if !ok {
			fail("only a namespace() takes set with a dot; to change a dict, use do %s.update(...)", to.name)
		}
		ns.Set(field, e(s))
	})
}

// captured reads filters and a body, and gives the body's text through them.
func (p *parser) captured(end string, isFilterTag bool) expression {
	f := p.enter()
	f.captures = !isFilterTag
	var filters []func(*scope, Value) Value
	for isFilterTag && filters == nil || p.skip("|") {
		filters = append(filters, p.filter())
	}
	body, _ := p.inner(end)
	p.leave()
	return func(s *scope) Value {
		at, inner := s.r.at, s.enter(f)
		var v Value = inner.capture(body)
		s.r.at = at
		for _, filter := range filters {
			v = filter(inner, v)
		}
		return v
	}
}

func (p *parser) withTag() statement {
	var targets []target
	var values []expression
	for !p.closes() {
		if targets != nil {
			p.expect(",")
		}
		targets = append(targets, p.target())
		p.expect("=")
		values = append(values, p.expression())
	}
	f := p.enter()
	f.loop = f.parent.loop
	p.noteSet(target{parts: append([]target{}, targets...)}.names()...)
	body, _ := p.inner("endwith")
	p.leave()
	return func(s *scope) jump {
		inner := s.enter(f)
		for i, v := range evaluate(s, values) {
			targets[i].assign(inner, v)
		}
		return body(inner)
	}
}

func (p *parser) jumpTag(name string) statement {
	if !p.frame.loop {
		fail("%s must be directly in a for loop", name)
	} else if name == "break" {
		return func(*scope) jump { return breakLoop }
	}
	return func(*scope) jump { return continueLoop }
}

// forLoop is a for tag.
type forLoop struct {
	to                         target
	filter                     expression
	body, otherwise            statement
	filtering, frame, fallback *frame
	recursive                  bool
	at                         place
}

func (p *parser) forTag() statement {
	f := &forLoop{to: p.target(), at: p.r.at}
	p.expect("in")
	over := p.tuple(p.or)
	if p.skip("if") {
		f.filtering = p.enter()
		f.filter = p.expression()
		p.leave()
	}
	f.recursive = p.skip("recursive")
	f.frame = p.enter()
	f.frame.loop = true
	p.noteSet(f.to.names()...)
	var end string
	f.body, end = p.inner("else", "endfor")
	p.leave()
	if end == "else" {
		f.fallback = p.enter()
		f.fallback.loop = f.fallback.parent.loop && !f.recursive
		f.otherwise, _ = p.inner("endfor")
		p.leave()
	}
	return func(s *scope) jump { return f.run(s, s.r.warnIfUndefined(over(s)), 0) }
}

func (f *forLoop) run(s *scope, over Value, depth int) jump {
	l := &loop{forLoop: f, s: s, over: over, source: items(over), depth: depth}
	// Jinja2 runs the else unless some pass reached the end of the body.
	completed := false
	for ; l.has(l.index); l.index++ {
		s.r.step()
		inner := s.enter(f.frame)
		f.to.assign(inner, l.kept[l.index])
		if f.frame.read["loop"] || f.recursive {
			inner.vars["loop"] = l
		}
		j := f.body(inner)
		s.r.at = f.at
		if j == breakLoop {
			markConsumed(over)
			break
		}
		completed = completed || j == onward
	}
	if !completed && f.otherwise != nil {
		return f.otherwise(s.enter(f.fallback))
	}
	return onward
}

// loop is the variable of that name. It filters items only as they are needed,
// since the body may change what the filter reads.
type loop struct {
	*forLoop
	s            *scope
	over         Value
	source, kept []Value
	taken        int
	index, depth int
	lastChanged  Value
}

// has reports whether there is an item at i.
func (l *loop) has(i int) bool {
	for len(l.kept) <= i {
		switch over := l.over.(type) {
		case *List:
			l.source = over.Items
		case view:
			l.refresh(over.of)
		case *Dict:
			l.refresh(over)
		}
		if l.taken >= len(l.source) {
			return false
		}
		v := l.source[l.taken]
		l.taken++
		if l.filter != nil {
			inner := l.s.enter(l.filtering)
			l.to.assign(inner, v)
			if !truth(l.filter(inner)) {
				continue
			}
			if l.to.parts != nil {
				v = tuple(items(v))
			}
		}
		l.kept = append(l.kept, v)
		checkSize(len(l.kept), maxItems)
	}
	return true
}

// refresh takes the next item from a dict as it is now.
func (l *loop) refresh(d *Dict) {
	if len(d.keys) != len(l.source) {
		fail("the dict changed size while it was looped over")
	} else if v, ok := l.over.(view); ok && l.taken < len(d.keys) {
		key := d.keys[l.taken]
		l.source[l.taken] = map[string]Value{"keys": key, "values": d.at(key), "items": tuple{key, d.at(key)}}[v.part]
	}
}

func (l *loop) recurse(over Value) Value {
	if !l.recursive {
		fail("loop can be called only in a for tag that ends with recursive")
	}
	own := *l.s
	return own.capture(func(s *scope) jump { return l.run(s, over, l.depth+1) })
}

func (l *loop) attribute(name string) (Value, bool) {
	length := func() int {
		l.has(maxItems)
		return len(l.kept)
	}
	switch name {
	case "index":
		return integer(l.index + 1), true
	case "index0":
		return integer(l.index), true
	case "revindex":
		return integer(length() - l.index), true
	case "revindex0":
		return integer(length() - l.index - 1), true
	case "length":
		return integer(length()), true
	case "depth":
		return integer(l.depth + 1), true
	case "depth0":
		return integer(l.depth), true
	case "first":
		return l.index == 0, true
	case "last":
		return !l.has(l.index + 1), true
	case "previtem":
		if l.index > 0 {
			return l.kept[l.index-1], true
		}
	case "nextitem":
		if l.has(l.index + 1) {
			return l.kept[l.index+1], true
		}
	case "cycle":
		return function(func(a arguments) Value {
			if len(a.positional) == 0 {
				fail("cycle needs something to cycle through")
			}
			return a.positional[l.index%len(a.positional)]
		}), true
	case "changed":
		return function(func(a arguments) Value {
			was := l.lastChanged
			l.lastChanged = tuple(a.positional)
			return !equal(was, l.lastChanged)
		}), true
	}
	return nil, false
}
