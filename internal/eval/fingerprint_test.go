package eval_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/corbel-iac/corbel/internal/config"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/engine/exec"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/source"
)

func TestUnsettledReadsNoFileOutsideTheFence(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	root := filepath.Join(dir, "repository")
	if err := errors.Join(err, os.Mkdir(root, 0o755)); err != nil {
		t.Fatal(err)
	}
	engines := map[string]engine.Engine{"exec": exec.Engine{}}
	cfg, diags := config.LoadText(root, `project "p" {}
stack "exec" "a" {
  apply  = ["true"]
  inputs = { inside = sops("inside"), outside = sops("../outside") }
}`, eval.Kinds(engines))
	cfg.Fence = source.Fence(root)
	p, more := eval.Build(cfg, eval.Options{Engines: engines})
	diags = append(diags, more...)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	sum := func() string {
		result, _ := p.Evaluate(p.Nodes[0], nil, eval.Offline)
		return p.Unsettled(p.Nodes[0], result)
	}
	for name, counts := range map[string]bool{"inside": true, "../outside": false} {
		before := sum()
		if err := os.WriteFile(filepath.Join(root, name), []byte("text"), 0o600); err != nil {
			t.Fatal(err)
		} else if (sum() != before) != counts {
			t.Errorf("that %s counts is %v, want %v", name, !counts, counts)
		}
	}
}
