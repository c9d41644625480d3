package settings

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
)

// IsDerived reports whether some Pilotfish, or Admiralty, made svc from another Service. Leaving those alone is
// what prevents loops between clusters.
func IsDerived(svc *corev1.Service) bool {
	return metav1.HasLabel(svc.ObjectMeta, api.LabelOwnerUID) || metav1.HasLabel(svc.ObjectMeta, admiralty.LabelParentUID)
}

// IsImported reports whether a Service only represents one in another cluster. It recognises the mirrors of
// Pilotfish and Linkerd, and the derived Services of any Multi-Cluster Services controller.
func IsImported(svc *corev1.Service) bool {
	return metav1.HasLabel(svc.ObjectMeta, api.LabelSourceCluster) || metav1.HasLabel(svc.ObjectMeta, "mirror.linkerd.io/mirrored-service") ||
		slices.ContainsFunc(svc.OwnerReferences, func(r metav1.OwnerReference) bool { return r.Kind == "ServiceImport" })
}

// IsExported reports whether a Service has the label that offers it to mirrors.
func IsExported(svc *corev1.Service) bool {
	return strings.EqualFold(svc.Labels[api.LabelExport], "true")
}
