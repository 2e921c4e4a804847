package interp_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"go.starlark.net/starlark"

	"github.com/corbel-iac/corbel/internal/lang/interp"
)

var (
	library = interp.NewLibrary("crossplane.pythonic", starlark.StringDict{"Base": interp.NewClass("Base")})
	modules = fstest.MapFS{
		"shop/__init__.py": {Data: []byte("from .names import label\n")},
		"shop/names.py":    {Data: []byte("\ufeffseen = []\r\ndef label(x):\r\n\tseen.append(x)\r\n\treturn f'é{x}{len(seen)}'")},
		"bare/broken.py":   {Data: []byte("def f():\n    return 1 / 0\n")},
		"ping.py":          {Data: []byte("from pong import b\na = 1\n")},
		"pong.py":          {Data: []byte("from ping import a\nb = 1\n")},
	}
)

// evaluate runs a script and returns repr(result).
func evaluate(ctx context.Context, script string, limits interp.Limits) (result string, err error) {
	m := &interp.Machine{Library: library, Limits: limits, Path: []fs.FS{modules}}
	err = m.Run(ctx, func() {
		if v := m.Exec("script", script)["result"]; v != nil {
			result = m.Repr(v)
		}
	})
	return result, err
}

func programs(t testing.TB) []string {
	text, err := os.ReadFile("testdata/programs.py")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(string(text), "# ---\n")
}

func TestFaultsNameTheLineAndARemedy(t *testing.T) {
	for script, want := range map[string]string{
		"x = 1\ntry:\n  x\nexcept: pass":          "script, line 2: 'try' is not supported; test first",
		"class A:\n  async def f(self): pass":     "script, line 2: 'async' is not supported",
		"def f():\n  yield 1":                     "line 2: 'yield' is not supported",
		"if (x := 1): pass":                       "line 1: ':=' is not supported",
		"x = 1\nmatch x:\n  case 1: pass":         "line 2: 'match' is not supported",
		"\n\nimport os":                           "line 3: ModuleNotFoundError: No module named 'os'; a script can import only",
		"import json":                             "use Json(text)",
		"open('x')":                               "line 1: open() is not available",
		"x = '''\n\n'''\ny = f'{\nnope}'":         "line 5: NameError: name 'nope' is not defined",
		"x = (1,\n2":                              "line 1: SyntaxError: '(' is never closed",
		"if 1:\n    x = 1\n  y = 2":               "line 3: SyntaxError: this line's indentation",
		"x = f'{1:{2}'":                           "line 1: SyntaxError: a field of this f-string has no '}'",
		"x = 0777":                                "write octal as 0o777",
		"1 = 2":                                   "cannot be assigned to",
		"x = [1,\n  2 + 'a']":                     "line 2: TypeError: unsupported operand type(s) for +: 'int' and 'str'",
		"assert 1 > 2, f'{1} is small'":           "line 1: AssertionError: 1 is small",
		"class E(Exception): pass\nraise E('no')": "line 2: E: no",
		"from bare import broken\n\nbroken.f()":   "bare/broken.py, line 2: ZeroDivisionError: division by zero (called from script, line 3)",
		"import ping":                             "pong.py, line 1: ImportError: cannot import 'a' from 'ping', which is still being imported",
		"from crossplane.pythonic import Nope":    "cannot import name 'Nope'",
		"Base.shared = 1":                         "cannot be changed",
		"x = " + strings.Repeat("(", 5000):        "nested too deeply",
		"x = 1" + strings.Repeat("+1", 5000):      "chained too deeply",
	} {
		if _, err := evaluate(t.Context(), script, interp.Limits{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q\n got %v\nwant %s", script, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	const steps, memory, depth, bits = "limit of 3000000 steps", "memory limit of 4 MiB", "RecursionError", "OverflowError"
	for script, want := range map[string]string{
		"while True: pass":    steps,
		"-1 in range(10**15)": steps,
		"a = b = 1\nfor _ in range(99): a, b = [a, a], [b, b]\na == b": steps,
		"'x' * 10**12":                                              memory,
		"[0] * 10**30":                                              memory,
		"s = 'x'\nwhile True: s += s":                               memory,
		"s = 'x'\nwhile True: s = f'{s}{s}'":                        memory,
		"s = [1]\nwhile True: s.extend(s)":                          memory,
		"list(range(10**12))":                                       memory,
		"max(*range(10**12))":                                       memory,
		"[{} for _ in range(10**9)]":                                memory,
		"d = {}\nfor i in range(10**9): d[i] = i":                   memory,
		"f'{1:999999999}'":                                          memory,
		"'%.999999999f' % 1":                                        memory,
		"'a'.ljust(10**12)":                                         memory,
		"s = 'x' * 9999\ns.replace('x', s)":                         memory,
		"s = 'x' * 9999\ns.join(s)":                                 memory,
		"t = 1\nfor _ in range(99): t = (t, t)\n{t: 1}":             memory,
		"t = 1\nfor _ in range(99): t = (t, t)\nstr(t)":             memory,
		"def f(): f()\nf()":                                         depth,
		"class A:\n  def __str__(self): return str(self)\nstr(A())": depth,
		"a = []\na.append(a)\nstr(a)":                               depth,
		"9 ** 9 ** 9":                                               bits,
		"1 << 10**9":                                                bits,
		"n = 3\nwhile True: n *= n":                                 bits,
	} {
		if _, err := evaluate(t.Context(), script, interp.Limits{Steps: 3_000_000, Memory: 4 << 20, Time: time.Hour}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q\n got %v\nwant %s", script, err, want)
		}
	}
}

func TestTimeAndCancellationStopALoop(t *testing.T) {
	if _, err := evaluate(t.Context(), "\nwhile True: pass", interp.Limits{Steps: 1 << 62, Time: time.Millisecond}); !strings.Contains(fmt.Sprint(err), "time limit of 1ms") {
		t.Error(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := evaluate(ctx, "-1 in range(10**15)", interp.Limits{Steps: 1 << 62, Time: time.Hour}); !strings.Contains(fmt.Sprint(err), "was stopped") {
		t.Error(err)
	}
}

func TestRunsShareNoModuleState(t *testing.T) {
	for range 2 {
		got, err := evaluate(t.Context(), "import shop.names\nfrom shop import label as l\nimport crossplane.pythonic\nresult = l('a'), shop.names.label('b'), crossplane.pythonic.Base is Base", interp.Limits{})
		if want := "('éa1', 'éb2', True)"; got != want {
			t.Fatalf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestTheCacheKeepsWhatIsInUseAndIsBounded(t *testing.T) {
	l := interp.NewLibrary("host", nil)
	compile := func(source string) *starlark.Program {
		program, err := l.Compile("script", source)
		if err != nil {
			t.Fatal(err)
		}
		return program
	}
	busy, idle := compile("busy = 1"), compile("idle = 1")
	for i := range 1000 {
		compile(fmt.Sprint("x = ", i))
		if compile("busy = 1") != busy {
			t.Fatal("a script that is in use was compiled again")
		}
	}
	if compile("idle = 1") == idle {
		t.Error("a script that was not used for 1000 others is still cached")
	}
}

// FuzzScript requires that any text compiles and runs, or fails as a script should.
func FuzzScript(f *testing.F) {
	for _, script := range programs(f) {
		f.Add(strings.ReplaceAll(script, "20000", "2"))
	}
	for _, forms := range grammar {
		for _, form := range forms {
			f.Add("n, f, s = 1, 2.5, 'é'\nresult = " + strings.NewReplacer("«I»", "n", "«N»", "n", "«F»", "f", "«S»", "s", "«W»", "s", "«A»", "s", "«L»", "[n]", "«D»", "{s: n}").Replace(form))
		}
	}
	f.Fuzz(func(t *testing.T, script string) {
		if _, err := evaluate(t.Context(), script, interp.Limits{Steps: 50_000, Memory: 1 << 20}); errors.Is(err, interp.ErrInternal) {
			t.Fatal(err)
		}
	})
}
