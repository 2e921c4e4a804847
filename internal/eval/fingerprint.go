package eval

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/eval/funcs"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// Unsettled sums up how a setting's unknown parts are written, so that two
// versions of a project can be compared with no outputs and no key. It covers
// the tokens of each expression whose value is not known, and the vars, stacks
// and files that it uses; comments and layout do not count. r is the stack as
// evaluated, so that what its engine dropped is left out.
//
// Saved plans hold this sum, so it must never change. Of files it has only those whose
// paths stand in the expression; UnsettledReads finds them all.
func (p *Project) Unsettled(n *Node, r *Result) string {
	f := p.newFingerprint(n)
	for name, setting := range n.body.Attributes {
		ofKind := p.Engine(n.Kind).Schema().Attribute(name) != nil
		if name == "env" || ofKind && !value.Known(r.Stack.Setting(name)) {
			f.setting(name, setting, r.Stack.Setting(name))
		}
	}
	f.blocks("", n.body)
	return f.sum()
}

// UnsettledHooks is Unsettled for the hooks alone. It is empty if they are all known.
func (p *Project) UnsettledHooks(n *Node, r *Result) string {
	if value.Known(r.hooks) {
		return ""
	}
	f := p.newFingerprint(n)
	isOther := func(block *config.Block) bool { return block.Type != "hook" }
	f.blocks("", &config.Body{Blocks: slices.DeleteFunc(slices.Clone(n.body.Blocks), isOther)})
	return f.sum()
}

func (p *Project) newFingerprint(n *Node) *fingerprint {
	s := &scope{p: p, node: n, depth: Offline, selfOutputs: cty.DynamicVal}
	return &fingerprint{s: s, vars: map[string]bool{}}
}

func (f *fingerprint) sum() string {
	slices.Sort(f.parts)
	return plan.Sum(f.parts...)
}

type fingerprint struct {
	s     *scope
	vars  map[string]bool
	parts []string
}

func (f *fingerprint) blocks(prefix string, body *config.Body) {
	for _, block := range body.Blocks {
		if prefix == "" && block.Type == "task" {
			continue
		}
		name := prefix + block.Type + "." + block.Label + "."
		outer, inner := f.s.extra, f.s.extra
		if prefix == "" && forEachOf(f.s.p.Engine(f.s.node.Kind).Schema().Block(block.Type), block) != nil {
			inner = withEach(outer, cty.DynamicVal)
		}
		for attribute, setting := range block.Body.Attributes {
			f.s.extra = inner
			if attribute == "for_each" {
				f.s.extra = outer
			}
			f.setting(name+attribute, setting, cty.NilVal)
		}
		f.s.extra = inner
		f.blocks(name, block.Body)
		f.s.extra = outer
	}
}

func (f *fingerprint) setting(name string, setting *config.Setting, final cty.Value) {
	eachExpression(name, setting, final, func(name string, e hclsyntax.Expression) {
		if v, _ := f.s.expr(e, nil); !value.Known(v) {
			f.expression(name, e)
		}
	})
}

// eachExpression visits the expressions of a setting and of those under it, each with its
// name. If final is a map, the entries that it lacks are left out.
func eachExpression(name string, setting *config.Setting, final cty.Value, visit func(string, hclsyntax.Expression)) {
	kept := value.Fields(final)
	for ; setting != nil; setting = setting.Under {
		for key, field := range setting.Fields {
			if _, isKept := kept[key]; isKept || !value.IsMap(final) {
				eachExpression(name+"."+key, field, cty.NilVal, visit)
			}
		}
		if setting.Expr != nil {
			visit(name, setting.Expr)
		}
	}
}

func (f *fingerprint) expression(name string, e hclsyntax.Expression) {
	cfg, at := f.s.p.Config, e.Range()
	parts := []string{name}
	tokens, _ := hclsyntax.LexExpression(at.SliceBytes(cfg.Sources[at.Filename]), "", hcl.InitialPos)
	for _, t := range tokens {
		if t.Type != hclsyntax.TokenComment && t.Type != hclsyntax.TokenNewline {
			parts = append(parts, string(t.Bytes))
		}
	}
	parts = append(parts, string(f.names(e)))
	_ = hclsyntax.VisitAll(e, func(n hclsyntax.Node) hcl.Diagnostics {
		call, ok := n.(*hclsyntax.FunctionCallExpr)
		if ok && len(call.Args) > 0 && (call.Name == "sops" || strings.Contains(call.Name, "file")) {
			arg, _ := f.s.expr(call.Args[0], nil)
			path, _ := value.Text(arg)
			hash := source.Hash(nil)
			abs := source.Resolve(cfg.Root, filepath.Join(cfg.Root, config.ParentDir(at.Filename)), path).Abs(cfg.Root)
			if cfg.Fence.Check(abs) == nil {
				hash = funcs.HashFile(abs) // evaluation reports a file that cannot be read
			}
			parts = append(parts, hash)
		}
		return nil
	})
	f.parts = append(f.parts, plan.Sum(parts...))
	for _, t := range e.Variables() {
		if t.RootName() != "var" {
			continue
		}
		for _, used := range f.s.varsIn(t) {
			if !f.vars[used] && !f.s.isKnownOffline(used) {
				f.vars[used] = true
				f.setting("var."+used, f.s.folder().Var(used), cty.NilVal)
			}
		}
	}
}

// names returns the written form of an object of the names that an expression uses.
func (f *fingerprint) names(e hclsyntax.Expression) []byte {
	names, _ := f.s.bind(e, nil)
	written := map[string][]byte{}
	for name, v := range names {
		if name != "var" {
			written[name] = writtenForm(v, f.s.p.Config.Root)
			continue
		}
		vars := map[string][]byte{}
		for used := range v.Type().AttributeTypes() {
			got, _ := f.s.variable(used, e.Range())
			vars[used] = got.written()
		}
		written[name] = value.CanonicalObject(vars)
	}
	return value.CanonicalObject(written)
}

var writtenForms value.Memo[[]byte]

// writtenForm is a value as a fingerprint has it, which does not depend on where the checkout is.
func writtenForm(v cty.Value, root string) []byte {
	return writtenForms.Do(root, func() []byte { return value.Canonical(source.Rebase(v, root, "/")) }, v)
}
