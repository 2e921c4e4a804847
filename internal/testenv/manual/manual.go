// Package manual reads the project's Markdown pages, for the tests that hold them
// to the product. It runs nothing.
package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// Page is one Markdown file.
type Page struct {
	// Path is from the repository's root, with slashes.
	Path string
	// Prose is the text less its blocks. Every line keeps its number.
	Prose  string
	Blocks []Block
}

// Block is a fenced block.
type Block struct {
	// Name is its language and its place among the page's blocks of that language,
	// such as hcl2. With no language that is "text".
	Name, Language string
	// Line is that of its first line of text.
	Line int
	Text string
}

var fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

// Pages returns every page below the repository's root, but for those in hidden
// folders, test data and what make builds.
func Pages(t testing.TB, root string) (pages []Page) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != "." && (d.Name()[0] == '.' || d.Name() == "testdata" || path == "dist") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".md") {
			return err
		}
		text, err := os.ReadFile(filepath.Join(root, path))
		pages = append(pages, parse(path, string(text)))
		return err
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("%d pages were found below %s: %v", len(pages), root, err)
	}
	return pages
}

func parse(path, text string) Page {
	page := Page{Path: path, Prose: fence.ReplaceAllStringFunc(text, func(block string) string {
		return strings.Repeat("\n", strings.Count(block, "\n"))
	})}
	count := map[string]int{}
	for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
		language := text[at[2]:at[3]]
		if language == "" {
			language = "text"
		}
		count[language]++
		page.Blocks = append(page.Blocks, Block{
			Name:     language + strconv.Itoa(count[language]),
			Language: language,
			Line:     lineAt(text, at[4]),
			Text:     text[at[4]:at[5]],
		})
	}
	return page
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// Span is code within a line of prose.
type Span struct {
	Line int
	Text string
}

var span = regexp.MustCompile("``.+?``|`[^`]+`")

// Spans returns the page's, each as one line.
func (p Page) Spans() (spans []Span) {
	for _, at := range span.FindAllStringIndex(p.Prose, -1) {
		text := strings.Trim(p.Prose[at[0]:at[1]], "`")
		spans = append(spans, Span{lineAt(p.Prose, at[0]), strings.Join(strings.Fields(text), " ")})
	}
	return spans
}
