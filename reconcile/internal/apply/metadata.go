package apply

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// permanent keys are on an object for as long as it is ours, and need no record.
var permanent = []string{
	api.LabelOwnerClusterID, api.LabelOwnerUID, api.LabelRole, api.AnnotationOwnerCluster, api.AnnotationMadeAs,
	api.LabelSourceCluster, api.LabelSourceClusterID, api.AnnotationSourceService, api.AnnotationExports,
	"kubernetes.io/service-name", "endpointslice.kubernetes.io/managed-by", excludeFromBackup,
}

// Metadata gives the wanted labels and annotations to an object of ours other than a Service or a
// slice. As with those, it keeps the keys that others added.
func Metadata(meta *metav1.ObjectMeta, wanted metav1.ObjectMeta) { mergeMetadata(meta, wanted, nil) }

// mergeMetadata gives meta the wanted labels, annotations and owners, removes the recorded keys that are
// no longer wanted, and writes a new record. fields are the optional fields of the spec to record as ours.
func mergeMetadata(meta *metav1.ObjectMeta, wanted metav1.ObjectMeta, fields []string) {
	previous, next := owner.RecordOf(*meta), owner.Record{Fields: fields}
	meta.Labels, next.Labels = mergeKeys(meta.Labels, wanted.Labels, previous.Labels)
	meta.Annotations, next.Annotations = mergeKeys(meta.Annotations, wanted.Annotations, previous.Annotations)
	next.Store(meta)
	if len(wanted.OwnerReferences) > 0 {
		others := slices.DeleteFunc(slices.Clone(meta.OwnerReferences), func(r metav1.OwnerReference) bool {
			return r.Controller != nil && *r.Controller
		})
		meta.OwnerReferences = slices.Concat(wanted.OwnerReferences, others)
	}
}

func mergeKeys(current, wanted map[string]string, recorded []string) (merged map[string]string, keys []string) {
	merged = make(map[string]string, len(current))
	maps.Copy(merged, current)
	for _, key := range recorded {
		delete(merged, key)
	}
	maps.Copy(merged, wanted)
	return merged, slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), func(key string) bool { return slices.Contains(permanent, key) })
}
