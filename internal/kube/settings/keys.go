package settings

import (
	"slices"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
)

// userLabels are the labels that users may put on a Service.
var userLabels = []string{api.LabelMode, api.LabelExport}

// userAnnotations are the annotations that users may put on a Service.
var userAnnotations = func() (keys []string) {
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	return keys
}()

// namespaceAnnotations are the annotations that users may put on a Namespace.
var namespaceAnnotations = append(
	slices.DeleteFunc(slices.Clone(userAnnotations), func(key string) bool { return key == api.AnnotationSelector }),
	api.AnnotationDrainCluster)

// bookkeeping lists the keys that Pilotfish writes. They cause no warning, and are never suggested as a correction.
var bookkeeping = []string{
	api.AnnotationAdded, api.AnnotationMergedKeys, api.AnnotationOwnerCluster, api.AnnotationMadeAs,
	api.AnnotationManaged, api.LabelOwnerClusterID, api.LabelOwnerUID, api.LabelRole,
	api.LabelSourceCluster, api.LabelSourceClusterID, api.AnnotationAuto, api.AnnotationHostname, api.AnnotationAbsentSince,
	api.AnnotationSourceService, api.LabelServiceSet, api.LabelPart, api.LabelMember, api.AnnotationPeer, api.LabelLink,
	api.AnnotationInheritsRestrictions, api.AnnotationGateway,
}

// IsBookkeeping reports whether Pilotfish keeps its own state under a key on a Service. Users must not be able to
// have such a key written for them, as through a link's exposure annotations, or two parts of Pilotfish would keep
// overwriting each other.
func IsBookkeeping(key string) bool {
	return slices.Contains(bookkeeping, key) || key == api.AnnotationSelector || key == admiralty.AnnotationOriginalSelector
}
