package reroute

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// leaveToAdmiralty reports whether Admiralty's Service controller is at work on a Service. Only mode reroute takes it
// from there, because no other mode would keep its selector rerouted.
//
// A replace strips Admiralty's marks along with its selector. The saved original is then put back, so that the Service
// does not pass for a free one until Admiralty has seen it again.
func (s *Stored) leaveToAdmiralty(before, after *corev1.Service) bool {
	if metav1.HasAnnotation(before.ObjectMeta, admiralty.AnnotationIsDelegate) || metav1.HasAnnotation(after.ObjectMeta, admiralty.AnnotationIsDelegate) {
		return false
	}
	if hasSaved(after) || slices.ContainsFunc(after.Finalizers, admiralty.IsKey) {
		return true
	}
	replaced := hasSaved(before) && !maps.Equal(before.Spec.Selector, after.Spec.Selector)
	if replaced {
		s.Annotations[admiralty.AnnotationOriginalSelector] = before.Annotations[admiralty.AnnotationOriginalSelector]
	}
	return replaced
}

// SkipOnly returns a stored Service's annotations as admission would leave them. ok is true if admission would do no
// more than add or remove the one that makes Admiralty skip the Service. The controller then writes them itself, so
// that following never depends on the webhook. A request for the gateway stays, whether or not it was carried out.
func (p Policy) SkipOnly(svc *corev1.Service, namespace settings.Mode) (annotations map[string]string, ok bool) {
	plain := withoutGateway(svc)
	stored, err := p.Decide(Write{Old: plain, New: plain, Namespace: namespace})
	if asksForGateway(svc) {
		stored.Annotations = labels.Merge(stored.Annotations, labels.Set{api.AnnotationGateway: svc.Annotations[api.AnnotationGateway]})
	}
	keys := sets.New(admiralty.AnnotationIsDelegate, api.AnnotationAdded)
	return stored.Annotations, err == nil && !hasForm(svc) && maps.Equal(stored.Selector, plain.Spec.Selector) &&
		maps.Equal(without(stored.Annotations, keys), without(svc.Annotations, keys))
}
