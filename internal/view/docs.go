package view

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
)

// StackPage is what there is to say of one stack.
type StackPage struct {
	Node       *eval.Node
	Dependants []addr.Stack
	engine.Description
	Tasks []eval.Task
}

// IndexPage is the name of the page that lists the stacks.
const IndexPage = "README.md"

// PagePath is where a stack's page goes, beside the index.
func PagePath(a addr.Stack) string {
	if a.Folder == "" && a.Key == "" && strings.EqualFold(a.Name+".md", IndexPage) {
		return a.Name + ".stack.md"
	}
	return a.String() + ".md"
}

func pageLink(from string, a addr.Stack) string {
	target := url.URL{Path: strings.Repeat("../", strings.Count(from, "/")) + PagePath(a)}
	return "[" + code(a.String()) + "](" + strings.NewReplacer("(", "%28", ")", "%29").Replace(target.String()) + ")"
}

// Index returns the page that lists a project's stacks, with their graph.
func Index(project string, pages []StackPage) []byte {
	var b strings.Builder
	nodes := make([]*eval.Node, len(pages))
	fmt.Fprintf(&b, "# %s\n\n| stack | kind | description |\n|---|---|---|\n", inline(project))
	for i, p := range pages {
		nodes[i] = p.Node
		fmt.Fprintf(&b, "| %s | %s | %s |\n", pageLink(IndexPage, p.Node.Address), p.Node.Kind, inline(p.Node.Description))
	}
	return []byte(b.String() + "\n" + fenced("mermaid", mermaid(nodes)))
}

// Page returns one stack's page.
func Page(p StackPage) []byte {
	var b strings.Builder
	n, self := p.Node, PagePath(p.Node.Address)
	fmt.Fprintf(&b, "# %s\n\n", inline(n.Address.String()))
	for _, text := range []string{n.Description, p.Summary} {
		if text != "" {
			b.WriteString(inline(text) + "\n\n")
		}
	}
	fmt.Fprintf(&b, "Kind: %s. Configured in %s.\n", n.Kind, code(path.Clean(n.Block.Range.Filename)))
	section := func(title, header string, rows []string) {
		if len(rows) > 0 {
			fmt.Fprintf(&b, "\n## %s\n\n| %s |\n|%s\n| %s |\n", title, header, strings.Repeat("---|", strings.Count(header, "|")+1), strings.Join(rows, " |\n| "))
		}
	}
	section("Depends on", "stack | outputs read", mapped(n.Edges, func(e eval.Edge) string { return pageLink(self, e.Upstream) + " | " + inline(flowing(e)) }))
	section("Needed by", "stack", mapped(p.Dependants, func(a addr.Stack) string { return pageLink(self, a) }))
	section("Inputs", "name | type | default | description", mapped(p.Inputs, func(f engine.Field) string {
		fallback := code(f.Default)
		if f.Required {
			fallback = "required"
		} else if f.Sensitive && f.Default != "" {
			fallback = "(sensitive)"
		}
		return strings.Join([]string{code(f.Name), code(f.Type), fallback, inline(f.Description)}, " | ")
	}))
	section("Outputs", "name | description", mapped(p.Outputs, func(f engine.Field) string {
		if f.Sensitive {
			f.Description = strings.TrimSpace(f.Description + " (sensitive)")
		}
		return code(f.Name) + " | " + inline(f.Description)
	}))
	section("Tasks", "name | description", mapped(p.Tasks, func(t eval.Task) string { return code(t.Name) + " | " + inline(t.Description) }))
	return []byte(b.String())
}

func mapped[T any](items []T, f func(T) string) []string {
	out := make([]string, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// Reference returns the page that lists the settings of a body, from its schema.
func Reference(title, intro string, body engine.Body) []byte {
	var b strings.Builder
	fmt.Fprintf(&b, "<!-- Generated from the schema by `make docs`. -->\n# %s\n\n%s\n", title, intro)
	referenceBody(&b, body, "")
	return []byte(b.String())
}

func referenceBody(b *strings.Builder, body engine.Body, within string) {
	if len(body.Attributes) > 0 {
		b.WriteString("\n| attribute | type | |\n|---|---|---|\n")
	}
	for _, a := range body.Attributes {
		doc := a.Doc
		for _, trait := range []struct {
			has  bool
			text string
		}{
			{len(a.OneOf) > 0, "One of " + strings.Join(mapped(a.OneOf, code), ", ") + "."},
			{a.Required, "**Required.**"},
			{a.Static, "May not read outputs."},
			{a.Credential && !strings.Contains(a.Doc, "in no digest"), "A credential: sensitive, and in no digest."},
		} {
			if trait.has {
				doc += " " + trait.text
			}
		}
		fmt.Fprintf(b, "| `%s` | %s | %s |\n", a.Name, typeWords(a), strings.NewReplacer("|", "\\|", "\n", " ").Replace(doc))
	}
	for _, block := range body.Blocks {
		name := block.Name
		if block.Label != "" {
			name += ` "` + block.Label + `"`
		}
		fmt.Fprintf(b, "\n## `%s`%s\n\n%s\n", name, within, block.Doc)
		referenceBody(b, block.Body, " in `"+block.Name+"`")
	}
}

func typeWords(a engine.Attribute) string {
	words := strings.TrimPrefix(strings.TrimPrefix(eval.TypeName(a.Type), "an "), "a ")
	switch {
	case a.Type == cty.DynamicPseudoType:
		return "any"
	case a.Role == engine.Duration:
		return "duration"
	case slices.Contains([]engine.Role{engine.SourcePath, engine.OtherPath}, a.Role):
		return strings.Replace(words, "string", "path", 1)
	}
	return words
}

// Documents prints files one after another or, under --json, as an object of
// their names and texts.
func (v *View) Documents(files []engine.Document) {
	texts := map[string]string{}
	for _, f := range files {
		texts[f.Name] = string(f.Content)
	}
	v.Result(texts, "%s", strings.TrimSuffix(strings.Join(mapped(files, func(f engine.Document) string { return string(f.Content) }), "\n"), "\n"))
}
