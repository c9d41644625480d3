package apply

import (
	"context"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// annotationReplaces is on a renamed slice for as long as the slice of its former name has endpoints. Linkerd forgets
// the addresses of a deleted slice even if another slice lists them. Removing the annotation changes the renamed slice,
// so Linkerd reads its addresses again.
const annotationReplaces = api.Prefix + "replaces"

// formerOf returns the stored slice that holds a wanted slice's endpoints under a name that cuts the Service's short, or nil.
func formerOf(service string, wanted endpoints.Slice, stored []*discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	for _, slice := range stored {
		if slice.Name != wanted.Name && names.WholeSlice(service, slice.Name) == wanted.Name &&
			slice.AddressType == wanted.Family && len(slice.Endpoints) > 0 {
			return slice
		}
	}
	return nil
}

// replacing returns a wanted slice as it is stored while its former one, which may be nil, exists.
func replacing(wanted endpoints.Slice, former *discoveryv1.EndpointSlice) endpoints.Slice {
	if former != nil {
		wanted.Annotations = labels.Merge(wanted.Annotations, labels.Set{annotationReplaces: former.Name})
	}
	return wanted
}

// rename creates a slice under its new name, and reports whether that worked.
func (w *sliceWriter) rename(ctx context.Context, renamed *discoveryv1.EndpointSlice) bool {
	cause := cache.For(w.key, "some ingress controllers find a slice only if its name starts with the Service's whole name")
	return w.did(w.api.Create(ctx, cause, renamed.DeepCopy()))
}
