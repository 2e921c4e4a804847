package main

import (
	"fmt"
	"strings"
)

// layout is a way in which many stacks share something. files gives a project of n such stacks.
type layout struct {
	name  string
	files func(n int) map[string]string
}

const header = "project \"bench\" {}\n"

func execStack(name, settings string) string {
	return fmt.Sprintf("stack \"exec\" %q {\napply = [\"true\"]\n%s\n}\n", name, settings)
}

// table is JSON, and so YAML too, with an entry for each of n stacks.
func table(n int) string {
	entries := make([]string, n)
	for i := range entries {
		const entry = `"s%d": {"cidr": "10.%d.%d.0/24", "zones": ["a", "b", "c"], "owner": "team-%[1]d"}`
		entries[i] = fmt.Sprintf(entry, i, i/256, i%256)
	}
	return "{" + strings.Join(entries, ",\n") + "}\n"
}

// inFolders gives each of n stacks a folder, with the same settings.
func inFolders(n int, root, settings string) map[string]string {
	files := map[string]string{"corbel.hcl": header + root, "table.yaml": table(n)}
	for i := range n {
		files[fmt.Sprintf("s%d/corbel.hcl", i)] = execStack("main", settings)
	}
	return files
}

func forEach(n int) string { return fmt.Sprintf("for_each = [for i in range(%d) : \"s${i}\"]\n", n) }

// withHub adds a stack with one output, subnets, which has an entry for each of n others.
func withHub(n int, others string) map[string]string {
	return map[string]string{
		"corbel.hcl": header + "stack \"exec\" \"hub\" {\napply = [\"sh\", \"hub.sh\"]\n}\n" + others,
		"hub.sh":     "cat >\"$CORBEL_OUTPUTS\" <<'END'\n{\"subnets\": " + table(n) + "}\nEND\n",
	}
}

// decodeEach reads the files that withFileEach adds.
const decodeEach = `{ for f in fileset("each", "*.yaml") : trimsuffix(f, ".yaml") => yamldecode(file("each/${f}")) }`

func withFileEach(n int, files map[string]string) map[string]string {
	for i := range n {
		files[fmt.Sprintf("each/s%d.yaml", i)] = fmt.Sprintf("owner: team-%d\n", i)
	}
	return files
}

// sharedVars has the table as a map and as a list.
const sharedVars = `vars {
  all   = yamldecode(file("table.yaml"))
  list  = [for name, entry in var.all : merge(entry, { name = name })]
  extra = { spare = { cidr = "none" } }
  on    = true
}
`

// ofRootVar is the layout in which each stack has an expression of the sharedVars as its input.
func ofRootVar(name, expression string) layout {
	return layout{name, func(n int) map[string]string {
		files := inFolders(n, sharedVars, "inputs = { v = "+expression+" }")
		files["entry.tpl"] = "${all[name].cidr}"
		files["table.tpl"] = strings.ReplaceAll(table(n), "team", "${team}")
		return files
	}}
}

// ofOutput is the layout in which each stack has an expression of a hub's output as its input.
func ofOutput(name, expression string) layout {
	return layout{name, func(n int) map[string]string {
		return withHub(n, execStack("s", forEach(n)+"inputs = { v = "+expression+" }"))
	}}
}

var layouts = []layout{
	{"nothing shared", func(n int) map[string]string { return inFolders(n, "", "inputs = { name = self.folder }") }},
	{"a root var from a file", func(n int) map[string]string {
		const root = "vars {\nall = yamldecode(file(\"table.yaml\"))\n}\n"
		return inFolders(n, root, "inputs = var.all[self.folder]")
	}},
	{"a root var, written out", func(n int) map[string]string {
		root := "vars {\nall = " + table(n) + "}\n"
		return inFolders(n, root, "inputs = { cidr = var.all[self.folder].cidr }")
	}},
	{"a var from a var", func(n int) map[string]string {
		const root = "vars {\nall = yamldecode(file(\"table.yaml\"))\ncidrs = { for k, v in var.all : k => v.cidr }\n}\n"
		return inFolders(n, root, "inputs = { cidr = lookup(var.cidrs, self.folder) }")
	}},
	{"a file decoded in each stack", func(n int) map[string]string {
		return inFolders(n, "", `inputs = yamldecode(file("../table.yaml"))[self.folder]`)
	}},
	{"for_each over a file", func(n int) map[string]string {
		stack := execStack("s", "for_each = yamldecode(file(\"table.yaml\"))\ninputs = each.value")
		return map[string]string{"corbel.hcl": header + stack, "table.yaml": table(n)}
	}},
	{"for_each over a file for each stack", func(n int) map[string]string {
		return withFileEach(n, map[string]string{
			"corbel.hcl": header + execStack("s", "for_each = "+decodeEach+"\ninputs = each.value"),
		})
	}},
	{"a root var from a file for each stack", func(n int) map[string]string {
		return withFileEach(n, inFolders(n, "vars {\nall = "+decodeEach+"\n}\n", "inputs = var.all[self.folder]"))
	}},
	{"for_each, written out", func(n int) map[string]string {
		return map[string]string{"corbel.hcl": header + execStack("s", "for_each = "+table(n)+"inputs = each.value")}
	}},
	{"an entry of a hub's output", func(n int) map[string]string {
		return withHub(n, execStack("s", forEach(n)+"inputs = stack.hub.subnets[each.key]"))
	}},
	{"a hub's output through a var", func(n int) map[string]string {
		vars := "vars {\nsubnets = stack.hub.subnets\n}\n"
		return withHub(n, vars+execStack("s", forEach(n)+"inputs = { cidr = var.subnets[each.key].cidr }"))
	}},
	{"a root var beside an unknown", func(n int) map[string]string {
		root := "vars {\nall = yamldecode(file(\"table.yaml\"))\n}\n" + execStack("first", "")
		return inFolders(n, root, "inputs = merge(var.all[self.folder], { first = stack.first })")
	}},
	{"a decoded file beside an unknown", func(n int) map[string]string {
		const inputs = `inputs = merge(jsondecode(file("../table.yaml"))[self.folder], { first = stack.first })`
		return inFolders(n, execStack("first", ""), inputs)
	}},
	ofRootVar("try() and can()", `can(var.all) ? try(var.all, {})[self.folder] : null`),
	ofRootVar("merge()", `merge(var.all, var.extra)[self.folder]`),
	ofRootVar("merge() with an entry of its own", `merge(var.all, { own = self.folder })[self.folder]`),
	ofRootVar("contains(keys())", `contains(keys(var.all), self.folder)`),
	ofRootVar("element(), index() and length()",
		`element(var.list, index(var.list[*].name, self.folder) + length(var.all))`),
	ofRootVar("one() of a loop's matches", `one([for entry in var.list : entry if entry.name == self.folder])`),
	ofRootVar("a loop in each stack", `{ for entry in var.list : entry.name => entry.cidr }[self.folder]`),
	ofRootVar("a conditional", `(var.on && var.all != null ? var.all : {})[self.folder]`),
	ofRootVar("a template that is given the var", `templatefile("../entry.tpl", { all = var.all, name = self.folder })`),
	ofRootVar("a template decoded in each stack",
		`jsondecode(templatefile("../table.tpl", { team = "t" }))[self.folder]`),
	ofOutput("a whole output, through contains(keys())",
		`contains(keys(stack.hub.subnets), each.key) ? stack.hub.subnets[each.key] : null`),
	ofOutput("a whole output, through try() and merge()",
		`lookup(merge(try(stack.hub.subnets, {}), { spare = null }), each.key, null)`),
	{"one instance of another stack", func(n int) map[string]string {
		stacks := execStack("a", forEach(n/2)) + execStack("b", forEach(n/2)+"inputs = { a = stack.a[each.key] }")
		return map[string]string{"corbel.hcl": header + stacks}
	}},
	{"one stack that reads all", func(n int) map[string]string {
		return map[string]string{"corbel.hcl": header + execStack("s", forEach(n)) + execStack("all", "inputs = stack.s")}
	}},
	{"a chain", func(n int) map[string]string {
		text := header + execStack("s0", "")
		for i := 1; i < n; i++ {
			text += execStack(fmt.Sprint("s", i), fmt.Sprintf("inputs = { before = stack.s%d }", i-1))
		}
		return map[string]string{"corbel.hcl": text}
	}},
}
