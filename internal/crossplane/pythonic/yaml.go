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
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents
		}
		if err != nil {
			r.m.Fail("YAMLError: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		documents = append(documents, r.fromYAML(document.Content[0], 0))
	}
}

func (r *run) fromYAML(y *yaml.Node, depth int) value {
	r.m.Nest(depth)
	r.m.Charge(1, nodeSize)
	switch y.Kind {
	case yaml.AliasNode:
		return r.fromYAML(y.Alias, depth+1)
	case yaml.SequenceNode:
		items := make(starlark.Tuple, len(y.Content))
		for i, item := range y.Content {
			items[i] = r.fromYAML(item, depth+1)
		}
		return items
	case yaml.MappingNode:
		d := r.m.NewDict()
		for i := 0; i < len(y.Content); i += 2 {
			key := y.Content[i]
			v := r.fromYAML(y.Content[i+1], depth+1)
			if key.Kind != yaml.ScalarNode {
				r.m.Fail("YAMLError: line %d: a key must be text", key.Line)
			} else if key.Tag == "!!merge" {
				r.mergeYAML(d, v)
			} else {
				r.m.Put(d, starlark.String(key.Value), v)
			}
		}
		return d
	}
	if y.Style == 0 || y.Style&yaml.TaggedStyle != 0 && y.Tag != "!!str" {
		return plainScalar(y.Value)
	}
	return starlark.String(y.Value)
}

// mergeYAML adds the keys of a "<<" that d does not have.
func (r *run) mergeYAML(d *starlark.Dict, from value) {
	switch from := from.(type) {
	case starlark.Tuple:
		for _, one := range from {
			r.mergeYAML(d, one)
		}
	case *starlark.Dict:
		for _, pair := range from.Items() {
			if !r.m.Contains(d, pair[0]) {
				r.m.Put(d, pair[0], pair[1])
			}
		}
	}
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
