package topology

import (
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
)

// Shortcut is Decide for a single source, so that a change there need not wait until hundreds of others have been read.
// The plan has only that source's slices, all of which are stored already, and a whole plan must follow.
//
// It reports false wherever the other sources could make those slices differ: if names or weights are shared out, if
// the source is drained or lost, or if another source has one of its addresses.
func (g *Group) Shortcut(to Party, from *Cluster, now time.Time) (Plan, bool) {
	if to.Kind == Outsider || to.Invalid != nil || isHeadless(to.Service) || g.isSetMember(to) || g.weightingOf(to).isSet() {
		return Plan{}, false
	}
	m, whyNot := g.memberOf(g.In(from), to, portsOf(to.Service))
	if whyNot != "" || m.doubtful || m.reserve {
		return Plan{}, false
	}
	d := newDecision(g.view, Share{members: []member{m}, policy: to.Settings.Policy, everywhere: to.isAnnounced()}, to.Cluster, to.Service, Memory{}, now)
	plan, stored := d.decide(), d.importedFrom(m.Source())
	if plan.Unsure || len(plan.Slices) == 0 || len(plan.Slices) != len(stored) {
		return Plan{}, false
	}
	planned := map[string]bool{}
	for _, slice := range plan.Slices {
		isStored := slices.ContainsFunc(stored, func(s *discoveryv1.EndpointSlice) bool { return s.Name == slice.Name })
		if !isStored || len(slice.Annotations) > 0 {
			return Plan{}, false
		}
		for _, endpoint := range slice.Endpoints {
			planned[endpoint.Addresses[0]] = true
		}
	}
	isPlanned := func(e discoveryv1.Endpoint) bool { return planned[e.Addresses[0]] }
	return plan, !slices.ContainsFunc(d.stored, func(other *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(other.Endpoints, isPlanned) && !slices.Contains(stored, other)
	})
}
