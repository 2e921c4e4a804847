package e2e

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/testenv/clitest"
)

// TestScripts runs the scripts that need no tool but sh and git.
func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "core")
}

func TestSopsScripts(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "sops")
	runScripts(t, "sops")
}

// runScripts runs testdata/DIR/*.txtar with more environment, as NAME=VALUE.
// Besides testscript's own commands, a script has:
//
//	corbel ARG...            run corbel, which must exit 0
//	exits N ARG...           run corbel, which must exit with N
//	statuses ADDR=STATUS...  check the summary that the last --json run printed
//	edit FILE OLD NEW        replace text that must be there
//	nosecret TEXT PATH...    check that no file but a tool's state holds TEXT
func runScripts(t *testing.T, dir string, env ...string) { runScriptsWith(t, dir, nil, env...) }

// scriptCommand is one that takes no !.
type scriptCommand func(ts *testscript.TestScript, args []string)

func runScriptsWith(t *testing.T, dir string, more map[string]scriptCommand, env ...string) {
	commands := map[string]scriptCommand{
		"corbel": func(ts *testscript.TestScript, args []string) { exits(ts, append([]string{"0"}, args...)) },
		"exits":  exits,
		"statuses": func(ts *testscript.TestScript, args []string) {
			summary, err := clitest.ParseSummary(ts.ReadFile("stdout"))
			ts.Check(err)
			ts.Check(clitest.CheckStatuses(summary, args))
		},
		"edit": func(ts *testscript.TestScript, args []string) {
			text := ts.ReadFile(args[0])
			if !strings.Contains(text, args[1]) {
				ts.Fatalf("%s does not hold %q", args[0], args[1])
			}
			ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, args[1], strings.ReplaceAll(args[2], `\n`, "\n"))), 0o644))
		},
		"nosecret": func(ts *testscript.TestScript, args []string) {
			for _, path := range args[1:] {
				found, err := findSecret(ts.MkAbs(path), args[0])
				ts.Check(err)
				if len(found) > 0 {
					ts.Fatalf("the secret is in %v", found)
				}
			}
		},
	}
	maps.Copy(commands, more)
	params := testscript.Params{
		Dir:  filepath.Join("testdata", dir),
		Cmds: map[string]func(*testscript.TestScript, bool, []string){},
		Setup: func(e *testscript.Env) error {
			e.Vars = append(append(e.Vars, testenv.Loopback(t)...), env...)
			e.Values[testKey{}] = e.T()
			archive, err := txtar.ParseFile(filepath.Join("testdata", dir, strings.TrimPrefix(filepath.Base(e.WorkDir), "script-")+".txtar"))
			if err != nil {
				return err
			}
			for _, f := range archive.Files {
				if strings.HasPrefix(string(f.Data), "#!") {
					err = errors.Join(err, os.Chmod(filepath.Join(e.WorkDir, f.Name), 0o755))
				}
			}
			return err
		},
	}
	for name, command := range commands {
		params.Cmds[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			if negated {
				ts.Fatalf("this command takes no !")
			}
			command(ts, args)
		}
	}
	testscript.Run(t, params)
}

type testKey struct{}

// testOf returns the script's own subtest.
func testOf(ts *testscript.TestScript) testing.TB { return ts.Value(testKey{}).(testing.TB) }

func exits(ts *testscript.TestScript, args []string) {
	got := 0
	if err := ts.Exec(corbel, args[1:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("corbel exited with %d, want %s", got, args[0])
	}
}
