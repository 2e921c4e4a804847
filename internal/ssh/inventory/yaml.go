package inventory

import (
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"

	"github.com/corbel-iac/corbel/internal/suggest"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
)

// yamlFile reads YAML as Ansible does, which is by version 1.1.
type yamlFile struct {
	path string
	inv  *Inventory
	// visits bounds what aliases can make of a small file.
	visits int
}

const maxVisits = 2_000_000

func (f *yamlFile) errorf(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", f.path, n.Line, fmt.Errorf(format, args...))
}

func (f *yamlFile) parse(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, textfile.ExplainYAML(err, string(text)))
	}
	if len(document.Content) == 0 {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, nil
	}
	return document.Content[0], nil
}

func (f *yamlFile) visit(n *yaml.Node, depth int) (*yaml.Node, error) {
	f.visits++
	if f.visits > maxVisits || depth > value.MaxDepth {
		return nil, f.errorf(n, "this is too large or too deeply nested once its aliases are expanded")
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias, nil
	}
	return n, nil
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's entries, with merged ones first. Null is an empty mapping.
func (f *yamlFile) entries(n *yaml.Node, depth int) ([]entry, error) {
	n, err := f.visit(n, depth)
	switch {
	case err != nil:
		return nil, err
	case n.Tag == "!!null":
		return nil, nil
	case n.Kind != yaml.MappingNode:
		return nil, f.errorf(n, "a mapping (NAME: ...) is needed here, not a list or a single value")
	}
	var merged, own []entry
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, item := n.Content[i], n.Content[i+1]
		if key.Tag != "!!merge" {
			key, err = f.visit(key, depth)
			if err != nil || key.Kind != yaml.ScalarNode {
				return nil, f.errorf(n.Content[i], "a key must be a single value: put it in quotes")
			}
			own = append(own, entry{key, item})
			continue
		}
		sources := []*yaml.Node{item}
		if item.Kind == yaml.SequenceNode {
			sources = item.Content
		}
		for _, source := range sources {
			more, err := f.entries(source, depth+1)
			if err != nil {
				return nil, err
			}
			merged = append(more, merged...)
		}
	}
	return append(merged, own...), nil
}

func (inv *Inventory) readYAML(path string, text []byte) error {
	f := &yamlFile{path: path, inv: inv}
	root, err := f.parse(text)
	if err != nil {
		return err
	}
	groups, err := f.entries(root, 0)
	for _, e := range groups {
		if e.key.Value == "plugin" && e.value.Kind == yaml.ScalarNode {
			return f.errorf(e.key, "this configures an inventory plugin, which corbel does not run; %s", remedyDynamic)
		}
	}
	for _, e := range groups {
		if err == nil {
			err = f.group(inv.group(e.key.Value), e.value, 0)
		}
	}
	return err
}

func (f *yamlFile) group(g *group, n *yaml.Node, depth int) error {
	sections, err := f.entries(n, depth)
	if err != nil {
		return err
	}
	for _, section := range sections {
		switch name := section.key.Value; name {
		case "vars":
			var vars Vars
			vars, err = f.vars(section.value)
			maps.Copy(g.own, vars)
		case "hosts", "children":
			err = f.members(g, name == "hosts", section.value, depth+1)
		default:
			err = f.errorf(section.key, "a group has hosts, children and vars, not %q.%s",
				name, suggest.Sentence(name, []string{"hosts", "children", "vars"}))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *yamlFile) members(g *group, hosts bool, n *yaml.Node, depth int) (err error) {
	members := []entry{{n, &yaml.Node{Tag: "!!null"}}}
	if n.Tag != "!!str" {
		members, err = f.entries(n, depth)
		if err != nil {
			return err
		}
	}
	for _, member := range members {
		var fault error
		if hosts {
			var vars Vars
			vars, err = f.vars(member.value)
			if err == nil {
				fault = f.inv.addHosts(g, member.key.Value, vars)
			}
		} else {
			child := f.inv.group(member.key.Value)
			fault = g.addChild(child)
			if fault == nil {
				err = f.group(child, member.value, depth)
			}
		}
		if fault != nil {
			return f.errorf(member.key, "%w", fault)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *yamlFile) vars(n *yaml.Node) (Vars, error) { return f.mapping(n, 0) }

func (f *yamlFile) mapping(n *yaml.Node, depth int) (Vars, error) {
	entries, err := f.entries(n, depth)
	vars := Vars{}
	for _, e := range entries {
		if e.value.Tag == "!vault" {
			f.inv.Warnings = append(f.inv.Warnings, f.errorf(e.key, "%s is encrypted by Ansible Vault, so it is left out",
				e.key.Value).Error())
		} else if err == nil {
			vars[e.key.Value], err = f.value(e.value, depth+1)
		}
	}
	return vars, err
}

var (
	yamlInt   = regexp.MustCompile(`^[-+]?(?:0|[1-9][\d_]*|0[0-7_]+|0x[\da-fA-F_]+|0b[01_]+)$`)
	yamlFloat = regexp.MustCompile(`^[-+]?(?:\d[\d_]*\.[\d_]*|\.\d[\d_]*)(?:[eE][-+]\d{1,3})?$`)
	yamlBools = map[string]bool{
		"yes":   true,
		"Yes":   true,
		"YES":   true,
		"true":  true,
		"True":  true,
		"TRUE":  true,
		"on":    true,
		"On":    true,
		"ON":    true,
		"no":    false,
		"No":    false,
		"NO":    false,
		"false": false,
		"False": false,
		"FALSE": false,
		"off":   false,
		"Off":   false,
		"OFF":   false,
	}
)

func (f *yamlFile) value(n *yaml.Node, depth int) (cty.Value, error) {
	n, err := f.visit(n, depth)
	if err != nil {
		return cty.NilVal, err
	}
	truth, isBool := yamlBools[n.Value]
	switch {
	case n.Kind == yaml.MappingNode:
		fields, err := f.mapping(n, depth)
		if err != nil {
			return cty.NilVal, err
		}
		return cty.ObjectVal(fields), nil
	case n.Kind == yaml.SequenceNode:
		items := make([]cty.Value, len(n.Content))
		for i, item := range n.Content {
			items[i], err = f.value(item, depth+1)
			if err != nil {
				return cty.NilVal, err
			}
		}
		return cty.TupleVal(items), nil
	case n.Tag == "!!null":
		return cty.NullVal(cty.DynamicPseudoType), nil
	case n.Style != 0 && n.Tag != "!!int" && n.Tag != "!!bool" && n.Tag != "!!float":
	case isBool:
		return cty.BoolVal(truth), nil
	case yamlInt.MatchString(n.Value):
		if v, ok := integer(n.Value); ok {
			return v, nil
		}
	case yamlFloat.MatchString(n.Value):
		if v, err := cty.ParseNumberVal(strings.ReplaceAll(n.Value, "_", "")); err == nil {
			return v, nil
		}
	}
	return cty.StringVal(n.Value), nil
}
