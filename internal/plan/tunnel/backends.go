package tunnel

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/workload"
)

// Backends returns the addresses that a gateway may dial for one of a Service's ports, by hostname. The empty hostname
// has them all, and standing is theirs. found is false if the Service has no such port. The pods and workloads are
// those of its namespace.
func Backends(
	svc *corev1.Service, port Target, all []*pods.Pod, machines []*v1alpha1.ExternalWorkload, policy workload.Policy,
) (addresses map[string][]netip.AddrPort, standing Standing, found bool) {
	i := slices.IndexFunc(svc.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port.Port && p.Protocol == port.Protocol })
	if i < 0 || svc.Spec.Type == corev1.ServiceTypeExternalName {
		return nil, Live, false
	}
	narrowed := *svc
	narrowed.Spec.Ports, narrowed.Spec.Selector = svc.Spec.Ports[i:i+1], settings.Unweighted(svc.Spec.Selector)

	author, rerouted := reroute.AuthorSelector(&narrowed), svc.Annotations[api.AnnotationSelector] == string(settings.Rerouted)
	selected := slices.DeleteFunc(slices.Clone(all), func(pod *pods.Pod) bool {
		matches := reroute.Matches(narrowed.Spec.Selector, pod.Labels) || rerouted && reroute.Matches(author, pod.Labels)
		// A proxy pod shows the address of a pod in another cluster, which may be anyone's here.
		return pod.Finished || pod.Proxy || !matches
	})
	machines = slices.DeleteFunc(slices.Clone(machines), func(w *v1alpha1.ExternalWorkload) bool { return !reroute.Matches(author, w.Labels) })

	byHostname := map[string][]endpoints.Member{}
	for _, member := range append(endpoints.OfPods(&narrowed, selected, nil), policy.Members(&narrowed, machines, nil)...) {
		byHostname[""] = append(byHostname[""], member)
		if hostname := ptr.Deref(member.Endpoint.Hostname, ""); hostname != "" {
			byHostname[hostname] = append(byHostname[hostname], member)
		}
	}
	addresses = make(map[string][]netip.AddrPort, len(byHostname))
	for hostname, members := range byHostname {
		addresses[hostname], _ = inUse(members, svc.Spec.IPFamilies)
	}
	_, standing = inUse(byHostname[""], svc.Spec.IPFamilies)
	return addresses, standing, true
}

// inUse returns, sorted, the members that kube-proxy would choose from: the ready ones or, failing those, the ones that
// are shutting down and still serve. It takes them from one family, so that a dual-stack pod counts once.
func inUse(members []endpoints.Member, families []corev1.IPFamily) (addresses []netip.AddrPort, _ Standing) {
	for i, passes := range []func(discoveryv1.Endpoint) bool{endpoints.IsReady, endpoints.InUse} {
		for _, family := range families {
			for _, m := range members {
				address, err := netip.ParseAddr(m.Endpoint.Addresses[0])
				if err == nil && endpoints.IsRoutable(address) && string(m.Family) == string(family) && len(m.Ports) > 0 && passes(m.Endpoint) {
					addresses = append(addresses, netip.AddrPortFrom(address, uint16(*m.Ports[0].Port)))
				}
			}
			if len(addresses) > 0 {
				slices.SortFunc(addresses, netip.AddrPort.Compare)
				return addresses, []Standing{Live, Leaving}[i]
			}
		}
	}
	return nil, Live
}
