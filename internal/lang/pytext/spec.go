package pytext

import (
	"cmp"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// Spec is a format specification, such as ">8.2f". Its methods return false for a
// value that it does not suit, which is an error in Python.
type Spec struct {
	// Width and Precision come from the user. A caller checks them against its
	// memory limit before it formats anything. Precision is -1 if there is none.
	Width, Precision int
	// Verb is the letter or percent sign at the end, if there is one.
	Verb string

	fill, align, sign, grouping string
	alternate, zero             bool
}

var specPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?s)(?:(.)?([<>=^]))?([-+ ]?)(#?)(0?)(\d{0,9})([,_]?)(?:\.(\d{1,9}))?([a-zA-Z%]?)$`)
})

// ParseSpec reads what follows the colon in a field such as {x:>8.2f}.
func ParseSpec(text string) (s Spec, ok bool) {
	g := specPattern().FindStringSubmatch(text)
	if g == nil {
		return Spec{}, false
	}
	s = Spec{
		fill:      g[1],
		align:     g[2],
		sign:      g[3],
		alternate: g[4] != "",
		zero:      g[5] != "",
		Width:     count(g[6]),
		grouping:  g[7],
		Precision: -1,
		Verb:      g[9],
	}
	if g[8] != "" {
		s.Precision = count(g[8])
	}
	return s, true
}

// count reads digits that a pattern has matched. No digits mean zero.
func count(digits string) int {
	if digits == "" {
		return 0
	}
	n, _ := strconv.Atoi(digits)
	return n
}

// verbIn reports whether there is a verb, and it is one of these letters.
func (s Spec) verbIn(letters string) bool { return s.Verb != "" && strings.Contains(letters, s.Verb) }

const floatVerbs = "eEfFgG%"

// hasNumberOptions reports whether s has an option that text and characters cannot take.
func (s Spec) hasNumberOptions() bool { return s.sign != "" || s.grouping != "" || s.alternate }

// Text formats a string.
func (s Spec) Text(x string) (string, bool) {
	if s.Verb != "" && s.Verb != "s" || s.hasNumberOptions() || s.align == "=" {
		return "", false
	}
	if s.Precision >= 0 && s.Precision < len(x) {
		runes := []rune(x)
		x = string(runes[:min(s.Precision, len(runes))])
	}
	return s.pad("", x, "<"), true
}

// Int formats an integer.
func (s Spec) Int(x *big.Int) (string, bool) {
	if s.verbIn(floatVerbs) {
		f, _ := x.Float64()
		return s.float(f), !math.IsInf(f, 0)
	}
	if s.Precision >= 0 {
		return "", false
	}
	switch s.Verb {
	case "c":
		return s.character(x)
	case "", "d":
		return s.integer(x), true
	case "b", "o", "x", "X":
		return s.integer(x), s.grouping != ","
	case "n":
		return s.integer(x), s.grouping == ""
	}
	return "", false
}

// Float formats a float.
func (s Spec) Float(x float64) (string, bool) {
	if s.Verb != "" && !s.verbIn(floatVerbs) {
		return "", false
	}
	return s.float(x), true
}

func (s Spec) character(code *big.Int) (string, bool) {
	if s.hasNumberOptions() || code.Sign() < 0 || code.BitLen() > 31 || !utf8.ValidRune(rune(code.Int64())) {
		return "", false
	}
	return s.pad("", string(rune(code.Int64())), "="), true
}

// layout returns the fill and the alignment. natural is "<" for text and "=" for numbers.
func (s Spec) layout(natural string) (fill, align string) {
	if s.zero {
		return cmp.Or(s.fill, "0"), cmp.Or(s.align, natural)
	}
	if natural == "=" {
		natural = ">"
	}
	return cmp.Or(s.fill, " "), cmp.Or(s.align, natural)
}

// pad widens prefix and body to the width. The alignment "=" puts the fill between the two.
func (s Spec) pad(prefix, body, natural string) string {
	fill, align := s.layout(natural)
	gap := max(s.Width-len(prefix)-utf8.RuneCountInString(body), 0)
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

// number lays out a sign, a prefix such as 0x, digits in groups, and the rest, such as a fraction.
func (s Spec) number(negative bool, prefix, digits, rest string, groupSize int) string {
	if negative {
		prefix = "-" + prefix
	} else if s.sign != "-" {
		prefix = s.sign + prefix
	}
	if s.grouping == "" || digits == "" {
		return s.pad(prefix, digits+rest, "=")
	}
	if fill, align := s.layout("="); fill == "0" && align == "=" {
		// Leading zeros are grouped like the other digits.
		total := len(digits)
		for total+(total-1)/groupSize < s.Width-len(prefix)-len(rest) {
			total++
		}
		digits = strings.Repeat("0", total-len(digits)) + digits
	}
	var grouped strings.Builder
	for i := range len(digits) {
		if i > 0 && (len(digits)-i)%groupSize == 0 {
			grouped.WriteString(s.grouping)
		}
		grouped.WriteByte(digits[i])
	}
	return s.pad(prefix, grouped.String()+rest, "=")
}

// integer takes the precision as the least number of digits, as the % operator does.
func (s Spec) integer(x *big.Int) string {
	base, groupSize := 10, 3
	switch s.Verb {
	case "b":
		base, groupSize = 2, 4
	case "o":
		base, groupSize = 8, 4
	case "x", "X":
		base, groupSize = 16, 4
	}
	prefix := ""
	if s.alternate && base != 10 {
		prefix = "0" + s.Verb
	}
	digits := strings.TrimPrefix(x.Text(base), "-")
	if s.Verb == "X" {
		digits = strings.ToUpper(digits)
	}
	digits = strings.Repeat("0", max(s.Precision-len(digits), 0)) + digits
	return s.number(x.Sign() < 0, prefix, digits, "", groupSize)
}

func (s Spec) float(f float64) string {
	size := math.Abs(f)
	verb := strings.ToLower(s.Verb)
	precision := s.Precision
	if precision < 0 {
		precision = 6
	}
	suffix := ""
	if verb == "%" {
		size *= 100
		verb, suffix = "f", "%"
	}
	finite := !math.IsNaN(size) && !math.IsInf(size, 0)
	var text string
	switch {
	case !finite || verb == "" && s.Precision < 0:
		text = Float(size)
	case verb == "e" || verb == "f":
		text = strconv.FormatFloat(size, verb[0], precision, 64)
	default:
		text = s.general(size, max(precision, 1))
	}
	if s.alternate && finite && !strings.Contains(text, ".") {
		end := strings.IndexByte(text+"e", 'e')
		text = text[:end] + "." + text[end:]
	}
	if s.verbIn("EFG") {
		text = strings.ToUpper(text)
	}
	rest := strings.TrimLeft(text, "0123456789")
	return s.number(math.Signbit(f) && !math.IsNaN(f), "", text[:len(text)-len(rest)], rest+suffix, 3)
}

// general is the verb g. With no verb it is the same, but keeps a digit after the point.
func (s Spec) general(size float64, digits int) string {
	mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(size, 'e', digits-1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	exponent = "e" + exponent
	if power >= -4 && (power < digits-1 || power < digits && s.Verb != "") {
		mantissa = strconv.FormatFloat(size, 'f', digits-1-power, 64)
		exponent = ""
	}
	if !s.alternate && strings.Contains(mantissa, ".") {
		mantissa = strings.TrimSuffix(strings.TrimRight(mantissa, "0"), ".")
	}
	if s.Verb == "" && exponent == "" && !strings.Contains(mantissa, ".") {
		mantissa += ".0"
	}
	return mantissa + exponent
}

// ZeroFill is str.zfill.
func ZeroFill(s string, width int) string {
	sign := ""
	if s != "" && (s[0] == '+' || s[0] == '-') {
		sign = s[:1]
	}
	return Spec{zero: true, Width: max(width, 0)}.pad(sign, s[len(sign):], "=")
}

// Justify is the method of str that is named: ljust, rjust or center. fill is one character.
func Justify(method, s string, width int, fill string) string {
	gap := max(max(width, 0)-utf8.RuneCountInString(s), 0)
	left := 0
	switch method {
	case "rjust":
		left = gap
	case "center":
		// An odd gap has its larger half on the left only if the width is odd too.
		left = gap/2 + gap&width&1
	}
	return strings.Repeat(fill, left) + s + strings.Repeat(fill, gap-left)
}

// Formatter is a Spec or a Directive. Each method reports whether the format suits the value.
type Formatter interface {
	Text(string) (string, bool)
	Int(*big.Int) (string, bool)
	Float(float64) (string, bool)
}
