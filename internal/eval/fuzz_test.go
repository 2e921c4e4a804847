package eval

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/engine/exec"
)

// readsFiles keeps the fuzzer off this machine's files.
var readsFiles = regexp.MustCompile(`file|include|sops`)

// FuzzConfiguration loads, links and evaluates any text. No fault may be a panic,
// caught or not.
func FuzzConfiguration(f *testing.F) {
	faults, err := os.ReadFile("testdata/faults.hcl")
	if err != nil {
		f.Fatal(err)
	}
	for line := range strings.Lines(string(faults)) {
		f.Add(line)
	}
	f.Add(`vars { m = { a = 1, b = [for i in range(3) : "x${i}"] } }
defaults "exec" {
  match  = ["*"]
  inputs = { c = cidrsubnet("10.0.0.0/16", 8, 2), s = sensitive(var.m) }
}
stack "exec" "a" {
  for_each = var.m
  apply    = ["x", each.key, format("%5s", self.name)]
  hook "h" {
    on      = ["after_apply"]
    command = [self.outputs.x]
  }
}
stack "exec" "b" {
  apply      = [try(stack.a["a"].y, "z")]
  depends_on = [stack["/a"]]
  timeout    = "1m"
}
policy "p" {
  deny    = change.action == "delete"
  message = "no"
}
`)
	root, engines := f.TempDir(), map[string]engine.Engine{"exec": exec.Engine{}}
	f.Fuzz(func(t *testing.T, text string) {
		if readsFiles.MatchString(text) {
			return
		}
		cfg, diags := config.LoadText(root, "project \"p\" {}\n"+text, Kinds(engines))
		if cfg.Complete {
			p, more := Build(cfg, Options{Engines: engines})
			diags = append(diags, more...)
			for _, n := range p.Nodes {
				_, more := p.Evaluate(n, nil, Offline)
				diags = append(diags, more...)
			}
		}
		for _, d := range diags {
			if strings.Contains(d.Detail, "goroutine ") {
				t.Error(d)
			}
		}
	})
}
