package config_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/config"
)

func TestFindRoot(t *testing.T) {
	top := files{
		"corbel.hcl":           `project "outer" {}`,
		"plain/deep/file":      "",
		"stacks/corbel.hcl":    `stack "app" "x" {}`,
		"inner/corbel.hcl":     `project "inner" {}`,
		"inner/below/file":     "",
		"broken/corbel.hcl":    `project "broken" {`,
		"comment/corbel.hcl":   "/*\nproject \"no\" {}\n*/",
		"heredoc/corbel.hcl":   "vars {\n  text = <<EOT\nproject \"no\" {}\nEOT\n}",
		"var/corbel.hcl":       "vars {\n  project = {}\n}",
		"other/a.corbel.hcl":   `project "no" {}`,
		"windows/corbel.hcl":   "\xef\xbb\xbfproject \"windows\" {\r\n}\r\n",
		"with space/é/nothing": "",
	}.write(t)
	check(t, os.Symlink("inner/below", filepath.Join(top, "link")))
	for _, c := range []struct{ from, root, folder string }{
		{"", "", ""},
		{"plain/deep", "", "plain/deep"},
		{"stacks", "", "stacks"},
		{"inner", "inner", ""},
		{"inner/below", "inner", "below"},
		{"link", "inner", "below"},
		{"broken", "broken", ""},
		{"comment", "", "comment"},
		{"heredoc", "", "heredoc"},
		{"var", "", "var"},
		{"other", "", "other"},
		{"windows", "windows", ""},
		{"with space/é", "", "with space/é"},
	} {
		root, folder, err := config.FindRoot(filepath.Join(top, c.from))
		want := filepath.Join(top, c.root)
		if err != nil || root != want || folder != c.folder {
			t.Errorf("from %q: got %q, %q, %v; want %q, %q", c.from, root, folder, err, want, c.folder)
		}
	}
}

func TestFindRootOutsideAnyProject(t *testing.T) {
	dir := files{"corbel.hcl": `stack "app" "x" {}`}.write(t)
	_, _, err := config.FindRoot(dir)
	if !errors.Is(err, config.ErrNoProject) || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v, want ErrNoProject with the folder's name", err)
	}
}

func TestLoadReadsOnlyTheProjectsOwnFiles(t *testing.T) {
	const notRead = "this is not HCL"
	root := files{
		"corbel.hcl":                `project "shop" { recipients = ["age1a"] }`,
		"more.corbel.hcl":           "",
		"a/b/corbel.hcl":            "",
		"nested-not/corbel.hcl":     "",
		"nested/corbel.hcl":         `project "nested" {}`,
		"nested/below/corbel.hcl":   notRead,
		"a/blueprint.hcl":           notRead,
		"a/notcorbel.hcl":           notRead,
		"a/.#editor.corbel.hcl":     notRead,
		".hidden/corbel.hcl":        notRead,
		"node_modules/x/corbel.hcl": notRead,
	}.write(t)
	check(t, os.Symlink("a", filepath.Join(root, "link")))
	project, diags := config.Load(root, kinds)
	if len(diags) > 0 {
		t.Fatal(diags)
	}
	got := slices.Sorted(maps.Keys(project.Sources))
	want := []string{"a/b/corbel.hcl", "corbel.hcl", "more.corbel.hcl", "nested-not/corbel.hcl"}
	if !slices.Equal(got, want) {
		t.Errorf("the files read are %v, want %v", got, want)
	}
	if project.Name != "shop" || !slices.Equal(project.Recipients, []string{"age1a"}) {
		t.Errorf("the project is %q, with the recipients %v", project.Name, project.Recipients)
	}
}
