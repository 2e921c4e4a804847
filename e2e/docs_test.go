package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/testenv"
)

// TestGettingStarted runs the page's commands, and looks for each line that it shows.
func TestGettingStarted(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	page, err := os.ReadFile("../docs/getting-started.md")
	if err != nil {
		t.Fatal(err)
	}
	p, commands := newExample(t, "quickstart"), 0
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		var out string
		for line := range strings.Lines(block[1]) {
			if args, ok := strings.CutPrefix(line, "$ corbel "); ok {
				out, _ = p.run(0, strings.Fields(args)...)
				commands++
			} else if line != "...\n" && !strings.Contains(out, line) {
				t.Errorf("the page shows %q, but corbel prints:\n%s", line, out)
			}
		}
	}
	if commands == 0 {
		t.Error("the page has no commands")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	link, notInAnchor := regexp.MustCompile(`\]\(([^):#\s]*)(#[^)\s]+)?\)`), regexp.MustCompile(`[^\pL\pN_ #\n-]`)
	err := filepath.WalkDir("..", func(path string, d fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".md") || strings.Contains(path, ".corbel") {
			return err
		}
		text, err := os.ReadFile(path)
		prose := regexp.MustCompile("(?s)```.*?```").ReplaceAllString(string(text), "")
		for _, m := range link.FindAllStringSubmatch(prose, -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			page, _ := os.ReadFile(target)
			headings := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(string(page)), ""), " ", "-")
			if _, err := os.Stat(target); err != nil || m[2] != "" && !strings.Contains(headings, "#-"+m[2][1:]+"\n") {
				t.Errorf("%s links to %s%s, which is not there", path, m[1], m[2])
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
