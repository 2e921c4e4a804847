package config_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
)

// kinds has two made-up kinds. "app" has one block of each sort that merges in its own way.
var kinds = config.Kinds{
	"app": {Body: engine.Body{
		Attributes: []engine.Attribute{{Name: "size"}, {Name: "inputs"}},
		Blocks: []engine.Block{
			{Name: "step", Label: "NAME", Open: true},
			{Name: "backend", Label: "TYPE", Single: true, Open: true},
			{Name: "limits", Open: true},
		},
	}},
	"db": {Body: engine.Body{Attributes: []engine.Attribute{{Name: "size"}}}},
}

// files holds the text of each file of a project, by its path from the root.
type files map[string]string

// write puts the files in a new folder, and returns its real path.
func (f files) write(t *testing.T) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	for name, text := range f {
		path := filepath.Join(root, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return root
}

// load reads a project that must have no faults.
func (f files) load(t *testing.T) *config.Project {
	t.Helper()
	project, diags := config.Load(f.write(t), kinds)
	if len(diags) > 0 {
		t.Fatal(diags)
	}
	return project
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// printSetting prints every expression that evaluating a setting would evaluate, and no other.
// "A over B" is a merge that is left to evaluation.
func printSetting(p *config.Project, s *config.Setting) string {
	if s == nil {
		return "unset"
	}
	var text string
	if s.Fields != nil {
		text = "{" + strings.Join(printSettings(p, s.Fields), " ") + "}"
	} else {
		at := s.Expr.Range()
		text = string(at.SliceBytes(p.Sources[at.Filename]))
	}
	if s.Under != nil {
		text += " over " + printSetting(p, s.Under)
	}
	return text
}

func printSettings(p *config.Project, settings map[string]*config.Setting) []string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		parts = append(parts, name+"="+printSetting(p, settings[name]))
	}
	return parts
}

// printBody prints the attributes by name, and then the blocks in their order.
func printBody(p *config.Project, body *config.Body) string {
	parts := printSettings(p, body.Attributes)
	for _, block := range body.Blocks {
		parts = append(parts, fmt.Sprintf("%s:%s(%s)", block.Type, block.Label, printBody(p, block.Body)))
	}
	return strings.Join(parts, " ")
}

// printFaults prints each fault as "FILE:LINE: TITLE", or as its title if it has no place.
func printFaults(diags hcl.Diagnostics) []string {
	var faults []string
	for _, d := range diags {
		if d.Subject == nil {
			faults = append(faults, d.Summary)
		} else {
			faults = append(faults, config.Place(*d.Subject)+": "+d.Summary)
		}
	}
	return faults
}
