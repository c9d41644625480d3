package traffic

import (
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
)

// Hold takes a planned slice's endpoints out of use because of the Service's weights, in the same way as a drain does.
func Hold(slice endpoints.Slice) endpoints.Slice {
	var wereReady []string
	if slice.Endpoints, wereReady = shutDown(slice.Endpoints, func(discoveryv1.Endpoint) bool { return true }); len(wereReady) > 0 {
		slice.Annotations = labels.Merge(slice.Annotations, labels.Set{api.AnnotationWeighed: strings.Join(wereReady, ",")})
	}
	return slice
}

// IsHeld reports whether a stored slice was written by way of Hold.
func IsHeld(slice *discoveryv1.EndpointSlice) bool {
	return slice.Annotations[api.AnnotationWeighed] != ""
}

// Release undoes Hold on a copy of a stored slice, and leaves the marks of a drain or a lost cluster as they are.
func Release(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	released := *slice
	released.Endpoints = lastKnown(map[string]string{api.AnnotationWeighed: slice.Annotations[api.AnnotationWeighed]}, slice.Endpoints)
	return &released
}

// Unmarked returns a planned slice's endpoints as their source offered them, and whether that is drained or lost.
func Unmarked(slice endpoints.Slice) (offered []discoveryv1.Endpoint, drained, lost bool) {
	_, drained = slice.Annotations[api.AnnotationDrained]
	_, lost = slice.Annotations[api.AnnotationSuspended]
	return lastKnown(slice.Annotations, slice.Endpoints), drained, lost
}
