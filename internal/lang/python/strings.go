package python

import (
	"strconv"
	"strings"
	"unicode"

	"go.starlark.net/syntax"
)

// part is a run of a string's text or, if it has tokens, a field of an f-string.
type part struct {
	text       string
	tokens     []token
	conversion string
	spec       []part
}

// quoting is how the string that is being scanned was opened.
type quoting struct {
	start                 syntax.Position
	quote                 string
	raw, bytes, formatted bool
}

func (s *scanner) quoted(prefix string) token {
	q := quoting{
		start:     s.position(),
		quote:     s.rest()[:1],
		raw:       strings.Contains(prefix, "r"),
		bytes:     strings.Contains(prefix, "b"),
		formatted: strings.Contains(prefix, "f"),
	}
	if triple := strings.Repeat(q.quote, 3); strings.HasPrefix(s.rest(), triple) {
		q.quote = triple
	}
	s.take(q.quote)
	t := token{kind: kindString, pos: q.start, parts: s.parts(q, false)}
	if q.bytes {
		t.kind = kindBytes
	}
	return t
}

// parts scans to the end of the string, or of the format spec of one of its fields.
func (s *scanner) parts(q quoting, inSpec bool) (parts []part) {
	var text strings.Builder
	flush := func() {
		if text.Len() > 0 {
			parts = append(parts, part{text: text.String()})
			text.Reset()
		}
	}
	for {
		switch rest := s.rest(); {
		case rest == "", rest[0] == '\n' && len(q.quote) == 1:
			fail(q.start, "this string is never closed")
		case s.take(q.quote):
			if inSpec {
				fail(s.position(), "a field of this f-string has no '}'")
			}
			flush()
			return parts
		case s.take(`\`):
			s.escape(q, &text)
		case q.formatted && !inSpec && (s.take("{{") || s.take("}}")):
			text.WriteByte(rest[0])
		case q.formatted && s.take("{"):
			flush()
			parts = append(parts, s.field(q)...)
		case q.formatted && s.take("}"):
			if !inSpec {
				fail(s.position(), "a single '}' cannot stand in an f-string; write '}}'")
			}
			flush()
			return parts
		default:
			s.take(rest[:1])
			text.WriteByte(rest[0])
		}
	}
}

// field scans from after a "{" to after its "}".
func (s *scanner) field(q quoting) (parts []part) {
	s.push(token{kind: kindSymbol, text: "{", pos: s.position()})
	depth, start := len(s.open), s.at
	var field part
	for {
		s.skipBlank()
		if len(s.open) == depth && endsFieldExpression(s.rest()) {
			break
		}
		field.tokens = append(field.tokens, s.next())
	}
	if field.tokens == nil {
		fail(s.position(), "a field of this f-string is empty; write '{{' and '}}' for braces")
	}
	field.tokens = append(field.tokens, token{kind: kindEnd, pos: s.position()})
	if s.take("=") {
		s.skipBlank()
		parts = []part{{text: s.src[start:s.at]}}
		if !strings.HasPrefix(s.rest(), ":") {
			field.conversion = "r"
		}
	}
	rest := s.rest()
	if s.take("!r") || s.take("!s") || s.take("!a") {
		field.conversion = rest[1:2]
	}
	if s.take(":") {
		field.spec = s.parts(q, true)
	} else if !s.take("}") {
		fail(s.position(), "a field of an f-string ends with '}', after an optional !r, !s or !a and an optional :spec")
	}
	s.open = s.open[:depth-1]
	return append(parts, field)
}

// endsFieldExpression reports whether rest starts with what may follow the expression in an f-string's field.
func endsFieldExpression(rest string) bool {
	if rest == "" || strings.HasPrefix(rest, "!=") || strings.HasPrefix(rest, "==") {
		return false
	}
	return strings.Contains("}:!=", rest[:1])
}

// escape scans what follows a backslash.
func (s *scanner) escape(q quoting, text *strings.Builder) {
	rest := s.rest()
	if rest == "" {
		return
	}
	code := func(digits string, base int) {
		n, err := strconv.ParseUint(digits, base, 32)
		switch {
		case err != nil || n > unicode.MaxRune:
			fail(s.position(), `\%c needs a character's code after it`, rest[0])
		case q.bytes:
			text.WriteByte(byte(n))
		default:
			text.WriteRune(rune(n))
		}
	}
	simple := strings.IndexByte(`abfnrtv\'"`, rest[0])
	hex := strings.IndexByte("xuU", rest[0])
	switch {
	case q.raw:
		text.WriteByte('\\')
		if strings.Contains("\\'\"\n", rest[:1]) {
			s.take(rest[:1])
			text.WriteByte(rest[0])
		}
	case s.take("\n"):
	case simple >= 0:
		s.at++
		text.WriteByte("\a\b\f\n\r\t\v\\'\""[simple])
	case hex == 0 || hex > 0 && !q.bytes:
		end := min(1+2<<hex, len(rest))
		code(rest[1:end], 16)
		s.at += end
	case '0' <= rest[0] && rest[0] <= '7':
		head := rest[:min(3, len(rest))]
		end := len(head) - len(strings.TrimLeft(head, "01234567"))
		code(rest[:end], 8)
		s.at += end
	case rest[0] == 'N' && !q.bytes:
		fail(s.position(), `\N{...} is not supported; write the character itself, or \uXXXX`)
	default:
		text.WriteByte('\\')
	}
}

// adjacent parses one or more string literals as one.
func (p *parser) adjacent() syntax.Expr {
	first := p.peek()
	var parts []part
	for k := first.kind; k == kindString || k == kindBytes; k = p.peek().kind {
		if k != first.kind {
			fail(p.peek().pos, "bytes and text cannot be joined")
		}
		parts = append(parts, p.advance().parts...)
	}
	x := p.joined(first.pos, parts)
	if first.kind == kindBytes {
		x.(*syntax.Literal).Token = syntax.BYTES
	}
	return x
}

// joined gives a literal, or $fstring((TEXT, VALUE, CONVERSION, SPEC, TEXT, ...)).
func (p *parser) joined(at syntax.Position, parts []part) syntax.Expr {
	var items []syntax.Expr
	var run strings.Builder
	for _, part := range parts {
		run.WriteString(part.text)
		if part.tokens == nil {
			continue
		}
		outer := p.tokens
		p.tokens = part.tokens
		x := p.expressions()
		if t := p.peek(); t.kind != kindEnd {
			p.unexpected("'}'")
		}
		p.tokens = outer
		items = append(items, text(at, run.String()), x, text(at, part.conversion), p.joined(at, part.spec))
		run.Reset()
	}
	if items == nil {
		return text(at, run.String())
	}
	return call(at, "$fstring", tuple(at, append(items, text(at, run.String()))...))
}
