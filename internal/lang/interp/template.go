package interp

import (
	"strconv"
	"strings"

	"go.starlark.net/starlark"

	"github.com/corbel-iac/corbel/internal/lang/pytext"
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
	for text != "" {
		literal, field, rest, err := pytext.CutField(text)
		if err != nil {
			t.m.Fail("ValueError: %v", err)
		}
		w.Add(literal)
		if field.Source != "" {
			v := t.value(field.Name)
			w.field(v, strings.TrimPrefix(field.Conversion, "!"), t.expand(field.Spec, depth+1))
		}
		text = rest
	}
	return w.Value()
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
