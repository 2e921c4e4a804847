package eval

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/eval/funcs"
)

func TestEveryFunctionSaysWhatItReads(t *testing.T) {
	p := mustLoad(t, map[string]string{"corbel.hcl": `project "p" {}`})
	call, _ := hclsyntax.ParseExpression([]byte("f()"), "corbel.hcl", hcl.InitialPos)
	all := (&scope{p: p}).functions(call).Functions
	for name, f := range all {
		_, isListed := readings[name]
		if !isListed && f != funcs.Pure()[name] && f != misplacedRules()[name] {
			t.Errorf("%s() is not pure, so add it to readings", name)
		}
	}
	for name := range readings {
		if _, exists := all[name]; !exists {
			t.Errorf("readings has %s(), which is no function", name)
		}
	}
}

// deferredBelow returns a project in whose folder a/b/c a stack waits for an output, and has an expression.
func deferredBelow(t *testing.T, expression string) (*Project, *Node, *Result) {
	p := mustLoad(t, map[string]string{
		"corbel.hcl":       "project \"p\" {}\n" + stackWithInputs("up", "{}"),
		"marker":           "",
		"a/marker":         "",
		"a/b/c/corbel.hcl": "vars {\nv = [" + expression + ", stack.up.x]\n}\n" + stackWithInputs("s", "{ v = var.v }"),
	})
	n := p.Node(addr.Parse("a/b/c/s"))
	result, diags := p.Evaluate(n, nil, Full)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return p, n, result
}

func TestAFoundPathIsAReadOfAnExpressionThatIsNotKnown(t *testing.T) {
	write := func(name string) func(string) error {
		return func(root string) error { return os.WriteFile(filepath.Join(root, name), []byte("new"), 0o600) }
	}
	for _, test := range []struct {
		name, expression string
		meanwhile        func(root string) error
		differs          bool
	}{
		{"a nearer file", `findup(".", "marker")`, write("a/b/marker"), true},
		{"a farther file", `findup(".", "marker")`, write("marker"), false},
		{"an edit to the file", `findup(".", "marker")`, write("a/marker"), false},
		{"a first file", `findup(".", "absent", "none")`, write("absent"), true},
		{"no more failure", `try(findup([self.dir, "absent"]...), "")`, write("a/absent"), true},
		{"a nearer folder", `findup(".", "marker")`, func(root string) error {
			return os.Mkdir(filepath.Join(root, "a/b/marker"), 0o700)
		}, true},
		{"another home", `pathexpand("~/a")`, func(root string) error { t.Setenv("HOME", root); return nil }, true},
	} {
		p, n, result := deferredBelow(t, test.expression)
		before := p.UnsettledReads(n, result, nil, Full).FoundPaths
		elsewhere, twin, again := deferredBelow(t, test.expression)
		if got := elsewhere.UnsettledReads(twin, again, nil, Full).FoundPaths; len(got) != 1 || !maps.Equal(got, before) {
			t.Errorf("%s: one checkout reads %v, and another %v", test.name, before, got)
		}
		if err := test.meanwhile(p.Config.Root); err != nil {
			t.Fatal(err)
		}
		after := p.UnsettledReads(n, result, nil, Full).FoundPaths
		sameCalls := slices.Equal(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
		if !sameCalls || maps.Equal(before, after) == test.differs {
			t.Errorf("%s: the stack read %v, and now %v", test.name, before, after)
		}
	}
}

func TestTheFilesThatFindupLooksFor(t *testing.T) {
	for expression, want := range map[string]string{
		`findup(".", "marker")`:            "[//a/b/marker //a/marker] []",
		`findup(".", "absent", "")`:        "[//a/absent //a/b/absent //absent] []",
		`findup(stack.up.x, "marker")`:     "[] [//a/marker //marker]",
		`findup(".", "${stack.up.x}rker")`: "[] [//a/marker //marker]",
	} {
		p, n, result := deferredBelow(t, expression)
		reads := p.Reads(n, result, nil, Full)
		if got := fmt.Sprint(reads.Files, reads.PossibleFiles); got != want {
			t.Errorf("%s reads %s, want %s", expression, got, want)
		}
	}
}
