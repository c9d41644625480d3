package cache

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// OnlyStatusDiffers reports whether an event is an update that leaves a Service's spec, labels, annotations, finalizers
// and deletion as they were.
func OnlyStatusDiffers(change Change[*corev1.Service]) bool {
	a, b := change.Old, change.New
	return a != nil && b != nil && a.UID == b.UID && a.DeletionTimestamp.Equal(b.DeletionTimestamp) && slices.Equal(a.Finalizers, b.Finalizers) &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) && equality.Semantic.DeepEqual(&a.Spec, &b.Spec)
}
