package apply

import (
	"context"
	"time"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// Shortcut updates the endpoints that a Service has from one linked cluster, if topology.Group.Shortcut allows that, and
// reports whether it wrote any. A Sync must follow either way, and that one reports a write that fails.
func Shortcut(ctx context.Context, in *cache.Cluster, group *topology.Group, to topology.Party, from *topology.Cluster) (wrote bool) {
	plan, ok := group.Shortcut(to, from, time.Now())
	if !ok {
		return false
	}
	marks := templateFor(to.Service, owner.Imported, in.Installation)
	var steps []step
	for _, content := range plan.Slices {
		current := in.Slices.Get(cache.Key{Namespace: group.Key.Namespace, Name: content.Name})
		next := marks.merge(current, content)
		if current == nil || !sameMetadata(current.ObjectMeta, next.ObjectMeta) {
			return false // It is marked as drained, lost or held, or is another writer's, and the other sources have a say in that.
		}
		if !sameSlice(current, next) {
			steps = append(steps, step{current, next})
		}
	}
	w := &sliceWriter{api: &in.Slices, key: group.Key, why: plan.Why}
	if w.apply(ctx, steps, nil); w.writes > 0 && len(w.failures) == 0 {
		observePropagation(ctx)
	}
	return w.writes > 0
}
