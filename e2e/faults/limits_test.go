//go:build linux

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/corbel-iac/corbel/internal/testenv"
)

// memoryCap is the most data memory, in KB, that corbel may have while a limit is tried.
const memoryCap = 2 << 20

// limit is a stated limit, tried at a size that must work and at one that must
// be refused with a message.
type limit struct {
	name        string
	under, over int
	refusal     string
	// dear leaves the size that works to the full campaign.
	dear    bool
	project func(size int) (files map[string]string, args []string)
}

const head = "project \"p\" {}\n"

func nested(open, inner, shut string, depth int) string {
	return strings.Repeat(open, depth) + inner + strings.Repeat(shut, depth)
}

// padded fills text up to a size with comments.
func padded(text string, size int) string {
	line := "#" + strings.Repeat("x", 98) + "\n"
	text += strings.Repeat(line, (size-len(text))/len(line))
	return text + strings.Repeat("\n", size-len(text))
}

func configuration(text string, args ...string) (map[string]string, []string) {
	return map[string]string{"corbel.hcl": head + text}, args
}

func outputs(json string) (map[string]string, []string) {
	files, args := configuration(`stack "exec" "s" { apply = ["sh", "-c", "cp out.json $CORBEL_OUTPUTS"] }`, "apply", "--yes")
	files["out.json"] = json
	return files, args
}

func script(format string, args ...any) (map[string]string, []string) {
	return map[string]string{
		"xr.yaml": "{apiVersion: example.org/v1, kind: X, metadata: {name: x}}",
		"app.py":  "def compose(self):\n  " + strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n  ") + "\n",
	}, []string{"function", "render", "xr.yaml", "app.py"}
}

func jinja(format string, args ...any) (map[string]string, []string) {
	files, command := configuration("stack \"cloudformation\" \"s\" {\ntemplate = \"t.yaml.jinja\"\nregion = \"eu-west-1\"\n}", "render")
	files["t.yaml.jinja"] = fmt.Sprintf(format, args...) + "\nResources: {Q: {Type: \"AWS::SQS::Queue\"}}\n"
	return files, command
}

var limits = []limit{
	{"file size", 10 << 20, 10<<20 + 1, "10 MB", false, func(n int) (map[string]string, []string) {
		return map[string]string{"corbel.hcl": padded(head, n)}, []string{"validate"}
	}},
	{"file size, all of it numbers", 10<<20 - 100, 10 << 20, "10 MB", true, func(n int) (map[string]string, []string) {
		return configuration("vars { a = ["+strings.Repeat("12345678, ", n/10)+"] }", "validate")
	}},
	{"file nesting", 200, 201, "200 deep", false, func(n int) (map[string]string, []string) {
		return configuration("vars { a = "+nested("[", "1", "]", n-1)+" }", "validate")
	}},
	{"file nesting, behind brackets in strings", 200, 1_000_000, "200 deep", false, func(n int) (map[string]string, []string) {
		return configuration("vars { a = "+nested(`["]",`, "1", "]", n-1)+" }", "validate")
	}},
	{"file nesting, of directives", 100, 400_000, "200 deep", false, func(n int) (map[string]string, []string) {
		return configuration(`vars { a = "`+nested(`%{for a,b in [1]}`, "1", "%{endfor}", n)+`" }`, "validate")
	}},
	{"value nesting", 190, 201, "200", false, func(n int) (map[string]string, []string) {
		text := "vars {\nv0 = 1\n"
		for i := range n {
			text += fmt.Sprintf("v%d = [var.v%d]\n", i+1, i)
		}
		return configuration(text+fmt.Sprintf("}\nstack \"exec\" \"s\" {\napply = [\"true\"]\ninputs = { a = var.v%d }\n}", n), "apply", "--yes")
	}},
	{"stacks", 50_000, 50_001, "50000 stacks", true, func(n int) (map[string]string, []string) {
		keys := make([]string, n)
		for i := range keys {
			keys[i] = fmt.Sprintf("\"%d\"", i)
		}
		return configuration("stack \"exec\" \"s\" {\napply = [\"true\"]\nfor_each = ["+strings.Join(keys, ",")+"]\n}", "validate")
	}},
	{"outputs", 64 << 20, 64<<20 + 1, "64 MB", true, func(n int) (map[string]string, []string) {
		return outputs(`{"a":"` + strings.Repeat("x", n-8) + `"}`)
	}},
	{"outputs, as a list of texts", 64<<20 - 100, 64<<20 + 100, "64 MB", true, func(n int) (map[string]string, []string) {
		return outputs(`{"a":[` + strings.Repeat(`"`+strings.Repeat("x", 97)+`",`, n/100-1) + `""]}` + strings.Repeat(" ", 90))
	}},
	{"output nesting", 200, 202, "200", false, func(n int) (map[string]string, []string) {
		return outputs(nested(`{"a":`, "1", "}", n))
	}},
	{"manifest nesting", 198, 202, "200", false, func(n int) (map[string]string, []string) {
		files, args := configuration("stack \"kubernetes\" \"s\" {\ncontext = \"c\"\nfiles = [\"m.yaml\"]\n}", "render")
		files["m.yaml"] = "apiVersion: v1\nkind: A\nmetadata: {name: a}\nspec: " + nested("[", "1", "]", n)
		return files, args
	}},
	{"inventory hosts", 100_000, 100_001, "100000 hosts", true, func(n int) (map[string]string, []string) {
		return map[string]string{"hosts.ini": fmt.Sprintf("h[1:%d]\n", n)}, []string{"ssh", "-i", "hosts.ini", "--list", "h1"}
	}},
	{"script size", 1<<20 - 100, 1 << 20, "1 MiB", false, func(n int) (map[string]string, []string) {
		return script("pass #%s", strings.Repeat("x", n))
	}},
	{"script steps", 1_000_000, 100_000_000, "steps", true, func(n int) (map[string]string, []string) {
		files, args := script("for i in range(%d): pass", n)
		return files, append(args, "--max-time", "10m")
	}},
	{"script time", 1, 100_000_000, "time", false, func(n int) (map[string]string, []string) {
		files, args := script("for i in range(%d): pass", n)
		return files, append(args, "--max-time", "1s", "--max-steps", "100000000000")
	}},
	{"script memory", 120 << 20, 129 << 20, "memory", false, func(n int) (map[string]string, []string) {
		return script(`text = "x" * %d`, n)
	}},
	{"script integers", 16_383, 16_385, "bits", false, func(n int) (map[string]string, []string) { return script("n = 1 << %d", n) }},
	{"script nesting", 190, 201, "nest", false, func(n int) (map[string]string, []string) {
		return script("v = 1\nfor i in range(%d): v = [v]\nself.status.a = v", n)
	}},
	{"script calls", 900, 2100, "recursion", false, func(n int) (map[string]string, []string) {
		return script("def f(n): return n and f(n - 1)\nf(%d)", n)
	}},
	{"template text", 16 << 20, 16<<20 + 1, "limit is 16777216", false, func(n int) (map[string]string, []string) {
		return jinja(`{%% set text = "x" * %d %%}`, n)
	}},
	{"template items", 1_000_000, 1_000_001, "limit is 1000000", false, func(n int) (map[string]string, []string) {
		return jinja(`{%% set all = [1] * %d %%}`, n)
	}},
	{"template steps", 500, 3000, "steps", true, func(n int) (map[string]string, []string) {
		return jinja(`{%% for i in range(%d) %%}{%% for j in range(%[1]d) %%}{%% endfor %%}{%% endfor %%}`, n)
	}},
	{"template nesting", 95, 105, "deep", false, func(n int) (map[string]string, []string) {
		return jinja("%s", nested("{% if true %}", "", "{% endif %}", n))
	}},
}

func TestLimits(t *testing.T) {
	for _, l := range limits {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			if status, said := l.try(t, l.over); status != 1 || !strings.Contains(said, l.refusal) {
				t.Errorf("at %d, corbel exits with %d and does not say %q:\n%.600s", l.over, status, l.refusal, said)
			}
			if l.dear && !*full {
				return
			}
			if status, said := l.try(t, l.under); status != 0 {
				t.Errorf("at %d, corbel exits with %d:\n%.600s", l.under, status, said)
			}
		})
	}
}

func (l limit) try(t *testing.T, size int) (status int, said string) {
	dir := t.TempDir()
	files, args := l.project(size)
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", fmt.Sprint("ulimit -d ", memoryCap, ` && exec "$@"`), "sh", corbel}, args...)...)
	cmd.Dir, cmd.Env = dir, testenv.Loopback(t)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	used := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	t.Logf("at %d: status %d after %v of CPU", size, cmd.ProcessState.ExitCode(), time.Duration(used.Utime.Nano()+used.Stime.Nano()).Round(time.Millisecond))
	return cmd.ProcessState.ExitCode(), strings.ReplaceAll(string(out), dir, "")
}
