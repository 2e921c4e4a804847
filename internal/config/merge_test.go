package config_test

import (
	"maps"
	"path"
	"slices"
	"testing"

	"github.com/corbel-iac/corbel/internal/config"
)

// nestedVars sets the var v to each value in turn, each in a folder below that of the one
// before. It returns the project and the deepest folder.
func nestedVars(t *testing.T, values ...string) (*config.Project, *config.Folder) {
	t.Helper()
	layers := files{}
	dir := ""
	for _, value := range values {
		dir = path.Join(dir, "d")
		layers[dir+"/corbel.hcl"] = "vars { v = " + value + " }"
	}
	project := layers.load(t)
	return project, project.Folders[dir]
}

func TestMergeRule(t *testing.T) {
	for _, c := range []struct {
		name string
		// values are from the farthest to the nearest.
		values []string
		want   string
	}{
		{"a scalar replaces", []string{`1`, `2`}, `2`},
		{"a list replaces", []string{`[1, 2]`, `[3]`}, `[3]`},
		{"null replaces a map", []string{`{a = 1}`, `null`}, `null`},
		{"a map replaces a scalar", []string{`"text"`, `{a = 1}`}, `{a=1}`},
		{"maps merge", []string{`{a = 1, b = 1}`, `{b = 2, "c" = 2}`}, `{a=1 b=2 c=2}`},
		{"maps merge deeply", []string{`{m = {a = 1, b = 1}}`, `{m = {b = 2}}`}, `{m={a=1 b=2}}`},
		{"an empty map changes nothing", []string{`{a = 1}`, `{}`}, `{a=1}`},
		{"null replaces one entry", []string{`{a = 1, b = 1}`, `{b = null}`}, `{a=1 b=null}`},
		{"null cuts off all that is farther", []string{`{a = 1}`, `null`, `{b = 3}`}, `{b=3}`},

		{"an overridden entry is dropped", []string{`{a = stack.db.host, b = 1}`, `{a = "x"}`}, `{a="x" b=1}`},
		{"text overrides a call", []string{`file("missing")`, `"x${var.y}"`}, `"x${var.y}"`},
		{"arithmetic overrides a reference", []string{`stack.db.port`, `var.n + 1`}, `var.n + 1`},
		{"a for over a list overrides a reference", []string{`var.m`, `[for x in var.l : x]`}, `[for x in var.l : x]`},
		{"a reference overrides what cannot be a map", []string{`[stack.db.host]`, `var.l`}, `var.l`},

		{"a reference may be a map", []string{`{a = 1}`, `var.m`}, `var.m over {a=1}`},
		{"an inherited reference may be a map", []string{`var.m`, `{a = 1}`}, `{a=1} over var.m`},
		{"a computed key is left to evaluation", []string{`{a = 1}`, `{(var.k) = 2}`}, `{(var.k) = 2} over {a=1}`},
		{"deferred merges keep their order", []string{`{a = 1}`, `var.m`, `{a = 3}`}, `{a=3} over var.m over {a=1}`},
		{"maps keep a deferred merge under them", []string{`var.m`, `{a = 2}`, `{b = 3}`}, `{b=3} over {a=2} over var.m`},
		{"a scalar overrides a deferred merge", []string{`{a = 1}`, `var.m`, `3`}, `3`},
	} {
		t.Run(c.name, func(t *testing.T) {
			project, folder := nestedVars(t, c.values...)
			if got := printSetting(project, folder.Var("v")); got != c.want {
				t.Errorf("%v merge to %s, want %s", c.values, got, c.want)
			}
		})
	}
}

func TestOverriddenSettingsAreListedNearestFirst(t *testing.T) {
	_, folder := nestedVars(t, `1`, `2`, `3`)
	var got []string
	for _, s := range folder.Var("v").Overrode {
		got = append(got, config.Place(s.Range))
	}
	if want := []string{"d/d/corbel.hcl:1", "d/corbel.hcl:1"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestStacksInherit(t *testing.T) {
	// stacks holds the printed body of each stack, by address.
	type stacks = map[string]string
	for _, c := range []struct {
		name  string
		files files
		want  stacks
	}{
		{"defaults reach their kind, here and below", files{
			"corbel.hcl":     `stack "app" "top" {}`,
			"a/corbel.hcl":   "defaults \"app\" { size = 1 }\nstack \"app\" \"x\" {}\nstack \"db\" \"y\" {}",
			"a/b/corbel.hcl": `stack "app" "x" {}`,
			"ab/corbel.hcl":  `stack "app" "x" {}`,
		}, stacks{"top": "", "a/x": "size=1", "a/y": "", "a/b/x": "size=1", "ab/x": ""}},

		{"the nearer wins, and changes nothing for its siblings", files{
			"corbel.hcl": `defaults "app" { inputs = {a = "root", b = "root", c = "root"} }`,
			"d/corbel.hcl": `defaults "app" { inputs = {b = "folder", c = "folder"} }
				stack "app" "x" { inputs = {c = "own"} }
				stack "app" "y" {}`,
			"e/corbel.hcl": `stack "app" "x" {}`,
		}, stacks{
			"d/x": `inputs={a="root" b="folder" c="own"}`,
			"d/y": `inputs={a="root" b="folder" c="folder"}`,
			"e/x": `inputs={a="root" b="root" c="root"}`,
		}},

		{"match wins within a folder, but not over a nearer one", files{
			"corbel.hcl": `defaults "app" {
					match = ["web*"]
					size  = "matched"
				}
				defaults "app" { size = "plain" }
				defaults "app" {
					match = []
					size  = "never"
				}
				stack "app" "web1" {}
				stack "app" "worker" {}`,
			"d/corbel.hcl": "defaults \"app\" { size = \"nearer\" }\nstack \"app\" \"web2\" {}",
		}, stacks{"web1": `size="matched"`, "worker": `size="plain"`, "d/web2": `size="nearer"`}},

		{"blocks merge by label, in their inherited order", files{
			"corbel.hcl": `defaults "app" {
					step "one" { a = 1 }
					step "two" { a = 1 }
					limits { cpu = 1 }
				}
				stack "app" "x" {
					step "three" { b = 2 }
					step "one" { b = 2 }
					limits { memory = 2 }
				}`,
		}, stacks{"x": "step:one(a=1 b=2) step:two(a=1) limits:(cpu=1 memory=2) step:three(b=2)"}},

		{"a single block with another label replaces", files{
			"corbel.hcl": `defaults "app" {
					backend "s3" { bucket = 1 }
				}
				stack "app" "same" {
					backend "s3" { key = 2 }
				}
				stack "app" "other" {
					backend "pg" { schema = 2 }
				}`,
		}, stacks{"same": "backend:s3(bucket=1 key=2)", "other": "backend:pg(schema=2)"}},

		{"each folder gets its own copy of an included stack", files{
			"lib/x.hcl":    `stack "app" "x" { inputs = {a = 1, b = 1} }`,
			"d/corbel.hcl": "include = [\"../lib/x.hcl\"]\nstack \"app\" \"x\" { inputs = {b = 2} }",
			"e/corbel.hcl": `include = ["//lib/x.hcl"]`,
		}, stacks{"d/x": "inputs={a=1 b=2}", "e/x": "inputs={a=1 b=1}"}},

		{"a later include wins, and a file wins over its own includes", files{
			"corbel.hcl":    `include = ["lib/first.hcl", "second.hcl"]`,
			"lib/first.hcl": "include = [\"base.hcl\"]\nstack \"app\" \"x\" { inputs = {b = 2, c = 2} }",
			"lib/base.hcl":  `stack "app" "x" { inputs = {a = 1, b = 1, c = 1} }`,
			"second.hcl":    `stack "app" "x" { inputs = {c = 3} }`,
		}, stacks{"x": "inputs={a=1 b=2 c=3}"}},

		{"a file that is included twice counts once", files{
			"corbel.hcl": `include = ["first.hcl", "second.hcl"]`,
			"base.hcl":   `stack "app" "x" { size = "base" }`,
			"first.hcl":  "include = [\"base.hcl\"]\nstack \"app\" \"x\" { size = \"first\" }",
			"second.hcl": `include = ["base.hcl"]`,
		}, stacks{"x": `size="first"`}},

		{"included defaults lie between the parent's and the folder's", files{
			"corbel.hcl":   `defaults "app" { inputs = {a = 1, b = 1, c = 1} }`,
			"lib.hcl":      `defaults "app" { inputs = {b = 2, c = 2} }`,
			"d/corbel.hcl": "include = [\"//lib.hcl\"]\ndefaults \"app\" { inputs = {c = 3} }\nstack \"app\" \"x\" {}",
		}, stacks{"d/x": "inputs={a=1 b=2 c=3}"}},

		{"what a stack replaced stays replaced when defaults come under it", files{
			"lib.hcl": `stack "app" "x" { inputs = null }`,
			"corbel.hcl": `include = ["lib.hcl"]
				defaults "app" { inputs = {a = stack.db.host} }
				stack "app" "x" { inputs = {b = 2} }`,
		}, stacks{"x": "inputs={b=2}"}},

		{"defaults come under a merge that is left to evaluation", files{
			"lib.hcl": `stack "app" "x" { inputs = {b = 2} }`,
			"corbel.hcl": `include = ["lib.hcl"]
				defaults "app" { inputs = {a = 1, b = 1} }
				stack "app" "x" { inputs = var.m }`,
		}, stacks{"x": "inputs=var.m over {a=1 b=2}"}},

		{"the files of a folder share their defaults", files{
			"a.corbel.hcl": `stack "app" "x" {}`,
			"z.corbel.hcl": `defaults "app" { size = 1 }`,
		}, stacks{"x": "size=1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			project := c.files.load(t)
			got := stacks{}
			for _, s := range project.Stacks {
				got[s.Address.String()] = printBody(project, s.Body)
			}
			if !maps.Equal(got, c.want) {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
		})
	}
}

func TestOnlySettingsFromDefaultsAreInherited(t *testing.T) {
	project := files{"corbel.hcl": `
		defaults "app" { inputs = {a = 1, b = 1} }
		stack "app" "x" { inputs = {b = 2} }`}.load(t)
	inputs := project.Stacks[0].Body.Attributes["inputs"].Fields
	if !inputs["a"].Inherited || inputs["b"].Inherited {
		t.Errorf("Inherited is %v for the default and %v for the stack's own", inputs["a"].Inherited, inputs["b"].Inherited)
	}
}

func TestVarsReachOnlyDownward(t *testing.T) {
	project := files{
		"corbel.hcl":       `vars { top = 1 }`,
		"a/corbel.hcl":     "vars { middle = 2 }\nvars { top = 2 }",
		"a/b/c/corbel.hcl": `vars { bottom = 3 }`,
	}.load(t)
	for dir, want := range map[string][]string{
		"":          {"top"},
		"elsewhere": {"top"},
		"a/b":       {"middle", "top"},
		"a/b/c":     {"bottom", "middle", "top"},
	} {
		if got := project.FolderAt(dir).VarNames(); !slices.Equal(got, want) {
			t.Errorf("the folder %q sees %v, want %v", dir, got, want)
		}
	}
}

func TestAFolderReplacesAnIncludedPolicyButNotItsParents(t *testing.T) {
	project := files{
		"corbel.hcl":   `policy "p" { deny = true }`,
		"lib.hcl":      `policy "p" { deny = true }`,
		"d/corbel.hcl": "include = [\"//lib.hcl\"]\npolicy \"p\" { deny = false }",
	}.load(t)
	var got []string
	for _, policy := range project.Folders["d"].Policies() {
		got = append(got, config.Place(policy.Range))
	}
	if want := []string{"corbel.hcl:1", "d/corbel.hcl:2"}; !slices.Equal(got, want) {
		t.Errorf("the policies are at %v, want %v", got, want)
	}
}
