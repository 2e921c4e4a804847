package eval

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/corbel-iac/corbel/internal/config"
)

// varFacts is what the syntax tells of a var as one folder sees it, together with all the vars that
// it uses. A large var in the root may be used by every stack, and these facts let most of the work
// on it be done once, or not at all.
type varFacts struct {
	// home is the deepest folder that sets any of them. The var is the same there, unless isLocal.
	home string
	// isLocal is true if the var may depend on the folder from which it is seen.
	isLocal bool
	// namesStacks is true if any of them refers to a stack.
	namesStacks bool
	// readsOutside and readsContent are true if any of them calls a function of which that holds.
	readsOutside, readsContent bool
	// namesOwnOutputs is true if any of them has self.outputs.
	namesOwnOutputs bool
	// isLayered is true if the var itself is set more than once.
	isLayered bool
}

// layerFacts is what the syntax tells of one folder's own setting of a var.
type layerFacts struct {
	varFacts
	uses []string
	// usesAll is true if it has var[KEY] with a key that is computed.
	usesAll bool
}

type varIn struct {
	folder *config.Folder
	name   string
}

func (s *scope) factsOf(name string) varFacts {
	key := varIn{s.folder(), name}
	if facts, ok := s.p.varFacts.Load(key); ok {
		return facts.(varFacts)
	}
	var facts varFacts
	seen := map[string]bool{name: true}
	for pending := []string{name}; len(pending) > 0; pending = pending[1:] {
		layers := s.p.layersOf(key.folder, pending[0])
		_, overridden := s.p.opts.override(pending[0])
		// The error about a var that is not set names the folder.
		facts.isLocal = facts.isLocal || len(layers) == 0 && !overridden
		facts.isLayered = facts.isLayered || pending[0] == name && isLayered(layers)
		for _, layer := range layers {
			facts.add(layer.varFacts)
			uses := layer.uses
			if layer.usesAll {
				uses = key.folder.VarNames()
			}
			for _, used := range uses {
				if !seen[used] {
					seen[used] = true
					pending = append(pending, used)
				}
			}
		}
	}
	s.p.varFacts.Store(key, facts)
	return facts
}

func isLayered(layers []*layerFacts) bool {
	return len(layers) > 1 || len(layers) == 1 && layers[0].isLayered
}

func (f *varFacts) add(other varFacts) {
	if len(other.home) > len(f.home) {
		f.home = other.home
	}
	f.isLocal = f.isLocal || other.isLocal
	f.namesOwnOutputs = f.namesOwnOutputs || other.namesOwnOutputs
	f.namesStacks = f.namesStacks || other.namesStacks
	f.readsOutside = f.readsOutside || other.readsOutside
	f.readsContent = f.readsContent || other.readsContent
}

// layersOf returns the facts of each setting of a var that a folder sees.
func (p *Project) layersOf(folder *config.Folder, name string) (layers []*layerFacts) {
	for ; folder != nil; folder = folder.Parent {
		setting := folder.OwnVar(name)
		if setting == nil {
			continue
		}
		// Folders that include one blueprint share its settings, but each is the home of its own.
		key := varIn{folder, name}
		layer, ok := p.layerFacts.Load(key)
		if !ok {
			layer = readLayer(folder, setting)
			p.layerFacts.Store(key, layer)
		}
		layers = append(layers, layer.(*layerFacts))
	}
	return layers
}

func readLayer(folder *config.Folder, setting *config.Setting) *layerFacts {
	layer := &layerFacts{varFacts: varFacts{home: folder.Path}}
	var read func(*config.Setting)
	read = func(setting *config.Setting) {
		for ; setting != nil; setting = setting.Under {
			layer.isLayered = layer.isLayered || setting.Under != nil
			for _, field := range setting.Fields {
				read(field)
			}
			if setting.Expr != nil {
				layer.read(setting.Expr)
			}
		}
	}
	read(setting)
	layer.uses = slices.Compact(slices.Sorted(slices.Values(layer.uses)))
	return layer
}

// callsAny reports whether an expression itself calls a function of some sort.
func callsAny(e hclsyntax.Expression, isOfSort func(function string) bool) (does bool) {
	_ = hclsyntax.VisitAll(e, func(n hclsyntax.Node) hcl.Diagnostics {
		call, isCall := n.(*hclsyntax.FunctionCallExpr)
		does = does || isCall && isOfSort(call.Name)
		return nil
	})
	return does
}

func (l *layerFacts) read(e hclsyntax.Expression) {
	l.readsOutside = l.readsOutside || callsAny(e, readsOutside)
	l.readsContent = l.readsContent || callsAny(e, readsContent)
	for _, t := range e.Variables() {
		switch root, name := t.RootName(), attributeOf(t); {
		case root == "var" && name != "":
			l.uses = append(l.uses, name)
		case root == "var":
			l.usesAll, l.isLocal = true, true
		case root == "stack":
			l.namesStacks, l.isLocal = true, true
		case root == "self" && (name == "outputs" || name == ""):
			l.namesOwnOutputs, l.isLocal = true, true
		case root != "project" && root != "deployment":
			l.isLocal = true
		}
	}
}

// mayChange reports whether the var may have another value later in a run than when the graph was built.
// One that is not local is evaluated once, so a file that it reads cannot change it.
func (f varFacts) mayChange() bool { return f.namesOwnOutputs || f.isLocal && f.readsContent }

// anyVar reports whether a traversal names a var with some fact.
func (s *scope) anyVar(t hcl.Traversal, has func(varFacts) bool) bool {
	return t.RootName() == "var" && slices.ContainsFunc(s.varsIn(t), func(name string) bool {
		return has(s.factsOf(name))
	})
}
