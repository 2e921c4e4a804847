package interp

import (
	"strings"
	"unicode/utf8"

	"go.starlark.net/starlark"

	"github.com/corbel-iac/corbel/internal/lang/pytext"
)

// Format is format(v, spec). It returns a string or an *Unknown.
func (m *Machine) Format(v Value, spec string) Value {
	if d, ok := v.(Data); ok {
		if text := d.Format(spec); text != nil {
			return text
		}
		v = d.Plain()
	}
	switch v := v.(type) {
	case *Unknown:
		return v
	case starlark.String:
		if spec == "" {
			return v
		}
	case *Instance:
		if str := v.class.lookup("__str__"); str != nil {
			return m.Format(starlark.String(m.Text(m.Call(str, v))), spec)
		}
	}
	if spec == "" {
		return m.convert(v, "r")
	}
	s, ok := pytext.ParseSpec(spec)
	if !ok {
		m.Fail("ValueError: invalid format specifier '%s'", spec)
	}
	m.chargePadding(s)
	return starlark.String(formatScalar(m, v, s))
}

// chargePadding accounts for the text that a width or a precision may add.
func (m *Machine) chargePadding(s pytext.Spec) { m.Charge(s.Width+max(s.Precision, 0), 8) }

// formatScalar takes f as a type parameter, since an interface value would be allocated on each call.
func formatScalar[F pytext.Formatter](m *Machine, v Value, f F) (text string) {
	suits := false
	switch x := number(v).(type) {
	case starlark.String:
		text, suits = f.Text(string(x))
	case starlark.Int:
		text, suits = f.Int(x.BigInt())
	case starlark.Float:
		text, suits = f.Float(float64(x))
	}
	if !suits {
		m.Fail("ValueError: this format specifier does not suit this value, of type '%s'", TypeName(v))
	}
	return text
}

func (m *Machine) character(v Value) string {
	code := m.Int(v)
	if code < 0 || code > utf8.MaxRune {
		m.Fail("ValueError: %d is not the code of a character", code)
	}
	return string(rune(code))
}

// interpolate is format % operand.
func (m *Machine) interpolate(format string, operand Value) Value {
	args, isTuple := operand.(starlark.Tuple)
	if !isTuple {
		args = starlark.Tuple{operand}
	}
	w := m.Writer()
	for i := strings.IndexByte(format, '%'); i >= 0; i = strings.IndexByte(format, '%') {
		w.Add(format[:i])
		d, ok := pytext.ParseDirective(format[i:])
		if !ok {
			m.Fail("ValueError: a %% in this format is incomplete; write %%%% for a percent sign")
		}
		format = format[i+len(d.Source):]
		switch {
		case d.Verb == "%":
			w.Add("%")
		case d.Keyed:
			args = nil
			w.directive(d, m.Index(operand, starlark.String(d.Key)))
		case len(args) == 0:
			m.Fail("TypeError: not enough arguments for format string")
		default:
			w.directive(d, args[0])
			args = args[1:]
		}
	}
	if len(args) > 0 && operand.Type() != "dict" {
		m.Fail("TypeError: not all arguments converted during string formatting")
	}
	w.Add(format)
	return w.Value()
}

// directive adds v as one directive of the % operator writes it.
func (w *Writer) directive(d pytext.Directive, v Value) {
	m := w.m
	m.chargePadding(d.Spec)
	if d.TakesText() {
		v = m.convert(v, d.Verb)
	} else {
		v = Plain(v)
	}
	if f, ok := v.(starlark.Float); ok && d.Truncates() {
		v = m.toInt(f, nil)
	}
	if _, unknown := v.(*Unknown); unknown {
		w.Add(w.Text(v))
		return
	}
	w.Add(formatScalar(m, v, d))
}
