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

func TestOnlyKeepsTheOrderThroughWhatIsLeftOut(t *testing.T) {
	if got := fmt.Sprint(chain().Only([]addr.Stack{c, a}).Order()); got != "[a c] []" {
		t.Error(got)
	}
}
