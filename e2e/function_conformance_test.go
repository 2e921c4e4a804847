//go:build conformance

package e2e

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"go.yaml.in/yaml/v3"

	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

func outputOf(t *testing.T, dir string, argv ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, testenv.Loopback(t), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", argv, err, &stderr)
	}
	return out
}

// essence returns what two renderers must agree on, by the resource's name.
func essence(t *testing.T, rendered []byte) map[string]any {
	found := map[string]any{}
	for decoder := yaml.NewDecoder(bytes.NewReader(rendered)); ; {
		var o manifest.Fields
		if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
			return found
		} else if err != nil {
			t.Fatalf("%v\n%s", err, rendered)
		}
		if name := manifest.Text(o, "metadata", "annotations", "crossplane.io/composition-resource-name"); name != "" {
			found[name] = []any{o["kind"], o["spec"], manifest.Get(o, "metadata", "labels", "team")}
			continue
		}
		for _, c := range manifest.List(o, "status", "conditions") {
			if name := manifest.Text(c, "type"); name == "Ready" || name == "ResourcesComposed" {
				found["condition "+name] = manifest.Text(c, "status") + " " + manifest.Text(c, "reason")
			}
		}
		delete(manifest.Map(o, "status"), "conditions")
		found["status"] = o["status"]
	}
}

// The real Crossplane, calling the server, must make what `corbel function render` does.
func TestCrossplaneConformance(t *testing.T) {
	crossplane, core, dir := testenv.Tool(t, "crossplane"), testenv.Tool(t, "crossplane-core"), t.TempDir()
	archive, err := txtar.ParseFile("testdata/function/render.txtar")
	err = errors.Join(err, txtar.Write(archive, dir))
	if err != nil {
		t.Fatal(err)
	}
	s := serveFunction(t, nil, "--insecure", "--module-path", filepath.Join(dir, "lib"))
	err = os.WriteFile(filepath.Join(dir, "functions.yaml"), []byte(`
apiVersion: pkg.crossplane.io/v1
kind: Function
metadata:
  name: function-corbel
  annotations:
    render.crossplane.io/runtime: Development
    render.crossplane.io/runtime-development-target: `+s.address+`
spec: {package: example.invalid/function-corbel:v0}
`), 0o600)
	err = errors.Join(err, os.Mkdir(filepath.Join(dir, "none"), 0o700))
	if err != nil {
		t.Fatal(err)
	}
	for observed, resources := range map[string]int{"none": 1, "observed.yaml": 3} {
		args := []string{crossplane, "render", "xr.yaml", "composition.yaml", "functions.yaml", "--crossplane-binary", core, "--required-resources", "required.yaml", "--function-credentials", "required.yaml"}
		if observed != "none" {
			args = append(args, "--observed-resources", observed)
		}
		theirs := essence(t, outputOf(t, dir, args...))
		ours := essence(t, outputOf(t, dir, corbel, "function", "render", "xr.yaml", "composition.yaml", "--module-path", "lib", "--required", "required.yaml", "--observed", observed))
		if !reflect.DeepEqual(theirs, ours) || len(theirs) != resources+3 {
			t.Errorf("with %s observed, Crossplane makes\n%v\nand corbel\n%v", observed, theirs, ours)
		}
	}
}

func TestCrossplaneConformanceOfThePackage(t *testing.T) {
	file := filepath.Join(t.TempDir(), "function.xpkg")
	outputOf(t, "..", testenv.Tool(t, "crossplane"), "xpkg", "build", "--package-root", "package", "--ignore", "Dockerfile", "--examples-root", t.TempDir(), "--package-file", file)
	if _, err := os.Stat(file); err != nil {
		t.Error(err)
	}
}
