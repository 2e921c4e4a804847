package inventory

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"

	"github.com/corbel-iac/corbel/internal/suggest"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
	"github.com/corbel-iac/corbel/internal/yamlnode"
)

// yamlFile reads YAML as Ansible does, which is by version 1.1.
type yamlFile struct {
	path     string
	inv      *Inventory
	resolver yamlnode.Resolver
}

func (inv *Inventory) newYAMLFile(path string) *yamlFile {
	resolver := yamlnode.Resolver{MaxDepth: value.MaxDepth, MaxAliased: 2_000_000, SkipSource: isNull}
	return &yamlFile{path: path, inv: inv, resolver: resolver}
}

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }

func (f *yamlFile) errorf(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", f.path, n.Line, fmt.Errorf(format, args...))
}

// inFile adds the file's path to an error of the resolver's.
func (f *yamlFile) inFile(err error) error {
	if fault, ok := errors.AsType[*yamlnode.Error](err); ok {
		return fmt.Errorf("%s:%d: %s", f.path, fault.Line, fault.Message)
	}
	return err
}

// parse returns the file's first document, with its aliases expanded.
func (f *yamlFile) parse(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, textfile.ExplainYAML(err, string(text)))
	}
	if len(document.Content) == 0 {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, nil
	}
	root := document.Content[0]
	return root, f.inFile(f.resolver.Expand(root))
}

// entries returns a mapping's entries, with merged ones first. Null is an empty mapping.
func (f *yamlFile) entries(n *yaml.Node) ([]yamlnode.Entry, error) {
	if isNull(n) {
		return nil, nil
	}
	if n.Kind != yaml.MappingNode {
		return nil, f.errorf(n, "a mapping (NAME: ...) is needed here, not a list or a single value")
	}
	entries, err := f.resolver.Entries(n)
	if err != nil {
		return nil, f.inFile(err)
	}
	for _, e := range entries {
		if e.Key.Kind != yaml.ScalarNode {
			return nil, f.errorf(e.Key, "a key must be a single value: put it in quotes")
		}
	}
	return entries, nil
}

func (inv *Inventory) readYAML(path string, text []byte) error {
	f := inv.newYAMLFile(path)
	root, err := f.parse(text)
	if err != nil {
		return err
	}
	groups, err := f.entries(root)
	if err != nil {
		return err
	}
	for _, e := range groups {
		if e.Key.Value == "plugin" && e.Value.Kind == yaml.ScalarNode {
			return f.errorf(e.Key, "this configures an inventory plugin, which corbel does not run; %s", remedyDynamic)
		}
	}
	for _, e := range groups {
		if err := f.group(inv.group(e.Key.Value), e.Value); err != nil {
			return err
		}
	}
	return nil
}

func (f *yamlFile) group(g *group, n *yaml.Node) error {
	sections, err := f.entries(n)
	if err != nil {
		return err
	}
	for _, section := range sections {
		switch name := section.Key.Value; name {
		case "vars":
			var vars Vars
			vars, err = f.vars(section.Value)
			maps.Copy(g.own, vars)
		case "hosts":
			err = f.hosts(g, section.Value)
		case "children":
			err = f.children(g, section.Value)
		default:
			hint := suggest.Sentence(name, []string{"hosts", "children", "vars"})
			err = f.errorf(section.Key, "a group has hosts, children and vars, not %q.%s", name, hint)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// members lists a group's hosts or children, which may be written as one name.
func (f *yamlFile) members(n *yaml.Node) ([]yamlnode.Entry, error) {
	if n.Tag == "!!str" {
		return []yamlnode.Entry{{Key: n, Value: &yaml.Node{Tag: "!!null"}}}, nil
	}
	return f.entries(n)
}

func (f *yamlFile) hosts(g *group, n *yaml.Node) error {
	members, err := f.members(n)
	if err != nil {
		return err
	}
	for _, member := range members {
		vars, err := f.vars(member.Value)
		if err != nil {
			return err
		}
		if err := f.inv.addHosts(g, member.Key.Value, vars); err != nil {
			return f.errorf(member.Key, "%w", err)
		}
	}
	return nil
}

func (f *yamlFile) children(g *group, n *yaml.Node) error {
	members, err := f.members(n)
	if err != nil {
		return err
	}
	for _, member := range members {
		child := f.inv.group(member.Key.Value)
		if err := g.addChild(child); err != nil {
			return f.errorf(member.Key, "%w", err)
		}
		if err := f.group(child, member.Value); err != nil {
			return err
		}
	}
	return nil
}

func (f *yamlFile) vars(n *yaml.Node) (Vars, error) {
	entries, err := f.entries(n)
	if err != nil {
		return nil, err
	}
	vars := Vars{}
	for _, e := range entries {
		name := e.Key.Value
		if e.Value.Tag == "!vault" {
			warning := f.errorf(e.Key, "%s is encrypted by Ansible Vault, so it is left out", name)
			f.inv.Warnings = append(f.inv.Warnings, warning.Error())
			continue
		}
		vars[name], err = f.value(e.Value)
		if err != nil {
			return nil, err
		}
	}
	return vars, nil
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

func (f *yamlFile) value(n *yaml.Node) (cty.Value, error) {
	switch n.Kind {
	case yaml.MappingNode:
		fields, err := f.vars(n)
		if err != nil {
			return cty.NilVal, err
		}
		return cty.ObjectVal(fields), nil
	case yaml.SequenceNode:
		items := make([]cty.Value, len(n.Content))
		for i, item := range n.Content {
			v, err := f.value(item)
			if err != nil {
				return cty.NilVal, err
			}
			items[i] = v
		}
		return cty.TupleVal(items), nil
	}
	return scalar(n), nil
}

func scalar(n *yaml.Node) cty.Value {
	truth, isBool := yamlBools[n.Value]
	switch {
	case isNull(n):
		return cty.NullVal(cty.DynamicPseudoType)
	case n.Style != 0 && n.Tag != "!!int" && n.Tag != "!!bool" && n.Tag != "!!float":
		return cty.StringVal(n.Value)
	case isBool:
		return cty.BoolVal(truth)
	case yamlInt.MatchString(n.Value):
		if v, ok := integer(n.Value); ok {
			return v
		}
	case yamlFloat.MatchString(n.Value):
		if v, err := cty.ParseNumberVal(strings.ReplaceAll(n.Value, "_", "")); err == nil {
			return v
		}
	}
	return cty.StringVal(n.Value)
}
