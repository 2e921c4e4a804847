package template

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
	"github.com/corbel-iac/corbel/internal/yamlnode"
)

type node = yaml.Node

// newResolver resolves one YAML text. A repeated << is settled as PyYAML settles it.
func newResolver() *yamlnode.Resolver {
	return &yamlnode.Resolver{MaxDepth: value.MaxDepth, MaxAliased: 1_000_000, LastMergeWins: true}
}

// SyntaxError is a fault in a template's text.
type SyntaxError struct {
	Line    int
	Message string
	text    string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("line %d: %s\n%s", e.Line, e.Message, excerpt(e.text, e.Line))
}

// excerpt numbers the lines around one.
func excerpt(text string, line int) string {
	const around, width = 4, 160
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	line = min(line, len(lines))
	var shown []string
	for n := max(line-around, 1); n <= min(line+around, len(lines)); n++ {
		mark := " "
		if n == line {
			mark = ">"
		}
		shown = append(shown, fmt.Sprintf("%s %4d | %.*s", mark, n, width, lines[n-1]))
	}
	return strings.Join(shown, "\n")
}

// parseYAML returns the one document in the text, or nil if there is none. Its
// aliases are expanded, and its merge keys are left as they are written.
func parseYAML(text string) (*node, error) {
	var doc, next node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&doc)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err == nil {
		err = decoder.Decode(&next)
		if err == nil {
			return nil, &SyntaxError{next.Line, "a second document starts here, and there may be only one", text}
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, syntaxError(textfile.ExplainYAML(err, text), text)
	}
	if err := newResolver().Expand(doc.Content[0]); err != nil {
		return nil, syntaxError(err, text)
	}
	return doc.Content[0], nil
}

// syntaxError takes the line from the message of err, since the YAML parser gives it in no other way.
func syntaxError(err error, text string) *SyntaxError {
	m := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`).FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(m[1])
	return &SyntaxError{max(line, 1), m[2], text}
}

// parseJSON reads JSON as the same nodes. A YAML parser refuses some of its escapes.
func parseJSON(text string) (*node, error) {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		return nil, &SyntaxError{1 + strings.Count(text[:max(syntax.Offset-1, 0)], "\n"), syntax.Error(), text}
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	open := []*node{{}}
	line := 1
	counted := int64(0)
	for {
		token, err := decoder.Token()
		if err != nil {
			return open[0].Content[0], nil // the text is valid, so this is its end
		}
		line = line + strings.Count(text[counted:decoder.InputOffset()], "\n")
		counted = decoder.InputOffset()
		n := &node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token), Line: line}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			n.Kind, n.Value = yaml.MappingNode, ""
		case json.Delim('['):
			n.Kind, n.Value = yaml.SequenceNode, ""
		case nil:
			n.Value = "null"
		}
		if _, isText := token.(string); isText {
			n.Tag = "!!str"
			n.Style = yaml.DoubleQuotedStyle
		}
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, n)
		if n.Kind != yaml.ScalarNode {
			open = append(open, n)
		}
	}
}

func writeJSON(n *node) string {
	var parts []string
	switch {
	case n.Kind == yaml.MappingNode:
		for key, v := range entries(n) {
			parts = append(parts, value.Quote(key)+":"+writeJSON(v))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case n.Kind == yaml.SequenceNode:
		for _, v := range n.Content {
			parts = append(parts, writeJSON(v))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case n.Tag == "!!str":
		return value.Quote(n.Value)
	}
	return n.Value
}

func encode(n *node, asJSON bool) (string, error) {
	var b bytes.Buffer
	if asJSON {
		err := json.Indent(&b, []byte(writeJSON(n)+"\n"), "", "  ")
		return b.String(), err
	}
	encoder := yaml.NewEncoder(&b)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(n), encoder.Close())
	return b.String(), err
}

func scalar(text string) *node { return &node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text} }

func mapping(content ...*node) *node {
	return &node{Kind: yaml.MappingNode, Tag: "!!map", Content: content}
}

// entries goes through a mapping in order. Any other node has none.
func entries(n *node) iter.Seq2[string, *node] {
	return func(yield func(string, *node) bool) {
		for i := 0; n != nil && n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i].Value, n.Content[i+1]) {
				return
			}
		}
	}
}

// get follows keys, or returns nil.
func get(n *node, path ...string) *node {
	for _, name := range path {
		var found *node
		for key, v := range entries(n) {
			if key == name {
				found = v
			}
		}
		n = found
	}
	return n
}

func isNull(n *node) bool { return n == nil || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// textOf returns a scalar as it is written, and "" for anything else.
func textOf(n *node) string {
	if name, _ := intrinsic(n); isNull(n) || name != "" {
		return ""
	}
	return n.Value
}

// textsOf returns a list's scalars, or a lone one.
func textsOf(n *node) (texts []string) {
	if n == nil || n.Kind == yaml.MappingNode {
		return nil
	}
	for _, e := range append([]*node{n}, n.Content...) {
		if text := textOf(e); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// intrinsic returns the long name and the argument of a call such as Ref or
// Fn::Sub, in either of its forms. For any other node the name is empty.
func intrinsic(n *node) (name string, arg *node) {
	switch {
	case n == nil:
	case len(n.Tag) > 1 && n.Tag[0] == '!' && n.Tag[1] != '!':
		bare := *n
		bare.Tag = ""
		if n.Kind == yaml.ScalarNode {
			bare.Tag = "!!str"
		}
		name = n.Tag[1:]
		if name != "Ref" && name != "Condition" {
			name = "Fn::" + name
		}
		return name, &bare
	case n.Kind == yaml.MappingNode && len(n.Content) == 2:
		name, arg = n.Content[0].Value, n.Content[1]
		if name == "Ref" || strings.HasPrefix(name, "Fn::") || name == "Condition" && arg.Kind == yaml.ScalarNode {
			return name, arg
		}
	}
	return "", nil
}

func walk(n *node, visit func(*node)) {
	if n != nil {
		visit(n)
		for _, child := range n.Content {
			walk(child, visit)
		}
	}
}

// same reports whether two nodes say the same, wherever they are written.
func same(a, b *node) bool {
	if a == nil || b == nil {
		return a == b
	}
	alike := a.Kind == b.Kind && a.ShortTag() == b.ShortTag() && a.Value == b.Value
	return alike && slices.EqualFunc(a.Content, b.Content, same)
}
