package interp

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"go.starlark.net/starlark"
)

// Writer builds a string within the memory limit, and remembers an unknown that goes into it.
type Writer struct {
	m       *Machine
	b       strings.Builder
	unknown *Unknown
}

// Writer returns an empty Writer.
func (m *Machine) Writer() *Writer { return &Writer{m: m} }

// Add adds text.
func (w *Writer) Add(text string) {
	w.m.Charge(len(text), 2)
	w.b.WriteString(text)
}

// Write adds text, for an encoder.
func (w *Writer) Write(text []byte) (int, error) {
	w.m.Charge(len(text), 2)
	return w.b.Write(text)
}

// Text returns the text of a string or an *Unknown that is to go into the result.
func (w *Writer) Text(v Value) string {
	u, ok := v.(*Unknown)
	if !ok {
		return w.m.Text(v)
	}
	if w.unknown == nil {
		w.unknown = u
	}
	return u.Text
}

// Value returns the string, or an *Unknown.
func (w *Writer) Value() Value {
	if w.unknown != nil {
		return &Unknown{Text: w.b.String(), Source: w.unknown.Source}
	}
	return starlark.String(w.b.String())
}

// Str is str(v), with UnknownText for what is not known.
func (m *Machine) Str(v Value) string { return m.Writer().Text(m.Format(v, "")) }

// Repr is repr(v), likewise.
func (m *Machine) Repr(v Value) string { return m.Writer().Text(m.convert(v, "r")) }

// convert applies the !s, !r or !a of a field, or none.
func (m *Machine) convert(v Value, conversion string) Value {
	switch conversion {
	case "":
		return v
	case "s":
		return m.Format(v, "")
	case "r", "a":
		w := m.Writer()
		w.repr(v, conversion == "a", 0)
		return w.Value()
	}
	m.Fail("ValueError: unknown conversion !%s; write !s, !r or !a", conversion)
	return nil
}

func (w *Writer) repr(v Value, ascii bool, depth int) {
	w.m.Nest(depth)
	each := func(open, end string, items starlark.Iterable) {
		w.Add(open)
		separator := ""
		for item := range starlark.Elements(items) {
			w.Add(separator)
			w.repr(item, ascii, depth+1)
			if d, ok := items.(*starlark.Dict); ok {
				w.Add(": ")
				w.repr(w.m.lookup(d, item), ascii, depth+1)
			}
			separator = ", "
		}
		w.Add(end)
	}
	switch v := Plain(v).(type) {
	case *Unknown:
		w.Add(w.Text(v))
	case starlark.String:
		w.quote(string(v), ascii, false)
	case starlark.Bytes:
		w.Add("b")
		w.quote(string(v), true, true)
	case starlark.Float:
		w.Add(FloatText(float64(v)))
	case *starlark.List:
		each("[", "]", v)
	case *starlark.Dict:
		each("{", "}", v)
	case starlark.Tuple:
		if len(v) == 1 {
			each("(", ",)", v)
		} else {
			each("(", ")", v)
		}
	case *starlark.Set:
		if v.Len() == 0 {
			w.Add("set()")
		} else {
			each("{", "}", v)
		}
	case *Class:
		w.Add("<class '" + v.name + "'>")
	default:
		if text := v.String(); text != (Opaque{}).String() {
			w.Add(text)
		} else {
			w.Add("<" + v.Type() + " object>")
		}
	}
}

func (w *Writer) quote(s string, ascii, bytes bool) {
	mark := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		mark = '"'
	}
	add := func(r rune) {
		switch i := strings.IndexRune("\t\n\r", r); {
		case r == mark || r == '\\':
			w.Add(`\` + string(r))
		case i >= 0:
			w.Add(`\` + "tnr"[i:i+1])
		case unicode.IsPrint(r) && (r < 128 || !ascii):
			w.Add(string(r))
		case r < 1<<8:
			w.Add(fmt.Sprintf(`\x%02x`, r))
		case r < 1<<16:
			w.Add(fmt.Sprintf(`\u%04x`, r))
		default:
			w.Add(fmt.Sprintf(`\U%08x`, r))
		}
	}
	w.Add(string(mark))
	if bytes {
		for i := range len(s) {
			add(rune(s[i]))
		}
	} else {
		for _, r := range s {
			add(r)
		}
	}
	w.Add(string(mark))
}

// FloatText is repr of a float.
func FloatText(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, 'g', -1, 64), "+"))
	case size >= 1e16 || size < 1e-4 && f != 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

// fstring joins TEXT, VALUE, CONVERSION, SPEC, TEXT and so on.
func (m *Machine) fstring(parts starlark.Tuple) Value {
	w := m.Writer()
	for ; len(parts) > 1; parts = parts[4:] {
		w.Add(m.Text(parts[0]))
		w.field(parts[1], m.Text(parts[2]), parts[3])
	}
	w.Add(m.Text(parts[0]))
	return w.Value()
}

func (w *Writer) field(v Value, conversion string, spec Value) {
	if _, unknown := spec.(*Unknown); unknown {
		w.Add(w.Text(spec))
		return
	}
	w.Add(w.Text(w.m.Format(w.m.convert(v, conversion), w.m.Text(spec))))
}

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
		if index, err := strconv.Atoi(name); mark == '.' {
			v = t.m.Attr(v, name)
		} else if err == nil {
			v = t.m.Index(v, starlark.MakeInt(index))
		} else {
			v = t.m.Index(v, starlark.String(name))
		}
	}
	return v
}
