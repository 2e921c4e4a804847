package jinja

import (
	"maps"
	"slices"
	"strings"
)

// rendering is one template being rendered, with the templates that it extends.
type rendering struct {
	// given are the variables that it was started with, and set those that its
	// top level has set since.
	given, set map[string]Value
	exported   map[string]bool
	// blocks has each block's versions, the one that overrides the rest first.
	blocks map[string][]*block
	// parent is set from an extends tag until the template that has it ends.
	parent *template
}

// scope holds the variables of one pass through a frame.
type scope struct {
	r      *renderer
	of     *rendering
	frame  *frame
	parent *scope
	vars   map[string]Value
	out    *strings.Builder
}

// unset hides a given variable that a frame will set and has not set yet.
type unset struct{}

func (r *renderer) run(t *template, given map[string]Value, out *strings.Builder) *rendering {
	leave := r.nest()
	of := &rendering{given: given, set: map[string]Value{}, exported: map[string]bool{}, blocks: map[string][]*block{}}
	of.addBlocks(t)
	for n := 0; t != nil; t, of.parent = of.parent, nil {
		n++
		if n > maxDepth {
			fail("templates extend one another in a circle")
		}
		t.body((&scope{r: r, of: of, out: out}).enter(t.frame))
	}
	leave()
	return of
}

func (of *rendering) addBlocks(t *template) {
	for name, b := range t.blocks {
		of.blocks[name] = append(of.blocks[name], b)
	}
}

func (s *scope) enter(f *frame) *scope {
	inner := &scope{r: s.r, of: s.of, frame: f, parent: s, vars: map[string]Value{}, out: s.out}
	for _, name := range f.own {
		outer := f.parent
		for outer != nil && !outer.mentioned[name] {
			outer = outer.parent
		}
		if outer == nil {
			inner.vars[name] = unset{}
		}
	}
	return inner
}

func (s *scope) lookup(name string) Value {
	for at := s; at != nil; at = at.parent {
		v, ok := at.vars[name]
		if ok && typeIs[unset](v) {
			return undefined("%q is undefined", name)
		}
		if ok {
			return v
		}
	}
	for _, vars := range []map[string]Value{s.of.set, s.of.given, s.r.Globals} {
		if v, ok := vars[name]; ok {
			return v
		}
	}
	if name == "self" {
		return blocks{s}
	}
	if f := global(name); f != nil {
		return f
	}
	return undefined("%q is undefined", name)
}

func typeIs[T any](v Value) bool { _, is := v.(T); return is }

func (s *scope) set(name string, v Value) {
	s.vars[name] = v
	if s.frame.top {
		s.of.set[name] = v
		s.of.exported[name] = !strings.HasPrefix(name, "_")
	}
}

// visible returns all that a template included from here sees.
func (s *scope) visible() map[string]Value {
	if s == nil {
		return map[string]Value{}
	}
	all := s.parent.visible()
	if s.parent == nil {
		maps.Copy(all, s.of.given)
		maps.Copy(all, s.of.set)
	}
	for name, v := range s.vars {
		if !typeIs[unset](v) {
			all[name] = v
		}
	}
	return all
}

func (s *scope) write(text string) {
	checkSize(s.out.Len()+len(text), maxSize)
	s.out.WriteString(text)
}

// print writes a value, unless the template has handed over to its parent.
func (s *scope) print(e expression) {
	f := s.frame
	for !f.captures && f.parent != nil {
		f = f.parent
	}
	if s.of.parent == nil || f.captures {
		s.write(str(s.r.warnIfUndefined(e(s))))
	}
}

// capture runs a body and returns what it wrote.
func (s *scope) capture(body statement) string {
	s.out = &strings.Builder{}
	body(s)
	return s.out.String()
}

// arguments are those of one call.
type arguments struct {
	r          *renderer
	positional []Value
	named      *Dict
}

func (a arguments) name(name string, v Value) {
	if _, twice := a.named.get(name); twice {
		fail("the argument %s is given twice", name)
	}
	a.named.Set(name, v)
}

// after returns the arguments with v before them.
func (a arguments) after(v Value) arguments {
	a.positional = append([]Value{v}, a.positional...)
	return a
}

// bind returns a value for each of the parameters, whose names have spaces
// between them. The defaults are those of the last ones.
func (a arguments) bind(params string, defaults ...Value) []Value {
	names := strings.Fields(params)
	if len(a.positional) > len(names) {
		fail("too many arguments: the parameters are (%s)", strings.Join(names, ", "))
	}
	for _, key := range a.named.keys {
		if slices.Index(names, text(key)) < len(a.positional) {
			fail("unexpected argument %s: the parameters are (%s)", key, strings.Join(names, ", "))
		}
	}
	bound := slices.Clone(a.positional)
	for i := len(bound); i < len(names); i++ {
		v, given := a.named.get(names[i])
		if d := i - len(names) + len(defaults); !given && d >= 0 {
			v = defaults[d]
		} else if !given {
			fail("the argument %s is missing", names[i])
		}
		bound = append(bound, v)
	}
	return bound
}

// with makes a function of one that takes its arguments bound.
func with(params string, f func(v []Value) Value, defaults ...Value) function {
	return func(a arguments) Value { return f(a.bind(params, defaults...)) }
}

func call(callee Value, a arguments) Value {
	leave := a.r.nest()
	a.r.step()
	var result Value
	switch f := defined(callee).(type) {
	case function:
		result = f(a)
	case Extension:
		result = f.function()(a)
	case *loop:
		result = f.recurse(a.bind("iterable")[0])
	case *macro:
		result = f.call(a)
	default:
		fail("a %s cannot be called", typeName(callee))
	}
	leave()
	return result
}
