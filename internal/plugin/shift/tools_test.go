package shift

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestToolWarning(t *testing.T) {
	const (
		apply, update = metav1.ManagedFieldsOperationApply, metav1.ManagedFieldsOperationUpdate
		weights       = `{"f:metadata":{"f:annotations":{"f:pilotfish.dev/weights":{}}}}`
		spec          = `{"f:spec":{"f:selector":{}}}`
	)
	type entries = []metav1.ManagedFieldsEntry
	owns := func(manager string, operation metav1.ManagedFieldsOperationType, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Operation: operation, FieldsV1: metav1.NewFieldsV1(fields)}
	}
	shifted := owns(fieldManager, update, weights)
	for name, tc := range map[string]struct {
		entries      entries
		record, want string
	}{
		"nobody":                    {},
		"a person":                  {entries: entries{owns("helm", apply, spec), owns("kubectl-annotate", update, weights)}},
		"a tool without it":         {entries: entries{owns("helm", apply, spec)}},
		"Helm":                      {entries: entries{owns("helm", update, weights)}, want: "Helm owns"},
		"Flux":                      {entries: entries{owns("kustomize-controller", apply, weights)}, want: "Flux owns"},
		"Argo CD":                   {entries: entries{owns("argocd-controller", update, weights)}, want: "Argo CD owns"},
		"a server-side apply":       {entries: entries{owns("kubectl", apply, weights)}, want: "kubectl apply owns"},
		"another applier":           {entries: entries{owns("Terraform", apply, weights)}, want: `"Terraform" owns`},
		"Helm, after a first shift": {entries: entries{owns("helm", apply, spec), shifted}, want: "Helm deploys"},
		"a record that has it": {
			entries: entries{shifted}, record: `{"metadata":{"annotations":{"pilotfish.dev/weights":"home=1"}}}`, want: "kubectl apply owns",
		},
		"a record that lacks it": {entries: entries{owns("kubectl-client-side-apply", update, spec), shifted}, record: `{"metadata":{}}`},
	} {
		svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{
			ManagedFields: tc.entries, Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: tc.record},
		}}
		if got := toolWarning(svc); !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
