package template

import (
	"fmt"
	"math/big"
	"regexp"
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

// loaded holds the lists and dicts that have been made, so that an alias gives the
// same object as its anchor. The key is a node's first child, which the two share.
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
	if n.Kind == yaml.MappingNode {
		v, err = l.dict(n)
	} else {
		v, err = l.list(n)
	}
	if err == nil && len(n.Content) > 0 {
		l[n.Content[0]] = v
	}
	return v, err
}

func (l loaded) list(n *node) (jinja.Value, error) {
	items := make([]jinja.Value, len(n.Content))
	for i, child := range n.Content {
		item, err := l.node(child)
		if err != nil {
			return nil, err
		}
		items[i] = item
	}
	return &jinja.List{Items: items}, nil
}

func (l loaded) dict(n *node) (jinja.Value, error) {
	all, err := newResolver().Entries(n)
	if err != nil {
		return nil, fmt.Errorf("inline_yaml was given invalid YAML, at its %w", err)
	}
	d := &jinja.Dict{}
	for _, e := range all {
		key, err := l.node(e.Key)
		if err != nil {
			return nil, err
		}
		v, err := l.node(e.Value)
		if err != nil {
			return nil, err
		}
		d.Set(key, v)
	}
	return d, nil
}
