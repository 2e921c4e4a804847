package config_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/source"
)

var faultMark = regexp.MustCompile(`# fault: (.*)`)

// marked returns the faults that the files mark with "# fault: TITLE", as printFaults prints them.
func (f files) marked() []string {
	var faults []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		for i, line := range strings.Split(f[name], "\n") {
			if mark := faultMark.FindStringSubmatch(line); mark != nil {
				faults = append(faults, name+":"+strconv.Itoa(i+1)+": "+mark[1])
			}
		}
	}
	return faults
}

func TestFaultsHaveTheirFileAndLine(t *testing.T) {
	for _, c := range []struct {
		name  string
		files files
		// says is part of the first fault's detail.
		says string
		// incomplete is true if the fault keeps a file or a stack from being read.
		incomplete bool
	}{
		{name: "syntax", incomplete: true, files: files{"d/corbel.hcl": `vars {
			a = 1 2 # fault: Missing newline after argument
		}`}},
		{name: "an unknown block", says: `"stack"?`, incomplete: true, files: files{
			"corbel.hcl": `stak "app" "x" {} # fault: Unknown block`,
		}},
		{name: "an unknown kind", says: `"app"?`, incomplete: true, files: files{
			"corbel.hcl": `stack "ap" "x" {} # fault: Unknown kind of stack`,
		}},
		{name: "too few labels", says: `stack "KIND" "NAME" {`, incomplete: true, files: files{
			"corbel.hcl": `stack {} # fault: Wrong number of labels`,
		}},
		{name: "faults in a stack come together", says: `"inputs"?`, files: files{"corbel.hcl": `stack "app" "x" {
			input = {}       # fault: Unknown attribute
			limits = {}      # fault: Attribute where a block belongs
			inputs {}        # fault: Block where an attribute belongs
			stepp "a" {}     # fault: Unknown block
			step {}          # fault: Wrong number of labels
			step "a" {}
			step "a" {}      # fault: Duplicate block
			backend "s3" {}
			backend "pg" {}  # fault: Duplicate block
			size = {
				a = 1
				"a" = 2      # fault: Duplicate key
			}
		}`}},
		{name: "faults at the top of a file come together", files: files{"corbel.hcl": `
			region = "eu"                   # fault: Unknown attribute
			include = [var.file]            # fault: Wrong type of value
			project "p" {}
			project "q" {}                  # fault: Duplicate project
			stack "app" "a/b" {}            # fault: Invalid name
			policy "p" { message = "no" }   # fault: Missing setting
			defaults "app" { match = ["["] } # fault: Invalid glob`,
		}},
		{name: "duplicates in a file", says: "corbel.hcl:1", files: files{"corbel.hcl": `vars { v = 1 }
			vars { v = 2 }              # fault: Duplicate var
			stack "app" "x" {}
			stack "db" "x" {}           # fault: Duplicate stack
			policy "p" { deny = true }
			policy "p" { deny = true }  # fault: Duplicate policy`,
		}},
		{name: "duplicates in a folder", says: "a.corbel.hcl:1", files: files{
			"a.corbel.hcl": "vars { v = 1 }\nstack \"app\" \"x\" {}\npolicy \"p\" { deny = true }",
			"b.corbel.hcl": `vars { v = 2 } # fault: Duplicate var
				stack "app" "x" {}          # fault: Duplicate stack
				policy "p" { deny = true }  # fault: Duplicate policy`,
		}},
		{name: "an included stack of another kind", says: "lib.hcl:1", files: files{
			"lib.hcl":    `stack "db" "x" {}`,
			"corbel.hcl": "include = [\"lib.hcl\"]\nstack \"app\" \"x\" {} # fault: Duplicate stack",
		}},
		{name: "a missing include", says: "d/lib.hcl", incomplete: true, files: files{
			"d/corbel.hcl": `include = ["lib.hcl"] # fault: Included file not found`,
		}},
		{name: "an include cycle", says: "corbel.hcl includes a.hcl includes b.hcl includes a.hcl", files: files{
			"corbel.hcl": `include = ["a.hcl"]`,
			"a.hcl":      `include = ["b.hcl"]`,
			"b.hcl":      `include = ["a.hcl"] # fault: Include cycle`,
		}},
		{name: "a fault that two folders include is reported once", incomplete: true, files: files{
			"a/corbel.hcl": `include = ["//lib.hcl"]`,
			"b/corbel.hcl": `include = ["//lib.hcl"]`,
			"lib.hcl":      `include = ["gone.hcl"] # fault: Included file not found`,
		}},
		{name: "a project block outside corbel.hcl", files: files{
			"a.corbel.hcl": `project "p" {} # fault: Misplaced project block`,
		}},
		{name: "a colon in a folder's name", says: `"a:b"`, files: files{
			"a:b/corbel.hcl": `stack "app" "x" {} # fault: Invalid folder name`,
		}},
		{name: "deep nesting", incomplete: true, files: files{
			"corbel.hcl": "\nvars { v = " + strings.Repeat("[", 300) + " # fault: Nested too deeply",
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			project, diags := config.Load(c.files.write(t), kinds)
			if got, want := printFaults(diags), c.files.marked(); !slices.Equal(got, want) {
				t.Fatalf("got  %q\nwant %q", got, want)
			}
			if !strings.Contains(diags[0].Detail, c.says) {
				t.Errorf("the detail %q lacks %q", diags[0].Detail, c.says)
			}
			if project.Complete == c.incomplete {
				t.Errorf("Complete is %v", project.Complete)
			}
		})
	}
}

func TestAFenceRefusesIncludesFromOutside(t *testing.T) {
	repository := files{
		"outside.hcl":         `stack "app" "outside" {}`,
		"repo/inside.hcl":     `stack "app" "inside" {}`,
		"repo/p/a.corbel.hcl": `include = ["../inside.hcl"]`,
		"repo/p/b.corbel.hcl": `include = ["../../outside.hcl"]`,
		"repo/p/c.corbel.hcl": `include = ["link.hcl"]`,
	}.write(t) + "/repo"
	root := filepath.Join(repository, "p")
	check(t, os.Symlink("../../outside.hcl", filepath.Join(root, "link.hcl")))
	project, diags := config.LoadWithin(source.Fence(repository), root, kinds)
	want := []string{"b.corbel.hcl:1: Path not allowed", "c.corbel.hcl:1: Path not allowed"}
	if got := printFaults(diags); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if len(project.Stacks) != 1 || project.Stacks[0].Address.Name != "inside" {
		t.Errorf("want only the stack from inside the fence, got %d stacks", len(project.Stacks))
	}
}
