package graph

import (
	"fmt"
	"testing"

	"github.com/corbel-iac/corbel/internal/addr"
)

var a, b, c, slow = addr.Parse("a"), addr.Parse("b"), addr.Parse("c"), addr.Parse("slow")

func chain() *Graph {
	g := &Graph{}
	g.Add(slow)
	g.Add(c, b)
	g.Add(b, a)
	g.Add(a)
	return g
}

// With waves, c could not start while slow is running, and this would deadlock.
func TestWalkHasNoWaves(t *testing.T) {
	reached := make(chan struct{})
	var order []addr.Stack
	chain().Walk(2, func(s addr.Stack) {
		if s == slow {
			<-reached
		} else if order = append(order, s); s == c {
			close(reached)
		}
	})
	if got := fmt.Sprint(order); got != "[a b c]" {
		t.Error(got)
	}
}

func TestOnlyKeepsTheOrderThroughWhatIsLeftOut(t *testing.T) {
	if got := fmt.Sprint(chain().Only([]addr.Stack{c, a}).Order()); got != "[a c] []" {
		t.Error(got)
	}
}
