package reroute

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// wantsGateway reports whether a write should leave the Service rerouted to the gateway, if nothing forbids that.
//
// Only the controller knows whether the gateway is listed, so only its writes turn this on or off. Any other write
// keeps what is stored, whether it lacks the key, as a manifest does, or brings one from a saved copy.
func (w Write) wantsGateway() bool {
	switch {
	case w.Old == nil:
		return false
	case w.Manager == owner.FieldManager:
		return asksForGateway(w.New)
	default:
		return asksForGateway(w.Old) && settings.IsWeighted(w.Old)
	}
}

func asksForGateway(svc *corev1.Service) bool {
	return metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationGateway)
}

// withoutGateway returns a Service, which may be nil, as it would be if it were not rerouted to the gateway. The result
// shares memory with the argument.
func withoutGateway(svc *corev1.Service) *corev1.Service {
	if svc == nil || !asksForGateway(svc) && !settings.IsWeighted(svc) {
		return svc
	}
	plain := *svc
	plain.Spec.Selector, plain.Annotations = settings.Unweighted(svc.Spec.Selector), maps.Clone(svc.Annotations)
	delete(plain.Annotations, api.AnnotationGateway)
	return &plain
}

// withGateway returns s with the key that keeps every pod out of the Service's own slices, and the annotation that
// records the controller's request for it.
func (s Stored) withGateway() Stored {
	return Stored{
		Selector:    labels.Merge(s.Selector, labels.Set{api.SelectorWeighted: "true"}),
		Annotations: labels.Merge(s.Annotations, labels.Set{api.AnnotationGateway: "true"}),
	}
}

// checkWeights returns an error if a write brings a Service's own weights into conflict with the rest of it. before
// is nil at creation.
func checkWeights(before, after *corev1.Service) error {
	if _, set := after.Annotations[api.AnnotationWeights]; !set {
		return nil
	}
	why := whyUnweighable(after)
	if why == "" || !hasWeights(after) {
		return nil
	}
	// A conflict that was already stored must not block other edits. Nor must GKE or Admiralty be refused, since they
	// only record what they have already done.
	if before != nil && hasWeights(before) && (whyUnweighable(before) != "" || settings.HasPodNEG(after) || admiralty.Reroutes(after.Annotations)) {
		return nil
	}
	return fmt.Errorf("annotation %s: the Service cannot have weights, because %s, or remove the annotation", api.AnnotationWeights, why)
}

// hasWeights reports whether a Service has valid weights of its own, as opposed to its namespace's.
func hasWeights(svc *corev1.Service) bool {
	parsed, _ := settings.Parse(svc.Annotations) // An invalid value gives no weights.
	return parsed.Weights != nil
}

// whyUnweighable says why a Service cannot have weights. It reads only the Service's own settings, because admission
// cannot see its namespace's defaults.
func whyUnweighable(svc *corev1.Service) string {
	parsed, _ := settings.Parse(svc.Annotations) // An invalid value gives the default.
	return settings.WhyUnweighable(svc, parsed.Policy.Traffic)
}
