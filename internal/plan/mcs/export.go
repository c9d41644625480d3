// Package mcs holds the rules of the Multi-Cluster Services API: what an export contributes, and how the exports of
// one name become one ServiceImport. It is in the decision layer (internal/plan), and package topology, the mcs
// controller and the plugin call it. It is pure, so all clusters that see the same exports make the same import.
package mcs

import (
	"cmp"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// maxMetadataBytes limits an export's labels and annotations, because the import records every cluster's in one
// annotation.
const maxMetadataBytes = 8 << 10

// Export is one cluster's contribution to an import. The import records each as JSON, so that a cluster which stops
// answering still contributes what it last did.
type Export struct {
	Cluster   string `json:"cluster"`
	ClusterID string `json:"clusterID"`
	// Created is the ServiceExport's creation time, in Unix seconds.
	Created     int64                        `json:"created"`
	Spec        mcsv1beta1.ServiceImportSpec `json:"spec"`
	Labels      map[string]string            `json:"labels,omitempty"`
	Annotations map[string]string            `json:"annotations,omitempty"`
	// Settings are the Service's annotations for traffic and exposure.
	Settings map[string]string `json:"settings,omitempty"`
}

// Check says why a Service, which may be nil, cannot be exported.
func Check(svc *corev1.Service) problem.Problem {
	const invalid = problem.Reason(mcsv1beta1.ServiceExportReasonInvalidServiceType)
	switch {
	case svc == nil:
		return problem.Newf(problem.Reason(mcsv1beta1.ServiceExportReasonNoService),
			"this namespace has no Service of this name; create it. A ServiceImport cannot be exported again")
	case svc.Spec.Type == corev1.ServiceTypeExternalName:
		return problem.Newf(invalid, "an ExternalName Service cannot be exported; create it in each cluster instead")
	case settings.IsImported(svc):
		return problem.Newf(invalid, "a mirror or an import cannot be exported again; export the Service in the cluster where its pods run")
	case owner.ParentOf(svc) != nil:
		return problem.Newf(invalid, "Pilotfish made this Service for %s; export that one", owner.ParentOf(svc).Name)
	}
	return problem.Problem{}
}

// ExportOf returns the contribution of a Service that passes Check. If the exported labels or annotations are
// invalid or too large, both are left out and the problem says why.
// namespace gives the defaults of its settings, and may be nil.
func ExportOf(
	cluster, clusterID string, export *mcsv1beta1.ServiceExport, svc *corev1.Service, namespace *corev1.Namespace,
) (Export, problem.Problem) {
	e := Export{
		Cluster: cluster, ClusterID: clusterID, Created: export.CreationTimestamp.Unix(),
		Spec: mcsv1beta1.ServiceImportSpec{
			Type:                  mcsv1beta1.ClusterSetIP,
			Ports:                 []mcsv1beta1.ServicePort{},
			IPFamilies:            svc.Spec.IPFamilies,
			SessionAffinity:       svc.Spec.SessionAffinity,
			SessionAffinityConfig: svc.Spec.SessionAffinityConfig,
			InternalTrafficPolicy: svc.Spec.InternalTrafficPolicy,
			TrafficDistribution:   svc.Spec.TrafficDistribution,
		},
		Settings: settings.Shared(svc, namespace),
	}
	if svc.Spec.ClusterIP == corev1.ClusterIPNone {
		e.Spec.Type = mcsv1beta1.Headless
	}
	for _, port := range svc.Spec.Ports {
		e.Spec.Ports = append(e.Spec.Ports, mcsv1beta1.ServicePort{
			Name: port.Name, Protocol: port.Protocol, AppProtocol: port.AppProtocol, Port: port.Port,
		})
	}
	badMetadata := checkMetadata(export.Spec)
	if badMetadata.None() {
		e.Labels, e.Annotations = withoutOurKeys(export.Spec.ExportedLabels), withoutOurKeys(export.Spec.ExportedAnnotations)
	}
	return e, badMetadata
}

func checkMetadata(spec mcsv1beta1.ServiceExportSpec) problem.Problem {
	const failed = problem.Reason(mcsv1beta1.ServiceExportReasonFailed)
	const effect = "the Service is exported without its exportedLabels and exportedAnnotations"
	size := 0
	for _, metadata := range []map[string]string{spec.ExportedLabels, spec.ExportedAnnotations} {
		for key, value := range metadata {
			size += len(key) + len(value)
		}
	}
	if size > maxMetadataBytes {
		return problem.Newf(failed, "%s, which have more than %d bytes; export fewer", effect, maxMetadataBytes)
	}
	faults := append(validation.ValidateLabels(spec.ExportedLabels, field.NewPath("exportedLabels")),
		apivalidation.ValidateAnnotations(spec.ExportedAnnotations, field.NewPath("exportedAnnotations"))...)
	if len(faults) > 0 {
		return problem.Newf(failed, "%s; correct them: %.400s", effect, problem.FirstOf(faults))
	}
	return problem.Problem{}
}

// withoutOurKeys drops the keys by which Pilotfish recognises its own objects, so that an export cannot forge them.
func withoutOurKeys(metadata map[string]string) map[string]string {
	kept := maps.Clone(metadata)
	maps.DeleteFunc(kept, func(key, _ string) bool { return strings.HasPrefix(key, api.Prefix) || key == AnnotationDerivedService })
	return kept
}

func oldestFirst(a, b Export) int {
	return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.ClusterID, b.ClusterID))
}
