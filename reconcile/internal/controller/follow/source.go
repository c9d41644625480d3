package follow

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
)

// source is what one pass reads: the Services of one name, beginning with home's, and the links at that moment.
type source struct {
	*topology.Group
	links pool.Links
	view  topology.View
}

// read finds the Service, and fixes the links for one pass. known is false if the cache has the Service but
// not yet its namespace, whose event will queue the key again.
func (c *Controller) read(key cache.Key) (src source, known bool) {
	src = source{links: c.Pool.Links()}
	src.view = c.Pool.View(src.links)
	src.Group = src.view.Group(key)
	return src, src.Service == nil || src.Namespace != nil
}

func (s source) uid() types.UID {
	if s.Service == nil {
		return ""
	}
	return s.Service.UID
}

func hasFinalizer(svc *corev1.Service) bool {
	return slices.Contains(svc.Finalizers, api.FinalizerFollow)
}

// hasOurTraces reports whether a Service carries a finalizer, annotation or condition that opting out must remove.
func hasOurTraces(svc *corev1.Service) bool {
	has := func(condition string) bool { return meta.FindStatusCondition(svc.Status.Conditions, condition) != nil }
	return hasSelectorForm(svc) || hasFinalizer(svc) || metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationAdded) ||
		has(api.ConditionFollowed) || has(api.ConditionMerged) || has(api.ConditionWeighted) ||
		has(api.ConditionEndpointsSynced) && owner.RoleOf(svc) != owner.Mirror // A mirror's is the mirror controller's.
}

// hasSelectorForm reports whether a Service has the annotation that the webhook sets in reroute mode.
func hasSelectorForm(svc *corev1.Service) bool {
	return metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationSelector)
}
