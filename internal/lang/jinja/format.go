package jinja

import (
	"math/big"
	"strconv"
	"strings"

	"github.com/corbel-iac/corbel/internal/lang/pytext"
)

// asIndex reads text that is nothing but digits.
func asIndex(text string) (*big.Int, bool) {
	if text == "" || strings.Trim(text, "0123456789") != "" {
		return nil, false
	}
	n, _ := strconv.Atoi(text) // one that is out of range becomes the largest int
	return integer(n), true
}

func truncated(v Value) *big.Int {
	n, ok := exact(defined(v))
	if !ok || n.IsInf() {
		fail("a finite number is needed here, not %s", repr(v, 0))
	}
	whole, _ := n.Int(nil)
	return whole
}

// formatScalar writes a string or a number. source is the format, for errors.
func formatScalar(v Value, f pytext.Formatter, source string) (text string) {
	suits := false
	if s, ok := asText(defined(v)); ok {
		text, suits = f.Text(s)
	} else if n, ok := asInt(v); ok {
		text, suits = f.Int(n)
	} else if x, ok := v.(float64); ok {
		text, suits = f.Float(x)
	}
	if !suits {
		refuse("the format %s on this %s", source, typeName(v))
	}
	return text
}

func checkPadding(s pytext.Spec) { checkSize(s.Width+max(s.Precision, 0), maxSize) }

// percent is Python's format % args.
func percent(format string, args Value) string {
	queue, isTuple := plain(args).(tuple)
	if !isTuple {
		queue = tuple{args}
	}
	var out strings.Builder
	rest := format
	for i := strings.IndexByte(rest, '%'); i >= 0; i = strings.IndexByte(rest, '%') {
		out.WriteString(rest[:i])
		d, ok := pytext.ParseDirective(rest[i:])
		if !ok {
			refuse("the format %s", pytext.Quote(format))
		}
		rest = rest[i+len(d.Source):]
		switch {
		case d.Source == "%%":
			out.WriteByte('%')
		case d.Keyed:
			v, ok := dict(args).get(d.Key)
			if !ok {
				fail("the format needs the key (%s)", d.Key)
			}
			out.WriteString(directive(d, v))
			queue = nil
		case len(queue) == 0:
			fail("the format %s needs more values", pytext.Quote(format))
		default:
			out.WriteString(directive(d, queue[0]))
			queue = queue[1:]
		}
		checkSize(out.Len(), maxSize)
	}
	// Python takes whatever has [] for a mapping, whose values need not be used.
	isMapping := typeIs[*Dict](args) || typeIs[*List](args) || isUndefined(args)
	if len(queue) > 0 && !isMapping {
		fail("the format %s does not use all its values", pytext.Quote(format))
	}
	return out.String() + rest
}

// directive writes v as one directive of the % operator does.
func directive(d pytext.Directive, v Value) string {
	checkPadding(d.Spec)
	switch {
	case d.Verb == "s":
		v = str(v)
	case d.Verb == "r":
		v = repr(v, 0)
	case d.Truncates():
		v = truncated(v)
	case !strings.Contains("coxXeEfFgG", d.Verb):
		refuse("the format %s", d.Source)
	}
	return formatScalar(v, d, d.Source)
}

// formatFields is Python's str.format.
func formatFields(format string, a arguments) string {
	var out strings.Builder
	values := fieldValues{arguments: a}
	for rest := format; rest != ""; {
		literal, field, after, err := pytext.CutField(rest)
		check(err)
		rest = after
		out.WriteString(literal)
		if field.Source == "" {
			continue
		}
		if strings.ContainsAny(field.Name, ".[]{}") || strings.ContainsAny(field.Spec, "{}") {
			refuse("the field %s, which is more than a name or a number with a format,", field.Source)
		}
		v, ok := values.take(field.Name)
		if !ok {
			fail("the format %s has no value for %s", pytext.Quote(format), field.Source)
		}
		out.WriteString(formatField(field, v))
		checkSize(out.Len(), maxSize)
	}
	return out.String()
}

// fieldValues hands out the arguments of str.format.
type fieldValues struct {
	arguments
	// next is the argument for the next {}. Python allows no {} beside a field such as {0}.
	next     int
	numbered bool
}

func (f *fieldValues) take(name string) (Value, bool) {
	i, isNumber := asIndex(name)
	switch {
	case isNumber:
		f.numbered = true
	case name == "":
		i = integer(f.next)
		f.next++
	default:
		return f.named.get(name)
	}
	if f.numbered && f.next > 0 {
		return nil, false
	}
	return index(tuple(f.positional), i)
}

func formatField(field pytext.Field, v Value) string {
	switch field.Conversion {
	case "":
	case "!r":
		v = repr(v, 0)
	case "!s":
		v = str(v)
	default:
		refuse("the format %s", field.Source)
	}
	if field.Spec == "" {
		return str(v)
	}
	spec, ok := pytext.ParseSpec(field.Spec)
	if !ok {
		refuse("the format %s", field.Source)
	}
	checkPadding(spec)
	return formatScalar(v, spec, field.Source)
}
