// Package graph orders stacks, finds cycles and takes closures. It is pure.
package graph

import (
	"slices"

	"github.com/corbel-iac/corbel/internal/addr"
)

// Graph is stacks and what each depends on. The zero Graph is empty.
type Graph struct {
	nodes    []addr.Stack
	up, down map[addr.Stack][]addr.Stack
}

// Add puts a stack in the graph, once, with the stacks that it depends on.
// Edges to stacks that are never added are ignored by Order.
func (g *Graph) Add(a addr.Stack, upstreams ...addr.Stack) {
	if g.up == nil {
		g.up, g.down = map[addr.Stack][]addr.Stack{}, map[addr.Stack][]addr.Stack{}
	}
	g.nodes = append(g.nodes, a)
	g.up[a] = upstreams
	for _, u := range upstreams {
		g.down[u] = append(g.down[u], a)
	}
}

// Stacks returns the stacks in the order in which they were added.
func (g *Graph) Stacks() []addr.Stack { return g.nodes }

// Upstreams returns the stacks that a depends on directly.
func (g *Graph) Upstreams(a addr.Stack) []addr.Stack { return g.up[a] }

// Downstreams returns the stacks that depend on a directly.
func (g *Graph) Downstreams(a addr.Stack) []addr.Stack { return g.down[a] }

// Reversed returns the graph with every edge turned round.
func (g *Graph) Reversed() *Graph { return &Graph{nodes: g.nodes, up: g.down, down: g.up} }

// WithUpstream returns the stacks and all that they depend on, sorted.
func (g *Graph) WithUpstream(stacks []addr.Stack) []addr.Stack {
	seen := map[addr.Stack]bool{}
	var out []addr.Stack
	for todo := slices.Clone(stacks); len(todo) > 0; {
		a := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if !seen[a] {
			seen[a] = true
			out = append(out, a)
			todo = append(todo, g.up[a]...)
		}
	}
	slices.SortFunc(out, addr.Compare)
	return out
}

// WithDownstream returns the stacks and all that depend on them, sorted.
func (g *Graph) WithDownstream(stacks []addr.Stack) []addr.Stack {
	return g.Reversed().WithUpstream(stacks)
}

// Only returns the graph of some stacks. A dependency that passes through a
// stack that is left out becomes an edge, so the order still holds.
func (g *Graph) Only(stacks []addr.Stack) *Graph {
	kept := make(map[addr.Stack]bool, len(stacks))
	for _, a := range stacks {
		kept[a] = true
	}
	through := map[addr.Stack][]addr.Stack{}
	var nearest func(a addr.Stack) []addr.Stack
	nearest = func(a addr.Stack) []addr.Stack {
		found, ok := through[a]
		if ok {
			return found
		}
		through[a] = nil
		for _, u := range g.up[a] {
			if kept[u] {
				found = append(found, u)
			} else {
				found = append(found, nearest(u)...)
			}
		}
		slices.SortFunc(found, addr.Compare)
		through[a] = slices.Compact(found)
		return through[a]
	}
	sub := &Graph{}
	for _, a := range stacks {
		sub.Add(a, nearest(a)...)
	}
	return sub
}

// Order returns every stack after those that it depends on, and otherwise as
// they were added. Each cycle is returned as a chain that ends where it starts.
func (g *Graph) Order() (order []addr.Stack, cycles [][]addr.Stack) {
	const visiting, visited = 1, 2
	state := make(map[addr.Stack]int, len(g.nodes))
	for _, a := range g.nodes {
		state[a] = 0
	}
	var chain []addr.Stack
	var visit func(a addr.Stack)
	visit = func(a addr.Stack) {
		switch s, known := state[a]; {
		case !known, s == visited:
			return
		case s == visiting:
			if len(cycles) < maxCycles {
				cycles = append(cycles, append(slices.Clone(chain[slices.Index(chain, a):]), a))
			}
			return
		}
		state[a] = visiting
		chain = append(chain, a)
		for _, u := range g.up[a] {
			visit(u)
		}
		chain = chain[:len(chain)-1]
		state[a] = visited
		order = append(order, a)
	}
	for _, a := range g.nodes {
		visit(a)
	}
	return order, cycles
}

const maxCycles = 10
