package topology

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// Diversion is the next step in sending a Service's connections to the gateway, or back to its pods. Each step is taken
// only once the one before it is stored, so the Service has an endpoint wherever the controller stops:
//
//	on:  companion, split and ports, slices that list the gateway, selector key
//	off: slices that repeat the companion's, no slice of the gateway and no selector key, no repeats, no companion
type Diversion struct {
	// Companion is nil if the Service should have none.
	Companion *corev1.Service
	// Slices are those that it should have in the role Gateway.
	Slices []endpoints.Slice
	// Ask is true if its selector should have the key api.SelectorWeighted.
	Ask bool
}

// IsDiverted reports whether a Service at home has anything that only weights give it.
func (v View) IsDiverted(svc *corev1.Service) bool {
	return metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationGateway) && !settings.Reserved(svc.Namespace, v.OwnNamespace) ||
		len(v.AtHome.Attached(keyOf(svc), owner.Companion)) > 0 || len(gatewaySlices(v, svc)) > 0
}

// Divert plans the diversion of a Service at home. w is from its plan, or zero if it has none. restored is true if its
// selector has been without the key for long enough that its own slices are not left from before it had it.
func (v View) Divert(svc *corev1.Service, w Weighing, restored bool) (d Diversion) {
	if svc.Spec.Type == corev1.ServiceTypeExternalName || len(settings.Unweighted(svc.Spec.Selector)) == 0 {
		return d // It has no pods to give back.
	}
	c, stored, weighted := w.carriage, gatewaySlices(v, svc), settings.IsWeighted(svc)
	d.Ask = c.on && (c.listed || weighted)
	for _, family := range svc.Spec.IPFamilies {
		if listed := traffic.AtEach(c.addresses, discoveryv1.AddressType(family), isReady()); len(listed) > 0 && len(c.ports) > 0 {
			d.Slices = append(d.Slices, endpoints.Slice{
				Name:   names.Slice([]string{svc.Name, "gateway"}, string(svc.UID), string(family)),
				Labels: map[string]string{api.LabelSourceCluster: v.Policy.Installation.Name, api.LabelViaGateway: "true"},
				Family: discoveryv1.AddressType(family), Ports: c.ports, Endpoints: listed,
			})
		}
	}

	backends := companionSlices(v.AtHome, svc)
	podsAreBack := !weighted && (len(stored) == 0 || restored && lists(endpoints.Own(svc, v.AtHome.SlicesOf(keyOf(svc))), backends))
	if !podsAreBack {
		repeats := v.repeat(svc, backends, c.ports)
		d.Slices = append(d.Slices, repeats...)
		if !c.on && !areStored(repeats, stored) {
			d.Slices = append(d.Slices, v.stillServing(slices.DeleteFunc(slices.Clone(stored), isRepeat))...)
		}
	}
	if w.Request != nil || weighted || len(stored) > 0 {
		d.Companion = companionFor(v.Policy.Installation, svc)
	}
	return d
}

func isReady() discoveryv1.EndpointConditions {
	return discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)}
}

func gatewaySlices(v View, svc *corev1.Service) []*discoveryv1.EndpointSlice {
	return slices.DeleteFunc(WritersSlices(v.Policy.Installation, v.AtHome, svc, owner.Gateway), func(slice *discoveryv1.EndpointSlice) bool {
		return slice.DeletionTimestamp != nil || !metav1.IsControlledBy(slice, svc)
	})
}

func isRepeat(slice *discoveryv1.EndpointSlice) bool { return !traffic.IsTunnelled(slice) }

// repeat returns slices that list the companion's backends on the Service itself, for the ports that the gateway does not
// carry. They are marked as imported, so that no cluster is offered a backend twice.
func (v View) repeat(svc *corev1.Service, backends []*discoveryv1.EndpointSlice, carried []discoveryv1.EndpointPort) (repeats []endpoints.Slice) {
	taken := sets.New[string]()
	for _, port := range carried {
		taken.Insert(*port.Name)
	}
	for _, slice := range backends {
		ports := slices.DeleteFunc(slices.Clone(slice.Ports), func(port discoveryv1.EndpointPort) bool { return taken.Has(ptr.Deref(port.Name, "")) })
		if len(ports) > 0 {
			repeats = append(repeats, endpoints.Slice{
				Name:   names.Slice([]string{svc.Name, "local"}, string(svc.UID), slice.Name, string(slice.AddressType)),
				Labels: map[string]string{api.LabelSourceCluster: v.Policy.Installation.Name},
				Family: slice.AddressType, Ports: ports, Endpoints: slice.Endpoints,
			})
		}
	}
	return repeats
}

func areStored(wanted []endpoints.Slice, stored []*discoveryv1.EndpointSlice) bool {
	found := sets.New[string]()
	for _, slice := range stored {
		found.Insert(slice.Name)
	}
	return !slices.ContainsFunc(wanted, func(slice endpoints.Slice) bool { return !found.Has(slice.Name) })
}

// stillServing returns the gateway's stored slices without the pods that are known to have stopped.
func (v View) stillServing(stored []*discoveryv1.EndpointSlice) (kept []endpoints.Slice) {
	if v.Gateway != nil {
		serving := addressesOf(slices.DeleteFunc(slices.Clone(v.Gateway.Replicas), func(r tunnel.Replica) bool { return !r.Serving }))
		stored = without(stored, func(e discoveryv1.Endpoint) bool {
			return !slices.ContainsFunc(serving, func(address netip.Addr) bool { return address.String() == e.Addresses[0] })
		})
	}
	for _, slice := range stored {
		kept = append(kept, endpoints.Slice{
			Name: slice.Name, Family: slice.AddressType, Ports: slice.Ports, Endpoints: slice.Endpoints,
			Labels: map[string]string{api.LabelSourceCluster: slice.Labels[api.LabelSourceCluster], api.LabelViaGateway: "true"},
		})
	}
	return kept
}

// companionIsReady reports whether a Service has a companion that lists its backends.
func companionIsReady(in Objects, svc *corev1.Service) bool {
	own := slices.DeleteFunc(endpoints.Own(svc, in.SlicesOf(keyOf(svc))), isHandWritten)
	return CompanionOf(in, svc) != nil && lists(companionSlices(in, svc), own)
}

// lists reports whether every address that is ready in the wanted slices is ready in the others too.
func lists(others, wanted []*discoveryv1.EndpointSlice) bool {
	isUnready := func(e discoveryv1.Endpoint) bool { return !endpoints.IsReady(e) }
	return endpoints.Addresses(without(others, isUnready)).IsSuperset(endpoints.Addresses(without(wanted, isUnready)))
}
