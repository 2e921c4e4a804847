package eval

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/engine/exec"
	"github.com/corbel-iac/corbel/internal/value"
)

func load(t *testing.T, files map[string]string) (*Project, hcl.Diagnostics) {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(root, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	engines := map[string]engine.Engine{"exec": exec.Engine{}}
	cfg, diags := config.Load(root, Kinds(engines))
	p, more := Build(cfg, Options{Engines: engines})
	return p, append(diags, more...)
}

func TestFaults(t *testing.T) {
	text, err := os.ReadFile("testdata/faults.hcl")
	if err != nil {
		t.Fatal(err)
	}
	p, diags := load(t, map[string]string{"corbel.hcl": string(text)})
	for _, n := range p.Nodes {
		_, more := p.Evaluate(n, nil, Full)
		diags = append(diags, more...)
	}
	found := map[int]string{}
	for _, d := range diags {
		found[d.Subject.Start.Line] += d.Detail + "\n"
	}
	for i, line := range strings.Split(string(text), "\n")[1:] {
		_, want, marked := strings.Cut(line, "### ")
		if got := found[i+2]; marked != (got != "") || !strings.Contains(got, want) {
			t.Errorf("line %d, %s\nhas: %s", i+2, line, got)
		}
	}
}

// The one rule holds whether a map is written out or computed.
func TestInheritance(t *testing.T) {
	for _, c := range []struct{ far, mid, near, want string }{
		{`{ a = { x = 1, y = 1 } }`, `{ a = { y = 2 } }`, `{ b = [1] }`, `{"a":{"x":1,"y":2},"b":[1]}`},
		{`merge({ a = { x = 1 } })`, `{ a = null }`, `{ a = { y = 2 } }`, `{"a":{"y":2}}`},
		{`{ a = { x = 1 } }`, `{ a = null }`, `{ a = { y = 2 } }`, `{"a":{"y":2}}`},
		{`{ a = [1, 2] }`, `merge({ a = [3] })`, `merge({ b = 1 })`, `{"a":[3],"b":1}`},
		{`{ a = 1 }`, `null`, `merge({ b = 1 })`, `{"b":1}`},
		{`{ a = env("UNSET") }`, `{}`, `{ a = lower("X") }`, `{"a":"x"}`},
		{`sensitive({ a = 1 })`, `{}`, `{ b = 2 }`, `{"a":"(sensitive)","b":2}`},
	} {
		p, diags := load(t, map[string]string{
			"corbel.hcl":     "project \"t\" {}\ndefaults \"exec\" {\napply = [\"true\"]\ninputs = " + c.far + "\n}",
			"a/corbel.hcl":   "defaults \"exec\" { inputs = " + c.mid + " }",
			"a/b/corbel.hcl": "stack \"exec\" \"s\" { inputs = " + c.near + " }",
		})
		result, more := p.Evaluate(p.Nodes[0], nil, Full)
		if got := string(value.MaskedJSON(result.Stack.Setting("inputs"))); got != c.want || diags.HasErrors() || more.HasErrors() {
			t.Errorf("%v gives %s, %v", c, got, append(diags, more...))
		}
	}
}

func TestAnInheritedReferenceToItselfIsLeftOut(t *testing.T) {
	for _, inputs := range []string{`{ region = "eu", id = stack.net.id }`, `var.common`, `merge({ region = "eu" }, { id = "x-${upper(stack.net.id)}" })`} {
		p, diags := load(t, map[string]string{"corbel.hcl": `
			project "t" {}
			vars { common = { region = "eu", id = stack.net.id } }
			defaults "exec" {
				apply  = ["true"]
				inputs = ` + inputs + `
			}
			stack "exec" "net" { inputs = { own = 1 } }`})
		result, more := p.Evaluate(p.Nodes[0], nil, Full)
		if got := string(value.MaskedJSON(result.Stack.Setting("inputs"))); got != `{"own":1,"region":"eu"}` || diags.HasErrors() || more.HasErrors() {
			t.Errorf("%s gives %s, %v", inputs, got, append(diags, more...))
		}
	}
}

func TestAnOverriddenReferenceIsNoEdge(t *testing.T) {
	p, diags := load(t, map[string]string{"corbel.hcl": `
		project "t" {}
		vars { fixed = "x" }
		defaults "exec" {
			apply  = ["true"]
			inputs = { id = stack.net.id }
		}
		stack "exec" "net" {}
		stack "exec" "literal" { inputs = { id = "x" } }
		stack "exec" "computed" { inputs = { id = var.fixed } }
		stack "exec" "inherits" {}`})
	if got := addr.Strings(p.Graph.Downstreams(addr.Parse("net"))); diags.HasErrors() || strings.Join(got, " ") != "inherits" {
		t.Errorf("net is needed by %v, %v", got, diags)
	}
	_, diags = p.Evaluate(p.Node(addr.Parse("inherits")), func(addr.Stack) cty.Value {
		return cty.ObjectVal(map[string]cty.Value{"ids": cty.True})
	}, Full)
	if !diags.HasErrors() || !strings.Contains(diags[0].Detail, `net has no output "id". Did you mean "ids"`) {
		t.Errorf("a missing output gives %v", diags)
	}
}
