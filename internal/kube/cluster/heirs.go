package cluster

import (
	"cmp"
	"context"
	"sync"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/kube"
	"github.com/corbel-iac/corbel/internal/plan"
)

// Declarer is a kind that keeps objects in a cluster. An object may move between
// the stacks of any such kinds.
type Declarer interface {
	// Declared names as many of a stack's objects as can be told, with settings
	// that may be unknown or faulty. It changes nothing in the set.
	Declared(ctx context.Context, s *engine.Session, set *kube.Set) []kube.ID
}

// SpareHeirs has a set's plans leave the objects that other stacks declare.
// Without it, an object that moves would be deleted whenever its old stack
// happened to be applied first.
func SpareHeirs(s *engine.Session, set *kube.Set, mode plan.Mode) {
	if s.Peers == nil || mode == plan.Destroy && !s.Orphan {
		return
	}
	var once sync.Once
	var found map[kube.ID]string
	set.Heirs = func(ctx context.Context) map[kube.ID]string {
		once.Do(func() { found = heirs(ctx, s, set) })
		return found
	}
}

// heirs returns the objects that the project's other stacks are known to declare
// in this cluster, each with its stack.
func heirs(ctx context.Context, s *engine.Session, own *kube.Set) map[kube.ID]string {
	found := map[kube.ID]string{}
	for _, peer := range s.Peers(func(e engine.Engine) bool { _, ok := e.(Declarer); return ok }) {
		where, err := DecodePlacement(peer.Stack)
		if err != nil {
			continue
		}
		session := &engine.Session{Stack: peer.Stack, Proc: s.Proc, Log: s.Log, Secrets: s.Secrets}
		theirs := &kube.Set{Client: own.Client, Name: ownerName(peer.Stack), Namespace: where.Namespace, InventoryNamespace: where.InventoryNamespace}
		if !isInCluster(ctx, session, theirs) {
			continue
		}
		for _, id := range peer.Engine.(Declarer).Declared(ctx, session, theirs) {
			// The kind has namespaces or it has none, so only one of these can match.
			for _, id.Namespace = range []string{"", cmp.Or(id.Namespace, where.Namespace)} {
				found[id] = peer.Stack.Address.String()
			}
		}
	}
	return found
}

// isInCluster goes by a peer's settings or, if they are not known, by whether
// its inventory is where the set's client leads.
func isInCluster(ctx context.Context, peer *engine.Session, set *kube.Set) bool {
	if configured, err := Open(peer); err == nil {
		return configured.Client.Server == set.Client.Server
	}
	inventory, _ := set.Client.Get(ctx, set.Inventory())
	return inventory != nil
}
