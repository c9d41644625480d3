package apply

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// OurSlices returns a Service's slices in a role that this Pilotfish made, or may replace.
func OurSlices(in *cache.Cluster, service cache.Key, role owner.Role) []*discoveryv1.EndpointSlice {
	return topology.OurSlices(in.Installation, in, service, role)
}

// Why returns the reason to log for writing a slice.
type Why func(*discoveryv1.EndpointSlice) string

// Because returns a Why that is the same for every slice.
func Because(reason string) Why { return func(*discoveryv1.EndpointSlice) string { return reason } }

// Slices makes a Service's slices in one role match the wanted ones, and returns how many it wrote.
// The caller must be the Service's writer, because slices that another installation left on it are taken over.
//
// Writes that add endpoints go first, so the Service never has fewer than it had before or will
// have after; longPass has the exception. A failed write does not stop the others. A live endpoint stays in its old slice until
// its new one is stored, and a dead one is removed by whichever kind of write the server accepts.
func Slices(
	ctx context.Context, in *cache.Cluster, key cache.Key, svc *corev1.Service, role owner.Role, wanted []endpoints.Slice, why Why,
) (int, error) {
	w := &sliceWriter{
		api: &in.Slices, key: key, why: why, stored: topology.WritersSlices(in.Installation, in, svc, role), mayEndEarly: role == owner.Imported,
	}
	isWanted := make(map[string]bool, len(wanted))
	for _, content := range wanted {
		isWanted[content.Name] = true
	}
	unwanted := slices.DeleteFunc(slices.Clone(w.stored), func(s *discoveryv1.EndpointSlice) bool { return isWanted[s.Name] })
	marks := templateFor(svc, role, in.Installation)
	var steps []step
	for _, content := range wanted {
		// Look the slice up by name and not by label, so that one whose labels were edited is repaired.
		current := in.Slices.Get(cache.Key{Namespace: svc.Namespace, Name: content.Name})
		former := formerOf(svc.Name, content, unwanted)
		if current != nil && former == nil && marks.surelyMatches(current, content) {
			continue
		}
		next := marks.merge(current, replacing(content, former))
		if current == nil && former != nil {
			if w.rename(ctx, next) {
				continue
			}
			// While the new name is refused, as by a full quota, the slice is kept current under its former one.
			unwanted = slices.DeleteFunc(unwanted, func(s *discoveryv1.EndpointSlice) bool { return s == former })
			current, next = former, marks.merge(former, content)
		}
		if current != nil && !in.Installation.MadeSlice(current) && !owner.IsStray(current) && !metav1.IsControlledBy(current, svc) {
			w.fail(status.Taken("EndpointSlice", content.Name))
			w.unstored = append(w.unstored, step{next: next})
			continue
		}
		if current == nil || !sameSlice(current, next) {
			steps = append(steps, step{current, next})
		}
	}
	w.apply(ctx, steps, unwanted)
	named := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: svc.Namespace}}
	for _, content := range wanted {
		named.Name = content.Name
		w.fail(in.Slices.Disputed(ctx, named))
	}
	return w.writes, errors.Join(w.failures...)
}

// DeleteSlices removes slices that the caller has checked are ours. One that cannot be deleted is emptied.
func DeleteSlices(ctx context.Context, in *cache.Cluster, cause cache.Cause, unwanted []*discoveryv1.EndpointSlice) error {
	w := &sliceWriter{api: &in.Slices, key: cause.Key, why: Because(cause.Reason)}
	w.apply(ctx, nil, unwanted)
	return errors.Join(w.failures...)
}
