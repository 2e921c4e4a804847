package interp

import (
	"strconv"
	"strings"

	"go.starlark.net/starlark"
)

// template is str.format.
type template struct {
	m      *Machine
	args   []Value
	kwargs []starlark.Tuple
	next   int
}

func (t *template) expand(text string, depth int) Value {
	t.m.Nest(depth)
	w := t.m.Writer()
	for {
		i := strings.IndexAny(text, "{}")
		if i < 0 {
			w.Add(text)
			return w.Value()
		}
		if i+1 < len(text) && text[i+1] == text[i] {
			w.Add(text[:i+1])
			text = text[i+2:]
			continue
		}
		w.Add(text[:i])
		end := i + 1
		for open := 1; open > 0; end++ {
			if end == len(text) || text[i] == '}' {
				t.m.Fail("ValueError: a single '%c' cannot stand in a format string; double it", text[i])
			}
			open += strings.Count(text[end:end+1], "{") - strings.Count(text[end:end+1], "}")
		}
		name, spec, _ := strings.Cut(text[i+1:end-1], ":")
		name, conversion, _ := strings.Cut(name, "!")
		v := t.value(name)
		w.field(v, conversion, t.expand(spec, depth+1))
		text = text[end:]
	}
}

// value finds what a field such as "0.spec[name]" names.
func (t *template) value(path string) (v Value) {
	take := func() (name string) {
		end := strings.IndexAny(path+".", ".[]")
		t.m.Tick(len(path))
		name, path = path[:end], strings.TrimPrefix(path[end:], "]")
		return name
	}
	name := take()
	index, err := strconv.Atoi(name)
	if name == "" {
		index, err = t.next, nil
		t.next++
	}
	if err == nil && 0 <= index && index < len(t.args) {
		v = t.args[index]
	}
	for _, pair := range t.kwargs {
		if pair[0] == starlark.String(name) {
			v = pair[1]
		}
	}
	if v == nil {
		t.m.Fail("KeyError: format() has no argument for {%s}", name)
	}
	for path != "" {
		mark := path[0]
		path = path[1:]
		name = take()
		index, err := strconv.Atoi(name)
		if mark == '.' {
			v = t.m.Attr(v, name)
		} else if err == nil {
			v = t.m.Index(v, starlark.MakeInt(index))
		} else {
			v = t.m.Index(v, starlark.String(name))
		}
	}
	return v
}
