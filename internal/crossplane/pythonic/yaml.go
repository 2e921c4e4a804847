package pythonic

import (
	"errors"
	"io"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.starlark.net/starlark"
	"go.yaml.in/yaml/v3"

	"github.com/corbel-iac/corbel/internal/lang/interp"
	"github.com/corbel-iac/corbel/internal/yamlnode"
)

// parsedSize is what a parser may allocate for each byte of text.
const parsedSize = 100

// The plain scalars that are not strings in YAML 1.1, which PyYAML reads and writes.
var (
	yamlNull  = pattern(`~|null|Null|NULL|`)
	yamlTrue  = pattern(`true|True|TRUE|yes|Yes|YES|on|On|ON`)
	yamlFalse = pattern(`false|False|FALSE|no|No|NO|off|Off|OFF`)
	yamlInt   = pattern(`[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]{0,300})`)
	yamlFloat = pattern(`([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?`)
	yamlOther = pattern(`[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?|=|<<`)
)

func pattern(expression string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(` + expression + `)$`) })
	return func(s string) bool { return compiled().MatchString(s) }
}

func plainScalar(s string) value {
	digits := strings.ReplaceAll(s, "_", "")
	switch {
	case yamlNull(s):
		return starlark.None
	case yamlTrue(s), yamlFalse(s):
		return starlark.Bool(yamlTrue(s))
	case yamlInt(s):
		if i, ok := new(big.Int).SetString(digits, 0); ok {
			return starlark.MakeBigInt(i)
		}
	case yamlFloat(s):
		f, _ := strconv.ParseFloat(digits, 64) // one that is out of range is infinite, and is refused
		return starlark.Float(f)
	}
	return starlark.String(s)
}

// parseYAML returns the documents of a text.
func (r *run) parseYAML(text string) (documents starlark.Tuple) {
	r.m.Charge(len(text), parsedSize)
	resolver := &yamlnode.Resolver{
		MaxDepth:   interp.MaxNesting,
		MaxAliased: int(r.m.Limits.Memory / nodeSize),
		SkipSource: func(source *yaml.Node) bool { return source.Kind == yaml.ScalarNode },
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			// Merges of empty maps take time and make no value, so they are charged for too.
			r.m.Charge(resolver.Aliased(), 8)
			return documents
		}
		r.checkYAML(err)
		r.checkYAML(resolver.Expand(document.Content[0]))
		documents = append(documents, r.fromYAML(resolver, document.Content[0]))
	}
}

// checkYAML ends the run if err is a fault in a YAML text.
func (r *run) checkYAML(err error) {
	if err != nil {
		r.m.Fail("YAMLError: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
}

// fromYAML converts a node that resolver has expanded.
func (r *run) fromYAML(resolver *yamlnode.Resolver, y *yaml.Node) value {
	r.m.Charge(1, nodeSize)
	switch y.Kind {
	case yaml.SequenceNode:
		items := make(starlark.Tuple, len(y.Content))
		for i, item := range y.Content {
			items[i] = r.fromYAML(resolver, item)
		}
		return items
	case yaml.MappingNode:
		entries, err := resolver.Entries(y)
		r.checkYAML(err)
		d := r.m.NewDict()
		for _, e := range entries {
			if e.Key.Kind != yaml.ScalarNode {
				r.m.Fail("YAMLError: line %d: a key must be text", e.Key.Line)
			}
			r.m.Put(d, starlark.String(e.Key.Value), r.fromYAML(resolver, e.Value))
		}
		return d
	}
	if y.Style == 0 || y.Style&yaml.TaggedStyle != 0 && y.Tag != "!!str" {
		return plainScalar(y.Value)
	}
	return starlark.String(y.Value)
}

// yaml returns n laid out as by PyYAML: keys in order, and lists not indented.
func (n *node) yaml() value {
	w := n.run.m.Writer()
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(n.toYAML(w)), encoder.Close()); err != nil {
		n.fail("YAMLError: %v", err)
	}
	return w.Value()
}

func (n *node) toYAML(w *interp.Writer) *yaml.Node {
	n.run.m.Charge(8, nodeSize)
	y := &yaml.Node{Kind: yaml.ScalarNode}
	switch n.form {
	case mapping:
		y.Kind = yaml.MappingNode
		for _, kid := range n.entries() {
			y.Content = append(y.Content, yamlText(kid.key), kid.toYAML(w))
		}
	case list:
		y.Kind = yaml.SequenceNode
		for _, kid := range n.items() {
			y.Content = append(y.Content, kid.toYAML(w))
		}
	default:
		y.Value = w.Text(n.run.m.Format(n, ""))
		if n.Plain().Type() == "string" {
			n.run.m.Charge(len(y.Value), 1)
			return yamlText(y.Value)
		}
		if n.form == scalar && n.scalar.Type() == "float" && !strings.Contains(y.Value, ".") {
			y.Value = strings.Replace(y.Value, "e", ".0e", 1)
		}
	}
	return y
}

func yamlText(s string) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Value: s}
	if strings.Contains(s, "\n") {
		y.Style = yaml.LiteralStyle
	} else if y.ShortTag() != "!!str" || plainScalar(s).Type() != "string" || yamlOther(s) {
		y.Style = yaml.SingleQuotedStyle
	}
	y.Tag = "!!str"
	return y
}
