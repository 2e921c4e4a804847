package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/engine"
)

func TestToolIsFoundBySettingThenVariableThenName(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"a/second", "a/other", "b/first", "own/tool"} {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	tool := engine.Tool{Names: []string{"first", "second"}, Setting: "binary", Variable: "TOOL"}
	for _, c := range []struct{ name, chosen, env, want string }{
		{"the first name wins over the order of PATH", "", "PATH=ROOT/a:ROOT/b", "ROOT/b/first"},
		{"a later name will do", "", "PATH=ROOT/a", "ROOT/a/second"},
		{"the variable wins over the names", "", "PATH=ROOT/a TOOL=other", "ROOT/a/other"},
		{"the setting wins over the variable", "second", "PATH=ROOT/a TOOL=other", "ROOT/a/second"},
		{"a path in the setting is from the root", "//own/tool", "PATH=ROOT/a", "ROOT/own/tool"},
		{"a missing choice has no fallback", "absent", "PATH=ROOT/a",
			"cannot start absent: no such program on PATH; install it, or give its path"},
		{"nothing is installed", "", "PATH=ROOT/own",
			"cannot find first or second on PATH; install it, or name it in binary, or set TOOL"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var env []string
			for entry := range strings.FieldsSeq(c.env) {
				env = append(env, strings.ReplaceAll(entry, "ROOT", root))
			}
			got, err := tool.Find(&engine.Stack{Root: root}, c.chosen, env)
			if err != nil {
				got = err.Error()
			}
			if want := strings.ReplaceAll(c.want, "ROOT", root); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
