package reroute

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// StoredForm returns the form that a stored Service's selector is meant to have.
func StoredForm(svc *corev1.Service) settings.Form {
	if form := settings.FormIn(svc.Annotations); form != "" {
		return form
	}
	if IsRerouted(svc) || IsTruncated(svc) {
		return settings.Rerouted
	}
	return settings.Original
}

// hasForm reports whether a Service has the selector annotation, which admission sets in a reroute namespace.
func hasForm(svc *corev1.Service) bool {
	return metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationSelector)
}

// formOf returns the form that a write should leave the selector in, in mode reroute.
func formOf(before, after *corev1.Service, author authored, created bool) settings.Form {
	if created || author.lost.Len() > 0 || revealsRerouting(before, author.selector) {
		return settings.Rerouted
	}
	if form := settings.FormIn(after.Annotations); form != "" {
		return form
	}
	return StoredForm(before)
}

// revealsRerouting reports whether a stored key that passed for the author's own turns out to be the rerouted form of
// another. The selector must then stay rerouted, or it would stop matching the delegate pods.
func revealsRerouting(before *corev1.Service, author map[string]string) bool {
	if hasSaved(before) {
		return false
	}
	replaced := sets.KeySet(before.Spec.Selector).Difference(sets.KeySet(author))
	return slices.ContainsFunc(slices.Collect(maps.Keys(author)), func(key string) bool { return replaced.Has(admiralty.DelegateKey(key)) })
}
