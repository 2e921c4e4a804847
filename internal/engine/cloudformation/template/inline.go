package template

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/corbel-iac/corbel/internal/lang/jinja"
)

type scalarPatterns struct{ null, yes, no, integer, float, other *regexp.Regexp }

// yaml11 has the bare scalars that are not strings in YAML 1.1, as PyYAML reads it.
var yaml11 = sync.OnceValue(func() scalarPatterns {
	whole := func(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }
	return scalarPatterns{
		null:    whole(`|~|[Nn]ull|NULL`),
		yes:     whole(`[Yy]es|YES|[Tt]rue|TRUE|[Oo]n|ON`),
		no:      whole(`[Nn]o|NO|false|False|FALSE|[Oo]ff|OFF`),
		integer: whole(`[-+]?(?:0b[01_]+|0[0-7_]*|0x[\da-fA-F_]+|[1-9][\d_]*(?::[0-5]?\d)*)`),
		float:   whole(`(?:[-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)(?:[eE][-+]\d+)?`),
		other: whole(`[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)|[-+]?\d[\d_]*(?::[0-5]?\d)+\.[\d_]*|=|<<|\d{4}-\d\d-\d\d|` +
			`\d{4}-\d\d?-\d\d?(?:[Tt]|[ \t]+)\d\d?:\d\d:\d\d(?:\.\d*)?(?:[ \t]*(?:Z|[-+]\d\d?(?::\d\d)?))?`),
	}
})

// keepsItsText reports whether a bare scalar reads as it is written, whatever
// type a YAML parser gives it.
func keepsItsText(text string) bool {
	v, err := bareScalar(text)
	_, isFloat := v.(float64)
	return err == nil && !isFloat && fmt.Sprint(v) == text && (v != text || strings.Trim(text, "0123456789.eE+-") != "")
}

func bareScalar(text string) (jinja.Value, error) {
	p := yaml11()
	digits := strings.ReplaceAll(text, "_", "")
	switch {
	case p.null.MatchString(text):
		return nil, nil
	case p.yes.MatchString(text) || p.no.MatchString(text):
		return p.yes.MatchString(text), nil
	case p.integer.MatchString(text):
		total, base := new(big.Int), 0
		for part := range strings.SplitSeq(strings.TrimLeft(digits, "+-"), ":") {
			n, ok := new(big.Int).SetString(part, base)
			if !ok {
				return nil, fmt.Errorf("%s is no number; put it in quotes", text)
			}
			total = total.Add(total.Mul(total, big.NewInt(60)), n)
			base = 10
		}
		if text[0] == '-' {
			total.Neg(total)
		}
		return total, nil
	case p.float.MatchString(text):
		return strconv.ParseFloat(digits, 64)
	case p.other.MatchString(text):
		return nil, fmt.Errorf("the bare value %s is not supported by inline_yaml; put it in quotes", text)
	}
	return text, nil
}

// loadYAML is PyYAML's safe_load.
func loadYAML(text string) (jinja.Value, error) {
	root, err := parseYAML(text)
	if err != nil {
		return nil, fmt.Errorf("inline_yaml was given invalid YAML, at its %w", err)
	}
	if root == nil {
		return nil, nil
	}
	return loaded{}.node(root)
}

// loaded has the lists and dicts by their first child, which an alias shares.
type loaded map[*node]jinja.Value

func (l loaded) node(n *node) (v jinja.Value, err error) {
	switch tagged := n.Style&yaml.TaggedStyle != 0; {
	case tagged && n.Tag != "!!str":
		return nil, fmt.Errorf("inline_yaml does not read the tag %s; write an intrinsic function in its long form", n.Tag)
	case n.Kind == yaml.ScalarNode && n.Style == 0:
		v, err = bareScalar(n.Value)
		if err != nil {
			return jinja.Withheld{Reason: err}, nil
		}
		return v, nil
	case n.Kind == yaml.ScalarNode:
		return n.Value, nil
	case len(n.Content) > 0 && l[n.Content[0]] != nil:
		return l[n.Content[0]], nil
	}
	content := n.Content
	if n.Kind == yaml.MappingNode {
		content = merged(n)
	}
	all := make([]jinja.Value, len(content))
	for i, child := range content {
		all[i], err = l.node(child)
		if err != nil {
			return nil, err
		}
	}
	v = (&jinja.List{Items: all})
	if n.Kind == yaml.MappingNode {
		d := &jinja.Dict{}
		for pair := range slices.Chunk(all, 2) {
			d.Set(pair[0], pair[1])
		}
		v = d
	}
	if len(n.Content) > 0 {
		l[n.Content[0]] = v
	}
	return v, nil
}

// merged returns a mapping's keys and values, with those that << brings in first.
func merged(n *node) []*node {
	var inherited, own []*node
	for pair := range slices.Chunk(n.Content, 2) {
		sources := []*node{pair[1]}
		if pair[1].Kind == yaml.SequenceNode {
			sources = pair[1].Content
		}
		if pair[0].Tag != "!!merge" || slices.ContainsFunc(sources, func(s *node) bool {
			return s.Kind != yaml.MappingNode
		}) {
			own = append(own, pair...)
			continue
		}
		for _, source := range slices.Backward(sources) {
			inherited = append(inherited, merged(source)...)
		}
	}
	return append(inherited, own...)
}
