package traffic

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// admitted is the part of one source's offer that passes the filter.
type admitted struct {
	slices []endpoints.Slice
	// backends is the number of ready pods behind the slices.
	backends int
	problems []problem.Problem
}

// filter checks each source's endpoints in turn. It withholds those that are not allowed, that the receiver cannot
// use, or whose address an earlier source or a local pod already has.
type filter struct {
	Receiver
	taken sets.Set[destination]
	// proxied are the taken addresses that so far only one of Admiralty's proxy pods has.
	proxied sets.Set[netip.Addr]
	// hinted is true if Kubernetes has given hints to the receiver's own pods.
	hinted bool
	// holders maps each pod name to the cluster that gets it. It is nil if names are left alone.
	holders map[string]string
	// again is how long until the first wait for an exposure or a named pod ends, or zero.
	again time.Duration
}

// destination is what must be unique across clusters. For a pod that is its address alone. For an exposure it
// includes the ports, because several clusters' exposures can share an address.
type destination struct {
	address netip.Addr
	ports   string
}

func newFilter(r Receiver) *filter {
	expected := 0
	for _, slice := range r.Imported {
		expected += len(slice.Endpoints)
	}
	f := &filter{Receiver: r, taken: make(sets.Set[destination], expected), proxied: sets.New[netip.Addr]()}
	f.hinted = slices.ContainsFunc(r.Own, endpoints.HintedByKubernetes)
	for _, slice := range r.Own {
		for _, endpoint := range slice.Endpoints {
			if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil {
				f.taken.Insert(destination{address: address})
				f.noteProxy(endpoint, address)
			}
		}
	}
	return f
}

// IsProxy reports whether an endpoint is one of Admiralty's proxy pods, which shows the address of its delegate in
// another cluster. The two are one pod, so they are listed once, and that is no overlap.
func IsProxy(endpoint discoveryv1.Endpoint) bool {
	return admiralty.IsVirtualNode(ptr.Deref(endpoint.NodeName, ""))
}

func (f *filter) noteProxy(endpoint discoveryv1.Endpoint, address netip.Addr) {
	if IsProxy(endpoint) {
		f.proxied.Insert(address)
	}
}

func (f *filter) admit(source Source) admitted {
	var (
		result                           admitted
		claimed                          []destination
		delegates                        []netip.Addr
		forbidden, overlaps, wrongFamily bool
		viaExposure, clashes             bool
	)
	ready := endpoints.Tally{}
	for _, c := range f.candidates(source) {
		slice := c.Slice
		if !endpoints.HasFamily(f.Service, slice.Family) {
			wrongFamily = true
			continue
		}
		var ports string
		if c.ofExposure {
			viaExposure = true
			ports = endpoints.GroupKey(slice.Family, slice.Ports)
		}
		offered := slice.Endpoints
		slice.Endpoints = make([]discoveryv1.Endpoint, 0, len(offered))
		for _, endpoint := range offered {
			switch address, err := netip.ParseAddr(endpoint.Addresses[0]); {
			case err != nil || !endpoints.IsRoutable(address) || !source.Allowed.Allow(address):
				forbidden = true
			case !f.taken.Has(destination{address, ports}):
				f.noteProxy(endpoint, address)
				claimed = append(claimed, destination{address, ports})
				slice.Endpoints = append(slice.Endpoints, f.translate(source, endpoint, address))
			case IsProxy(endpoint):
			case f.proxied.Has(address):
				delegates = append(delegates, address)
			default:
				overlaps = true
			}
		}
		slice, clashed := f.withholdNames(source, slice)
		clashes = clashes || clashed
		if len(slice.Endpoints) > 0 {
			result.slices = append(result.slices, slice)
			ready.Add(slice.Family, slice.Endpoints, endpoints.IsHealthy)
		}
	}
	// Claim the addresses only after the loop, because one source may list an address twice while a pod moves
	// between slices.
	f.taken.Insert(claimed...)
	f.proxied.Delete(delegates...)

	result.backends = ready.Backends()
	if viaExposure && result.backends > 0 {
		// Count the pods behind the exposure. We cannot count those of a cluster that has not answered yet, so assume one.
		result.backends = max(1, source.Offer.Backends)
	}
	result.problems = f.explain(source, forbidden, overlaps, wrongFamily && len(result.slices) == 0 && !clashes)
	if clashes && !f.Naming.Qualified {
		result.problems = append(result.problems, f.clash().In(source.Name))
	}
	return result
}

// candidate is a slice as a source offers it. ofExposure is true if it has the addresses of an exposure or the gateway.
type candidate struct {
	endpoints.Slice
	ofExposure bool
}

// candidates returns the slices that a source offers. If its cluster cannot be read, or its exposure is waiting for
// an address, the stored slices from that source are used.
func (f *filter) candidates(source Source) []candidate {
	labels := source.Marks()
	maps.Copy(labels, source.Labels)
	if source.Tunnelled {
		labels[api.LabelViaGateway] = "true"
	}
	if f.SelfImported {
		labels[api.LabelSelfImported] = "true"
	}
	var candidates []candidate
	if source.Contact == Current {
		for _, o := range source.Offer.Slices {
			candidates = append(candidates, candidate{endpoints.Slice{
				Name: f.nameOf(source, o.Key, o.Family), Labels: labels, Family: o.Family, Ports: o.Ports, Endpoints: o.Endpoints,
			}, o.Key == ExposureKey})
		}
		if !source.Offer.Awaited {
			return candidates
		}
	}
	for _, slice := range f.importedFrom(source) {
		if slices.ContainsFunc(candidates, func(offered candidate) bool { return offered.Name == slice.Name }) {
			continue
		}
		if IsTunnelled(slice) != source.Tunnelled {
			continue // It is of a path that the link has left, and plain text must not outlast a switch to the tunnel.
		}
		known := lastKnown(slice.Annotations, slice.Endpoints)
		kept := endpoints.Slice{Name: slice.Name, Labels: labels, Family: slice.AddressType, Ports: slice.Ports, Endpoints: known}
		ofExposure := slice.Name == f.nameOf(source, ExposureKey, slice.AddressType)
		if source.Contact == Current && !ofExposure || !f.await(source, slice, &kept) {
			continue
		}
		if ofExposure {
			kept = source.atPresentGateways(kept)
		}
		// A source that has not answered yet has no ID, so keep the stored one.
		labels[api.LabelSourceClusterID] = slice.Labels[api.LabelSourceClusterID]
		candidates = append(candidates, candidate{kept, ofExposure})
	}
	return candidates
}

// nodePortPatience is how long node ports stay in use while an exposure changes to a load balancer, which a cloud
// can take minutes to create.
const nodePortPatience = 15 * time.Minute

// await reports whether a stored slice may be kept while its exposure has no address. A load balancer's old address
// may be reassigned to someone else, so the wait is limited. await records its start in an annotation on kept.
func (f *filter) await(source Source, stored *discoveryv1.EndpointSlice, kept *endpoints.Slice) bool {
	since, waiting := stored.Annotations[api.AnnotationAwaitedSince]
	if !waiting && (source.Contact != Current || source.Offer.Undecided) {
		return true
	}
	patience := source.Grace
	if slices.ContainsFunc(stored.Ports, func(p discoveryv1.EndpointPort) bool {
		return slices.Contains(source.Offer.NodePorts, ptr.Deref(p.Port, 0))
	}) {
		patience = max(patience, nodePortPatience)
	}
	since, left := delay.Countdown(since, patience, f.Now)
	kept.Annotations = map[string]string{api.AnnotationAwaitedSince: since}
	f.again = delay.Sooner(f.again, left)
	return left > 0 || source.Contact != Current // For a cluster out of contact, its grace period decides instead.
}

// nameOf returns an imported slice's name. It is deterministic, so a create that was planned from a stale cache
// fails instead of making a duplicate.
func (f *filter) nameOf(source Source, key string, family discoveryv1.AddressType) string {
	return names.Slice([]string{f.Service.Name, source.Name}, string(f.Service.UID), source.ID, key, string(family))
}

// translate copies an endpoint for the receiver, without the fields that mean something only in the source's
// cluster. If nodeName were kept, kube-proxy on a node of the same name would treat the endpoint as local.
func (f *filter) translate(source Source, from discoveryv1.Endpoint, address netip.Addr) discoveryv1.Endpoint {
	endpoint := discoveryv1.Endpoint{Addresses: from.Addresses[:1:1], Conditions: from.Conditions, Hostname: from.Hostname, Zone: from.Zone}
	if !address.Is4() { // An IPv4 address that parses has only one spelling.
		endpoint.Addresses = []string{address.String()}
	}
	if source.Self {
		endpoint.NodeName, endpoint.TargetRef = from.NodeName, from.TargetRef
	}
	// With no local endpoint to go by, as in a mirror, what Kubernetes decided in the source's cluster holds.
	endpoints.Locate(f.Service, &endpoint, f.hinted || len(f.Own) == 0 && from.Hints != nil)
	return endpoint
}

// explain describes why endpoints were withheld. The messages have no addresses or counts, so that the condition is
// not rewritten whenever a pod comes or goes.
func (f *filter) explain(source Source, forbidden, overlaps, wrongFamily bool) []problem.Problem {
	problems := []problem.Problem{source.Offer.Problem}
	if forbidden {
		problems = append(problems, problem.Newf(problem.AddressNotAllowed,
			"endpoints are withheld because their addresses are outside the link's allowedCIDRs, or are not routable; "+
				"if the addresses are right, widen allowedCIDRs"))
	}
	if overlaps {
		problems = append(problems, problem.Newf(problem.AddressOverlap,
			"endpoints are withheld from %s, where another cluster's endpoints have the same addresses; "+
				"give the clusters different ranges, or make the link Exposed", f.Cluster))
	}
	if wrongFamily {
		problems = append(problems, problem.Newf(problem.FamilyMismatch,
			"its endpoints are withheld from %s, where the Service lacks their IP family; "+
				"give both a family in common, as with ipFamilyPolicy PreferDualStack", f.Cluster))
	}
	for i := range problems {
		problems[i] = problems[i].In(source.Name)
	}
	return slices.DeleteFunc(problems, problem.Problem.None)
}
