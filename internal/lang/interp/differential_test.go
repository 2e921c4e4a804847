package interp_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/lang/interp"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// oracle runs each script, and prints repr(result), or "error".
const oracle = `
import json, sys, warnings
warnings.simplefilter("ignore")
def run(script):
    names = {}
    try:
        exec(script, names)
        return repr(names["result"])
    except Exception:
        return "error"
json.dump([run(script) for script in json.load(sys.stdin.buffer)], sys.stdout)
`

// agreeWithPython requires that scripts give what they do in Python, and
// returns how many ran to their end.
func agreeWithPython(t *testing.T, scripts []string) (succeeded int) {
	input, _ := json.Marshal(scripts)
	cmd := exec.Command(testenv.Tool(t, "python3"), "-I", "-c", oracle)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	var want []string
	err = errors.Join(err, json.Unmarshal(output, &want))
	if err != nil {
		t.Fatal(err)
	}
	differences := 0
	for i, script := range scripts {
		got, err := evaluate(t.Context(), script, interp.Limits{})
		if err == nil {
			succeeded++
		} else if !errors.Is(err, interp.ErrInternal) {
			got = "error"
		}
		if got != want[i] {
			t.Errorf("%s\n got %s (%v)\nwant %s", script, got, err, want[i])
			if differences == 15 {
				t.FailNow()
			}
			differences++
		}
	}
	return succeeded
}

// grammar has the ways of writing each sort of expression. «X» stands for one of
// sort X. Those before the "|" are the leaves.
var grammar = map[string][]string{
	"I": {"0", "1", "2", "3", "7", "-4", "255", "1_000", "0x1f", "0o17", "0b101", "1234567", "12345678901234567890", "True", "|",
		"«I» + «I»", "«I» - «I»", "«I» * «I»", "(«I») // («I»)", "(«I») % («I»)", "-«I»", "~(«I»)", "(«I» & «I»)", "(«I» | «I»)", "(«I» ^ «I»)", "(«I» << 3)", "(«I» >> 1)",
		"(«I») ** 2", "-2 ** 2", "len(«S»)", "len(«L»)", "int(«F»)", "round(«F»)", "round(«I», -1)", "abs(«I»)", "sum(«L»)", "max(«I», «I»)", "min(«L», default=«I»)", "(«L»)[«N»]",
		"(«S»).find(«W»)", "(«S»).rfind(«W», «N»)", "(«S»).count(«W»)", "(«I» if «B» else «I»)", "(«I» or «I»)", "(«I» and «I»)", "(«D»).get(«W», «I»)", "(lambda a, b=2: a * b)(«I»)", "int(str(«I»))"},
	"N": {"0", "1", "2", "-1", "-2", "5", "|"},
	"F": {"0.5", "2.5", "-1.25", "3.14159", "1e3", "1e-7", "0.1", "100.", ".75", "1e16", "123456.789", "0.0", "|",
		"«F» + «F»", "«F» * «I»", "(«I») / («I»)", "«F» / «F»", "(«F») // («F»)", "(«F») % («F»)", "-«F»", "round(«F», «N»)", "float(«I»)", "abs(«F»)"},
	"W": {"'a'", "'b'", "'-'", "'é'", "' '", "'ab'", "|"},
	"S": {"''", "'a'", `"it's"`, "'a-b-c'", "' Pad Me '", "'héllo wörld'", `'tab\there\n'`, `'\x41\u00e9\101\\'`, `r'\d\''`, "'a' 'b'", `'''x"y'''`, "'-12'", "'日本語'", "|",
		"«S» + «S»", "(«S») * «N»", "(«S»)[«N»]", "(«S»)[«N»:]", "(«S»)[«N»:«N»]", "(«S»)[::«N»]", "(«S»)[«N»:«N»:-1]", "(«S»).upper()", "(«S»).lower()", "(«S»).title()", "(«S»).capitalize()",
		"(«S»).strip()", "(«S»).lstrip(«W»)", "(«S»).replace(«W», «S»)", "(«S»).zfill(6)", "(«S»).center(8, '*')", "(«S»).center(7)", "(«S»).ljust(5)", "(«S»).rjust(5, «W»)",
		"(«S»).removeprefix(«W»)", "«W».join(«T»)", "str(«A»)", "repr(«A»)", "ascii(«S»)", "hex(«I»)", "format(«I», '«i»')", "format(«F», '«f»')", "format(«S», '«s»')",
		"'%s and %r' % («A», «A»)", "'%5d|%-5d|%05d|%+.3d' % («I», «I», «I», «N»)", "'%.2f %e %g %#x%%' % («F», «F», «F», «I»)", "'%(a)s' % «D»",
		"'{} {{{}}}'.format(«A», «A»)", "'{1!r:>9} {0:«i»} {k[0]}'.format(«I», «S», k=«L»)"},
	"B": {"True", "False", "|", "«I» < «I»", "«I» <= «F» < «I»", "«I» != «I» == «I»", "«S» >= «S»", "(«A») == («A»)", "«L» < «L»", "«W» in «S»", "«I» not in «L»", "«W» in «D»", "not «B»",
		"(«B» and «B» or «B»)", "(«A») is None", "(«A») is not None", "bool(«A»)", "isinstance(«A», (int, str))", "isinstance(«A», list)", "(«S»).startswith((«W», «W»))", "(«S»).endswith(«W»)",
		"(«S»).isdigit()", "(«S»).islower()", "(«S»).isupper()", "any(«L»)", "all(x > 0 for x in «L»)"},
	"L": {"[]", "[1, 2, 3]", "[3, -1, 2,]", "|", "[«I», «I»]", "«L» + «L»", "(«L») * «N»", "(«L»)[«N»:«N»]", "(«L»)[::«N»]", "[*«L», «I»]", "sorted(«L»)", "sorted(«L», key=abs, reverse=True)",
		"list(reversed(«L»))", "list(range(«N», «N»))", "[x * «I» for x in «L» if x != «N»]", "[x + y for x, y in zip(«L», «L»)]", "[i * x for i, x in enumerate(«L», 1)]",
		"list(map(lambda x: x + 1, «L»))", "list(filter(None, «L»))", "list((«D»).values())"},
	"T": {"['x', 'y']", "()", "|", "(«S»).split()", "(«S»).split(«W»)", "(«S»).rsplit(«W», 1)", "(«S»).split(None, 1)", "(«S»).partition(«W»)", "(«S»).splitlines()", "list(«S»)", "(«S»,)", "sorted(«D»)", "sorted({«W», «W», «W»})"},
	"D": {"{}", "{'a': 1, 'b': 2}", "|", "{«W»: «I», «W»: «I»}", "{**«D», «W»: «I»}", "(«D» | «D»)", "dict(«D», a=«I»)", "{k: len(k) for k in «T»}", "dict(zip(«T», «L»))"},
	"A": {"None", "|", "«I»", "«F»", "«S»", "«B»", "«L»", "«T»", "«D»", "(«I», «S»)"},
	// Format specs, and the fields of an f-string.
	"p": {"", "", "<", ">", "^", "*^", "0>", "=", "é<", "0=", "|"},
	"g": {"", "", "+", "-", " ", "#", "+#", "|"},
	"w": {"", "", "3", "8", "08", "012", "|"},
	"c": {"", "", "", ",", "_", "|"},
	"r": {"", "", ".0", ".1", ".3", ".10", "|"},
	"v": {"", "d", "d", "x", "X", "b", "o", "f", "e", "|"},
	"u": {"", "f", "f", "e", "E", "g", "G", "%", "|"},
	"i": {"«p»«g»«w»«c»«v»", "|"},
	"f": {"«p»«g»«w»«c»«r»«u»", "|"},
	"s": {"«p»«w»«r»", "|"},
	"x": {"{n}", "{n:«i»}", "{n + 1:«i»}", "{f:«f»}", "{-f:«f»}", "{s:«s»}", "{s!r:«s»}", "{s!a}", "{n=}", "{ s = }", "{f=:«f»}", "{s:>{3 + 4}}", "{f:{9}.{2}f}", "{{", "}}", "text ", `\t`, "é",
		"{n != 1}", "{n == 1}", "{s[1:3]}", "{ {'k': n}['k'] }", "{'y' if n else 'z'}", "{f'{n:03}'}", "{n, f}", "{(lambda: n)()}", "{[n, s]}", "{None}", "|"},
}

func generate(r *rand.Rand, sort string, depth int) string {
	forms := grammar[sort]
	form := "|"
	for form == "|" {
		i := r.IntN(len(forms))
		form = forms[i]
		if depth <= 0 && strings.Contains(strings.Join(forms[:i], "\x00")+"\x00", "\x00|\x00") {
			form = "|"
		}
	}
	for {
		before, rest, found := strings.Cut(form, "«")
		if !found {
			return form
		}
		inner, after, _ := strings.Cut(rest, "»")
		form = before + generate(r, inner, depth-1) + after
	}
}

func TestGeneratedExpressionsAgreeWithPython(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	scripts := make([]string, 12000)
	for i := range scripts {
		scripts[i] = "result = " + generate(r, string("IFSSSBLTD"[i%9]), 1+i%4)
	}
	if n := agreeWithPython(t, scripts); n < len(scripts)*2/3 {
		t.Errorf("only %d of the expressions have a value", n)
	}
}

func TestGeneratedFStringsAgreeWithPython(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	scripts := make([]string, 6000)
	for i := range scripts {
		scripts[i] = fmt.Sprintf("n, f, s = %s, %s, %s\nresult = f\"%s%s\" '{n}'", generate(r, "I", 1), generate(r, "F", 1), generate(r, "S", 0), generate(r, "x", 1), generate(r, "x", 1))
	}
	if n := agreeWithPython(t, scripts); n < len(scripts)*2/3 {
		t.Errorf("only %d of the f-strings have a value", n)
	}
}

func TestStatementsAgreeWithPython(t *testing.T) {
	scripts := programs(t)
	if n := agreeWithPython(t, scripts); n != len(scripts) {
		t.Errorf("only %d of %d programs ran", n, len(scripts))
	}
}
