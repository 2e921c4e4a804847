package kubernetes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/engine/enginetest"
	"github.com/corbel-iac/corbel/internal/engine/kubernetes"
	"github.com/corbel-iac/corbel/internal/kube/kubetest"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

func TestMain(m *testing.M) { kubetest.Main(m) }

// fixture is a stack that reads app.yaml, with a namespace of its own. In the
// text that its methods take, NS stands for that namespace.
type fixture struct {
	*enginetest.Harness
	t       *testing.T
	cluster *kubetest.Cluster
	ns      kubetest.Namespace
}

func newFixture(t *testing.T) *fixture {
	cluster := kubetest.Shared(t)
	return (&fixture{t: t, cluster: cluster, ns: cluster.NewNamespace(t)}).sibling()
}

func start(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t)
}

// sibling returns another stack on the same namespace.
func (f *fixture) sibling() *fixture {
	s := &fixture{enginetest.New(f.t, kubernetes.Engine{}), f.t, f.cluster, f.ns}
	s.Vars["kubeconfig"] = cty.StringVal(f.cluster.Kubeconfig(kubetest.AdminToken))
	s.set("")
	return s
}

// set gives the stack these settings beside the usual ones.
func (f *fixture) set(settings string) {
	f.setOnly("files = [\"app.yaml\"]\n" + settings)
}

func (f *fixture) setOnly(settings string) {
	f.Body = f.ns.In("kubeconfig = var.kubeconfig\nnamespace = \"NS\"\n" + settings)
}

func (f *fixture) declare(documents ...string) {
	f.Write("app.yaml", f.ns.In(strings.Join(documents, "\n---\n")))
}

// other applies an object as someone else.
func (f *fixture) other(path, yaml string) { f.cluster.Apply(f.t, f.ns.In(path), f.ns.In(yaml)) }

func (f *fixture) get(path string) map[string]any { return f.cluster.Get(f.t, f.ns.In(path)) }

func (f *fixture) exists(path string, want bool) {
	f.t.Helper()
	if got := f.get(path) != nil; got != want {
		f.t.Fatalf("%s exists: %v", path, got)
	}
}

// plans checks the actions of a plan, and returns it.
func (f *fixture) plans(mode plan.Mode, want ...string) *plan.Plan {
	f.t.Helper()
	p := f.Plan(mode)
	for i := range want {
		want[i] = f.ns.In(want[i])
	}
	if got := enginetest.Actions(p); !slices.Equal(got, want) {
		f.t.Fatalf("the plan is %q, want %q", got, want)
	}
	return p
}

func (f *fixture) planError() error {
	_, err := f.TryPlan(f.t.Context(), engine.Request{})
	return err
}

// says checks that an error or text has each part, and none that starts with "!".
func (f *fixture) says(got any, parts ...string) {
	f.t.Helper()
	for _, part := range parts {
		part, not := strings.CutPrefix(f.ns.In(part), "!")
		if got == nil || strings.Contains(fmt.Sprint(got), part) == not {
			f.t.Fatalf("want %q (not: %v) in: %v", part, not, got)
		}
	}
}

// shown is a plan's changes as a user could see them.
func shown(p *plan.Plan) (text string) {
	for _, c := range p.Changes {
		text += fmt.Sprintf("%s %s: %s => %s\n", c.Address, c.Reason, value.MaskedJSON(c.Before.Value), value.MaskedJSON(c.After.Value))
	}
	return text
}

const configMaps = "/api/v1/namespaces/NS/configmaps/"

func configMap(name, data string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata: {" + data + "}"
}

func deployment(label, image string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: %s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: app, image: %q}]}`, label, image)
}

func definition(properties string) string {
	return `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.NS.example.com}
spec:
  group: NS.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {` + properties + `}}}}}}`
}

func widget(metadata, spec string) string {
	return "{apiVersion: NS.example.com/v1, kind: Widget, metadata: {" + metadata + "}, spec: {" + spec + "}}"
}

func TestContract(t *testing.T) {
	t.Parallel()
	enginetest.Contract(t, enginetest.Subject{
		New: func(t *testing.T) *enginetest.Harness {
			f := newFixture(t)
			f.setOnly(`manifests = [
  { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "text" }, data = { text = var.text } },
  "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: ${var.secret}}}",
]
output "text" {
  object = "ConfigMap/text"
  path   = "data.text"
}`)
			return f.Harness
		},
		Echo: func(outputs cty.Value) cty.Value { return value.Fields(outputs)["text"] },
	})
}
