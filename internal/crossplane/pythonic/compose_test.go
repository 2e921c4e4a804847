package pythonic_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/corbel-iac/corbel/internal/crossplane/pythonic"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/lang/interp"
)

// A testCase is one call. The files in testdata hold lists of them.
type testCase struct {
	Name string
	// Body is that of a compose method, and Script a whole script.
	Body, Script string
	V1           bool
	// Spec, Observed and Request make the request: the composite's spec, the
	// observed resources by name, and any other of its fields.
	Spec, Observed, Request manifest.Fields
	// Want has what the response must hold, by path. "status" is short for the
	// composite's, and "@NAME" for a desired resource. null means not there.
	Want manifest.Fields
	// Fatal and Log are parts of the fatal result's message, and of the log.
	Fatal, Log string
}

var modules = fstest.MapFS{"acme/shop.py": {Data: []byte(`from crossplane.pythonic import BaseComposite
LIMIT = 3
class Shop(BaseComposite):
    def compose(self):
        self.status.who = self.parameters.who
`)}}

func (c testCase) request(t testing.TB) []byte {
	fields := manifest.Clone(c.Request)
	if fields == nil {
		fields = manifest.Fields{}
	}
	set := func(v any, keys ...string) {
		if manifest.Get(fields, keys...) == nil {
			manifest.Set(fields, v, keys...)
		}
	}
	set("the-tag", "meta", "tag")
	set("example.org/v1", "observed", "composite", "resource", "apiVersion")
	set("XR", "observed", "composite", "resource", "kind")
	set("xr", "observed", "composite", "resource", "metadata", "name")
	set(c.Spec, "observed", "composite", "resource", "spec")
	set("test", "input", "step")
	for name, object := range c.Observed {
		set(object, "observed", "resources", name, "resource")
	}
	if c.Body != "" {
		set("class Test(BaseComposite):\n  def compose(self):\n    "+strings.ReplaceAll(c.Body, "\n", "\n    "), "input", "composite")
	} else if c.Script != "" {
		set(c.Script, "input", "composite")
	}
	text, _ := json.Marshal(fields)
	var req fnv1.RunFunctionRequest
	if err := protojson.Unmarshal(text, &req); err != nil {
		t.Fatal(err)
	}
	encoded, _ := proto.Marshal(&req)
	return encoded
}

func call(t testing.TB, runner *pythonic.Runner, request []byte) *fnv1.RunFunctionResponse {
	var rsp fnv1.RunFunctionResponse
	encoded, err := runner.Run(t.Context(), request)
	if err == nil {
		err = proto.Unmarshal(encoded, &rsp)
	}
	if err != nil {
		t.Error(err)
	}
	return &rsp
}

func fatalOf(rsp *fnv1.RunFunctionResponse) string {
	for _, r := range rsp.Results {
		if r.Severity == fnv1.Severity_SEVERITY_FATAL {
			return r.Message
		}
	}
	return ""
}

func loadCases(t testing.TB) (all []testCase) {
	files, _ := filepath.Glob("testdata/*.yaml")
	for _, file := range files {
		var cases []testCase
		text, _ := os.ReadFile(file)
		decoder := yaml.NewDecoder(bytes.NewReader(text))
		decoder.KnownFields(true)
		if err := decoder.Decode(&cases); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		all = append(all, cases...)
	}
	if len(all) == 0 {
		t.Fatal("there are no cases")
	}
	return all
}

func TestCases(t *testing.T) {
	for _, c := range loadCases(t) {
		t.Run(c.Name, func(t *testing.T) {
			var log bytes.Buffer
			rsp := call(t, &pythonic.Runner{CrossplaneV1: c.V1, Path: []fs.FS{modules}, Log: slog.New(slog.NewTextHandler(&log, nil))}, c.request(t))
			if fatal := fatalOf(rsp); !strings.Contains(fatal, c.Fatal) || c.Fatal == "" && fatal != "" {
				t.Fatalf("the fatal result is %q, want %q", fatal, c.Fatal)
			}
			if rsp.GetMeta().GetTag() != "the-tag" || !strings.Contains(log.String(), c.Log) {
				t.Errorf("the tag is %q, and the log:\n%s", rsp.GetMeta().GetTag(), &log)
			}
			var tree any
			_ = json.Unmarshal([]byte(protojson.Format(rsp)), &tree)
			for where, v := range c.Want {
				if rest, ok := strings.CutPrefix(where, "@"); ok {
					name, below, _ := strings.Cut(rest, ".")
					where = strings.TrimSuffix(fmt.Sprintf("desired.resources[%q].resource.%s", name, below), ".")
				} else if strings.HasPrefix(where, "status") {
					where = "desired.composite.resource." + where
				}
				path, err := manifest.ParsePath(where)
				if err != nil {
					t.Fatal(err)
				}
				var want any
				wantText, _ := json.Marshal(v)
				_ = json.Unmarshal(wantText, &want)
				if got, _ := path.Find(tree); !reflect.DeepEqual(got, want) {
					gotText, _ := json.Marshal(got)
					t.Errorf("%s\n got %s\nwant %s", where, gotText, wantText)
				}
			}
		})
	}
}

func TestConcurrentRunsShareNoState(t *testing.T) {
	request := testCase{Script: "seen = []\nclass A(BaseComposite):\n  also = []\n  def compose(self, more=[]):\n    for s in seen, self.also, more: s.append(1)\n    assert len(seen + self.also + more) == 3\n"}.request(t)
	var runner pythonic.Runner
	var group sync.WaitGroup
	for range 32 {
		group.Go(func() {
			if fatal := fatalOf(call(t, &runner, request)); fatal != "" {
				t.Error(fatal)
			}
		})
	}
	group.Wait()
}

func TestAutoReady(t *testing.T) {
	is := func(name string) string { return "conditions: [{type: " + name + ", status: 'True'}]" }
	for kind, objects := range map[string][2]string{ // ready, and not
		"example.org/v1 Service":                 {"status: {" + is("Ready") + "}", "status: {" + is("Synced") + "}"},
		"apps/v1 Deployment":                     {"status: {updatedReplicas: 1, availableReplicas: 1, " + is("Available") + "}", "spec: {replicas: 2}, status: {updatedReplicas: 2, availableReplicas: 1, " + is("Available") + "}"},
		"apps/v1 StatefulSet":                    {"status: {readyReplicas: 1, currentReplicas: 1, currentRevision: a, updateRevision: a}", "status: {readyReplicas: 1, currentReplicas: 1, currentRevision: a, updateRevision: b}"},
		"apps/v1 DaemonSet":                      {"status: {desiredNumberScheduled: 2, numberReady: 2, updatedNumberScheduled: 2, numberAvailable: 2}", "status: {}"},
		"apps/v1 ReplicaSet":                     {"status: {availableReplicas: 1}", "metadata: {generation: 2}, status: {availableReplicas: 1, observedGeneration: 1}"},
		"batch/v1 Job":                           {"status: {" + is("Complete") + "}", "status: {" + is("Failed") + "}"},
		"batch/v1 CronJob":                       {"spec: {suspend: true}", "spec: {suspend: false}, status: {lastScheduleTime: '2', lastSuccessfulTime: '1'}"},
		"v1 Pod":                                 {"spec: {restartPolicy: Always}, status: {phase: Running, " + is("Ready") + "}", "spec: {restartPolicy: Never}, status: {phase: Running, " + is("Ready") + "}"},
		"v1 Service":                             {"spec: {type: ClusterIP}", "spec: {type: LoadBalancer}"},
		"networking.k8s.io/v1 Ingress":           {"status: {loadBalancer: {ingress: [{ip: x}]}}", "status: {loadBalancer: {}}"},
		"v1 PersistentVolumeClaim":               {"status: {phase: Bound}", "status: {phase: Pending}"},
		"autoscaling/v2 HorizontalPodAutoscaler": {"status: {" + is("ScalingActive") + "}", "status: {" + is("AbleToScale") + "}"},
		"v1 Secret":                              {"data: {}", ""},
		"rbac.authorization.k8s.io/v1 Role":      {"rules: []", ""},
	} {
		for i, object := range objects {
			c := testCase{Body: fmt.Sprintf("self.resources.r(*%q.split())", kind)}
			if object != "" {
				if err := yaml.Unmarshal([]byte("r: {"+object+"}"), &c.Observed); err != nil {
					t.Fatal(err)
				}
			}
			got := call(t, &pythonic.Runner{}, c.request(t)).GetDesired().GetResources()["r"]
			if want := []fnv1.Ready{fnv1.Ready_READY_TRUE, fnv1.Ready_READY_UNSPECIFIED}[i]; got == nil || got.Ready != want {
				t.Errorf("%s {%s} gives %v, want %s", kind, object, got, want)
			}
		}
	}
}

func TestComposeKeepsEveryDigit(t *testing.T) {
	rsp, err := new(pythonic.Runner).Compose(t.Context(), pythonic.Request{
		Input:     manifest.Fields{"composite": "def compose(self): self.status.next = self.spec.id + 1"},
		Composite: manifest.Fields{"spec": manifest.Fields{"id": json.Number("111111111111111111111")}},
	})
	if err != nil || manifest.Get(rsp.Composite, "status", "next") != json.Number("111111111111111111112") {
		t.Fatal(rsp, err)
	}
}

func TestADamagedRequestIsAnError(t *testing.T) {
	request := testCase{Body: "pass"}.request(t)
	if _, err := new(pythonic.Runner).Run(t.Context(), request[:len(request)-3]); err == nil {
		t.Error("a request that was cut short is answered")
	}
}

// FuzzRun requires that whatever a script does, the response decodes and corbel is not at fault.
func FuzzRun(f *testing.F) {
	cases := loadCases(f)
	for i, c := range cases {
		f.Add(c.Body, uint(i))
	}
	runner := &pythonic.Runner{Limits: interp.Limits{Steps: 100_000, Memory: 2 << 20}}
	f.Fuzz(func(t *testing.T, body string, i uint) {
		c := cases[i%uint(len(cases))]
		c.Body = body
		if fatal := fatalOf(call(t, runner, c.request(t))); strings.Contains(fatal, interp.ErrInternal.Error()) {
			t.Fatal(fatal)
		}
	})
}
