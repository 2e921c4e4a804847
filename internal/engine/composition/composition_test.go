package composition_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/engine/composition"
	"github.com/corbel-iac/corbel/internal/engine/enginetest"
	"github.com/corbel-iac/corbel/internal/kube/kubetest"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/value"
)

func TestMain(m *testing.M) { kubetest.Main(m) }

// fixture is a stack with a namespace of its own, which NS stands for.
type fixture struct {
	*enginetest.Harness
	t       *testing.T
	cluster *kubetest.Cluster
	ns      kubetest.Namespace
}

func newFixture(t *testing.T, settings, body string) *fixture {
	cluster := kubetest.Shared(t)
	f := &fixture{enginetest.New(t, composition.Engine{}), t, cluster, cluster.NewNamespace(t)}
	f.Vars["kubeconfig"] = cty.StringVal(f.cluster.Kubeconfig(kubetest.AdminToken))
	f.set(settings)
	f.script(body)
	return f
}

func (f *fixture) set(settings string) {
	f.Body = f.ns.In("kubeconfig = var.kubeconfig\nnamespace = \"NS\"\nscript_file = \"app.py\"\n" + settings)
}

// script writes a compose function, in which cm(NAME) starts a ConfigMap.
func (f *fixture) script(body string) {
	f.Write("app.py", "def compose(self):\n\tcm = lambda name: self.resources[name]('ConfigMap', 'v1', name=name)\n\t"+strings.ReplaceAll(f.ns.In(strings.TrimSpace(body)), "\n", "\n\t"))
}

// plans checks a plan's changes, as "ACTION ADDRESS[: REASON]", and returns it.
func (f *fixture) plans(want ...string) *plan.Plan {
	f.t.Helper()
	p := f.Plan(plan.Apply)
	var got []string
	for _, c := range p.Changes {
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%s %s: %s", c.Action, c.Address, c.Reason), ": "))
	}
	slices.Sort(got)
	if strings.Join(got, "\n") != f.ns.In(strings.Join(want, "\n")) {
		f.t.Fatalf("the plan is\n%s\nwant\n%s", strings.Join(got, "\n"), f.ns.In(strings.Join(want, "\n")))
	}
	return p
}

func (f *fixture) configMap(name string) manifest.Fields {
	return f.cluster.Get(f.t, f.ns.In("/api/v1/namespaces/NS/configmaps/"+name))
}

func (f *fixture) fails(err error, want string) {
	f.t.Helper()
	if err == nil || !strings.Contains(err.Error(), f.ns.In(want)) {
		f.t.Errorf("got %v\nwant %s", err, f.ns.In(want))
	}
}

// order checks the objects that the log says were created or deleted.
func (f *fixture) order(verb, want string) {
	f.t.Helper()
	var got []string
	for line := range strings.Lines(f.Log.String()) {
		if id, ok := strings.CutSuffix(strings.TrimSpace(line), " "+verb); ok {
			got = append(got, id[strings.LastIndex(id, "/")+1:])
		}
	}
	if strings.Join(got, " ") != want {
		f.t.Errorf("%s: %v, want %s", verb, got, want)
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	enginetest.Contract(t, enginetest.Subject{
		New: func(t *testing.T) *enginetest.Harness {
			return newFixture(t, "spec = { text = var.text }\nparameters = { secret = var.secret }", `
a = self.resources.a('ConfigMap', 'v1')
a.data.text = self.spec.text
cm('b').data = {'secret': f'is {self.parameters.secret}', 'after': a.observed.metadata.uid}
self.status.text = a.observed.data.text`).Harness
		},
		Echo: func(outputs cty.Value) cty.Value { return outputs.GetAttr("status").GetAttr("text") },
	})
}

func TestOrderIsInferredAndReversed(t *testing.T) {
	t.Parallel()
	// By their kinds and names alone these would go in another order.
	f := newFixture(t, "", `
service = self.resources.z('Service', 'v1', name='z')
service.spec.ports = [{'port': 80}]
m = cm('m')
m.data.url = f'http://{service.observed.spec.clusterIP}'
if m.observed:
	self.resources.a('ServiceAccount', 'v1', name='a')
self.status.url = m.observed.data.url`)
	p := f.plans("create ConfigMap/NS/m: waits for z.spec.clusterIP", "create Service/NS/z")
	if p.Outputs.GetAttr("status").IsKnown() {
		t.Error("the plan claims to know the status")
	}
	url := f.Apply(p).GetAttr("status").GetAttr("url").AsString()
	if ip := manifest.Text(f.cluster.Get(t, f.ns.In("/api/v1/namespaces/NS/services/z")), "spec", "clusterIP"); url != "http://"+ip || ip == "" {
		t.Errorf("the url is %s, and the address %s", url, ip)
	}
	f.order("created", "z m a")
	if f.plans().HasWork() {
		t.Error("a second plan has work")
	}
	f.script("this is no script")
	f.Apply(f.Plan(plan.Destroy))
	f.order("deleted", "a m z")
}

func TestItWaitsForAStatusAndForReadiness(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "", `
claim = self.resources.disk('PersistentVolumeClaim', 'v1', name='disk')
claim.spec(accessModes=['ReadWriteOnce'], resources={'requests': {'storage': '1Gi'}})
cm('size').data.size = claim.status.capacity.storage
cm('after').addDependency(claim)`)
	p := f.plans("create ConfigMap/NS/after: waits for disk to be ready", "create ConfigMap/NS/size: waits for disk.status.capacity.storage", "create PersistentVolumeClaim/NS/disk")
	patches := []string{`{"status": {"capacity": {"storage": "2Gi"}}}`, `{"status": {"phase": "Bound"}}`}
	f.Log.OnLine = func(line string) {
		if strings.HasPrefix(line, "waiting for PersistentVolumeClaim") && len(patches) > 0 {
			if f.configMap("after") != nil {
				t.Error("a dependant was made before the claim was ready")
			}
			f.cluster.Patch(t, f.ns.In("/api/v1/namespaces/NS/persistentvolumeclaims/disk/status"), patches[0])
			patches = patches[1:]
		}
	}
	f.Apply(p)
	f.order("created", "disk size after")
	if got := manifest.Text(f.configMap("size"), "data", "size"); got != "2Gi" {
		t.Errorf("the size is %q", got)
	}
}

func TestAChangeShowsInWhatReadsItAndPruningFollowsThePlan(t *testing.T) {
	t.Parallel()
	const chain = "a = cm('a')\na.data.v = self.spec.v\ncm('b').data.v = a.observed.data.v\n"
	f := newFixture(t, `spec = { v = "1" }`, chain+"cm('old')\nif a.observed.metadata.resourceVersion == self.observed.status.first or not self.observed.status.first: cm('fickle')\n"+
		"self.status.first = self.observed.status.first or a.observed.metadata.resourceVersion")
	f.Converge()
	f.set(`spec = { v = "2" }`)
	f.script(chain + "if a.observed.metadata.resourceVersion == self.observed.status.first: cm('fickle')")
	f.Apply(f.plans("delete ConfigMap/NS/old", "update ConfigMap/NS/a", "update ConfigMap/NS/b"))
	if manifest.Text(f.configMap("b"), "data", "v") != "2" || f.configMap("old") != nil || f.configMap("fickle") == nil || !strings.Contains(f.Log.String(), "the plan did not show its deletion") {
		t.Errorf("b is %v, old %v, fickle %v\n%s", f.configMap("b"), f.configMap("old"), f.configMap("fickle"), f.Log)
	}
	f.Apply(f.plans("delete ConfigMap/NS/fickle"))

	// Another name in the script is the same object; another name in the cluster is not.
	f.script("self.resources.renamed('ConfigMap', 'v1', name='a').data.v = '2'\nself.resources.b('ConfigMap', 'v1', name='moved')")
	f.Apply(f.plans("create ConfigMap/NS/moved", "delete ConfigMap/NS/b", "update ConfigMap/NS/a"))
	f.plans()
}

func TestAnObjectKeepsAFieldThatIsNoLongerKnown(t *testing.T) {
	t.Parallel()
	const script = "source = self.requireds.source('ConfigMap', 'v1', labels={'for': 'NS'})\ncm('copy').data.v = source[0].data.v"
	f := newFixture(t, "", script)
	f.plans("create ConfigMap/NS/copy: waits for requireds.source[0].data.v")
	source := f.ns.In("/api/v1/namespaces/NS/configmaps/source")
	f.cluster.Apply(t, source, f.ns.In("{apiVersion: v1, kind: ConfigMap, metadata: {name: source, labels: {for: NS}}, data: {v: kept}}"))
	f.Converge()
	f.cluster.Delete(t, source)
	f.set(`wait_timeout = "1ms"`)
	_, err := f.TryApply(t.Context(), f.plans("update ConfigMap/NS/copy: waits for requireds.source[0].data.v"))
	f.fails(err, "resource/copy: it waits for requireds.source[0].data.v")
	if got := manifest.Text(f.configMap("copy"), "data", "v"); got != "kept" {
		t.Errorf("the field is %q", got)
	}
}

func TestSecretsStaySecret(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "spec = { token = var.token }", `
theirs = B64Decode(self.requireds.s('Secret', 'v1', name='theirs')[0].data.k)
cm('a').data = {'theirs': f'x{theirs}', 'encoded': B64Encode(f'user:{self.spec.token}'), 'open': 'shown'}
self.logger.info(theirs)
self.status(theirs=theirs, open='shown')
self.connection.user = 'me'`)
	f.Vars["token"] = cty.StringVal("t0ken-value").Mark(value.Sensitive)
	f.cluster.Apply(t, f.ns.In("/api/v1/namespaces/NS/secrets/theirs"), "{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {k: hunter22}}")
	p := f.plans("create ConfigMap/NS/a")
	if got := string(value.MaskedJSON(p.Changes[0].After.GetAttr("data"))); got != `{"encoded":"(sensitive)","open":"shown","theirs":"(sensitive)"}` {
		t.Errorf("the plan shows %s", got)
	}
	f.Apply(p)
	outputs, err := f.TryOutputs(t.Context())
	if got := string(value.MaskedJSON(outputs)); err != nil || got != `{"connection":"(sensitive)","status":{"open":"shown","theirs":"(sensitive)"}}` || strings.Contains(f.Log.String(), "hunter22") {
		t.Errorf("the outputs are %s, %v\n%s", got, err, f.Log)
	}
	if f.plans().HasWork() {
		t.Error("a second plan has work")
	}

	// The value that an object keeps is still secret when its source has gone.
	f.cluster.Delete(t, f.ns.In("/api/v1/namespaces/NS/secrets/theirs"))
	f.Vars["token"] = cty.StringVal("an0ther-token").Mark(value.Sensitive)
	f.Secrets = &secret.Scrubber{}
	f.script("cm('a').data.theirs = self.requireds.s('Secret', 'v1', name='theirs')[0].data.k\ncm('b').data.old = self.resources.a.observed.data.encoded")
	for _, change := range f.Plan(plan.Apply).Changes {
		if shown := string(value.MaskedJSON(change.Before.Value)) + string(value.MaskedJSON(change.After.Value)); strings.Contains(shown, "hunter22") || strings.Contains(shown, "dXNlcjp0") {
			t.Errorf("the plan shows %s", shown)
		}
	}
}

func TestSecretInAListStaysSecretOnceRotated(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "wait = false\nspec = { token = var.token }", `
d = self.resources.d('Deployment', 'apps/v1', name='d')
d.spec.selector.matchLabels.a = 'b'
d.spec.template.metadata.labels.a = 'b'
token = self.spec.token
d.spec.template.spec.containers = [
	{'name': 'a', 'image': 'shown', 'args': [token], 'env': [{'name': 'TOKEN', 'value': token}]},
	{'name': 'b', 'image': 'i', 'env': [{'name': token, 'value': 'v'}]},
]`)
	f.Vars["token"] = cty.StringVal("t0ken_value").Mark(value.Sensitive)
	f.Apply(f.Plan(plan.Apply))
	f.Vars["token"], f.Secrets = cty.StringVal("an0ther_token").Mark(value.Sensitive), &secret.Scrubber{}
	if got := string(value.MaskedJSON(f.Plan(plan.Destroy).Changes[0].Before.Value)); strings.Contains(got, "t0ken_value") || !strings.Contains(got, "shown") {
		t.Errorf("the plan shows %s", got)
	}
}

func TestRenderNeedsNoCluster(t *testing.T) {
	h := enginetest.New(t, composition.Engine{})
	h.Vars["kubeconfig"] = cty.StringVal((&kubetest.Cluster{URL: fmt.Sprint("https://127.0.0.1:", testenv.FreePort(t))}).Kubeconfig("none"))
	h.Body = `kubeconfig = var.kubeconfig
spec = { key = sensitive("hunter22") }
script = "def compose(self): self.resources.a('ConfigMap', 'v1', name='a').data(key=self.spec.key, id=self.resources.b.status.id)"`
	err := h.With(t.Context(), func(s *engine.Session) error {
		documents, err := composition.Engine{}.Render(t.Context(), s)
		if err == nil && !strings.Contains(string(documents[0].Content), "  id: (waits for b.status.id)\n  key: (sensitive)\n") {
			t.Errorf("it renders\n%s", documents[0].Content)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `module_path = ["lib"]`, "")
	f.Write("lib/sizes.py", "def size():\n  return {}['large']\n")
	for script, want := range map[string]string{
		"import sizes\nsizes.size()":                                            "sizes.py, line 2: KeyError: 'large' (called from app.py, line 4)",
		"cm('a').data.v = self.spec.tpyo":                                       "a.data.v takes spec.tpyo, which is not set",
		"cm('a').data.v = self.resources.tpyo.status.v":                         `composes no resource "tpyo"`,
		"self.resources.a.data.v = 'x'":                                         `app.py, resource "a": this object has no "kind"`,
		"self.results.fatal('TooBig', 'choose less')":                           "TooBig: choose less",
		"a, b = cm('a'), cm('b')\na.data.v = b.status.v\nb.data.v = a.status.v": "a -> b -> a",
	} {
		f.script(script)
		_, err := f.TryPlan(t.Context(), engine.Request{Mode: plan.Apply})
		f.fails(err, want)
	}
	f.script("a = cm('a')\na.data.n = str(int(a.observed.data.n) + 1)")
	_, err := f.TryApply(t.Context(), f.Plan(plan.Apply))
	f.fails(err, "computed from its own observed value")
}
