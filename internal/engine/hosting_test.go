package engine_test

import (
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
)

func TestHostDefaultReachesOnlyItsKind(t *testing.T) {
	hosting := &engine.Hosting{Defaults: map[string]map[string]cty.Value{"a": {"backend": cty.True}}}
	for name, c := range map[string]struct {
		stack engine.Stack
		given bool
	}{
		"its kind":     {engine.Stack{Kind: "a", Hosting: hosting}, true},
		"another kind": {engine.Stack{Kind: "b", Hosting: hosting}, false},
		"no server":    {engine.Stack{Kind: "a"}, false},
	} {
		v, given := c.stack.HostDefault("backend")
		if given != c.given || given && !v.RawEquals(cty.True) {
			t.Errorf("%s: got %#v, %t", name, v, given)
		}
	}
}
