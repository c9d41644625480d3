package apply

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// Divert writes the companion and the slices of a Service's diversion. It goes on after a failure, so that trouble with
// the companion cannot keep a dead replica of the gateway in use.
func Divert(ctx context.Context, in *cache.Cluster, svc *corev1.Service, plan topology.Diversion) error {
	key := cache.KeyOf(svc)
	_, err := Slices(ctx, in, key, svc, owner.Gateway, plan.Slices, func(slice *discoveryv1.EndpointSlice) string {
		if traffic.IsTunnelled(slice) {
			return "a weighted Service lists the gateway's ready pods, for as long as they can divide its connections"
		}
		return "the Service lists its local pods in this slice while neither the gateway nor Kubernetes does"
	})
	// The garbage collector would remove a new companion of a Service that is being deleted.
	if plan.Companion != nil && svc.DeletionTimestamp == nil {
		_, failure := Attached(ctx, in, cache.For(key, "a weighted Service needs a companion to list its local pods"), plan.Companion)
		err = errors.Join(err, failure)
	}
	return errors.Join(err, RemoveCompanions(ctx, in, key, plan.Companion))
}

// RemoveCompanions deletes the companions that we made for Services of one name, apart from wanted, which may be nil.
func RemoveCompanions(ctx context.Context, in *cache.Cluster, key cache.Key, wanted *corev1.Service) error {
	cause := cache.For(key, "the Service is no longer weighted, and lists its own pods again")
	return deleteAttached(ctx, in, cause, key, owner.Companion, func(stored *corev1.Service) bool {
		return in.Installation.As(stored).Made(stored) && (wanted == nil || stored.Name != wanted.Name)
	})
}
