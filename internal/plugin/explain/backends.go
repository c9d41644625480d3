package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/workload"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// backends are the pods and ExternalWorkloads at home that match the selector as its author wrote it.
type backends struct {
	pods      []*pods.Pod
	workloads []*v1alpha1.ExternalWorkload
	// podsHidden says that the user may not list pods.
	podsHidden bool
	// warnings name the settings on them that belong elsewhere.
	warnings []string
}

// warnOf records the misplaced settings of a backend. Many charts put the same labels on every object, so one that
// the Service has too is no mistake.
func (b *backends) warnOf(kind string, backend metav1.Object, svc *corev1.Service) {
	own := metav1.ObjectMeta{Labels: lacking(backend.GetLabels(), svc.Labels), Annotations: lacking(backend.GetAnnotations(), svc.Annotations)}
	for _, warning := range settings.Misplaced(kind, &own) {
		if len(b.warnings) < maxListed && !slices.Contains(b.warnings, warning) {
			b.warnings = append(b.warnings, warning)
		}
	}
}

// lacking returns the entries of all whose keys other does not have.
func lacking(all, other map[string]string) map[string]string {
	all = maps.Clone(all)
	for key := range other {
		delete(all, key)
	}
	return all
}

func readBackends(ctx context.Context, c client.Reader, svc *corev1.Service) (backends, error) {
	var found backends
	if svc == nil {
		return found, nil
	}
	author := reroute.AuthorSelector(svc)
	if len(author) == 0 {
		return found, nil
	}
	matching := []client.ListOption{client.InNamespace(svc.Namespace), client.MatchingLabels(author)}
	var listed corev1.PodList
	err := c.List(ctx, &listed, matching...)
	found.podsHidden = apierrors.IsForbidden(err)
	if err != nil && !found.podsHidden {
		return found, fmt.Errorf("listing pods: %w", err)
	}
	var workloads v1alpha1.ExternalWorkloadList
	if workload.CanSelect(svc) {
		if err := c.List(ctx, &workloads, matching...); err != nil && !survey.IsHidden(err) {
			return found, fmt.Errorf("listing ExternalWorkloads: %w", err)
		}
	}
	for i := range listed.Items {
		found.pods = append(found.pods, pods.Of(&listed.Items[i]))
		found.warnOf(string(Pod), &listed.Items[i], svc)
	}
	found.workloads = survey.Pointers(workloads.Items)
	for _, w := range found.workloads {
		found.warnOf(string(Workload), w, svc)
	}
	return found, nil
}
