// Package eval turns blocks into stacks: it expands for_each, finds the edges,
// and evaluates one stack's settings given its upstreams' outputs. It starts no
// process and knows no kind of stack; what has to reach outside is in Options.
package eval

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/graph"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/suggest"
)

// MaxStacks is the most stacks that a project may have.
const MaxStacks = 50_000

// Options is what evaluation takes from outside the configuration.
type Options struct {
	Engines map[string]engine.Engine
	// Deployment is the name of a server's deployment, or that of --deployment. It may be empty.
	Deployment string
	// Vars holds the text of each --var.
	Vars map[string]string
	// Values are a deployment's vars. Text among them is read as a --var is.
	Values map[string]cty.Value
	// AnyVars allows a --var that no file defines or uses.
	AnyVars bool
	// GraphDepth is the depth of the settings that shape the graph. Only a project that is built
	// to be looked at may have another than Full.
	GraphDepth Depth
	// LookupEnv serves env(). Nil means that no variable is set.
	LookupEnv func(name string) (string, bool)
	// Decrypt serves decrypt(), and Sops serves sops() given an absolute path.
	Decrypt func(ciphertext string) (string, error)
	Sops    func(path string) (cty.Value, error)
	// Command serves command(), given an absolute folder. It must always give the same answer to the same call.
	Command func(dir string, argv []string) (string, error)
	// Secrets learns each value as it becomes sensitive, so that an error about
	// that value can be scrubbed.
	Secrets *secret.Scrubber
}

// override returns the value that a var is given from outside.
func (o Options) override(name string) (cty.Value, bool) {
	if text, ok := o.Vars[name]; ok {
		return cty.StringVal(text), true
	}
	v, ok := o.Values[name]
	return v, ok
}

// overrider names where overriding vars come from, as the subject of a sentence.
func (o Options) overrider() string {
	if len(o.Values) > 0 {
		return "The deployment"
	}
	return "--var"
}

// Project is a configuration with its instances expanded and its graph built.
type Project struct {
	Config *config.Project
	// Nodes are the enabled stacks, sorted by address.
	Nodes []*Node
	Graph *graph.Graph

	opts   Options
	byAddr map[addr.Stack]*Node
	byID   map[string]*Node
	groups map[addr.Stack]*group
	// inFolder has the addresses of each folder's own stack blocks.
	inFolder map[string][]addr.Stack
	moves    moves
	// folderVars caches, by folderVar, each var that is the same for all the
	// stacks of a folder, or of all that is below one.
	folderVars sync.Map
	// varFacts holds a varFacts, and layerFacts a *layerFacts, by varIn.
	varFacts, layerFacts sync.Map
	// forEachReads holds what probe.forEachMayRead says, by the address of a stack block.
	forEachReads sync.Map
	// bulkReads holds whether FilesToWatch passes over a for_each, by that address, or a var, by folderVar.
	bulkReads sync.Map
	contexts  sync.Map
}

// Node is one enabled stack, with what is known of it without any output.
type Node struct {
	Address     addr.Stack
	ID          string
	Kind        string
	Description string
	Labels      []string
	Pool        string
	// Removed, External and MustExist are those settings.
	Removed, External, MustExist bool
	// Edges are sorted by the upstream's address.
	Edges []Edge
	// Bindings says which stack each reference by name or relative path found.
	Bindings map[string]addr.Stack
	Block    *config.Stack

	// alias, if set, is the address that the stack's expressions see in self.
	alias addr.Stack
	// each is the object of key and value, and NilVal without for_each.
	each  cty.Value
	body  *config.Body
	found []foundOutput
	hooks []engine.Hook
	// sensitive has the settings that discovery found to be secret.
	sensitive []string
	// todos are the markers in the settings that shape the graph. They fail the stack, and not the graph.
	todos hcl.Diagnostics
}

// Edge is a dependency on one stack.
type Edge struct {
	Upstream addr.Stack
	// Outputs names the outputs that are read, sorted. Whole is true if all may be.
	Outputs []string
	Whole   bool
	// Entries has the keys that are read of an output, for each of which nothing else is read.
	Entries map[string][]string
	// Range is where the first reference stands.
	Range hcl.Range
}

// Reads reports whether any output flows along the edge.
func (e Edge) Reads() bool { return e.Whole || len(e.Outputs) > 0 }

// Uses reports whether one output flows along the edge.
func (e Edge) Uses(output string) bool { return e.Whole || slices.Contains(e.Outputs, output) }

// group is the instances of one stack block.
type group struct {
	block *config.Stack
	keyed bool
	// instances holds the enabled ones, and disabled the others, by key.
	instances, disabled map[string]*Node
	// broken is true if the block has a fault, so that references to it report no more.
	broken bool
}

// Kinds returns the engines' schemas, as config.Load wants them.
func Kinds(engines map[string]engine.Engine) config.Kinds {
	kinds := config.Kinds{}
	for name, e := range engines {
		kinds[name] = e.Schema()
	}
	return kinds
}

// Build expands and links a configuration, and reports all its faults together.
func Build(cfg *config.Project, opts Options) (*Project, hcl.Diagnostics) {
	p := &Project{Config: cfg, opts: opts}
	if p.opts.Secrets == nil {
		p.opts.Secrets = &secret.Scrubber{}
	}
	p.Graph = &graph.Graph{}
	p.byAddr = map[addr.Stack]*Node{}
	p.byID = map[string]*Node{}
	p.groups = map[addr.Stack]*group{}
	p.inFolder = map[string][]addr.Stack{}
	for _, block := range cfg.Stacks {
		p.inFolder[block.Address.Folder] = append(p.inFolder[block.Address.Folder], block.Address)
	}
	diags := append(p.checkOverrides(), p.readMoves()...)
	for _, block := range p.Config.Stacks {
		more, full := p.expand(block)
		diags = append(diags, more...)
		if full {
			return p, config.Tidy(diags)
		}
	}
	if !diags.HasErrors() {
		diags = append(diags, p.moves.warnOfUnused()...)
	}
	for _, n := range p.Nodes {
		diags = append(diags, p.link(n)...)
	}
	diags = append(diags, p.discover()...)
	for _, n := range p.Nodes {
		slices.SortFunc(n.Edges, func(a, b Edge) int { return addr.Compare(a.Upstream, b.Upstream) })
		upstreams := make([]addr.Stack, len(n.Edges))
		for i, e := range n.Edges {
			upstreams[i] = e.Upstream
		}
		p.Graph.Add(n.Address, upstreams...)
	}
	return p, config.Tidy(append(diags, p.checkCycles()...))
}

// Node returns the stack at an address, or nil.
func (p *Project) Node(a addr.Stack) *Node { return p.byAddr[a] }

// NodeWithID returns the stack that has an id, or nil.
func (p *Project) NodeWithID(id string) *Node { return p.byID[id] }

// Engine returns the engine of a kind, or nil.
func (p *Project) Engine(kind string) engine.Engine { return p.opts.Engines[kind] }

// Options returns what the project was built with.
func (p *Project) Options() Options { return p.opts }

// Edge returns the edge to an upstream; the zero Edge if there is none.
func (n *Node) Edge(upstream addr.Stack) Edge {
	i, ok := slices.BinarySearchFunc(n.Edges, upstream, func(e Edge, a addr.Stack) int {
		return addr.Compare(e.Upstream, a)
	})
	if !ok {
		return Edge{}
	}
	return n.Edges[i]
}

func (p *Project) checkCycles() (diags hcl.Diagnostics) {
	_, cycles := p.Graph.Order()
	for _, chain := range cycles {
		var links []string
		for i, a := range chain[:len(chain)-1] {
			upstream := chain[i+1]
			at := p.byAddr[a].Edge(upstream).Range
			links = append(links, fmt.Sprintf("%s needs %s at %s", a, upstream, config.Place(at)))
		}
		diags = append(diags, config.Errorf(p.byAddr[chain[0]].Edge(chain[1]).Range, "Dependency cycle",
			"%s\n  %s\nRemove one of these references, or narrow an inherited one with match.",
			strings.Join(addr.Strings(chain), " -> "), strings.Join(links, "\n  ")))
	}
	return diags
}

// checkOverrides refuses a --var that nothing would use.
func (p *Project) checkOverrides() (diags hcl.Diagnostics) {
	if len(p.opts.Vars)+len(p.opts.Values) == 0 || p.opts.AnyVars {
		return nil
	}
	defined := map[string]bool{}
	for _, folder := range p.Config.Folders {
		for _, name := range folder.VarNames() {
			defined[name] = true
		}
	}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(p.opts.Vars)), maps.Keys(p.opts.Values)) {
		if !defined[name] && !p.Config.MentionsVar(name) {
			diags = append(diags, config.Errorf(hcl.Range{}, "Unknown var",
				"%s sets %q, which no file defines or uses.%s",
				p.opts.overrider(), name, suggest.OrList(name, slices.Collect(maps.Keys(defined)), "vars")))
		}
	}
	return diags
}
