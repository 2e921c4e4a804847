package jinja

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/corbel-iac/corbel/internal/lang/pytext"
)

type formatPatterns struct{ percent, field, spec *regexp.Regexp }

var formats = sync.OnceValue(func() formatPatterns {
	return formatPatterns{
		percent: regexp.MustCompile(`(?s)%(\([^()]*\))?([-0+ ]*)(\d{0,6})(\.\d{0,3})?(.?)`),
		field:   regexp.MustCompile(`\{\{|\}\}|\{(\w*)(![rs])?(?::([^{}]*))?\}|[{}]`),
		spec:    regexp.MustCompile(`^(?:(.)?([<>^]))?(\+)?(0)?(\d{0,6})(\.\d{1,3})?([sdxXobfe]?)$`),
	}
})

// number reads digits that a pattern has matched. None are zero.
func number(digits string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(digits, "."))
	return n
}

func truncated(v Value) *big.Int {
	n, ok := exact(defined(v))
	if !ok || n.IsInf() {
		fail("a finite number is needed here, not %s", repr(v, 0))
	}
	whole, _ := n.Int(nil)
	return whole
}

// formatNumber writes a number for the verbs that % and str.format share.
func formatNumber(v Value, verb, precision string) string {
	if verb == "f" || verb == "e" {
		if f := float(v); math.IsInf(f, 0) || math.IsNaN(f) {
			refuse("formatting %s", pytext.Float(f))
		}
		return strconv.FormatFloat(float(v), verb[0], number(cmp.Or(precision, "6")), 64)
	}
	n, ok := asInt(defined(v))
	if !ok {
		fail("the format %s needs a whole number, not a %s", verb, typeName(v))
	} else if precision != "" {
		refuse("a precision on a whole number")
	}
	return fmt.Sprintf("%"+verb, n)
}

func cut(s, precision string) string {
	if runes := []rune(s); precision != "" && number(precision) < len(runes) {
		return string(runes[:number(precision)])
	}
	return s
}

// percent is Python's format % args.
func percent(format string, args Value) string {
	queue, isTuple := plain(args).(tuple)
	if !isTuple {
		queue = tuple{args}
	}
	out := formats().percent.ReplaceAllStringFunc(format, func(directive string) string {
		m := formats().percent.FindStringSubmatch(directive)
		key := m[1]
		flags := m[2]
		width := number(m[3])
		precision := m[4]
		verb := m[5]
		var v Value
		switch {
		case directive == "%%":
			return "%"
		case key != "":
			found, ok := dict(args).get(key[1 : len(key)-1])
			if !ok {
				fail("the format needs the key %s", key)
			}
			v, queue = found, nil
		case len(queue) == 0:
			fail("the format %s needs more values", pytext.Quote(format))
		default:
			v, queue = queue[0], queue[1:]
		}
		var s string
		switch verb {
		case "s":
			s = cut(str(v), precision)
		case "r":
			s = cut(repr(v, 0), precision)
		case "d", "i":
			s = formatNumber(truncated(v), "d", precision)
		case "x", "X", "o", "f", "e":
			s = formatNumber(v, verb, precision)
		default:
			refuse("the format %s", directive)
		}
		numeric := verb != "s" && verb != "r"
		if numeric && strings.Contains(flags, " ") {
			refuse("the format %s", directive)
		} else if numeric && strings.Contains(flags, "+") && s[0] != '-' {
			s = "+" + s
		}
		if strings.Contains(flags, "-") {
			return pad(s, width, " ", '<')
		}
		if numeric && strings.Contains(flags, "0") {
			return zeroFill(s, width)
		}
		return pad(s, width, " ", '>')
	})
	if len(queue) > 0 && !typeIs[*Dict](args) && !typeIs[*List](args) && !isUndefined(args) {
		fail("the format %s does not use all its values", pytext.Quote(format))
	}
	return out
}

// braces is Python's str.format.
func braces(format string, a arguments) string {
	next, numbered := 0, false
	return formats().field.ReplaceAllStringFunc(format, func(field string) string {
		if field == "{{" || field == "}}" {
			return field[:1]
		}
		if len(field) == 1 {
			refuse("the format %s, with a lone brace or a field that is more than a name or a number,", pytext.Quote(format))
		}
		m := formats().field.FindStringSubmatch(field)
		v, ok := a.named.get(m[1])
		if m[1] == "" {
			v, ok = index(tuple(a.positional), integer(next))
			next++
		} else if strings.Trim(m[1], "0123456789") == "" {
			v, ok = index(tuple(a.positional), integer(number(m[1])))
			numbered = true
		}
		if !ok || numbered && next > 0 {
			fail("the format %s has no value for %s", pytext.Quote(format), field)
		}
		switch m[2] {
		case "!r":
			v = repr(v, 0)
		case "!s":
			v = str(v)
		}
		return formatField(v, m[3])
	})
}

func formatField(v Value, spec string) string {
	if spec == "" {
		return str(v)
	}
	m := formats().spec.FindStringSubmatch(spec)
	if m == nil || m[4] != "" && m[2] != "" {
		refuse("the format {:%s}", spec)
	}
	fill := cmp.Or(m[1], " ")
	align := m[2]
	plus := m[3]
	zero := m[4]
	width := number(m[5])
	precision := m[6]
	verb := m[7]
	if s, ok := v.(string); ok && plus+zero == "" && (verb == "" || verb == "s") {
		return pad(cut(s, precision), width, fill, cmp.Or(align, "<")[0])
	}
	if verb == "s" || verb == "" && !typeIs[*big.Int](v) {
		refuse("the format {:%s} on a %s", spec, typeName(v))
	}
	s := formatNumber(v, cmp.Or(verb, "d"), precision)
	if s[0] != '-' {
		s = plus + s
	}
	if zero != "" {
		return zeroFill(s, width)
	}
	return pad(s, width, fill, cmp.Or(align, ">")[0])
}
