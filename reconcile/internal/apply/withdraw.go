package apply

import (
	"context"
	"errors"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// sliceAPI is the part of cache.Kind that a sliceWriter uses, as an interface so that tests can refuse writes.
type sliceAPI interface {
	Create(ctx context.Context, cause cache.Cause, slice *discoveryv1.EndpointSlice) error
	Update(ctx context.Context, cause cache.Cause, before, after *discoveryv1.EndpointSlice) error
	Delete(ctx context.Context, cause cache.Cause, slice *discoveryv1.EndpointSlice) error
}

// sliceWriter brings one Service's slices as close to the wanted ones as the server allows.
type sliceWriter struct {
	api sliceAPI
	key cache.Key
	why Why
	// mayEndEarly is false where the caller goes on to steps that need every slice to be stored; see longPass.
	mayEndEarly bool
	// unstored are the steps that are still to come, or have failed.
	unstored []step
	// stored are all of the Service's slices in the role, as they were before the pass.
	stored []*discoveryv1.EndpointSlice
	// unwanted are the stored slices that have yet to be deleted.
	unwanted []*discoveryv1.EndpointSlice

	writes   int
	failures []error
}

func (w *sliceWriter) causeOf(slice *discoveryv1.EndpointSlice) cache.Cause {
	return cache.For(w.key, w.why(slice))
}

// step changes one slice. current is nil for a new one.
type step struct{ current, next *discoveryv1.EndpointSlice }

// apply takes the steps, and removes the unwanted slices.
func (w *sliceWriter) apply(ctx context.Context, steps []step, unwanted []*discoveryv1.EndpointSlice) {
	w.unwanted = slices.Clone(unwanted)
	adding, withdrawing := inOrder(steps)
	w.unstored = slices.Concat(w.unstored, adding, withdrawing)
	if w.mayEndEarly && len(steps)+len(unwanted) > longPass && w.canSpare(withdrawing) {
		w.withdraw(ctx, withdrawing)
		for before := w.writes; len(adding) > 0 && w.writes < before+longPass; adding = adding[1:] {
			w.take(ctx, adding[0])
		}
		return
	}
	for _, s := range adding {
		w.take(ctx, s)
	}
	w.withdraw(ctx, withdrawing)
}

// withdraw takes some steps, and then retires the unwanted slices.
func (w *sliceWriter) withdraw(ctx context.Context, steps []step) {
	for _, s := range steps {
		w.take(ctx, s)
	}
	for len(w.unwanted) > 0 {
		slice := w.unwanted[0]
		w.unwanted = w.unwanted[1:]
		w.retire(ctx, slice)
	}
}

func (w *sliceWriter) take(ctx context.Context, s step) {
	var stored bool
	if s.current == nil {
		stored = w.did(w.api.Create(ctx, w.causeOf(s.next), s.next.DeepCopy()))
	} else {
		stored = w.change(ctx, s.current, w.withStranded(s.current, s.next))
	}
	if stored {
		w.unstored = slices.DeleteFunc(w.unstored, func(other step) bool { return other == s })
	}
}

// withStranded returns next plus the endpoints that writing it would strand: those that are live in current, and
// are moving to another slice that is not stored yet. They are added with the conditions that the plan gives them.
func (w *sliceWriter) withStranded(current, next *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	extended := next.DeepCopy()
	staying := endpoints.Passing(next, func(discoveryv1.Endpoint) bool { return true })
	leaving := endpoints.Passing(current, endpoints.InUse).Difference(staying)
	isLeaving := func(e discoveryv1.Endpoint) bool { return leaving.Has(e.Addresses[0]) }
	for _, other := range w.unstored {
		if !slices.ContainsFunc(other.next.Endpoints, isLeaving) || other.next.AddressType != next.AddressType || !shareAPort(other.next.Ports, next.Ports) {
			continue
		}
		if other.current != nil && shareAPort(other.current.Ports, next.Ports) {
			// An endpoint that the other slice already has, and keeps, is not stranded.
			kept := endpoints.Passing(other.current, endpoints.InUse).Intersection(endpoints.Passing(other.next, endpoints.InUse))
			leaving = leaving.Difference(kept)
		}
		for _, endpoint := range other.next.Endpoints {
			if address := endpoint.Addresses[0]; leaving.Has(address) && endpoints.InUse(endpoint) && len(extended.Endpoints) < maxEndpoints {
				extended.Endpoints = append(extended.Endpoints, *endpoint.DeepCopy())
				leaving.Delete(address)
			}
		}
	}
	return extended
}

// maxEndpoints is the API server's limit for one slice.
const maxEndpoints = 1000

// shareAPort reports whether two slices have a port in common, or both have none. Only then can one
// hold an endpoint for the other.
func shareAPort(a, b []discoveryv1.EndpointPort) bool {
	keys := sets.New[string]()
	for i := range a {
		keys.Insert(endpoints.GroupKey("", a[i:i+1]))
	}
	for i := range b {
		if keys.Has(endpoints.GroupKey("", b[i:i+1])) {
			return true
		}
	}
	return len(a)+len(b) == 0
}

// change updates a slice, and reports whether next's endpoints are stored. If the server refuses an update
// that would withdraw an endpoint, change replaces the slice with a create and a delete. The replacement
// has another name, so that it can exist before the old slice goes. A later pass moves the endpoints back.
func (w *sliceWriter) change(ctx context.Context, current, next *discoveryv1.EndpointSlice) (stored bool) {
	if sameSlice(current, next) {
		return true
	}
	err := w.api.Update(ctx, w.causeOf(current), current, next.DeepCopy())
	if w.did(err) || !isRefusal(err) || len(endpoints.Withdrawn(current, next)) == 0 {
		return err == nil
	}
	if endpoints.Passing(next, endpoints.InUse).Len() > 0 && !w.storeElsewhere(brake.ForWithdrawal(ctx), current, next) {
		return false
	}
	if current.DeletionTimestamp == nil {
		w.did(w.api.Delete(ctx, w.causeOf(current), current))
	}
	return true
}

// storeElsewhere writes next's endpoints to the slice that replaces current, and reports whether the live ones
// are there. The replacement may exist already, if an earlier pass created it and then failed to delete current.
func (w *sliceWriter) storeElsewhere(ctx context.Context, current, next *discoveryv1.EndpointSlice) bool {
	name := names.Slice([]string{next.Labels[discoveryv1.LabelServiceName]}, current.Name, string(current.UID))
	replacement := next.DeepCopy()
	i := slices.IndexFunc(w.unwanted, func(slice *discoveryv1.EndpointSlice) bool { return slice.Name == name })
	if i < 0 {
		replacement.ObjectMeta = metav1.ObjectMeta{
			Namespace: next.Namespace, Name: name,
			Labels: replacement.Labels, Annotations: replacement.Annotations, OwnerReferences: replacement.OwnerReferences,
		}
		return w.did(w.api.Create(ctx, w.causeOf(replacement), replacement))
	}
	earlier := w.unwanted[i]
	w.unwanted = slices.Delete(w.unwanted, i, i+1)
	replacement.ObjectMeta = *earlier.ObjectMeta.DeepCopy()
	return sameSlice(earlier, replacement) || w.did(w.api.Update(ctx, w.causeOf(earlier), earlier, replacement)) ||
		endpoints.Passing(earlier, endpoints.InUse).IsSuperset(endpoints.Passing(next, endpoints.InUse))
}

// retire deletes an unwanted slice, or cuts it down to its stranded endpoints if it has any. If a finalizer holds
// the slice or the server refuses the deletion, retire empties it, because kube-proxy would go on using it.
func (w *sliceWriter) retire(ctx context.Context, slice *discoveryv1.EndpointSlice) {
	emptied := slice.DeepCopy()
	emptied.Endpoints = nil
	rest := w.withStranded(slice, emptied)
	if len(rest.Endpoints) > 0 {
		w.change(ctx, slice, rest)
		return
	}
	if slice.DeletionTimestamp == nil {
		// If a finalizer holds the slice, the deletion's event queues the key again, and that pass empties it.
		if err := w.api.Delete(ctx, w.causeOf(slice), slice); w.did(err) || !isRefusal(err) {
			return
		}
	}
	if !equality.Semantic.DeepEqual(slice.Endpoints, rest.Endpoints) {
		w.did(w.api.Update(ctx, w.causeOf(slice), slice, rest))
	}
}

// isRefusal reports whether the server rejected this particular write, and so might accept one of
// another kind. Throttling, a lagging cache and a network failure do not count.
func isRefusal(err error) bool {
	return apierrors.ReasonForError(err) != metav1.StatusReasonTooManyRequests && !brake.Stale(err) && errors.As(err, new(apierrors.APIStatus))
}

// did counts a write or its failure, and reports whether it succeeded.
func (w *sliceWriter) did(err error) bool {
	w.fail(err)
	if err == nil {
		w.writes++
	}
	return err == nil
}

func (w *sliceWriter) fail(err error) {
	if err != nil {
		w.failures = append(w.failures, err)
	}
}
