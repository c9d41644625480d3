package webhook

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
)

// markSeen returns a patch that lets isRepeated recognise a later call for the same update.
//
// The API server calls us again after a later webhook has changed the Service, and does not say that it is the second
// time. A selector key that such a webhook added would look like the whole of a merger's manifest, and we would drop
// the others. The mark is a raised metadata.generation, because the API server resets that after admission, and so
// the mark is never stored.
func markSeen(write reroute.Write, stored reroute.Stored) []operation {
	if _, hasForm := stored.Annotations[api.AnnotationSelector]; !hasForm || write.Old == nil || write.Repeated {
		return nil
	}
	return []operation{set("/metadata/generation", write.Old.Generation+1)}
}

// isRepeated reports whether we have answered this request before. A creation needs no mark, because it arrives with
// the annotation that we gave it.
func isRepeated(old, svc *corev1.Service) bool {
	if old == nil {
		return metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationSelector)
	}
	return svc.Generation == old.Generation+1
}
