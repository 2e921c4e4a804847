package cluster

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/kube"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/value"
)

// place is a cluster as an engine.Place. It has the connection of the stack that is
// about to delete something. Its peers read through that connection, because their
// own may not be known yet, and so that no other stack's sign-in plugin is run.
type place struct{ client *kube.Client }

func (p place) Location() string { return p.client.Server }

// KeepMovedObjects makes a set's plans leave the objects that other stacks declare.
// Without it, an object that moves would be deleted whenever its old stack
// happened to be applied first.
func KeepMovedObjects(s *engine.Session, set *kube.Set, mode plan.Mode) {
	destroysEverything := mode == plan.Destroy && !s.Orphan
	if s.Peers == nil || destroysEverything {
		return
	}
	var once sync.Once
	certain, possible := map[string]string{}, map[string]string{}
	askPeers := func(ctx context.Context) {
		for _, peer := range s.Peers(ctx, place{set.Client}) {
			owners := certain
			if peer.Uncertain {
				owners = possible
			}
			for _, object := range peer.Objects {
				owners[object] = peer.Address.String()
			}
		}
	}
	set.NewOwner = func(ctx context.Context, id kube.ID) string {
		once.Do(func() { askPeers(ctx) })
		return certain[objectName(id)]
	}
	set.PossibleOwner = func(ctx context.Context, id kube.ID) string {
		once.Do(func() { askPeers(ctx) })
		return possible[objectName(id)]
	}
}

// objectName is an object's name in engine.Declaration.Objects.
func objectName(id kube.ID) string {
	return strings.Join([]string{id.Group, id.Kind, id.Namespace, id.Name}, "/")
}

// Declared implements engine.Declarer for a kind that keeps objects in a cluster.
// If the session's stack may live in the place, list is called with the stack's set,
// which it must only read, and returns the objects with their namespaces as written.
func Declared(
	ctx context.Context, s *engine.Session, where engine.Place, list func(*kube.Set) []kube.ID,
) (declared engine.Declaration) {
	cluster, isCluster := where.(place)
	if !isCluster {
		return declared
	}
	placement, err := DecodePlacement(s.Stack)
	if err != nil {
		return declared
	}
	set := &kube.Set{
		Client:             cluster.client,
		Name:               ownerName(s.Stack),
		Namespace:          placement.Namespace,
		InventoryNamespace: placement.InventoryNamespace,
	}
	if !cluster.holds(ctx, s, set.Inventory()) {
		if knowsKubeconfigPath(s) {
			return declared
		}
		declared.Uncertain = true
	}
	for _, id := range list(set) {
		// A kind has namespaces or it has none, so only one of these two names can match.
		namespaced, global := id, id
		namespaced.Namespace = cmp.Or(id.Namespace, placement.Namespace)
		global.Namespace = ""
		declared.Objects = append(declared.Objects, objectName(namespaced), objectName(global))
	}
	return declared
}

// holds reports whether a stack lives in this cluster. It goes by the stack's
// connection or, if that is not known yet, by whether the stack's inventory is here.
func (p place) holds(ctx context.Context, s *engine.Session, inventory kube.Ref) bool {
	if knowsKubeconfigPath(s) {
		configured, err := Open(s)
		if err == nil {
			return configured.Client.Server == p.Location()
		}
	}
	found, _ := p.client.Get(ctx, inventory) // one that cannot be read shows nothing
	return found != nil
}

// knowsKubeconfigPath is false if a stack finds its kubeconfig by a variable whose
// value is not known yet. The session then has corbel's own value of that variable,
// which may lead to another cluster.
func knowsKubeconfigPath(s *engine.Session) bool {
	st := s.Stack
	if !st.Setting("kubeconfig").IsNull() || !st.Setting("kubeconfig_file").IsNull() {
		return true
	}
	if !knowsVariable(st, "KUBECONFIG") {
		return false
	}
	return proc.Getenv(s.Proc.Env, "KUBECONFIG") != "" || knowsVariable(st, "HOME")
}

// knowsVariable reports whether it is known what, if anything, a stack's env and
// credentials say of a variable.
func knowsVariable(st *engine.Stack, name string) bool {
	for _, variables := range []value.Stored{st.Env, st.Credentials} {
		if variables.IsZero() {
			continue
		}
		if !variables.IsKnown() || !value.Known(value.Fields(variables.Value)[name]) {
			return false
		}
	}
	return true
}
