package webhook

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
)

type serviceRequest = request[sentService, corev1.Service]

// admitService answers for a Service in a namespace of the given mode.
func admitService(req *serviceRequest, namespace settings.Mode, policy reroute.Policy) response {
	old, svc := req.OldObject, req.Object.service()
	write := reroute.Write{Old: old, New: svc, Manager: req.Options.FieldManager, Namespace: namespace, Repeated: isRepeated(old, svc)}
	warnings := settings.ServiceWarnings(svc)

	stored, err := policy.Decide(write)
	switch {
	case err != nil && svc.DeletionTimestamp != nil:
		return response{} // Nothing may stand in the way of a deletion.
	case err != nil:
		return refuse(err, warnings)
	}

	patch := patchMap("/metadata/annotations", svc.Annotations, stored.Annotations)
	if !maps.Equal(svc.Spec.Selector, stored.Selector) {
		patch = append(patch, set("/spec/selector", stored.Selector))
		patch = append(patch, keepManagedFields(write, stored, req.body)...)
	}
	if policy.IsMerger(write.Manager) {
		patch = append(patch, markSeen(write, stored)...)
	}
	// Add the finalizer only at creation. Adding it on an update would undo its removal, and the Service could
	// never be deleted.
	if old == nil && settings.ServiceMode(svc, namespace, settings.Unset).Follows() && !slices.Contains(svc.Finalizers, api.FinalizerFollow) {
		patch = append(patch, set("/metadata/finalizers", append(svc.Finalizers, api.FinalizerFollow)))
	}
	return response{patch: patch, warnings: warnings}
}
