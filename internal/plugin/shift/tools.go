package shift

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// toolOf names the deployment tool behind a field manager, or returns "" for a person's edit. Any other
// manager that uses server-side apply counts as a tool.
func toolOf(entry metav1.ManagedFieldsEntry) string {
	switch manager, applies := entry.Manager, entry.Operation == metav1.ManagedFieldsOperationApply; {
	case manager == "helm":
		return "Helm"
	case manager == "helm-controller" || manager == "kustomize-controller":
		return "Flux"
	case strings.HasPrefix(manager, "argocd"):
		return "Argo CD"
	case manager == "kubectl-client-side-apply" || manager == "kubectl" && applies:
		return "kubectl apply"
	case applies && manager != owner.FieldManager:
		return fmt.Sprintf("field manager %.80q", manager)
	default:
		return ""
	}
}

// toolWarning returns a warning if a deployment tool may undo a shift of a Service, and otherwise "".
func toolWarning(svc *corev1.Service) string {
	var deployer, annotator string
	shifted := false
	for _, entry := range svc.ManagedFields {
		fields := owner.FieldsOf(entry)
		if len(fields.Names("spec")) > 0 {
			deployer = cmp.Or(deployer, toolOf(entry))
		}
		if slices.Contains(fields.Names("metadata", "annotations"), api.AnnotationWeights) {
			annotator, shifted = cmp.Or(annotator, toolOf(entry)), shifted || entry.Manager == fieldManager
		}
	}
	// The record of a client-side apply still has the annotation after an edit has taken the field over.
	var applied metav1.PartialObjectMetadata
	hasRecord := json.Unmarshal([]byte(svc.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) == nil
	if hasRecord && metav1.HasAnnotation(applied.ObjectMeta, api.AnnotationWeights) {
		annotator = cmp.Or(annotator, deployer, "kubectl apply")
	}
	const effect = "its next run will undo the shift or fail with a conflict, and a rollback may leave the shift in place; " +
		"put the final weights in its manifest and apply that with --force-conflicts, or take the annotation out of it"
	switch {
	case annotator != "":
		return fmt.Sprintf("%s owns annotation %s, so %s", annotator, api.AnnotationWeights, effect)
	case shifted && deployer != "" && !hasRecord: // An earlier shift has erased any sign that the tool owned the field.
		return fmt.Sprintf("%s deploys this Service. If it sets annotation %s, %s", deployer, api.AnnotationWeights, effect)
	default:
		return ""
	}
}
