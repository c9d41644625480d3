package preview

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// planner is the view with which a Service's endpoints are planned, and the Service's part in that view.
type planner struct {
	view  topology.View
	group *topology.Group
	party topology.Party
}

// throughGateway returns the planner for a receiver that may use its cluster's gateway, once that has opened its ports.
// Only a cluster's own Pilotfish can plan for its gateway, so a peer's Service is planned as the peer sees it.
func (r *run) throughGateway(in *survey.Cluster, p planner, duty topology.Duty) planner {
	if !r.HasTunnel() || !in.IsHome && (!in.Spec.Peer || duty.Action == topology.Write) {
		return p
	}
	if !in.IsHome {
		p.view = survey.ForSources(r.ViewFrom(in))
	}
	if p.view.Gateway == nil {
		p.view = survey.SupposeGateway(p.view, r.gatewayAddresses(in, p.party.Service), r.Now)
	}
	p.view = survey.SupposePorts(p.view, p.party.Service, r.Now)
	p.group = p.view.Group(r.key)
	p.party = p.group.AtHome()
	return p
}

// gatewayAddresses returns the addresses of a gateway that cannot be read. They are those that a Service's slices list
// already, or else made-up ones.
func (w *world) gatewayAddresses(in *survey.Cluster, svc *corev1.Service) (addresses []netip.Addr) {
	listed := endpoints.Addresses(slices.DeleteFunc(in.Imported(svc), func(slice *discoveryv1.EndpointSlice) bool {
		return !traffic.IsTunnelled(slice)
	})).UnsortedList()
	if len(listed) == 0 || svc.Spec.ClusterIP == corev1.ClusterIPNone { // A headless Service lists its stand-ins.
		supposed := &corev1.Service{Spec: corev1.ServiceSpec{IPFamilies: svc.Spec.IPFamilies}}
		w.allocate(supposed, nil)
		listed = supposed.Spec.ClusterIPs
	}
	for _, text := range listed {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
}

// tunnelled returns the routes on which the Service has endpoints that lead through the receiver's gateway.
func (r *run) tunnelled() sets.Set[route] {
	routes := sets.New[route]()
	for _, cluster := range r.clusters {
		if svc := cluster.Service(r.key); svc != nil {
			for _, slice := range cluster.Imported(svc) {
				if traffic.IsTunnelled(slice) {
					routes.Insert(route{cluster, slice.Labels[api.LabelSourceCluster]})
				}
			}
		}
	}
	return routes
}
