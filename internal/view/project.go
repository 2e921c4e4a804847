package view

import (
	"fmt"
	"strings"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/value"
)

type listed struct {
	Address     string   `json:"address"`
	Kind        string   `json:"kind"`
	DependsOn   []string `json:"depends_on"`
	Labels      []string `json:"labels,omitempty"`
	Description string   `json:"description,omitempty"`
}

func upstreamsOf(n *eval.Node) []string {
	names := make([]string, len(n.Edges))
	for i, e := range n.Edges {
		names[i] = e.Upstream.String()
	}
	return names
}

// List prints stacks with their kinds and what each depends on.
func (v *View) List(nodes []*eval.Node) {
	if v.JSON {
		all := make([]listed, len(nodes))
		for i, n := range nodes {
			all[i] = listed{n.Address.String(), n.Kind, upstreamsOf(n), n.Labels, n.Description}
		}
		v.Encode(all)
		return
	}
	rows := [][]string{{"STACK", "KIND", "DEPENDS ON"}}
	for _, n := range nodes {
		rows = append(rows, []string{n.Address.String(), n.Kind, strings.Join(upstreamsOf(n), ", ")})
	}
	v.print(v.table(rows))
}

// link is an edge between two of the stacks that are shown, by their positions.
type link struct {
	from, to int
	outputs  string
}

func linksOf(nodes []*eval.Node) (links []link) {
	position := make(map[addr.Stack]int, len(nodes))
	for i, n := range nodes {
		position[n.Address] = i
	}
	for to, n := range nodes {
		for _, e := range n.Edges {
			if from, ok := position[e.Upstream]; ok {
				links = append(links, link{from, to, outputsRead(e)})
			}
		}
	}
	return links
}

func outputsRead(e eval.Edge) string {
	if e.Whole {
		return "all outputs"
	}
	return strings.Join(e.Outputs, ", ")
}

// Graph prints the stacks as a tree, or in the format dot or mermaid.
func (v *View) Graph(nodes []*eval.Node, format string) error {
	draw, ok := map[string]func([]*eval.Node) string{"tree": v.tree, "dot": dot, "mermaid": mermaid}[format]
	switch {
	case !ok:
		return fmt.Errorf("--format is %q, and must be tree, dot or mermaid", format)
	case v.JSON:
		v.List(nodes)
	default:
		v.print(draw(nodes))
	}
	return nil
}

// tree puts each stack under those that it depends on, in full the first time.
func (v *View) tree(nodes []*eval.Node) string {
	below, hasParent, seen := map[int][]link{}, map[int]bool{}, map[int]bool{}
	for _, l := range linksOf(nodes) {
		below[l.from] = append(below[l.from], l)
		hasParent[l.to] = true
	}
	var b strings.Builder
	var draw func(l link, branch, margin string)
	draw = func(l link, branch, margin string) {
		about := " (" + nodes[l.to].Kind + ")"
		if l.outputs != "" {
			about += " reads " + l.outputs
		}
		if seen[l.to] && len(below[l.to]) > 0 {
			about += " [continued above]"
		}
		b.WriteString(branch + nodes[l.to].Address.String() + v.paint(dim, about) + "\n")
		if seen[l.to] {
			return
		}
		seen[l.to] = true
		for i, child := range below[l.to] {
			if i == len(below[l.to])-1 {
				draw(child, margin+"└── ", margin+"    ")
			} else {
				draw(child, margin+"├── ", margin+"│   ")
			}
		}
	}
	for i := range nodes {
		if !hasParent[i] {
			draw(link{to: i}, "", "")
		}
	}
	return b.String()
}

func dot(nodes []*eval.Node) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	var b strings.Builder
	b.WriteString("digraph corbel {\n  rankdir = LR;\n  node [shape = box];\n")
	for _, n := range nodes {
		fmt.Fprintf(&b, "  \"%[1]s\" [label = \"%[1]s\\n%[2]s\"];\n", escape(n.Address.String()), n.Kind)
	}
	for _, l := range linksOf(nodes) {
		fmt.Fprintf(&b, "  \"%s\" -> \"%s\" [label = \"%s\"];\n",
			escape(nodes[l.from].Address.String()), escape(nodes[l.to].Address.String()), escape(l.outputs))
	}
	return b.String() + "}\n"
}

func mermaid(nodes []*eval.Node) string {
	escape := strings.NewReplacer(
		`#`, "#35;", `"`, "#quot;", "<", "#lt;", ">", "#gt;", "&", "#amp;", "`", "#96;", "\n", " ",
	).Replace
	var b strings.Builder
	b.WriteString("flowchart LR\n")
	for i, n := range nodes {
		fmt.Fprintf(&b, "  s%d[\"%s (%s)\"]\n", i, escape(n.Address.String()), n.Kind)
	}
	for _, l := range linksOf(nodes) {
		if l.outputs == "" {
			fmt.Fprintf(&b, "  s%d --> s%d\n", l.from, l.to)
		} else {
			fmt.Fprintf(&b, "  s%d -->|\"%s\"| s%d\n", l.from, escape(l.outputs), l.to)
		}
	}
	return b.String()
}

// Explain prints each final setting of a stack, and where it came from.
func (v *View) Explain(n *eval.Node, settings []eval.Explained) {
	type explained struct {
		Name       string   `json:"name"`
		Value      rawJSON  `json:"value"`
		Expression string   `json:"expression,omitempty"`
		SetAt      string   `json:"set_at"`
		Overrode   []string `json:"overrode"`
	}
	all := []explained{}
	var b strings.Builder
	fmt.Fprintf(&b, "%s (%s, id %q) at %s\n\n",
		v.paint(bold, n.Address.String()), n.Kind, n.ID, config.Place(n.Block.Range))
	for _, s := range settings {
		e := explained{
			Name:       s.Name,
			Value:      value.MaskedJSON(v.Secrets.Mark(s.Value)),
			Expression: v.Secrets.Scrub(s.Expression),
			SetAt:      "--var",
			Overrode:   []string{},
		}
		if s.At.Filename != "" {
			e.SetAt = config.Place(s.At)
		}
		for _, at := range s.Overrode {
			e.Overrode = append(e.Overrode, config.Place(at))
		}
		all = append(all, e)
		shown, origin := literal(e.Value), "set at "+e.SetAt
		if e.Expression != "" {
			shown = printable(e.Expression)
		}
		if len(e.Overrode) > 0 {
			origin += ", over " + strings.Join(e.Overrode, ", ")
		}
		fmt.Fprintf(&b, "%s = %s\n    %s\n", printable(e.Name), shown, v.paint(dim, origin))
	}
	v.Result(struct {
		Address  string      `json:"address"`
		Kind     string      `json:"kind"`
		ID       string      `json:"id"`
		Settings []explained `json:"settings"`
	}{n.Address.String(), n.Kind, n.ID, all}, "%s", strings.TrimSuffix(b.String(), "\n"))
}

// Tasks prints a stack's tasks.
func (v *View) Tasks(tasks []eval.Task) {
	type task struct {
		Name        string `json:"name"`
		Description string `json:"description"`
	}
	all, rows := []task{}, [][]string{{"TASK", "DESCRIPTION"}}
	for _, t := range tasks {
		all = append(all, task{t.Name, t.Description})
		rows = append(rows, []string{t.Name, printable(t.Description)})
	}
	v.Result(all, "%s", strings.TrimSuffix(v.table(rows), "\n"))
}
