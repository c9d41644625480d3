package survey

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/reach"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// The functions in this file change what was read, in memory only, so that the planners can say what would follow from
// a write that has not been made.

// SupposeNamespace adds or replaces a namespace.
func (c *Contents) SupposeNamespace(namespace *corev1.Namespace) {
	c.namespaces[namespace.Name] = namespace
}

// SupposeService adds or replaces a Service, and leaves its slices.
func (c *Contents) SupposeService(svc *corev1.Service) {
	c.detach(svc)
	c.addService(svc)
}

// SupposeDeleted removes a Service, with the slices and helper Services that Kubernetes would collect.
func (c *Contents) SupposeDeleted(svc *corev1.Service) {
	key := client.ObjectKeyFromObject(svc)
	helpers := c.attached[key]
	c.detach(svc)
	delete(c.services, key)
	c.setSlices(key, nil)
	delete(c.attached, key)
	for _, helper := range helpers {
		c.SupposeDeleted(helper)
	}
}

func (c *Contents) detach(svc *corev1.Service) {
	if parent := owner.ParentOf(svc); parent != nil {
		key := client.ObjectKey{Namespace: svc.Namespace, Name: parent.Name}
		c.attached[key] = slices.DeleteFunc(c.attached[key], func(other *corev1.Service) bool { return other.Name == svc.Name })
	}
}

// SupposeSlices removes those of a Service's slices that pass a test, and adds the planned ones with further labels.
func (c *Contents) SupposeSlices(
	svc *corev1.Service, replaced func(*discoveryv1.EndpointSlice) bool, planned []endpoints.Slice, marks labels.Set,
) {
	key := client.ObjectKeyFromObject(svc)
	all := slices.DeleteFunc(c.SlicesOf(key), replaced)
	for _, slice := range planned {
		all = append(all, &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: svc.Namespace, Name: slice.Name, Labels: labels.Merge(slice.Labels, marks), Annotations: slice.Annotations,
				OwnerReferences: []metav1.OwnerReference{owner.ControlledBy(svc)},
			},
			AddressType: slice.Family, Ports: slice.Ports, Endpoints: slice.Endpoints,
		})
	}
	c.setSlices(key, all)
}

// InRole returns a test for the slices that have a role.
func InRole(role owner.Role) func(*discoveryv1.EndpointSlice) bool {
	return func(slice *discoveryv1.EndpointSlice) bool { return owner.RoleOf(slice) == role }
}

// SliceMarks returns the labels of a slice that the installation with that ID writes in a role.
func SliceMarks(writer string, role owner.Role) labels.Set {
	return labels.Set{discoveryv1.LabelManagedBy: api.ManagedBy, api.LabelOwnerClusterID: writer, api.LabelRole: string(role)}
}

// ViewFrom returns the view of a peer's Pilotfish. Its links cannot be read, so they are taken to be as mesh makes them:
// that to home like home's to the peer, and the others like home's own.
func (s *Survey) ViewFrom(peer *Cluster) topology.View {
	view := s.View()
	links := view.Links
	view.Policy.Installation = owner.Installation{ID: peer.ID, Name: peer.Name}
	view.AtHome, view.Gateway = peer.Contents, nil
	view.Links = []*topology.Cluster{{Name: s.Home.Name, ID: s.Home.ID, Terms: peer.Terms, Objects: s.Home.Contents}}
	view.Links[0].Spec.Drain = false // That field drains the peer, and not home.
	for _, link := range links {
		if link.Name != peer.Name {
			other := *link
			other.Cut = false // Home's probes say nothing of the peer's path.
			view.Links = append(view.Links, &other)
		}
	}
	slices.SortFunc(view.Links, func(a, b *topology.Cluster) int { return cmp.Compare(a.Name, b.Name) })
	return view
}

// ReservedAddresses returns an address of each IP family that no real endpoint has, for a gateway that is only supposed.
func ReservedAddresses() []netip.Addr {
	return []netip.Addr{netip.MustParseAddr("240.0.0.1"), netip.MustParseAddr("100::1")}
}

// SupposeGateway returns a view whose gateway listens at some addresses, and reaches every link that it should serve.
func SupposeGateway(view topology.View, addresses []netip.Addr, now time.Time) topology.View {
	var table tunnel.Table
	replica := tunnel.Replica{Addresses: addresses, Serving: true, Report: tunnel.Report{Generation: 1, Paths: map[string]reach.Verdict{}}}
	for _, link := range view.Links {
		if serves, _ := link.Tunnels(now); serves {
			table.Peers = append(table.Peers, tunnel.Peer{ID: link.ID, Name: link.Name})
			replica.Report.Paths[link.ID] = reach.Works
		}
	}
	view.Gateway = tunnel.NewGateway(table, []tunnel.Replica{replica})
	return view
}

// SupposePorts returns a view whose gateway has opened the ports that a Service at home needs, and no others. Their
// numbers are made up. The view must have a gateway.
func SupposePorts(view topology.View, svc *corev1.Service, now time.Time) topology.View {
	demand := tunnel.Demand{Unknown: sets.New[tunnel.Route]()}
	view.Routes(&demand, svc, now)
	table, fault := view.Gateway.Table, view.Gateway.Problem
	table.Listeners = nil
	local := tunnel.DefaultAllowance.First
	for _, route := range demand.Routes {
		table.Listeners = append(table.Listeners, tunnel.Listener{Route: route, Local: local})
		local++
	}
	replicas := slices.Clone(view.Gateway.Replicas)
	for i := range replicas {
		replicas[i].Report.Unbound = nil
	}
	view.Gateway = tunnel.NewGateway(table, replicas)
	view.Gateway.Problem = fault
	return view
}
