package topology

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// requestFor returns what the receiver asks of the gateway, given the slices that are planned for it.
func (d *decision) requestFor(weights settings.Weights) *tunnel.Request {
	svc := d.receiver
	request := &tunnel.Request{Split: tunnel.Split{
		Receiver: svc.UID, Namespace: svc.Namespace, Service: svc.Name, Weights: weights, Home: d.to.Name, Legs: d.legs(),
	}}
	if config := svc.Spec.SessionAffinityConfig; svc.Spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		request.Split.AffinitySeconds = corev1.DefaultClientIPServiceAffinitySeconds
		if config != nil && config.ClientIP != nil && config.ClientIP.TimeoutSeconds != nil {
			request.Split.AffinitySeconds = *config.ClientIP.TimeoutSeconds
		}
	}
	for _, port := range svc.Spec.Ports {
		request.Routes = append(request.Routes, tunnel.WeightedRoute(svc, port))
	}
	request.Targeted = targetPortsOf(svc)
	return request
}

// addressCount returns how many addresses the legs can have at most, without building them.
func (d *decision) addressCount() (count int) {
	for _, slice := range d.Slices {
		count += len(slice.Ports) * len(slice.Endpoints)
	}
	return count
}

// candidate is a leg as far as it has been found, and the place of its addresses' family among the Service's.
type candidate struct {
	tunnel.Leg
	family int
}

// legs returns the ways to the other clusters' backends. They are made from the planned slices, so they have passed the
// same filters. Each has the addresses of its best standing, from one family, so that a dual-stack pod counts once.
func (d *decision) legs() (legs []tunnel.Leg) {
	type legName struct {
		cluster string
		port    endpoints.PortKey
	}
	numbers := portNumbers(d.receiver)
	gateways := sets.New(addressesOf(d.view.Gateway.Replicas)...)
	recalled, vouched := d.recalled(), d.storedAddresses()
	best := map[legName]candidate{}
	for _, slice := range d.Slices {
		tunnelled := slice.Labels[api.LabelViaGateway] == "true"
		standing, addresses := fittest(slice)
		if !tunnelled { // A cluster that names our gateway's addresses must not make a connection go round.
			addresses = slices.DeleteFunc(addresses, gateways.Has)
		}
		for _, port := range slice.Ports {
			name := legName{slice.Labels[api.LabelSourceCluster], endpoints.KeyOfSlicePort(port)}
			if numbers[name.port] == 0 || port.Port == nil || len(addresses) == 0 {
				continue
			}
			found := candidate{
				Leg:    tunnel.Leg{Cluster: name.cluster, Port: numbers[name.port], Protocol: name.port.Protocol, Standing: standing},
				family: slices.Index(d.receiver.Spec.IPFamilies, corev1.IPFamily(slice.Family)),
			}
			if tunnelled {
				found.Peer, found.PeerPort = d.tunnelAt(*port.Port)
			} else {
				found.Addresses = atPort(addresses, *port.Port, func(to netip.AddrPort) bool { return !recalled.Has(name.cluster) || vouched.Has(to) })
			}
			if found.Peer != "" || len(found.Addresses) > 0 {
				best[name] = found.joinedWith(best[name])
			}
		}
	}

	for _, found := range best {
		slices.SortFunc(found.Addresses, netip.AddrPort.Compare)
		found.Addresses = slices.Compact(found.Addresses)
		legs = append(legs, found.Leg)
	}
	slices.SortFunc(legs, func(a, b tunnel.Leg) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Protocol, b.Protocol))
	})
	return legs
}

// tunnelAt returns the peer and its port that one of the gateway's ports leads the receiver to, or zero.
func (d *decision) tunnelAt(local int32) (peer string, port int32) {
	if route := d.view.Gateway.Table.RouteAt(local); route.Receiver == d.receiver.UID && !route.IsWeighted() {
		return route.Peer, route.Port
	}
	return "", 0
}

// atPort returns those of some addresses that are allowed with a port.
func atPort(addresses []netip.Addr, port int32, allowed func(netip.AddrPort) bool) (all []netip.AddrPort) {
	for _, address := range addresses {
		if to := netip.AddrPortFrom(address, uint16(port)); allowed(to) {
			all = append(all, to)
		}
	}
	return all
}

// recalled returns the sources whose planned slices are the stored ones, and do not lead through a tunnel. A tenant may
// have edited those, so the gateway is given only such addresses of theirs as it has already.
func (d *decision) recalled() sets.Set[string] {
	clusters := sets.New[string]()
	for _, source := range d.Sources {
		if !source.Tunnelled && (source.Contact != traffic.Current || source.Offer.Awaited) {
			clusters.Insert(source.Name)
		}
	}
	return clusters
}

func (d *decision) storedAddresses() sets.Set[netip.AddrPort] {
	addresses := sets.New[netip.AddrPort]()
	if stored := d.view.Gateway.Split(d.receiver.UID); stored != nil {
		for _, leg := range stored.Legs {
			addresses.Insert(leg.Addresses...)
		}
	}
	return addresses
}

// unvouched returns a recalled source that has endpoints in use and yet no leg, or "".
func (d *decision) unvouched(legs []tunnel.Leg) string {
	recalled := d.recalled()
	for _, leg := range legs {
		recalled.Delete(leg.Cluster)
	}
	for _, slice := range d.Slices {
		if cluster := slice.Labels[api.LabelSourceCluster]; recalled.Has(cluster) && slices.ContainsFunc(slice.Endpoints, endpoints.IsReady) {
			return cluster
		}
	}
	return ""
}

// joinedWith returns the better of two candidates for one leg, or their sum if they are equally good. earlier may be zero.
func (c candidate) joinedWith(earlier candidate) candidate {
	switch order := cmp.Or(cmp.Compare(c.Standing, earlier.Standing), cmp.Compare(c.family, earlier.family)); {
	case earlier.Port == 0 || order < 0:
		return c
	case order == 0:
		earlier.Addresses = append(earlier.Addresses, c.Addresses...)
	}
	return earlier
}

// fittest returns the best standing among a planned slice's endpoints, and the addresses that have it.
func fittest(slice endpoints.Slice) (standing tunnel.Standing, addresses []netip.Addr) {
	offered, drained, lost := traffic.Unmarked(slice)
	passes := endpoints.IsReady
	switch {
	case !slices.ContainsFunc(offered, passes):
		standing, passes = tunnel.Leaving, endpoints.InUse
	case lost:
		standing = tunnel.Lost
	case drained:
		standing = tunnel.Drained
	}
	for _, endpoint := range offered {
		if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && passes(endpoint) {
			addresses = append(addresses, address)
		}
	}
	return standing, addresses
}
