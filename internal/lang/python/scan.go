package python

import (
	"errors"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"go.starlark.net/syntax"
)

type kind uint8

const (
	kindEnd kind = iota
	kindNewline
	kindIndent
	kindDedent
	kindName
	kindSymbol // an operator, a bracket or a keyword
	kindNumber
	kindString
	kindBytes
)

type token struct {
	kind kind
	text string
	pos  syntax.Position
	// number is an int64, a *big.Int or a float64.
	number any
	parts  []part
}

func (t token) String() string {
	switch t.kind {
	case kindEnd:
		return "the end of the script"
	case kindNewline:
		return "the end of the line"
	case kindIndent:
		return "an indented line"
	case kindDedent:
		return "the end of the block"
	case kindString, kindBytes:
		return "a string"
	}
	return "'" + t.text + "'"
}

func isKeyword(word string) bool {
	switch word {
	case "and", "as", "assert", "async", "await", "break", "class", "continue", "def", "del", "elif", "else",
		"except", "finally", "for", "from", "global", "if", "import", "in", "is", "lambda", "nonlocal", "not",
		"or", "pass", "raise", "return", "try", "while", "with", "yield", "None", "True", "False":
		return true
	}
	return false
}

var longSymbols = []string{
	"**=", "//=", ">>=", "<<=", "...", "**", "//", ">>", "<<", "<=", ">=", "==", "!=", "->", ":=",
	"+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
}

type scanner struct {
	file *string
	src  string
	at   int
	line int32
	// open holds the brackets, and the fields of f-strings, that are not closed yet.
	open []token
}

// position has no column: errors name lines.
func (s *scanner) position() syntax.Position { return syntax.MakePosition(s.file, s.line, 1) }

func (s *scanner) rest() string { return s.src[s.at:] }

func (s *scanner) take(text string) bool {
	found := strings.HasPrefix(s.rest(), text)
	if found {
		s.at += len(text)
		s.line += int32(strings.Count(text, "\n"))
	}
	return found
}

// all returns the script's tokens, with those that stand for its indentation.
func (s *scanner) all() (tokens []token) {
	var levels []int
	mark := func(k kind) { tokens = append(tokens, token{kind: k, pos: s.position()}) }
	for {
		width := s.indentation()
		s.skipBlank()
		if s.take("\n") {
			continue
		}
		if s.rest() == "" {
			break
		}
		if levels == nil {
			levels = []int{width}
		} else if width > levels[len(levels)-1] {
			levels = append(levels, width)
			mark(kindIndent)
		}
		for len(levels) > 1 && width < levels[len(levels)-1] {
			levels = levels[:len(levels)-1]
			mark(kindDedent)
		}
		if width != levels[len(levels)-1] {
			fail(s.position(), "this line's indentation matches no outer block")
		}
		for {
			t := s.next()
			tokens = append(tokens, t)
			if t.kind == kindNewline {
				break
			}
		}
	}
	for range len(levels) - 1 {
		mark(kindDedent)
	}
	mark(kindEnd)
	return tokens
}

func (s *scanner) indentation() (width int) {
	for {
		switch {
		case s.take(" "):
			width++
		case s.take("\t"):
			width += 8 - width%8
		default:
			return width
		}
	}
}

func (s *scanner) skipBlank() {
	for s.skipSpace() || s.skipComment() {
	}
}

// skipSpace takes one blank. A line break counts as one after a backslash, or inside brackets.
func (s *scanner) skipSpace() bool {
	return s.take(" ") || s.take("\t") || s.take("\f") || s.take("\\\n") || len(s.open) > 0 && s.take("\n")
}

func (s *scanner) skipComment() bool {
	if !s.take("#") {
		return false
	}
	comment, _, _ := strings.Cut(s.rest(), "\n")
	s.at += len(comment)
	return true
}

func inName(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

func isDigit(text string) bool { return text != "" && '0' <= text[0] && text[0] <= '9' }

func (s *scanner) next() token {
	s.skipBlank()
	t, rest := token{pos: s.position()}, s.rest()
	if rest == "" && len(s.open) > 0 {
		last := s.open[len(s.open)-1]
		fail(last.pos, "%s is never closed", last)
	}
	if rest == "" || s.take("\n") {
		t.kind = kindNewline
		return t
	}
	if isDigit(rest) || rest[0] == '.' && isDigit(rest[1:]) {
		return s.number()
	}
	after := strings.TrimLeftFunc(rest, inName)
	t.text = rest[:len(rest)-len(after)]
	s.at += len(t.text)
	if after != "" && (after[0] == '"' || after[0] == '\'') {
		switch prefix := strings.ToLower(t.text); prefix {
		case "", "r", "u", "b", "f", "br", "rb", "fr", "rf":
			return s.quoted(prefix)
		}
	}
	if t.text == "" {
		return s.symbol()
	}
	t.kind = kindName
	if isKeyword(t.text) {
		t.kind = kindSymbol
	}
	return t
}

func (s *scanner) symbol() token {
	t := token{kind: kindSymbol, pos: s.position()}
	for _, t.text = range longSymbols {
		if s.take(t.text) {
			return t
		}
	}
	r, _ := utf8.DecodeRuneInString(s.rest())
	if !strings.ContainsRune("+-*/%&|^~<>=.,:;@()[]{}", r) {
		fail(t.pos, "the character %q cannot stand here", r)
	}
	t.text = string(r)
	s.at++
	if strings.ContainsRune("([{", r) {
		s.push(t)
	} else if i := strings.IndexRune(")]}", r); i >= 0 {
		if len(s.open) == 0 || s.open[len(s.open)-1].text != "([{"[i:i+1] {
			fail(t.pos, "%s closes nothing", t)
		}
		s.open = s.open[:len(s.open)-1]
	}
	return t
}

func (s *scanner) push(bracket token) {
	s.open = append(s.open, bracket)
	if len(s.open) > 200 {
		fail(bracket.pos, "brackets are nested too deeply")
	}
}

var numberPattern = sync.OnceValue(func() *regexp.Regexp {
	const (
		digits   = `\d(_?\d)*`
		prefixed = `0x(_?[\da-f])+|0o(_?[0-7])+|0b(_?[01])+`
		mantissa = digits + `(\.(` + digits + `)?)?|\.` + digits
	)
	return regexp.MustCompile(`^(?i:` + prefixed + `|(` + mantissa + `)(e[-+]?` + digits + `)?)`)
})

func (s *scanner) number() token {
	t := token{kind: kindNumber, pos: s.position(), text: numberPattern().FindString(s.rest())}
	s.at += len(t.text)
	text := strings.ToLower(strings.ReplaceAll(t.text, "_", ""))
	if !strings.HasPrefix(text, "0x") && strings.ContainsAny(text, ".e") {
		f, err := strconv.ParseFloat(text, 64)
		if err != nil && !errors.Is(err, strconv.ErrRange) {
			fail(t.pos, "%s is not a number", t)
		}
		t.number = f
		return t
	}
	if text[0] == '0' && isDigit(text[1:]) && strings.Trim(text, "0") != "" {
		fail(t.pos, "a number cannot start with 0; write octal as 0o%s", strings.TrimLeft(text, "0"))
	}
	if len(text) > 4300 {
		fail(t.pos, "this number has too many digits")
	}
	n, _ := new(big.Int).SetString(text, 0)
	t.number = n
	if n.IsInt64() {
		t.number = n.Int64()
	}
	return t
}
