package eval

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/value"
)

// Explained is one final setting, or one var that a setting uses.
type Explained struct {
	Name  string
	Value cty.Value
	// Expression is the text of a value that is not known without outputs.
	Expression string
	// At is where it was set, and zero for a --var. Overrode is where the values
	// that it replaced were, the nearest first.
	At       hcl.Range
	Overrode []hcl.Range
}

// layer is a setting, or a part of one that only evaluation showed.
type layer struct {
	setting *config.Setting
	value   cty.Value
}

type explainer struct {
	s *scope
	// vars finds the vars that the settings use. It is nil if they are not wanted.
	vars  *walker
	found []Explained
}

// Explain lists a stack's settings, down to each entry of a map, and then the
// vars that they use. It needs no key and no output.
func (p *Project) Explain(n *Node) []Explained {
	s := &scope{p: p, node: n, depth: Offline, selfOutputs: cty.DynamicVal}
	x := &explainer{s: s, vars: &walker{s: s, visit: func(ref) {}, seenVars: map[string]bool{}, everyVar: true}}
	x.body("", n.body, &p.Engine(n.Kind).Schema().Body)
	names := slices.Collect(maps.Keys(x.vars.seenVars))
	for name := range p.opts.Vars {
		if s.folder().Var(name) != nil || p.Config.MentionsVar(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		setting := s.folder().Var(name)
		if _, overridden := p.opts.Vars[name]; overridden {
			got, _ := s.variable(name, hcl.Range{})
			x.found = append(x.found, Explained{Name: "var." + name, Value: got.value, Overrode: places(setting)})
		} else if setting != nil {
			x.explain("var."+name, x.layers(setting), false)
		}
	}
	x.hide(n.sensitive)
	return x.found
}

// ExplainSettings is Explain without for_each and the vars, which may be large and shared by every stack.
func (p *Project) ExplainSettings(n *Node) []Explained {
	x := &explainer{s: &scope{p: p, node: n, depth: Offline, selfOutputs: cty.DynamicVal}}
	own := &config.Body{Attributes: maps.Clone(n.body.Attributes), Blocks: n.body.Blocks}
	delete(own.Attributes, "for_each")
	x.body("", own, &p.Engine(n.Kind).Schema().Body)
	x.hide(n.sensitive)
	return x.found
}

// hide masks the named settings, and the vars and settings that their values are
// made from or go into.
func (x *explainer) hide(names []string) {
	var secrets []string
	for _, e := range x.found {
		if slices.Contains(names, e.Name) && e.Value != cty.NilVal {
			value.Leaves(e.Value, func(leaf cty.Value) {
				if text, ok := value.Text(leaf); ok && text != "" {
					secrets = append(secrets, text)
				}
			})
		}
	}
	for i, e := range x.found {
		if e.Value == cty.NilVal || !value.Known(e.Value) {
			continue
		}
		related := slices.Contains(names, e.Name)
		value.Leaves(e.Value, func(leaf cty.Value) {
			text, _ := value.Text(leaf)
			overlaps := func(s string) bool { return secret.Overlap(text, s) }
			related = related || slices.ContainsFunc(secrets, overlaps)
		})
		if related {
			x.found[i].Value = e.Value.Mark(value.Sensitive)
		}
	}
}

func (x *explainer) body(prefix string, body *config.Body, schema *engine.Body) {
	for _, name := range slices.Sorted(maps.Keys(body.Attributes)) {
		spec := config.AttributeSpec(schema, name)
		if x.vars != nil {
			x.vars.setting(body.Attributes[name])
		}
		x.explain(prefix+name, x.layers(body.Attributes[name]), spec != nil && (spec.Credential || spec.Sensitive))
	}
	for _, block := range body.Blocks {
		spec := config.BlockSpec(schema, block.Type)
		if spec.Scope != "" {
			x.s.extra = map[string]cty.Value{spec.Scope: cty.DynamicVal}
		}
		if forEachOf(spec, block) != nil {
			x.s.extra = withEach(x.s.extra, cty.DynamicVal)
		}
		name := strings.TrimSuffix(prefix+block.Type+"."+block.Label, ".")
		if len(block.Body.Attributes)+len(block.Body.Blocks) == 0 {
			x.found = append(x.found, Explained{Name: name, Value: cty.EmptyObjectVal, At: block.Range})
		}
		x.body(name+".", block.Body, &spec.Body)
	}
}

// layers returns a setting and all under it, the nearest first. A map that is
// written out has no value yet.
func (x *explainer) layers(setting *config.Setting) (all []layer) {
	for ; setting != nil; setting = setting.Under {
		l := layer{setting: setting}
		if setting.Expr != nil {
			l.value, _ = x.s.expr(setting.Expr, nil) // a fault shows as a value that is not known
		}
		all = append(all, l)
	}
	return all
}

// appended gives each layer that appends the value which it has once it is laid over the others.
func (x *explainer) appended(layers []layer) []layer {
	isAppending := func(l layer) bool { return l.setting.Rule == config.Appending }
	if !slices.ContainsFunc(layers, isAppending) {
		return layers
	}
	under := cty.NullVal(cty.DynamicPseudoType)
	for i, l := range slices.Backward(layers) {
		v := l.value
		if v == cty.NilVal {
			v, _ = x.s.fields(l.setting) // a fault shows as a value that is not known
		}
		under = mergeValues(under, v, l.setting, "")
		if isAppending(l) && value.Known(under) {
			layers[i].value = under
		}
	}
	return layers
}

func (l layer) isMap() bool {
	return l.value == cty.NilVal || value.IsMap(l.value) && !l.value.HasMark(value.Sensitive)
}

func (x *explainer) explain(name string, layers []layer, secret bool) {
	layers = x.appended(layers)
	entries := map[string][]layer{}
	for _, l := range layers {
		if !l.isMap() {
			break
		}
		for key, field := range l.setting.Fields {
			if l.value == cty.NilVal {
				entries[key] = append(entries[key], x.layers(field)...)
			}
		}
		for key, v := range value.Fields(l.value) {
			entry := &config.Setting{Expr: l.setting.Expr, Range: l.setting.Range}
			if l.setting.Rule == config.Shallow {
				entry.Rule = config.Exactly
			}
			entries[key] = append(entries[key], layer{entry, v})
		}
		if l.setting.Rule == config.Exactly {
			break
		}
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		x.explain(name+"."+key, entries[key], secret)
	}
	if len(entries) > 0 {
		return
	}
	top := layers[0]
	e := Explained{Name: name, Value: top.value, At: top.setting.Range}
	for i, l := range layers {
		if i > 0 {
			e.Overrode = append(e.Overrode, l.setting.Range)
		}
		for _, old := range l.setting.Overrode {
			e.Overrode = append(e.Overrode, old.Range)
		}
	}
	switch {
	case top.value == cty.NilVal:
		e.Value = cty.EmptyObjectVal
	case secret || value.IsSensitive(top.value) && !value.Known(top.value):
		e.Value = cty.StringVal("").Mark(value.Sensitive)
	case !value.Known(top.value):
		at := top.setting.Expr.Range()
		e.Expression = strings.Join(strings.Fields(string(at.SliceBytes(x.s.p.Config.Sources[at.Filename]))), " ")
	}
	x.found = append(x.found, e)
}

func places(setting *config.Setting) (all []hcl.Range) {
	for ; setting != nil; setting = setting.Under {
		all = append(all, setting.Range)
		for _, old := range setting.Overrode {
			all = append(all, old.Range)
		}
	}
	return all
}
