package template

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"strings"
)

// minify returns a smaller Python program that behaves the same. It is packed
// if that is shorter, or if only packing keeps its strings safe from the
// indentation that a template adds.
func minify(source string) string {
	stripped, safe := stripPython(source)
	var b bytes.Buffer
	w, _ := zlib.NewWriterLevel(&b, zlib.BestCompression) // the level is valid, and a buffer never fails
	_, _ = w.Write([]byte(stripped))
	_ = w.Close()
	encoded := base64.StdEncoding.EncodeToString(b.Bytes())
	packed := "exec(__import__('zlib').decompress(__import__('base64').b64decode('" + encoded + "')))\n"
	if safe && len(stripped) <= len(packed) {
		return stripped
	}
	return packed
}

// stripPython drops comments and blank lines, and indents by one space a level.
// safe is false if a string spans lines. A program whose strings it cannot be
// sure of is returned as it is.
func stripPython(source string) (stripped string, safe bool) {
	var out strings.Builder
	var levels []string
	safe = true
	for rest := source; rest != ""; {
		code := strings.TrimLeft(rest, " \t")
		indent := rest[:len(rest)-len(code)]
		line, after, ok := logicalLine(code)
		if !ok {
			return source, false
		}
		rest = after
		if line == "" {
			continue
		}
		for len(levels) > 0 && len(levels[len(levels)-1]) >= len(indent) {
			levels = levels[:len(levels)-1]
		}
		out.WriteString(strings.Repeat(" ", len(levels)) + line + "\n")
		levels = append(levels, indent)
		safe = safe && !strings.Contains(line, "\n")
	}
	return out.String(), safe
}

// logicalLine returns the first statement as one line without comments.
func logicalLine(code string) (line, rest string, ok bool) {
	var b []byte
	for i, brackets := 0, 0; i < len(code); i++ {
		switch c := code[i]; {
		case c == '#':
			i += strings.IndexByte(code[i:]+"\n", '\n') - 1
		case c == '\n' && brackets == 0:
			return strings.TrimSpace(string(b)), code[i+1:], true
		case c == '\\' || c == '\n' || c == ' ' || c == '\t':
			if c == '\\' {
				i++
			}
			if !bytes.HasSuffix(b, []byte(" ")) {
				b = append(b, ' ')
			}
		case c == '"' || c == '\'':
			literal := stringLiteral(code[i:])
			// An f-string may hold its own quote inside braces.
			formatted := strings.ContainsAny(code[max(i-2, 0):i], "fFtT")
			bare := strings.NewReplacer("{{", "", "}}", "").Replace(literal)
			if literal == "" || formatted && strings.Count(bare, "{") != strings.Count(bare, "}") {
				return "", "", false
			}
			b, i = append(b, literal...), i+len(literal)-1
		default:
			b = append(b, c)
			brackets += strings.Count("([{", code[i:i+1]) - strings.Count(")]}", code[i:i+1])
		}
	}
	return strings.TrimSpace(string(b)), "", true
}

// stringLiteral returns the string that code starts with, or "" if it has no end.
func stringLiteral(code string) string {
	quote := code[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(code, triple) {
		quote = triple
	}
	for i := len(quote); i < len(code); i++ {
		if code[i] == '\\' {
			i++
		} else if strings.HasPrefix(code[i:], quote) {
			return code[:i+len(quote)]
		}
	}
	return ""
}
