// Package pytext quotes and formats strings and numbers as Python does, for the two
// languages that must match it: compositions and Jinja. It knows the values and
// the limits of neither.
package pytext

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Float is repr of a float.
func Float(f float64) string {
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

// Form says how a string is quoted.
type Form int

const (
	// Repr escapes what cannot be printed.
	Repr Form = iota
	// ASCII escapes all but ASCII.
	ASCII
	// Bytes is ASCII, a byte at a time.
	Bytes
)

// Quote is repr of a string.
func Quote(s string) string {
	var b strings.Builder
	AddQuoted(func(piece string) { b.WriteString(piece) }, s, Repr)
	return b.String()
}

// AddQuoted hands over a quoted string piece by piece, so that add can hold it to a limit.
func AddQuoted(add func(piece string), s string, form Form) {
	mark := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		mark = '"'
	}
	add(string(mark))
	if form == Bytes {
		for i := range len(s) {
			add(escaped(rune(s[i]), mark, form))
		}
	} else {
		for _, r := range s {
			add(escaped(r, mark, form))
		}
	}
	add(string(mark))
}

func escaped(r, mark rune, form Form) string {
	switch i := strings.IndexRune("\t\n\r", r); {
	case r == mark || r == '\\':
		return `\` + string(r)
	case i >= 0:
		return `\` + "tnr"[i:i+1]
	case unicode.IsPrint(r) && (r <= unicode.MaxASCII || form == Repr):
		return string(r)
	case r < 1<<8:
		return fmt.Sprintf(`\x%02x`, r)
	case r < 1<<16:
		return fmt.Sprintf(`\u%04x`, r)
	}
	return fmt.Sprintf(`\U%08x`, r)
}

// JSON is json.dumps of a string.
func JSON(s string) string {
	b := []byte{'"'}
	for _, r := range s {
		if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
			b = append(b, '\\', `"\bfnrt`[i])
		} else if ' ' <= r && r <= '~' {
			b = append(b, byte(r))
		} else {
			for _, unit := range utf16.AppendRune(nil, r) {
				b = fmt.Appendf(b, `\u%04x`, unit)
			}
		}
	}
	return string(append(b, '"'))
}
