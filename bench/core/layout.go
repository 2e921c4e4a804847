package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/corbel-iac/corbel/internal/testenv"
)

const (
	layers = 5
	module = `variable "a" {}
variable "b" {}

resource "terraform_data" "r" {
  input = [var.a, var.b]
}

output "id" {
  value = terraform_data.r.id
}
`
)

// layout is the same stacks written three times: each is a folder with a module
// of one resource, and reads two stacks of the layer before.
type layout struct {
	corbel, terragrunt string
	bare               []string
	// leaf is the folder of the last stack, from each root.
	leaf string
}

func newLayout(dir string, n int) (l layout, err error) {
	l = layout{corbel: filepath.Join(dir, "corbel"), terragrunt: filepath.Join(dir, "terragrunt")}
	write := func(text string, path ...string) {
		err = errors.Join(err, testenv.WriteFile(filepath.Join(path...), text))
	}
	write("project \"bench\" {}\n", l.corbel, "corbel.hcl")
	width := n / layers
	name := func(layer, i int) string { return fmt.Sprintf("l%d-s%d", layer, i%width) }
	for layer := range layers {
		for i := range width {
			l.leaf = name(layer, i)
			inputs, terragrunt := `a = "x", b = "y"`, "inputs = { a = \"x\", b = \"y\" }\n"
			if layer > 0 {
				a, b := name(layer-1, i), name(layer-1, i+1)
				inputs = fmt.Sprintf(`a = stack["../%s/main"].id, b = stack["../%s/main"].id`, a, b)
				terragrunt = fmt.Sprintf("dependency \"a\" {\n  config_path = \"../%s\"\n}\ndependency \"b\" {\n  config_path = \"../%s\"\n}\n", a, b) +
					"inputs = { a = dependency.a.outputs.id, b = dependency.b.outputs.id }\n"
			}
			stack := "stack \"terraform\" \"main\" {\n  source = \".\"\n  inputs = { " + inputs + " }\n}\n"
			write(stack, l.corbel, l.leaf, "corbel.hcl")
			write(module, l.corbel, l.leaf, "main.tf")
			if n > 1000 {
				continue // only corbel is measured at this size
			}
			write(terragrunt, l.terragrunt, l.leaf, "terragrunt.hcl")
			write(module, l.terragrunt, l.leaf, "main.tf")
			write(module, dir, "bare", l.leaf, "main.tf")
			write("a = \"x\"\nb = \"y\"\n", dir, "bare", l.leaf, "terraform.tfvars")
			l.bare = append(l.bare, filepath.Join(dir, "bare", l.leaf))
		}
	}
	return l, err
}

func (l layout) editLeaf() error {
	path := filepath.Join(l.corbel, l.leaf, "corbel.hcl")
	text, err := os.ReadFile(path)
	edited := bytes.Replace(text, []byte(".id }"), []byte(".id == \"edited\" }"), 1)
	return errors.Join(err, os.WriteFile(path, edited, 0o644))
}
