package graph

import "github.com/corbel-iac/corbel/internal/addr"

// Walk calls visit for every stack of an acyclic graph, each as soon as its own
// upstreams have returned, and at most parallel at a time.
func (g *Graph) Walk(parallel int, visit func(addr.Stack)) {
	waiting := make(map[addr.Stack]int, len(g.nodes))
	var ready []addr.Stack
	for _, a := range g.nodes {
		waiting[a] = len(g.up[a])
		if waiting[a] == 0 {
			ready = append(ready, a)
		}
	}
	done := make(chan addr.Stack)
	for running := 0; running > 0 || len(ready) > 0; running-- {
		for ; len(ready) > 0 && running < max(1, parallel); running++ {
			a := ready[0]
			ready = ready[1:]
			go func() {
				visit(a)
				done <- a
			}()
		}
		for _, d := range g.down[<-done] {
			waiting[d]--
			if waiting[d] == 0 {
				ready = append(ready, d)
			}
		}
	}
}
