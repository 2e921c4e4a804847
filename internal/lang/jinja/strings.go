package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/corbel-iac/corbel/internal/lang/pytext"
)

func upper(s string) string { return cases.Upper(language.Und).String(s) }
func lower(s string) string { return cases.Lower(language.Und).String(s) }

// capitalize puts the first character in title case and the rest in lower.
func capitalize(s string) string {
	_, n := utf8.DecodeRuneInString(s)
	return cases.Title(language.Und).String(s[:n]) + lower(s)[len(lower(s[:n])):]
}

// eachWord applies f to each run of the characters that are in words.
func eachWord(s string, inWord func(rune) bool, f func(string) string) string {
	var b strings.Builder
	for s != "" {
		word := strings.TrimLeftFunc(s, func(r rune) bool { return !inWord(r) })
		rest := strings.TrimLeftFunc(word, inWord)
		b.WriteString(s[:len(s)-len(word)] + f(word[:len(word)-len(rest)]))
		s = rest
	}
	return b.String()
}

func isLower(r rune) bool { return unicode.In(r, unicode.Ll, unicode.Other_Lowercase) }
func isUpper(r rune) bool { return unicode.In(r, unicode.Lu, unicode.Other_Uppercase) }
func isCased(r rune) bool { return isLower(r) || isUpper(r) || unicode.IsTitle(r) }

func allCased(s string, is func(rune) bool) bool {
	return strings.ContainsFunc(s, is) && !strings.ContainsFunc(s, func(r rune) bool { return isCased(r) && !is(r) })
}

func strip(s string, chars Value, left, right bool) string {
	drop := isSpace
	if chars != nil {
		set := text(chars)
		drop = func(r rune) bool { return strings.ContainsRune(set, r) }
	}
	if left {
		s = strings.TrimLeftFunc(s, drop)
	}
	if right {
		s = strings.TrimRightFunc(s, drop)
	}
	return s
}

// SplitLines is Python's str.splitlines.
func SplitLines(s string, keepEnds bool) (lines []string) {
	for s != "" {
		i := strings.IndexAny(s, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if i < 0 {
			return append(lines, s)
		}
		_, n := utf8.DecodeRuneInString(s[i:])
		if strings.HasPrefix(s[i:], "\r\n") {
			n = 2
		}
		if keepEnds {
			i, n = i+n, 0
		}
		lines, s = append(lines, s[:i]), s[i+n:]
	}
	return lines
}

func backwards(s string) string {
	runes := []rune(s)
	slices.Reverse(runes)
	return string(runes)
}

func separator(v Value) string {
	if text(v) == "" {
		fail("the separator is empty")
	}
	return text(v)
}

func split(s string, sep Value, limit int) (parts []string) {
	if sep != nil && limit < 0 {
		return strings.Split(s, separator(sep))
	}
	if sep != nil {
		return strings.SplitN(s, separator(sep), limit+1)
	}
	for s = strip(s, nil, true, false); s != ""; s = strip(s, nil, true, false) {
		end := strings.IndexFunc(s, isSpace)
		if end < 0 || len(parts) == limit {
			end = len(s)
		}
		parts, s = append(parts, s[:end]), s[end:]
	}
	return parts
}

// justify is ljust, rjust or center.
func justify(method, s string, width int, fill string) string {
	if utf8.RuneCountInString(fill) != 1 {
		fail("the fill must be one character")
	}
	checkSize(max(width, 0)*len(fill), maxSize)
	return pytext.Justify(method, s, width, fill)
}

func replace(s, old, with string, count int) string {
	checkSize(len(s)+strings.Count(s, old)*len(with), maxSize)
	return strings.Replace(s, old, with, count)
}

func join(parts []string, sep string) string {
	size := 0
	for _, part := range parts {
		size += len(part) + len(sep)
	}
	checkSize(size, maxSize)
	return strings.Join(parts, sep)
}

func escape(v Value) markup {
	if m, ok := v.(markup); ok {
		return m
	}
	entities := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "'", "&#39;", `"`, "&#34;")
	return markup(entities.Replace(str(v)))
}

func stringMethod(s, name string) function {
	gives := func(v Value) function { return with("", func([]Value) Value { return v }) }
	all := func(is func(rune) bool) function { return gives(s != "" && strings.TrimFunc(s, is) == "") }
	switch name {
	case "upper":
		return gives(upper(s))
	case "lower":
		return gives(lower(s))
	case "capitalize":
		return gives(capitalize(s))
	case "title":
		return gives(eachWord(s, isCased, capitalize))
	case "islower":
		return gives(allCased(s, isLower))
	case "isupper":
		return gives(allCased(s, isUpper))
	case "isalpha":
		return all(unicode.IsLetter)
	case "isalnum":
		return all(func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) })
	case "isspace":
		return all(isSpace)
	case "isascii":
		return gives(len(s) == utf8.RuneCountInString(s))
	case "isdigit":
		if strings.ContainsFunc(s, func(r rune) bool { return unicode.Is(unicode.No, r) }) {
			refuse("isdigit on superscripts and fractions")
		}
		return all(unicode.IsDigit)
	case "strip", "lstrip", "rstrip":
		return with("chars", func(v []Value) Value { return strip(s, v[0], name != "rstrip", name != "lstrip") }, nil)
	case "removeprefix":
		return with("prefix", func(v []Value) Value { return strings.TrimPrefix(s, text(v[0])) })
	case "removesuffix":
		return with("suffix", func(v []Value) Value { return strings.TrimSuffix(s, text(v[0])) })
	case "replace":
		return with("old new count", func(v []Value) Value {
			return replace(s, text(v[0]), text(v[1]), intArgument(v[2]))
		}, integer(-1))
	case "join":
		return with("values", func(v []Value) Value { return join(mapped(items(v[0]), text), s) })
	case "ljust", "rjust", "center":
		return with("width fill", func(v []Value) Value { return justify(name, s, intArgument(v[0]), text(v[1])) }, " ")
	case "zfill":
		return with("width", func(v []Value) Value { return zeroFill(s, intArgument(v[0])) })
	case "format":
		return func(a arguments) Value { return formatFields(s, a) }
	}
	return searchMethod(s, name)
}

func zeroFill(s string, width int) string {
	checkSize(max(width, 0), maxSize)
	return pytext.ZeroFill(s, width)
}

// searchMethod has the methods that look for something in a string.
func searchMethod(s, name string) function {
	switch name {
	case "split":
		return with("sep maxsplit", func(v []Value) Value {
			return listOf(split(s, v[0], intArgument(v[1])))
		}, nil, integer(-1))
	case "rsplit":
		return with("sep maxsplit", func(v []Value) Value {
			if v[0] != nil {
				v[0] = backwards(text(v[0]))
			}
			return &List{reversed(listOf(mapped(split(backwards(s), v[0], intArgument(v[1])), backwards)).Items)}
		}, nil, integer(-1))
	case "splitlines":
		return with("keepends", func(v []Value) Value { return listOf(SplitLines(s, truth(v[0]))) }, false)
	case "partition", "rpartition":
		return with("sep", func(v []Value) Value {
			sep := separator(v[0])
			i := strings.Index(s, sep)
			if i < 0 && name == "partition" {
				return tuple{s, "", ""}
			}
			if i < 0 {
				return tuple{"", "", s}
			}
			if name == "rpartition" {
				i = strings.LastIndex(s, sep)
			}
			return tuple{s[:i], sep, s[i+len(sep):]}
		})
	case "startswith", "endswith":
		return with("text", func(v []Value) Value {
			choices, several := v[0].(tuple)
			if !several {
				choices = v
			}
			return slices.ContainsFunc(mapped(choices, text), func(c string) bool {
				return name == "startswith" && strings.HasPrefix(s, c) || name == "endswith" && strings.HasSuffix(s, c)
			})
		})
	case "count":
		return with("text", func(v []Value) Value { return integer(strings.Count(s, text(v[0]))) })
	case "find", "rfind", "index", "rindex":
		return with("text", func(v []Value) Value {
			i := strings.Index(s, text(v[0]))
			if i < 0 && strings.HasSuffix(name, "index") {
				fail("%s is not in the string", repr(v[0], 0))
			} else if i < 0 {
				return integer(-1)
			} else if name[0] == 'r' {
				i = strings.LastIndex(s, text(v[0]))
			}
			return integer(utf8.RuneCountInString(s[:i]))
		})
	}
	return nil
}
