package eval

import (
	"fmt"
	"testing"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/value"
)

func mustLoad(t *testing.T, files map[string]string) *Project {
	t.Helper()
	p, diags := load(t, files)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return p
}

func stackWithInputs(name, inputs string) string {
	return fmt.Sprintf("stack \"exec\" %q {\napply = [\"true\"]\ninputs = %s\n}\n", name, inputs)
}

func TestAVarIsSharedOnlyAmongFoldersThatSeeTheSame(t *testing.T) {
	stack := stackWithInputs("s", "{ v = [var.name, var.here, var.picked, var.optional, var.tags] }")
	p := mustLoad(t, map[string]string{
		"corbel.hcl": `project "p" {}
			vars {
			  env      = "none"
			  prefix   = upper(var.env)
			  name     = "${var.prefix}-app"
			  here     = self.folder
			  which    = "env"
			  picked   = var[lower("ENV")]
			  optional = try(var.extra, "-")
			  tags     = { env = var.env }
			}` + "\n" + stack,
		"a/corbel.hcl":          stack,
		"prod/corbel.hcl":       "vars {\nenv = \"prod\"\n}\n" + stack,
		"prod/b/corbel.hcl":     stack,
		"prod/c/corbel.hcl":     "vars {\nextra = 1\ntags = { team = \"c\" }\n}\n" + stack,
		"prod/c/d/e/corbel.hcl": "vars {\nprefix = \"own\"\n}\n" + stack,
	})
	want := map[string]string{
		"s":            `["NONE-app","","none","-",{"env":"none"}]`,
		"a/s":          `["NONE-app","a","none","-",{"env":"none"}]`,
		"prod/s":       `["PROD-app","prod","prod","-",{"env":"prod"}]`,
		"prod/b/s":     `["PROD-app","prod/b","prod","-",{"env":"prod"}]`,
		"prod/c/s":     `["PROD-app","prod/c","prod",1,{"env":"prod","team":"c"}]`,
		"prod/c/d/e/s": `["own-app","prod/c/d/e","prod",1,{"env":"prod","team":"c"}]`,
	}
	for address, values := range want { // in any order
		result, diags := p.Evaluate(p.Node(addr.Parse(address)), nil, Full)
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		if got := string(value.Canonical(result.Stack.Setting("inputs").GetAttr("v"))); got != values {
			t.Errorf("%s has %s, want %s", address, got, values)
		}
	}
	for address, home := range map[string]string{"a/s": "", "prod/b/s": "prod", "prod/c/s": "prod"} {
		facts := (&scope{p: p, node: p.Node(addr.Parse(address))}).factsOf("name")
		if facts.isLocal || facts.home != home {
			t.Errorf("%s does not share var.name with the folder %q: %+v", address, home, facts)
		}
	}
}

func TestAnEdgeNamesTheEntriesThatAreRead(t *testing.T) {
	for inputs, want := range map[string]string{
		`stack.hub.nets[self.name]`:                           "map[nets:[s]]",
		`[stack.hub.nets.a.id, stack.hub.nets["b"]]`:          "map[nets:[a b]]",
		`[for k in ["a", "b"] : stack.hub.nets[k]]`:           "map[nets:[a b]]",
		`lookup(stack.hub.nets, "a", null)`:                   "map[nets:[a]]",
		`[for k in ["a"] : var.nets[k].id]`:                   "map[nets:[a]]",
		`lookup(var.nets, "a", null)`:                         "map[nets:[a]]",
		`lookup(stack.hub.nets.a, "id", null)`:                "map[nets:[a]]",
		`[stack.hub.nets.a, keys(stack.hub.nets)]`:            "map[]",
		`[keys(stack.hub.nets), stack.hub.nets.a]`:            "map[]",
		`[var.nets.a, var.count]`:                             "map[]",
		`[var.count, var.nets.a]`:                             "map[]",
		`stack.hub.nets[stack.hub.chosen]`:                    "map[]",
		`stack.hub.nets[decrypt("x")]`:                        "map[]",
		`lookup(var.nets, "a", var.nets)`:                     "map[]",
		`stack.hub.nets[try(host.name, "a")]`:                 "map[]",
		`lookup(var.nets, try(self.outputs.zone, "a"), null)`: "map[]",
		`[for k in try(host.zones, ["a"]) : var.nets[k]]`:     "map[]",
		`stack.hub.nets[try(file("zone.txt"), "a")]`:          "map[]",
		`true ? stack.hub.nets.a : stack.hub.nets.b`:          "map[]",
		`true ? stack.hub.nets.a : null`:                      "map[nets:[a]]",
		`stack.hub.nets[var.own]`:                             "map[]",
		`stack.hub.nets[var.filed]`:                           "map[]",
		`[stack.hub.nets.a, findup(".", "marker", "")]`:       "map[nets:[a]]",
		`[stack.hub.nets.a, pathexpand("~/key")]`:             "map[nets:[a]]",
		`[stack.hub.nets.a, var.found]`:                       "map[nets:[a]]",
		`stack.hub.nets[*].a`:                                 "map[]",
		`[for k, v in stack.hub.nets : stack.hub.nets[k].a]`:  "map[]",
	} {
		p := mustLoad(t, map[string]string{"corbel.hcl": "project \"p\" {}\n" +
			"vars {\nnets = stack.hub.nets\ncount = length(var.nets)\n" +
			"own = try(self.outputs.net, \"a\")\nfiled = try(file(self.name), \"a\")\n" +
			"found = findup(self.dir, \"marker\", \"\")\n}\n" +
			stackWithInputs("hub", "{}") + stackWithInputs("s", "{ v = "+inputs+" }")})
		edge := p.Node(addr.Parse("s")).Edge(addr.Parse("hub"))
		if got := fmt.Sprint(edge.Entries); got != want || !edge.Uses("nets") {
			t.Errorf("%s reads %s of %q, want %s", inputs, got, edge.Outputs, want)
		}
	}
}

func TestABlueprintsVarIsNotSharedBetweenTheFoldersThatIncludeIt(t *testing.T) {
	files := map[string]string{
		"corbel.hcl":  `project "p" {}`,
		"service.hcl": "vars {\nname = var.env\n}\n" + stackWithInputs("s", "{ v = var.name }"),
	}
	environments := []string{"dev", "prod"}
	for _, env := range environments {
		files[env+"/corbel.hcl"] = fmt.Sprintf("vars {\nenv = %q\n}\n", env)
		files[env+"/service/corbel.hcl"] = `include = ["//service.hcl"]`
	}
	p := mustLoad(t, files)
	for _, env := range environments {
		result, diags := p.Evaluate(p.Node(addr.Parse(env+"/service/s")), nil, Full)
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		if got := result.Stack.Setting("inputs").GetAttr("v").AsString(); got != env {
			t.Errorf("the service of %s has the name %s", env, got)
		}
	}
}

func TestAFingerprintCoversAVarThatOnlySeemsKnown(t *testing.T) {
	sum := func(output string) string {
		p := mustLoad(t, map[string]string{"corbel.hcl": fmt.Sprintf(`project "p" {}
			vars {
			  url = try(self.outputs.%s, "none")
			}
			stack "exec" "s" {
			  apply = ["true"]
			  hook "tell" {
			    on      = ["after_apply"]
			    command = ["echo", var.url]
			  }
			}`, output)})
		result, _ := p.Evaluate(p.Nodes[0], nil, Full)
		return p.Unsettled(p.Nodes[0], result)
	}
	if sum("public") == sum("private") {
		t.Error("an edit to the var would not make a plan stale")
	}
}
