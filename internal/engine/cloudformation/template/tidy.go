package template

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// editor changes a template's structure, and its lines to match, so that all
// else stays as it was written.
type editor struct {
	*Template
	lines []string
	// starts has the first line of each top-level entry, in order.
	starts  []int
	changed bool
}

// tidy drops what a rendered template does not need, and declares the piped
// parameters. It returns the new text.
func (t *Template) tidy(piped bool) (string, error) {
	e := &editor{Template: t, lines: strings.SplitAfter(t.text+"\n", "\n"), starts: keyLines(t.root)}
	if !strings.Contains(t.text, "CloudBender::") && !strings.Contains(t.text, "Iterate:") {
		e.dropMacro()
	}
	if piped {
		e.declarePipes()
	}
	for _, section := range []string{"Parameters", "Outputs", "Conditions"} {
		n := get(t.root, section)
		if n != nil && (isNull(n) || n.Kind != yaml.ScalarNode && len(n.Content) == 0) {
			e.remove(t.root, section)
		}
	}
	if !e.changed {
		return t.text, nil
	}
	// In flow style entries share lines, so editing lines gives something else.
	text := strings.TrimSuffix(strings.Join(e.lines, ""), "\n")
	if again, err := parseYAML(text); err == nil && !t.isJSON && same(again, t.root) {
		return text, nil
	}
	return encode(t.root, t.isJSON)
}

func keyLines(n *node) (lines []int) {
	for i := 0; i < len(n.Content); i += 2 {
		lines = append(lines, n.Content[i].Line)
	}
	return lines
}

func keyIndex(n *node, key string) int {
	for i := 0; i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// remove takes an entry out of the root, or out of one of its sections.
func (e *editor) remove(from *node, key string) {
	i := keyIndex(from, key)
	first := from.Content[i].Line
	end := len(e.lines)
	for _, line := range slices.Concat(e.starts, keyLines(from)) {
		if line > first {
			end = min(end, line-1)
		}
	}
	// Comments just above the next entry are that entry's.
	for end > first && strings.HasPrefix(strings.TrimSpace(e.lines[end-1]), "#") {
		end--
	}
	clear(e.lines[first-1 : end])
	from.Content = slices.Delete(from.Content, i, i+2)
	e.changed = true
}

func (e *editor) dropMacro() {
	if transform := get(e.root, "Transform"); e.UsesMacro() && len(transform.Content) <= 1 {
		e.remove(e.root, "Transform")
	} else if e.UsesMacro() {
		transform.Content = slices.DeleteFunc(transform.Content, func(n *node) bool { return n.Value == Macro })
		e.changed = true
	}
	if get(e.root, "Parameters", Conglomerate) != nil && !slices.Contains(references(e.root), Conglomerate) {
		e.remove(get(e.root, "Parameters"), Conglomerate)
		e.DroppedConglomerate = true
	}
}

func (e *editor) declarePipes() {
	var added []*node
	for _, p := range e.Pipes() {
		if get(e.root, "Parameters", p.Parameter) == nil {
			added = append(added, scalar(p.Parameter), mapping(scalar("Type"), scalar("String"),
				scalar("Description"), scalar("The output "+p.Output+" of "+p.Stack)))
		}
	}
	if added == nil {
		return
	}
	e.changed = true
	i, indent := keyIndex(e.root, "Parameters"), 2
	if i < 0 {
		i = max(keyIndex(e.root, "Resources"), 0)
		line := e.root.Content[i].Line
		e.root.Content = slices.Insert(e.root.Content, i, scalar("Parameters"), mapping(added...))
		e.lines[line-1] = "Parameters:\n" + indented(added, indent) + e.lines[line-1]
		return
	}
	section := e.root.Content[i+1]
	if section.Kind == yaml.MappingNode && len(section.Content) > 0 {
		indent = cmp.Or(section.Content[0].Column-1, indent)
		added = append(added, section.Content...)
		e.lines[e.root.Content[i].Line-1] += indented(added[:len(added)-len(section.Content)], indent)
	} else {
		e.lines[e.root.Content[i].Line-1] += indented(added, indent)
	}
	*section = *mapping(added...)
}

func indented(content []*node, by int) string {
	text, _ := encode(mapping(content...), false) // plain strings always encode
	var b strings.Builder
	for line := range strings.Lines(text) {
		b.WriteString(strings.Repeat(" ", max(by, 0)) + line)
	}
	return b.String()
}
