package interp

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"go.starlark.net/starlark"

	"github.com/corbel-iac/corbel/internal/lang/pytext"
)

// spec is a format specification, such as ">8.2f".
type spec struct {
	fill, align, sign, grouping, verb string
	alternate, zero                   bool
	// precision is -1 if there is none.
	width, precision int
}

var (
	specPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?s)(?:(.)?([<>=^]))?([-+ ]?)(#?)(0?)(\d{0,9})([,_]?)(?:\.(\d{1,9}))?([a-zA-Z%]?)$`)
	})
	percentPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^%(\([^)]*\))?([-+ #0]*)(\d{0,9})(\.\d{0,9})?([a-zA-Z%])`)
	})
)

func (m *Machine) parseSpec(text string) spec {
	g := specPattern().FindStringSubmatch(text)
	if g == nil {
		m.Fail("ValueError: invalid format specifier '%s'", text)
	}
	s := spec{
		fill:      g[1],
		align:     g[2],
		sign:      g[3],
		alternate: g[4] != "",
		zero:      g[5] != "",
		grouping:  g[7],
		verb:      g[9],
		precision: -1,
	}
	s.width, _ = strconv.Atoi(g[6])
	if g[8] != "" {
		s.precision, _ = strconv.Atoi(g[8])
	}
	return s
}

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
	return starlark.String(m.format(v, m.parseSpec(spec)))
}

func (m *Machine) format(v Value, s spec) string {
	m.Charge(s.width+max(s.precision, 0), 8)
	switch x := number(v).(type) {
	case starlark.String:
		if (s.verb == "" || s.verb == "s") && s.sign+s.grouping == "" && s.align != "=" && !s.alternate {
			if s.precision >= 0 && s.precision < len(x) {
				runes := []rune(string(x))
				x = starlark.String(runes[:min(s.precision, len(runes))])
			}
			return s.pad("", string(x), "<")
		}
	case starlark.Int:
		if s.verb != "" && strings.Contains("eEfFgG%", s.verb) {
			return s.float(float64(x.Float()))
		}
		if s.verb == "c" && s.sign+s.grouping == "" && !s.alternate && s.precision < 0 {
			return s.pad("", m.character(x), "=")
		}
		if (s.verb == "d" || s.verb == "" || strings.Contains("boxXn", s.verb) && s.grouping != "," && s.verb+s.grouping != "n_") && s.precision < 0 {
			return s.integer(x, 0)
		}
	case starlark.Float:
		if strings.Contains("eEfFgG%", s.verb) {
			return s.float(float64(x))
		}
	}
	m.Fail("ValueError: this format specifier does not suit a value of type '%s'", TypeName(v))
	return ""
}

func (m *Machine) character(v Value) string {
	code := m.Int(v)
	if code < 0 || code > utf8.MaxRune {
		m.Fail("ValueError: %d is not the code of a character", code)
	}
	return string(rune(code))
}

// layout returns the fill and the alignment. natural is "<" for text and "=" for numbers.
func (s spec) layout(natural string) (fill, align string) {
	fill = s.fill
	if fill == "" && s.zero {
		fill = "0"
	} else if fill == "" {
		fill = " "
	}
	switch {
	case s.align != "":
		return fill, s.align
	case natural == "=" && !s.zero:
		return fill, ">"
	}
	return fill, natural
}

func (s spec) pad(prefix, body, natural string) string {
	fill, align := s.layout(natural)
	gap := max(s.width-len(prefix)-utf8.RuneCountInString(body), 0)
	switch align {
	case "<":
		return prefix + body + strings.Repeat(fill, gap)
	case "=":
		return prefix + strings.Repeat(fill, gap) + body
	case "^":
		return strings.Repeat(fill, gap/2) + prefix + body + strings.Repeat(fill, gap-gap/2)
	}
	return strings.Repeat(fill, gap) + prefix + body
}

// number lays out a sign, a prefix, digits in groups of size, and what follows them.
func (s spec) number(negative bool, prefix, digits, rest string, size int) string {
	if negative {
		prefix = "-" + prefix
	} else if s.sign != "-" {
		prefix = s.sign + prefix
	}
	if s.grouping != "" && digits != "" {
		if fill, align := s.layout("="); fill == "0" && align == "=" {
			count := len(digits)
			for count+(count-1)/size < s.width-len(prefix)-len(rest) {
				count++
			}
			digits = strings.Repeat("0", count-len(digits)) + digits
		}
		var grouped strings.Builder
		for i := range len(digits) {
			if i > 0 && (len(digits)-i)%size == 0 {
				grouped.WriteString(s.grouping)
			}
			grouped.WriteByte(digits[i])
		}
		digits = grouped.String()
	}
	return s.pad(prefix, digits+rest, "=")
}

func (s spec) integer(x starlark.Int, minDigits int) string {
	base := 10
	size := 3
	prefix := ""
	if i := strings.Index("box", strings.ToLower(s.verb)); s.verb != "" && i >= 0 {
		base, size = []int{2, 8, 16}[i], 4
		if s.alternate {
			prefix = "0" + s.verb
		}
	}
	digits := strings.TrimPrefix(x.BigInt().Text(base), "-")
	if s.verb == "X" {
		digits = strings.ToUpper(digits)
	}
	return s.number(x.Sign() < 0, prefix, strings.Repeat("0", max(minDigits-len(digits), 0))+digits, "", size)
}

func (s spec) float(f float64) string {
	size := math.Abs(f)
	verb := strings.ToLower(s.verb)
	precision := s.precision
	suffix := ""
	if precision < 0 {
		precision = 6
	}
	if verb == "%" {
		size = size * 100
		verb = "f"
		suffix = "%"
	}
	var text string
	switch {
	case math.IsNaN(size) || math.IsInf(size, 0) || verb == "" && s.precision < 0:
		text = pytext.Float(size)
	case verb == "e" || verb == "f":
		text = strconv.FormatFloat(size, verb[0], precision, 64)
	default:
		text = s.general(size, max(precision, 1))
	}
	if s.alternate && !strings.ContainsAny(text, ".n") {
		end := strings.IndexByte(text+"e", 'e')
		text = text[:end] + "." + text[end:]
	}
	if s.verb != strings.ToLower(s.verb) {
		text = strings.ToUpper(text)
	}
	rest := strings.TrimLeft(text, "0123456789")
	return s.number(math.Signbit(f) && !math.IsNaN(f), "", text[:len(text)-len(rest)], rest+suffix, 3)
}

// general is the verb g. With no verb it is the same, but keeps a digit after the point.
func (s spec) general(size float64, digits int) string {
	mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(size, 'e', digits-1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	exponent = "e" + exponent
	if power >= -4 && (power < digits-1 || power < digits && s.verb != "") {
		mantissa = strconv.FormatFloat(size, 'f', digits-1-power, 64)
		exponent = ""
	}
	if !s.alternate && strings.Contains(mantissa, ".") {
		mantissa = strings.TrimSuffix(strings.TrimRight(mantissa, "0"), ".")
	}
	if s.verb == "" && exponent == "" && !strings.Contains(mantissa, ".") {
		mantissa += ".0"
	}
	return mantissa + exponent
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
		g := percentPattern().FindStringSubmatch(format[i:])
		if g == nil {
			m.Fail("ValueError: a %% in this format is incomplete; write %%%% for a percent sign")
		}
		format = format[i+len(g[0]):]
		switch {
		case g[5] == "%":
			w.Add("%")
		case g[1] != "":
			args = nil
			w.percent(m.Index(operand, starlark.String(g[1][1:len(g[1])-1])), g[2], g[3], g[4], g[5])
		case len(args) == 0:
			m.Fail("TypeError: not enough arguments for format string")
		default:
			w.percent(args[0], g[2], g[3], g[4], g[5])
			args = args[1:]
		}
	}
	if len(args) > 0 && operand.Type() != "dict" {
		m.Fail("TypeError: not all arguments converted during string formatting")
	}
	w.Add(format)
	return w.Value()
}

func (w *Writer) percent(v Value, flags, width, precision, verb string) {
	m := w.m
	has := func(flag string) bool { return strings.Contains(flags, flag) }
	s := spec{align: ">", precision: -1, verb: verb}
	s.width, _ = strconv.Atoi(width)
	if precision != "" {
		s.precision, _ = strconv.Atoi(precision[1:])
	}
	m.Charge(s.width+max(s.precision, 0), 8)
	if has("-") {
		s.align = "<"
	}
	if strings.Contains("sra", verb) {
		v, s.verb = m.convert(v, verb), "s"
	} else {
		v = number(Plain(v))
		if verb != "c" {
			s.alternate = has("#")
			if has("0") && !has("-") {
				s.zero, s.align = true, ""
			}
			if has("+") {
				s.sign = "+"
			} else if has(" ") {
				s.sign = " "
			}
		}
	}
	if f, ok := v.(starlark.Float); ok && strings.Contains("diu", verb) {
		v = m.toInt(f, nil)
	}
	if i, ok := v.(starlark.Int); ok && strings.Contains("diuoxX", verb) {
		w.Add(s.integer(i, s.precision))
	} else if _, unknown := v.(*Unknown); unknown {
		w.Add(w.Text(v))
	} else {
		w.Add(m.format(v, s))
	}
}
