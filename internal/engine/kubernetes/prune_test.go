package kubernetes_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/engine/enginetest"
	"github.com/corbel-iac/corbel/internal/engine/kubernetes"
	"github.com/corbel-iac/corbel/internal/kube/cluster"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// elsewhere returns the same stack as seen from a machine with nothing of its own.
func (f *fixture) elsewhere() *fixture {
	s := f.sibling()
	s.ID = f.ID
	s.declare()
	return s
}

func (f *fixture) inventory() (path string) {
	err := f.With(f.t.Context(), func(s *engine.Session) error {
		set, err := cluster.Open(s)
		path = "/api/v1/namespaces/default/configmaps/" + set.Inventory().Name
		return err
	})
	if err != nil {
		f.t.Fatal(err)
	}
	return path
}

func TestPrune(t *testing.T) {
	f := start(t)
	var many []string
	for i := range 6 {
		many = append(many, configMap(fmt.Sprint("c", i), ""))
	}
	f.other(configMaps+"theirs", configMap("theirs", ""))
	f.declare(many...)
	f.Converge()
	f.declare(many[4:]...)
	f.set("prune = false")
	f.plans(plan.Apply)

	f.set("")
	f.cluster.Delete(t, f.ns.In(configMaps+"c0"))
	f.cluster.Delete(t, f.ns.In(configMaps+"c1"))
	f.other(configMaps+"c1", configMap("c1", ""))
	f.Apply(f.plans(plan.Apply, "delete ConfigMap/NS/c2", "delete ConfigMap/NS/c3", "forget ConfigMap/NS/c0", "forget ConfigMap/NS/c1"))
	f.plans(plan.Apply)

	other := f.elsewhere()
	other.Apply(other.plans(plan.Destroy, "delete ConfigMap/NS/c4", "delete ConfigMap/NS/c5"))
	for name, want := range map[string]bool{"theirs": true, "c1": true, "c2": false, "c5": false} {
		f.exists(configMaps+name, want)
	}
	f.exists(f.inventory(), false)
}

func TestInventoryIsWrittenFirst(t *testing.T) {
	f := start(t)
	f.declare("{apiVersion: v1, kind: ServiceAccount, metadata: {name: first}}", configMap("never", ""))
	ctx, stop := context.WithCancel(t.Context())
	f.Log.OnLine = func(string) { stop() }
	if _, err := f.TryApply(ctx, f.Plan(plan.Apply)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	other := f.elsewhere()
	other.Apply(other.plans(plan.Destroy, "delete ServiceAccount/NS/first", "forget ConfigMap/NS/never"))
	f.exists("/api/v1/namespaces/NS/serviceaccounts/first", false)
}

func TestLostAndDamagedInventories(t *testing.T) {
	f := start(t)
	f.declare(configMap("a", ""))
	f.Converge()
	for text, want := range map[string]string{`{\"version\": 2}`: "newer corbel", "{": "is damaged; delete it"} {
		f.cluster.Patch(t, f.inventory(), `{"data": {"inventory.json": "`+text+`"}}`)
		held, _ := errors.AsType[*engine.HeldError](f.planError())
		f.says(held, want)
	}
	f.cluster.Delete(t, f.inventory())
	f.Apply(f.plans(plan.Apply, "import ConfigMap/NS/a"))
	f.plans(plan.Destroy, "delete ConfigMap/NS/a")
}

func TestMovedObjectIsNotDeleted(t *testing.T) {
	f := start(t)
	f.declare(configMap("a", "k: v"))
	f.Converge()
	f.declare()
	early := f.plans(plan.Apply, "delete ConfigMap/NS/a")

	newOwner := f.sibling()
	newOwner.declare(configMap("a", "k: w"))
	p := newOwner.plans(plan.Apply, "update ConfigMap/NS/a")
	f.says(shown(p), "taken over from")
	newOwner.Apply(p)

	f.says(shown(f.plans(plan.Destroy, "forget ConfigMap/NS/a")), "it has moved to")
	f.Apply(early)
	f.exists(configMaps+"a", true)
	newOwner.plans(plan.Apply)
}

func TestObjectThatAPeerDeclaresIsLeftForIt(t *testing.T) {
	f := start(t)
	f.declare(configMap("near", ""), configMap("far", ""), configMap("unsure", ""), configMap("settled", ""))
	f.Converge()
	f.declare()
	var sessions []*engine.Session
	for _, name := range []string{"near", "far", "unsure", "settled"} {
		peer := f.sibling()
		peer.declare()
		if name == "settled" {
			peer.Converge()
		}
		peer.declare(configMap(name, ""))
		if name == "far" {
			peer.Vars["kubeconfig"] = cty.StringVal(strings.Replace(f.cluster.Kubeconfig("any"), f.cluster.URL, "https://127.0.0.1:1", 1))
		}
		s, err := peer.Session(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if settings := value.Fields(s.Stack.Settings.Value); name == "unsure" || name == "settled" {
			settings["kubeconfig"] = cty.UnknownVal(cty.String)
			s.Stack.Settings = value.Store(cty.ObjectVal(settings))
		}
		sessions = append(sessions, s)
	}
	err := f.With(t.Context(), func(s *engine.Session) error {
		s.Peers = func(ctx context.Context, place engine.Place) (peers []engine.Peer) {
			for _, peer := range sessions {
				declared := kubernetes.Engine{}.Declared(ctx, peer, place)
				peers = append(peers, engine.Peer{Address: peer.Stack.Address, Declaration: declared})
			}
			return peers
		}
		p, err := f.Engine.Plan(t.Context(), s, engine.Request{Mode: plan.Apply})
		if err == nil {
			f.says(enginetest.Actions(p), "[delete ConfigMap/NS/far delete ConfigMap/NS/unsure forget ConfigMap/NS/near forget ConfigMap/NS/settled]")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestGlobThatMatchesNothing(t *testing.T) {
	f := start(t)
	f.declare(configMap("a", ""))
	f.Converge()
	f.setOnly(`files = ["app.yaml", "k8s/*.yml"]`)
	f.says(f.planError(), "k8s/*.yml matches no file")
	f.setOnly("")
	f.says(f.planError(), "To prune everything, write manifests = []")
	f.setOnly("manifests = []")
	f.plans(plan.Apply, "delete ConfigMap/NS/a")
}

func TestNamespaceWithOthersObjectsIsHeld(t *testing.T) {
	f := start(t)
	const theirs = "/api/v1/namespaces/NS-own/configmaps/theirs"
	own := configMap("own, namespace: NS-own", "")
	f.declare("{apiVersion: v1, kind: Namespace, metadata: {name: NS-own}}", own)
	f.Converge()
	uid := f.get("/api/v1/namespaces/NS-own/configmaps/own")["metadata"].(map[string]any)["uid"]
	f.other("/api/v1/namespaces/NS-own/configmaps/derived", configMap(fmt.Sprintf("derived, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: own, uid: %s}]", uid), ""))
	early := f.Plan(plan.Destroy)
	if early.Hold != "" {
		t.Fatal(early.Hold)
	}
	f.other(theirs, configMap("theirs", ""))
	f.says(f.Plan(plan.Destroy).Hold, "deleting Namespace/NS-own", "ConfigMap/NS-own/theirs", "!derived", "!kube-root-ca", "!ServiceAccount")
	_, err := f.TryApply(t.Context(), early)
	if _, held := errors.AsType[*engine.HeldError](err); !held {
		t.Fatal(err)
	}
	f.exists("/api/v1/namespaces/NS-own/configmaps/own", true)

	f.cluster.Delete(t, f.ns.In(theirs))
	f.declare(own)
	f.says(f.Plan(plan.Apply).Hold, "ConfigMap/NS-own/own")
	f.Apply(f.Plan(plan.Destroy))
	f.exists("/api/v1/namespaces/NS-own", false)
}

func TestDefinitionWithOthersObjectsIsHeld(t *testing.T) {
	f := start(t)
	const theirs = "/apis/NS.example.com/v1/namespaces/default/widgets/theirs"
	f.declare(definition("a: {type: string}"), widget("name: own", "a: b"))
	f.Converge()
	f.other(theirs, widget("name: theirs", "a: b"))
	f.declare()
	f.says(f.Plan(plan.Apply).Hold, "CustomResourceDefinition/widgets.NS.example.com", "Widget/default/theirs", "!own,")
	f.cluster.Delete(t, f.ns.In(theirs))
	f.Converge()
	f.exists("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.NS.example.com", false)
}

func TestStuckDeletionNamesItsFinalizer(t *testing.T) {
	f := start(t)
	f.declare(configMap("a, finalizers: [example.com/backup]", ""))
	f.Converge()
	f.set(`wait_timeout = "200ms"`)
	_, err := f.TryApply(t.Context(), f.Plan(plan.Destroy))
	f.says(err, "timed out after 200ms", "ConfigMap/NS/a", "example.com/backup")
	f.says(f.planError(), "is being deleted")
	f.cluster.Patch(t, f.ns.In(configMaps+"a"), `{"metadata": {"finalizers": null}}`)
	p := f.Plan(plan.Destroy)
	if got := strings.Join(enginetest.Actions(p), ""); !strings.HasPrefix(got, "forget") {
		t.Fatal(got)
	}
	f.Apply(p)
	f.exists(f.inventory(), false)
}
