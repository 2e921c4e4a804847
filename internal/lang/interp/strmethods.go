package interp

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"go.starlark.net/starlark"

	"github.com/corbel-iac/corbel/internal/lang/pytext"
)

// textMethod makes a method of str, whose result is unknown if an argument is.
func textMethod(signature string, body func(m *Machine, s string, a []Value) Value) *Func {
	return strict(signature, func(m *Machine, a []Value) Value {
		s := m.Text(a[0])
		m.Tick(len(s) / 16)
		return body(m, s, a[1:])
	})
}

func stringMethods() []*Func {
	funcs := []*Func{
		Def("join self iterable", join),
		Variadic("format", func(m *Machine, args []Value, kwargs []starlark.Tuple) Value {
			return (&template{m: m, args: args[1:], kwargs: kwargs}).expand(m.Text(args[0]), 0)
		}),
		textMethod("replace self old new count?", func(m *Machine, s string, a []Value) Value {
			old := m.Text(a[0])
			with := m.Text(a[1])
			count := -1
			if a[2] != nil {
				count = m.Int(a[2])
			}
			m.Charge(len(s), 1)
			m.Charge(strings.Count(s, old), len(with))
			return starlark.String(strings.Replace(s, old, with, count))
		}),
		textMethod("zfill self width", func(m *Machine, s string, a []Value) Value {
			width := m.Int(a[0])
			m.Charge(max(width, len(s)), 2)
			return starlark.String(pytext.ZeroFill(s, width))
		}),
		textMethod("encode self encoding?", func(m *Machine, s string, a []Value) Value {
			m.checkEncoding(a[0])
			return starlark.Bytes(s)
		}),
		textMethod("splitlines self keepends?", func(m *Machine, s string, a []Value) Value {
			m.Charge(strings.Count(s, "\n")+1, 2*slotSize)
			var lines []Value
			for line := range strings.Lines(s) {
				if a[0] == nil || !a[0].Truth() {
					line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
				}
				lines = append(lines, starlark.String(line))
			}
			return starlark.NewList(lines)
		}),
	}
	for _, signature := range []string{
		"isalnum self", "isalpha self", "isdigit self", "isspace self", "istitle self",
		"partition self sep", "rpartition self sep", "removeprefix self prefix",
		"removesuffix self suffix", "lower self", "upper self", "title self", "capitalize self",
	} {
		name, _, _ := strings.Cut(signature, " ")
		funcs = append(funcs, textMethod(signature, func(m *Machine, s string, a []Value) Value {
			m.Charge(len(s), 1)
			return m.native(starlark.String(s), name, a...)
		}))
	}
	for name, other := range map[string]func(rune) bool{"islower": unicode.IsUpper, "isupper": unicode.IsLower} {
		funcs = append(funcs, textMethod(name+" self", func(_ *Machine, s string, _ []Value) Value {
			return starlark.Bool(strings.ToLower(s) != strings.ToUpper(s) && !strings.ContainsFunc(s, other))
		}))
	}
	for _, name := range []string{"strip", "lstrip", "rstrip"} {
		funcs = append(funcs, textMethod(name+" self chars?", func(m *Machine, s string, a []Value) Value {
			return m.strip(name, s, a[0])
		}))
	}
	for _, name := range []string{"split", "rsplit"} {
		funcs = append(funcs, textMethod(name+" self sep? maxsplit?", func(m *Machine, s string, a []Value) Value {
			return m.split(name, s, a[0], a[1])
		}))
	}
	for _, name := range []string{"ljust", "rjust", "center"} {
		funcs = append(funcs, textMethod(name+" self width fillchar?", func(m *Machine, s string, a []Value) Value {
			return m.justify(name, s, m.Int(a[0]), a[1])
		}))
	}
	for _, name := range []string{"find", "rfind", "index", "rindex", "count", "startswith", "endswith"} {
		funcs = append(funcs, textMethod(name+" self sub start? end?", func(m *Machine, s string, a []Value) Value {
			return m.search(name, s, a)
		}))
	}
	return funcs
}

func join(m *Machine, a []Value) Value {
	if u, ok := Plain(a[1]).(*Unknown); ok {
		return u
	}
	w, separator := m.Writer(), ""
	for _, item := range m.Elements(a[1]) {
		w.Add(separator)
		w.Add(w.Text(Plain(item)))
		separator = m.Text(a[0])
	}
	return w.Value()
}

func (m *Machine) checkEncoding(v Value) {
	if v != nil && !strings.EqualFold(strings.ReplaceAll(m.Text(v), "-", ""), "utf8") && m.Text(v) != "ascii" {
		m.Fail("LookupError: the only encoding is 'utf-8'")
	}
}

func decode(m *Machine, a []Value) Value {
	s := string(a[0].(starlark.Bytes))
	m.checkEncoding(a[1])
	if !utf8.ValidString(s) {
		m.Fail("UnicodeDecodeError: these bytes are not UTF-8")
	}
	m.Tick(len(s) / 16)
	return starlark.String(s)
}

func (m *Machine) strip(name, s string, chars Value) Value {
	cut := unicode.IsSpace
	if given(chars) {
		set := m.Text(chars)
		cut = func(r rune) bool {
			m.Tick(len(set) / 16)
			return strings.ContainsRune(set, r)
		}
	}
	if name != "rstrip" {
		s = strings.TrimLeftFunc(s, cut)
	}
	if name != "lstrip" {
		s = strings.TrimRightFunc(s, cut)
	}
	return starlark.String(s)
}

func (m *Machine) split(name, s string, separator, limit Value) Value {
	pieces, most := len(s)/2, -1
	if given(separator) {
		pieces = strings.Count(s, m.Text(separator))
	} else {
		separator = starlark.None
	}
	if limit != nil {
		most = min(m.Int(limit), len(s))
	}
	m.Charge(pieces+1, 2*slotSize)
	return m.native(starlark.String(s), name, separator, starlark.MakeInt(max(most, -1)))
}

func (m *Machine) justify(name, s string, width int, fill Value) Value {
	with := " "
	if fill != nil {
		with = m.Text(fill)
		if utf8.RuneCountInString(with) != 1 {
			m.Fail("TypeError: the fill must be exactly one character")
		}
	}
	m.Charge(max(width, len(s)), 2*len(with))
	return starlark.String(pytext.Justify(name, s, width, with))
}

// search is the methods that look in s[start:end]. They count characters, not bytes.
func (m *Machine) search(name, s string, a []Value) Value {
	offset := 0
	if given(a[1]) || given(a[2]) {
		window := &slice{parts: []Value{a[1], a[2], nil}}
		offset, _, _ = m.bounds(window, utf8.RuneCountInString(s))
		s = m.Text(m.Index(starlark.String(s), window))
	}
	switch name {
	case "startswith", "endswith":
		return m.native(starlark.String(s), name, m.key(a[0], 0))
	case "count":
		return starlark.MakeInt(strings.Count(s, m.Text(a[0])))
	}
	find := strings.Index
	if name[0] == 'r' {
		find = strings.LastIndex
	}
	if i := find(s, m.Text(a[0])); i >= 0 {
		return starlark.MakeInt(offset + utf8.RuneCountInString(s[:i]))
	}
	if strings.HasSuffix(name, "index") {
		m.Fail("ValueError: substring not found")
	}
	return starlark.MakeInt(-1)
}
