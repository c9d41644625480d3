package topology

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// OwnSlices returns the slices that hold a Service's backends in its own cluster, for reading only. While the Service
// has a companion they are those of both, with no address in common. Services and slices are watched apart, so neither
// the selector nor the companion's presence can say which of the two lists the pods at this moment.
func OwnSlices(in Objects, svc *corev1.Service) []*discoveryv1.EndpointSlice {
	stored := in.SlicesOf(keyOf(svc))
	first := endpoints.Own(svc, stored)
	// A slice in the role Gateway is stored before any pod leaves the Service's own, and until all are back.
	isDiverted := func(slice *discoveryv1.EndpointSlice) bool { return owner.RoleOf(slice) == owner.Gateway }
	if len(first) > 0 && !settings.IsWeighted(svc) && !slices.ContainsFunc(stored, isDiverted) {
		return first
	}
	second := companionSlices(in, svc)
	if settings.IsWeighted(svc) {
		first, second = second, first
	}
	listed := endpoints.Addresses(first)
	return append(first, without(second, func(e discoveryv1.Endpoint) bool { return listed.Has(e.Addresses[0]) })...)
}

// without returns slices that lack the unwanted endpoints, and leaves out those that have no others.
func without(all []*discoveryv1.EndpointSlice, unwanted func(discoveryv1.Endpoint) bool) (kept []*discoveryv1.EndpointSlice) {
	for _, slice := range all {
		if slices.ContainsFunc(slice.Endpoints, unwanted) {
			slice = new(*slice)
			slice.Endpoints = slices.DeleteFunc(slices.Clone(slice.Endpoints), unwanted)
		}
		if len(slice.Endpoints) > 0 {
			kept = append(kept, slice)
		}
	}
	return kept
}

func companionKey(svc *corev1.Service) Key {
	return Key{Namespace: svc.Namespace, Name: names.Companion(svc.Name, svc.UID)}
}

// CompanionOf returns the companion that a Service has, or nil.
func CompanionOf(in Objects, svc *corev1.Service) *corev1.Service {
	if found := in.Service(companionKey(svc)); found != nil && owner.ParentOf(found) != nil && found.DeletionTimestamp == nil {
		return found
	}
	return nil
}

// companionSlices returns the slices in which Kubernetes and Pilotfish list the backends of a Service's companion.
func companionSlices(in Objects, svc *corev1.Service) []*discoveryv1.EndpointSlice {
	key := companionKey(svc)
	stored := slices.DeleteFunc(in.SlicesOf(key), func(slice *discoveryv1.EndpointSlice) bool {
		return isHandWritten(slice) || metav1.GetControllerOfNoCopy(slice) == nil // Nothing keeps an orphan current.
	})
	if len(stored) == 0 {
		return nil
	}
	companion := in.Service(key)
	if companion == nil { // Its slices have reached the cache before it.
		companion = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: key.Name, UID: metav1.GetControllerOfNoCopy(stored[0]).UID}}
	} else if !metav1.IsControlledBy(companion, svc) && owner.ParentOf(companion) == nil {
		return nil
	}
	return endpoints.Own(companion, stored)
}

// companionFor returns the companion that a Service should have. It is headless, so it takes no address and no proxy
// programs it. It has none of the Service's labels, or a tool that finds Services by label would see the pods twice.
func companionFor(home owner.Installation, svc *corev1.Service) *corev1.Service {
	companion := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: svc.Namespace, Name: companionKey(svc).Name,
			// It may select proxy pods, and Admiralty would then reroute it and copy it to other clusters.
			Annotations: map[string]string{admiralty.AnnotationIsDelegate: svc.Annotations[admiralty.AnnotationIsDelegate]},
		},
		Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone, Selector: settings.Unweighted(svc.Spec.Selector), Ports: slices.Clone(svc.Spec.Ports),
			PublishNotReadyAddresses: svc.Spec.PublishNotReadyAddresses,
		},
	}
	for i := range companion.Spec.Ports {
		companion.Spec.Ports[i].NodePort = 0
	}
	endpoints.SetFamilies(companion, svc.Spec.IPFamilies)
	home.Attach(&companion.ObjectMeta, owner.Companion, svc)
	return companion
}

// ListBackends puts backends that Kubernetes does not list, such as ExternalWorkloads, wherever it lists a Service's
// pods. It calls list for the companion, if there is one, and then for the Service. A weighted Service gives its
// members up only once the companion has them.
func ListBackends(
	in Objects, svc *corev1.Service, members []endpoints.Member, list func(holder *corev1.Service, members []endpoints.Member) error,
) (err error) {
	if companion := CompanionOf(in, svc); companion != nil {
		if err = list(companion, members); err == nil && settings.IsWeighted(svc) {
			members = nil
		}
	}
	return errors.Join(err, list(svc, members))
}
