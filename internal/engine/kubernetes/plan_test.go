package kubernetes_test

import (
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine/enginetest"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

func TestDiffIsTheServers(t *testing.T) {
	f := start(t)
	f.set("wait = false")
	withCPU := func(cpu string) string {
		return strings.Replace(deployment("web", "one"), "name: app,", "name: app, resources: {requests: {cpu: "+cpu+"}},", 1)
	}
	f.declare(withCPU("500m"))
	f.Converge()
	f.cluster.Patch(t, f.ns.In("/apis/apps/v1/namespaces/NS/deployments/web"), `{"metadata": {"annotations": {"theirs": "x"}}}`)
	f.declare(withCPU("0.5"))
	f.plans(plan.Apply)
	f.declare(withCPU("2"))
	c := f.plans(plan.Apply, "update Deployment/NS/web").Changes[0]
	before, after := enginetest.JSON(c.Before.Value), enginetest.JSON(c.After.Value)
	if strings.Replace(before, `"cpu":"500m"`, `"cpu":"2"`, 1) != after {
		t.Fatalf("more than one field differs:\n%s\n%s", before, after)
	}
	f.says(after, `"dnsPolicy":"ClusterFirst"`, `"theirs"`, "!managedFields")
}

func TestSecretsShowKeysAlone(t *testing.T) {
	f := start(t)
	secret := func(data string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {" + data + "}}"
	}
	f.declare(secret("same: aaaaaa, changed: bbbbbb, dropped: cccccc"))
	f.Converge()
	f.cluster.Patch(t, f.ns.In("/api/v1/namespaces/NS/secrets/db"), `{"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "aaaaaa"}}}`)
	f.declare(secret("same: aaaaaa, changed: dddddd"))
	p := f.plans(plan.Apply, "update Secret/NS/db")
	f.says(shown(p), `{"changed":"(sensitive)","dropped":"(sensitive)","same":"(sensitive)"}`, `{"changed":"(sensitive)","same":"(sensitive)"}`, "!aaaaaa", "!YWFh")
	data := func(v value.Stored, key string) cty.Value { return value.Fields(value.Fields(v.Value)["data"])[key] }
	if c := p.Changes[0]; !value.Same(data(c.Before, "same"), data(c.After, "same")) || value.Same(data(c.Before, "changed"), data(c.After, "changed")) {
		t.Error("the plan cannot tell which key changes")
	}
	f.Apply(p)
	f.says(f.get("/api/v1/namespaces/NS/secrets/db")["data"], "changed:ZGRkZGRk", "!dropped")
	f.says(shown(f.Plan(plan.Destroy)), `"same":"(sensitive)"`, "!YWFh")

	f.declare(secret("pin: 123456"))
	f.says(f.planError(), "app.yaml:1: stringData.pin", "put it in quotes", "!123456")
}

func TestSensitiveValuesStayHiddenAfterTheyLeave(t *testing.T) {
	f := start(t)
	body := `wait = false
manifests = [{
  apiVersion = "apps/v1", kind = "Deployment", metadata = { name = "web" }
  spec = { selector = { matchLabels = { a = "b" } }, template = {
    metadata = { labels = { a = "b" } }
    spec = { containers = [{ name = "app", image = "shown", env = [ENV] }] }
  } }
}]`
	f.setOnly(strings.Replace(body, "ENV", `{ name = "KEY", value = sensitive("hush-hush") }`, 1))
	p := f.Plan(plan.Apply)
	f.says(shown(p), `"image":"shown"`, `{"name":"KEY","value":"(sensitive)"}`)
	f.Apply(p)
	f.setOnly(strings.Replace(body, "ENV", "", 1))
	f.Memory = &enginetest.Memory{}
	f.says(shown(f.plans(plan.Apply, "update Deployment/NS/web")), `"KEY"`, "!hush-hush")

	f.setOnly(`manifests = [sensitive("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {b: not a label}}}")]`)
	f.says(f.planError(), "ConfigMap/NS/a", `Invalid value: "(sensitive)"`, "!not a label")
}

func TestImmutableFieldsAreReplaces(t *testing.T) {
	f := start(t)
	f.set("wait = false")
	service := "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, clusterIP: 10.96.7.IP, ports: [{port: 80, nodePort: 31777}]}}"
	binding := "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: web}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ROLE}}"
	job := "{apiVersion: batch/v1, kind: Job, metadata: {name: web}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: IMAGE}]}}}}"
	set := strings.Replace(deployment("set", "one"), "Deployment", "StatefulSet", 1) + "\n  podManagementPolicy: POLICY"
	all := strings.Join([]string{service, binding, job, set, configMap("web", "DATA") + "\nimmutable: true"}, "\n---\n")
	f.declare(deployment("old", "one"), strings.NewReplacer(".IP", ".1", "ROLE", "a", "IMAGE", "a", "POLICY", "Parallel", "DATA", "a: b, gone: c").Replace(all))
	f.Converge()
	uid := manifest.Text(f.get(configMaps+"web"), "metadata", "uid")
	f.declare(deployment("new", "one"), strings.NewReplacer(".IP", ".2", "ROLE", "b", "IMAGE", "b", "POLICY", "OrderedReady", "DATA", "a: c").Replace(all))
	p := f.plans(plan.Apply, "replace ConfigMap/NS/web", "replace Deployment/NS/web", "replace Job/NS/web", "replace RoleBinding/NS/web",
		"replace Service/NS/web", "replace StatefulSet/NS/web")
	f.says(shown(p), "cannot change spec.selector in place", `"data":{"a":"b","gone":"c"}`, "!dnsPolicy")
	f.Apply(p)
	f.says(f.get(configMaps+"web"), "data:map[a:c]", "!"+uid)
	f.plans(plan.Apply)

	f.declare(deployment("newer", ""))
	f.says(f.planError(), "Deployment/NS/web", "image: Required value")
}

func TestOthersObjectsAreNotReplaced(t *testing.T) {
	f := start(t)
	f.other(configMaps+"a", configMap("a", "a: b")+"\nimmutable: true")
	f.declare(configMap("a", "c: d"))
	f.says(f.planError(), "this stack did not make the object")
}

func TestConflictNamesTheManager(t *testing.T) {
	f := start(t)
	f.other(configMaps+"a", configMap("a", "size: big, theirs: kept"))
	f.declare("", configMap("a", "size: small"))
	f.says(f.planError(), "app.yaml:3: ConfigMap/NS/a", `data.size is managed by "someone-else"`, "force_conflicts")
	f.set("force_conflicts = true")
	f.Apply(f.plans(plan.Apply, "update ConfigMap/NS/a"))
	f.says(f.get(configMaps + "a")["data"], "size:small", "theirs:kept")
}

func TestGroundworkGoesFirst(t *testing.T) {
	f := start(t)
	f.set("wait = false")
	pod := "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: NS}, spec: {serviceAccountName: app, priorityClassName: NS, containers: [{name: a, image: a}]}}"
	rest := []string{
		pod, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}",
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: NS, namespace: ignored}, value: 1}",
		configMap("c, namespace: NS-new", ""), "{apiVersion: v1, kind: Namespace, metadata: {name: NS-new}}",
	}
	f.declare(append(rest, widget("name: w, namespace: NS-new", "size: 9007199254740993"), definition("size: {type: integer}"))...)
	p := f.plans(plan.Apply, "create ConfigMap/NS-new/c", "create CustomResourceDefinition/widgets.NS.example.com", "create Namespace/NS-new",
		"create Pod/NS/p", "create PriorityClass/NS", "create ServiceAccount/NS/app", "create Widget/NS-new/w")
	f.exists("/api/v1/namespaces/NS-new", false)
	f.Apply(p)
	const path = "/apis/NS.example.com/v1/namespaces/NS-new/widgets/w"
	f.says(f.get(path)["spec"], "size:9007199254740993")
	f.plans(plan.Apply)

	f.declare(append(rest, widget("name: w, namespace: NS-new", "colour: red"), definition("size: {type: integer}, colour: {type: string}"))...)
	f.Apply(f.plans(plan.Apply, "update CustomResourceDefinition/widgets.NS.example.com", "update Widget/NS-new/w"))
	f.says(f.get(path)["spec"], "colour:red", "!size")
}

func TestRefusalsSayWhereAndWhatToDo(t *testing.T) {
	f := start(t)
	for text, want := range map[string][]string{
		configMap("a, namespace: NS-absent", ""): {"app.yaml:1", "add the Namespace"},
		widget("name: w", ""):                    {"does not serve the kind Widget", "CustomResourceDefinition"},
		strings.Replace(deployment("a", "b"), "apps/v1", "extensions/v1beta1", 1):    {"it has Deployment in apps/v1"},
		deployment("a", "b") + "\n  replicaz: 1":                                     {"app.yaml:1: Deployment/NS/web", "replicaz"},
		configMap("a", "") + "\n---\n" + configMap("a, namespace: NS", ""):           {"app.yaml:6", "duplicate of the one at app.yaml:1"},
		configMap("a", "") + "\n---\napiVersion: v1\nmetadata: {name: b}":            {`app.yaml:6: this object has no "kind"`},
		"{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {k: plain text}}": {"not base64", "stringData", "!plain text}"},
	} {
		f.declare(text)
		f.says(f.planError(), want...)
	}
}
