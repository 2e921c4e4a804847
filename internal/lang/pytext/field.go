package pytext

import (
	"fmt"
	"strings"
)

// Field is a replacement field of str.format, such as {0.name!r:>8}.
type Field struct {
	// Source is the field as it is written. It is empty in the zero Field.
	Source string
	Name   string
	// Conversion is empty, or starts with "!".
	Conversion string
	// Spec may itself hold fields.
	Spec string
}

// CutField splits the start of a format of str.format into literal text and the
// field after it. There is no field if the text ends at a doubled brace, or at the
// end of the format.
func CutField(format string) (literal string, field Field, rest string, err error) {
	start := strings.IndexAny(format, "{}")
	if start < 0 {
		return format, Field{}, "", nil
	}
	if start+1 < len(format) && format[start+1] == format[start] {
		return format[:start+1], Field{}, format[start+2:], nil
	}
	end := fieldEnd(format, start)
	if end < 0 {
		return "", Field{}, "", fmt.Errorf("a single '%c' cannot stand in a format string; double it", format[start])
	}
	field.Source = format[start:end]
	field.Name, field.Spec, _ = strings.Cut(format[start+1:end-1], ":")
	if i := strings.IndexByte(field.Name, '!'); i >= 0 {
		field.Name, field.Conversion = field.Name[:i], field.Name[i:]
	}
	return format[:start], field, format[end:], nil
}

// fieldEnd returns the offset after the brace that closes the one at start, or -1.
func fieldEnd(format string, start int) int {
	if format[start] == '}' {
		return -1
	}
	open := 0
	for i := start; i < len(format); i++ {
		switch format[i] {
		case '{':
			open++
		case '}':
			open--
		}
		if open == 0 {
			return i + 1
		}
	}
	return -1
}
