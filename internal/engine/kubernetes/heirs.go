package kubernetes

import (
	"cmp"
	"context"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/kube"
)

// heirs returns the objects that the project's other stacks are known to declare
// in this cluster, each with its stack. Without it, an object that moves would
// be deleted whenever its old stack happened to be applied first.
func heirs(ctx context.Context, s *engine.Session, own *kube.Set) map[kube.ID]string {
	if s.Peers == nil {
		return nil
	}
	found := map[kube.ID]string{}
	for _, peer := range s.Peers() {
		where, err := decodePlacement(peer)
		if err != nil || !sharesCluster(ctx, s, own, peer, where) {
			continue
		}
		// A fault there is that stack's to report, and what did load still counts.
		d, _ := load(peer)
		for _, o := range d.objects {
			// The kind has namespaces or it has none, so only one of these can match.
			id := kube.RefOf(o.Fields).ID
			for _, id.Namespace = range []string{"", cmp.Or(id.Namespace, where.Namespace)} {
				found[id] = peer.Address.String()
			}
		}
	}
	return found
}

// sharesCluster goes by a peer's settings or, if they are not known, by whether
// its inventory is in this cluster.
func sharesCluster(ctx context.Context, s *engine.Session, own *kube.Set, peer *engine.Stack, where placement) bool {
	if theirs, err := Open(&engine.Session{Stack: peer, Proc: s.Proc, Log: s.Log}); err == nil {
		return theirs.Client.Server == own.Client.Server
	}
	theirs := kube.Set{Name: ownerName(peer), InventoryNamespace: where.InventoryNamespace}
	inventory, _ := own.Client.Get(ctx, theirs.Inventory())
	return inventory != nil
}
