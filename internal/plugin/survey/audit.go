package survey

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// Audit is a receiver's plan, indexed so that it can be compared with the stored slices one source at a time.
type Audit struct {
	topology.Plan
	// sources has the indices of the plan's Sources by name, and planned its endpoints by the source that gave them.
	sources map[string][]int
	planned map[origin][]discoveryv1.Endpoint
	// unsure is true if the controller may rightly have chosen other sources than the plan has.
	unsure bool
}

// origin identifies a source by one of its two marks, and leaves the other empty.
type origin struct{ id, name string }

// Audit prepares the plan of a receiver that this installation Writes.
func (t Trace) Audit(plan topology.Plan, to Part) Audit {
	a := Audit{Plan: plan, sources: make(map[string][]int, len(plan.Sources)), planned: map[origin][]discoveryv1.Endpoint{}}
	policy := to.Party.Settings.Policy
	if to.Standing == Here {
		policy = t.Settings.Policy
	}
	for i, source := range plan.Sources {
		a.sources[source.Name] = append(a.sources[source.Name], i)
		// Failover chooses by each source's number of pods. The controller may know it where this machine does not, as for
		// a cluster that only pods can reach, or an exposure whose address needs DNS.
		a.unsure = a.unsure || policy.Traffic == settings.Failover && source.Path != topology.NoPath && source.Contact != traffic.Current
	}
	for _, slice := range plan.Slices {
		for _, key := range []origin{{id: slice.Labels[api.LabelSourceClusterID]}, {name: slice.Labels[api.LabelSourceCluster]}} {
			a.planned[key] = append(a.planned[key], slice.Endpoints...)
		}
	}
	return a
}

// From returns the source that is in a part's cluster, or nil, and the endpoints that the receiver should have from it.
func (a Audit) From(part Part) (source *topology.Source, planned []discoveryv1.Endpoint) {
	for _, i := range a.sources[part.Cluster.Name] { // A link may have the same name as home.
		if source = &a.Sources[i]; !part.Cluster.Hosts(*source) {
			continue
		}
		if source.ID == "" {
			return source, a.planned[origin{name: source.Name}]
		}
		return source, a.planned[origin{id: source.ID}]
	}
	return nil, nil
}

// IsBehind reports whether the slices that the receiver has stored from a part are known to differ from its plan.
func (a Audit) IsBehind(from Part, stored []*discoveryv1.EndpointSlice) bool {
	var has []discoveryv1.Endpoint
	for _, slice := range stored {
		has = append(has, slice.Endpoints...)
	}
	switch source, planned := a.From(from); {
	case a.unsure:
		return false
	case source == nil:
		return len(has) > 0 && !from.Hidden // Any stored endpoint is stale, unless the controller knows more than we do.
	case isUnknowable(source, stored) || keepsPodAddresses(source, from, stored):
		return false
	default:
		return !entriesOf(has).Equal(entriesOf(planned))
	}
}

// isUnknowable reports whether a source's slices depend on what only the controller knows: its own probes, which a link's
// status trails, or the two ends of a tunnel while this machine cannot see both.
func isUnknowable(source *topology.Source, stored []*discoveryv1.EndpointSlice) bool {
	tunnelled := source.Path == topology.Tunnel || source.Path != topology.NoPath && slices.ContainsFunc(stored, traffic.IsTunnelled)
	return source.Cut || tunnelled && source.Contact != traffic.Current
}

// keepsPodAddresses reports whether the stored slices still have the pods' own addresses, as they do for a while after
// a link turns to Exposed. Only the controller knows for how long.
func keepsPodAddresses(source *topology.Source, from Part, stored []*discoveryv1.EndpointSlice) bool {
	return source.Path != topology.Direct && source.Path != topology.NoPath && from.Service != nil && from.Cluster.Objects != nil &&
		endpoints.Addresses(from.Cluster.Own(from.Service)).HasAny(endpoints.Addresses(stored).UnsortedList()...)
}

// entry is what is compared of an endpoint.
type entry struct {
	address, hostname  string
	ready, terminating bool
}

func entriesOf(all []discoveryv1.Endpoint) sets.Set[entry] {
	entries := sets.New[entry]()
	for _, e := range all {
		entries.Insert(entry{e.Addresses[0], ptr.Deref(e.Hostname, ""), endpoints.IsReady(e), ptr.Deref(e.Conditions.Terminating, false)})
	}
	return entries
}
