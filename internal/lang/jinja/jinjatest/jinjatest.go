// Package jinjatest runs the real Python and Jinja2, which tests hold templates to.
package jinjatest

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/corbel-iac/corbel/internal/testenv"
)

// Python runs a program in the Python that came with moto, which has Jinja2 and
// PyYAML. It reads in as JSON on its standard input, and prints out as JSON.
func Python(t testing.TB, program string, in, out any) {
	t.Helper()
	moto, err := filepath.EvalSymlinks(testenv.Tool(t, "moto_server"))
	if err != nil {
		t.Fatal(err)
	}
	input, err := json.Marshal(in)
	if err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	python := testenv.Tool(t, filepath.Join(filepath.Dir(moto), "python3"))
	cmd := exec.CommandContext(t.Context(), python, "-W", "ignore", "-c", program)
	cmd.Env, cmd.Stdin, cmd.Stderr = testenv.Loopback(t), bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(output, out)
	}
	if err != nil {
		t.Fatalf("python: %v\n%s", err, &stderr)
	}
}

// Result is what Jinja2 made of one template.
type Result struct{ Text, Error string }

// Render renders each template with Jinja2. They may load the files. setUp is
// Python that may change env, and define context() to give each its variables.
func Render(t testing.TB, setUp string, files map[string]string, templates []string) (results []Result) {
	t.Helper()
	Python(t, `
import json, sys, jinja2
files, templates = json.load(sys.stdin)
env = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, loader=jinja2.DictLoader(files or {}),
                         extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
context = dict
`+setUp+`
results = []
for template in templates:
    env.cache.clear()
    try:
        results.append({"Text": env.from_string(template).render(context())})
    except Exception as e:
        results.append({"Error": repr(e)})
json.dump(results, sys.stdout)
`, []any{files, templates}, &results)
	return results
}
