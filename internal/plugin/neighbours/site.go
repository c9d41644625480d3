package neighbours

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// site is a Service in one cluster, which gives endpoints to other clusters, receives theirs, or both.
type site struct {
	// key is that of the trace. The Service has another name if it is the origin of a mirror or an import.
	key     client.ObjectKey
	cluster string
	service *corev1.Service
	// namespaceLabels is nil if the Namespace could not be read.
	namespaceLabels map[string]string
	// own are the slices of its local backends, and imported those that it was given.
	own, imported []*discoveryv1.EndpointSlice
	// receives is true if it has another cluster's endpoints, or would after a failover.
	receives bool
	// entersTunnel is true if some of those endpoints are, or would be, its own cluster's gateway.
	entersTunnel bool
	// weighted is true if its weights send every connection to its own cluster's gateway.
	weighted bool
	// isImport is true for the derived Service of a ServiceImport.
	isImport bool
	// callers are the other clusters that send requests to its backends, or would after a failover.
	callers []caller
	*surroundings
}

// caller is a cluster whose clients call a site's backends.
type caller struct {
	name string
	// pods are addresses of some of its pods. They are set only if requests arrive without passing through an exposure.
	pods []netip.Addr
	// tunnelled is true if its requests come from the gateway in the site's cluster.
	tunnelled bool
	// around has its nodes.
	around *surroundings
}

// surroundings is what was read of one cluster. A field is empty if it was not needed, or could not be read.
type surroundings struct {
	// These maps are keyed by namespace.
	policies            map[string][]networkingv1.NetworkPolicy
	pods                map[string][]corev1.Pod
	peerAuthentications map[string][]peerAuthentication
	servers             map[string][]linkerdServer
	bindings            map[string][]targetGroupBinding
	ingresses           map[string][]networkingv1.Ingress
	ingressClasses      []networkingv1.IngressClass
	// hasIstio and hasLinkerd say that the mesh's policies could be listed.
	hasIstio, hasLinkerd bool
	// hooks has, for each Service that the API server calls, the objects that tell it to.
	hooks map[client.ObjectKey][]string
	// dnsPods are the pods of the cluster's DNS server, and dnsConfigs its ConfigMaps and those of its caches.
	dnsPods    []corev1.Pod
	dnsConfigs map[client.ObjectKey]*corev1.ConfigMap
	// nodeRanges are the nodes' addresses and pod ranges.
	nodeRanges []netip.Prefix

	// refused names what the reader may not list, and failure is the first other error.
	refused []string
	failure error
}

// sitesOf returns the sites of one trace. around returns the surroundings that a cluster's sites share.
func sitesOf(t survey.Trace, around func(*survey.Cluster) *surroundings) (sites []site) {
	own, pods := backendsIn(t)
	for i, part := range t.Parts {
		if part.Service == nil {
			continue
		}
		at := site{
			key: t.Key, cluster: part.Cluster.Name, service: part.Service, surroundings: around(part.Cluster),
			own: own[i], imported: part.Cluster.Imported(part.Service), isImport: i == 0 && t.Kind == survey.Import,
			weighted: part.IsWeighted(),
		}
		if namespace := part.Cluster.Namespace(part.Service.Namespace); namespace != nil {
			at.namespaceLabels = namespace.Labels
		}
		imported := traffic.BySource(at.imported)
		for j, other := range t.Parts {
			// For a cluster that was not read, the slices imported from it show whether it has backends.
			hasBackends := len(own[j]) > 0 || other.Service == nil && len(imported.From(other.Cluster.Source())) > 0
			if hasBackends && gives(t, other, part) {
				at.receives, at.entersTunnel = true, at.entersTunnel || isTunnelled(other, part)
			}
			if len(at.own) > 0 && gives(t, part, other) {
				at.callers = append(at.callers, callerOf(other, part, pods[j], around(other.Cluster)))
			}
		}
		if i == 0 && len(at.own) > 0 && len(at.callers) == 0 && isExported(part) {
			at.callers = importers(t.Networks())
		}
		if at.receives || at.weighted || at.isImport || len(at.callers) > 0 {
			sites = append(sites, at)
		}
	}
	return sites
}

// backendsIn returns, for each part of a trace, the slices of its own backends and their addresses.
func backendsIn(t survey.Trace) (own [][]*discoveryv1.EndpointSlice, pods [][]netip.Addr) {
	own, pods = make([][]*discoveryv1.EndpointSlice, len(t.Parts)), make([][]netip.Addr, len(t.Parts))
	for i, part := range t.Parts {
		if part.Service != nil {
			own[i] = part.Cluster.Own(part.Service)
		}
		for _, slice := range own[i] {
			pods[i] = append(pods[i], addressesIn(slice)...)
		}
	}
	return own, pods
}

// importers stands for the clusters that may import an exported Service. Their links are not known here, but one that
// comes through the gateway needs a Tunnel link from this cluster too.
func importers(networks sets.Set[v1alpha1.Network]) (callers []caller) {
	const name = "the clusters that import it"
	if networks.Has(v1alpha1.NetworkTunnel) {
		callers = append(callers, caller{name: name, tunnelled: true})
	}
	if len(callers) == 0 || networks.HasAny(v1alpha1.NetworkFlat, v1alpha1.NetworkExposed) {
		callers = append(callers, caller{name: name})
	}
	return callers
}

// gives reports whether the settings and links let one part's endpoints go to a part in another cluster.
func gives(t survey.Trace, from, to survey.Part) bool {
	takesPart := func(p survey.Part) bool {
		return (p.Service != nil || p.Standing == survey.Unread) && p.Cluster.Network() != v1alpha1.NetworkNone
	}
	isTunnelEnd := func(p survey.Part) bool { return p.Cluster.IsHome || p.Cluster.Spec.Peer }
	switch {
	case from.Cluster == to.Cluster || !takesPart(from) || !takesPart(to):
		return false
	case isTunnelled(from, to) && (!isTunnelEnd(from) || !isTunnelEnd(to)):
		return false
	case t.Kind == survey.Mirror || t.Kind == survey.Import:
		return to.Standing == survey.Here && t.Settings.Policy.Traffic != settings.Local
	case to.Standing == survey.Unread:
		return t.IsShared() && t.Settings.Policy.Traffic != settings.Local
	default:
		return t.IsShared() && to.Party.Settings.Policy.Traffic != settings.Local && t.WhyApart(from, to) == ""
	}
}

func callerOf(from, to survey.Part, pods []netip.Addr, around *surroundings) caller {
	c := caller{name: from.Cluster.Name, around: around, tunnelled: isTunnelled(from, to)}
	if from.Cluster.Network() == v1alpha1.NetworkFlat && to.Cluster.Network() == v1alpha1.NetworkFlat {
		c.pods = pods
	}
	return c
}

func isExported(part survey.Part) bool {
	export, _ := part.Cluster.Export(client.ObjectKeyFromObject(part.Service))
	return export != nil || part.Service.Labels[api.LabelExport] == "true"
}

func addressesIn(slice *discoveryv1.EndpointSlice) (addresses []netip.Addr) {
	for _, endpoint := range slice.Endpoints {
		if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (s site) isHeadless() bool { return s.service.Spec.ClusterIP == corev1.ClusterIPNone }

// port is one that a backend listens on.
type port struct {
	number   int32
	protocol corev1.Protocol
}

func (p port) String() string { return fmt.Sprintf("%d/%s", p.number, p.protocol) }

func portsOf(slice *discoveryv1.EndpointSlice) (ports []port) {
	for _, p := range slice.Ports {
		if p.Port != nil {
			ports = append(ports, port{*p.Port, ptr.Deref(p.Protocol, corev1.ProtocolTCP)})
		}
	}
	return ports
}

// backend is a local pod, with the ports on which a Service reaches it.
type backend struct {
	*corev1.Pod
	ports []port
}

// backends returns the site's local pods. It leaves out those on the host's network, which neither policies nor meshes cover.
func (s site) backends() (found []backend) {
	ports := map[string][]port{}
	for _, slice := range s.own {
		for _, endpoint := range slice.Endpoints {
			if ref := endpoint.TargetRef; ref != nil && ref.Kind == "Pod" {
				ports[ref.Name] = portsOf(slice)
			}
		}
	}
	pods := s.pods[s.service.Namespace]
	for i := range pods {
		if listening, isBackend := ports[pods[i].Name]; isBackend && !pods[i].Spec.HostNetwork {
			found = append(found, backend{&pods[i], listening})
		}
	}
	return found
}

func containersOf(pod *corev1.Pod) []corev1.Container {
	return slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
}
