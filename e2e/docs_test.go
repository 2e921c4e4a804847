package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/corbel-iac/corbel/internal/testenv/manual"
)

// TestEveryBlockIsTried fails on a block that no test would notice going wrong.
// JSON and YAML must parse, and make must have the targets shown. Any other block
// but a diagram must be named in its page's script, which TestManual runs.
func TestEveryBlockIsTried(t *testing.T) {
	t.Parallel()
	makefile, err := os.ReadFile("../Makefile")
	if err != nil {
		t.Fatal(err)
	}
	indented := regexp.MustCompile(`\n\n(    |\t)\S.*`)
	for _, page := range manual.Pages(t, "..") {
		if code := indented.FindString(page.Prose); code != "" {
			t.Errorf("%s: put %q in a fenced block, where the tests find it", page.Path, strings.TrimSpace(code))
		}
		script := filepath.Join("testdata", "manual", scriptOf(page)+".txtar")
		text, _ := os.ReadFile(script) // a page with no script names no block
		for _, block := range page.Blocks {
			tried, err := checkBlock(block, string(makefile))
			if err != nil {
				t.Errorf("%s:%d: %v", page.Path, block.Line, err)
			} else if !tried && !regexp.MustCompile(`(?m)^(paste|type|shows|leave) `+block.Name+`\b`).Match(text) {
				t.Errorf("%s:%d: nothing tries this block; paste, type, shows or leave %s in e2e/%s", page.Path, block.Line, block.Name, script)
			}
		}
	}
}

// checkBlock checks what needs no project. tried is true if that is all of the block.
func checkBlock(block manual.Block, makefile string) (tried bool, err error) {
	switch block.Language {
	case "mermaid":
		return true, nil // a diagram has nothing to run
	case "json":
		return true, json.Unmarshal([]byte(block.Text), new(any))
	case "yaml":
		for documents := yaml.NewDecoder(strings.NewReader(block.Text)); err == nil; {
			err = documents.Decode(new(any))
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return true, err
	case "sh":
		calls := regexp.MustCompile(`(?m)^make (\S+)(.*)`).FindAllStringSubmatch(block.Text, -1)
		for _, call := range calls {
			if !strings.Contains(makefile, "\n"+call[1]+":") {
				return false, fmt.Errorf("make has no target %s", call[1])
			}
			for _, variable := range regexp.MustCompile(` ([A-Z]+)=`).FindAllStringSubmatch(call[2], -1) {
				if !strings.Contains(makefile, "$("+variable[1]+")") {
					return false, fmt.Errorf("the Makefile does not use %s", variable[1])
				}
			}
		}
		return len(calls) == strings.Count(block.Text, "\n"), nil
	}
	return false, nil
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	link, notInAnchor := regexp.MustCompile(`\]\(([^):#\s]*)(#[^)\s]+)?\)`), regexp.MustCompile(`[^\pL\pN_ #\n-]`)
	pages := manual.Pages(t, "..")
	for _, page := range pages {
		for _, m := range link.FindAllStringSubmatch(page.Prose, -1) {
			target := page.Path
			if m[1] != "" {
				target = path.Join(path.Dir(page.Path), m[1])
			}
			var headings string
			if i := slices.IndexFunc(pages, func(p manual.Page) bool { return p.Path == target }); i >= 0 {
				headings = strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(pages[i].Prose), ""), " ", "-")
			}
			if _, err := os.Stat(filepath.Join("..", target)); err != nil || m[2] != "" && !strings.Contains(headings, "#-"+m[2][1:]+"\n") {
				t.Errorf("%s links to %s%s, which is not there", page.Path, m[1], m[2])
			}
		}
	}
}
