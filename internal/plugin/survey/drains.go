package survey

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// drainOf names what drains a part as a source. For a cluster that was not read, home's slices may still show a drain.
func (s *Survey) drainOf(t Trace, part Part) string {
	switch {
	case part.Standing == Here && t.IsShared():
		return topology.DrainOfService(t.view.Home(), part.Service).By
	case part.Standing == Here, part.Standing == LeftOut, part.Standing == Missing:
		return ""
	}
	by := topology.DrainOfService(&part.Cluster.Cluster, part.Service).By
	if by == "" && part.Standing == Unread && t.Service != nil &&
		slices.ContainsFunc(part.Cluster.Among(s.Home.Imported(t.Service)), traffic.IsMarkedDrained) {
		return "a setting that was not read"
	}
	return by
}

// findDrainsByPeers fills in each part's DrainedFor.
func (t Trace) findDrainsByPeers() {
	if !t.IsShared() {
		return
	}
	for _, to := range t.Parts {
		if !to.Receives() || !to.Party.ClaimsItself() || to.Cluster.IsHome {
			continue
		}
		marked := slices.DeleteFunc(to.Cluster.Imported(to.Service), func(slice *discoveryv1.EndpointSlice) bool { return !traffic.IsMarkedDrained(slice) })
		drained := traffic.BySource(marked)
		for i := range t.Parts {
			from := &t.Parts[i]
			if from.DrainedBy == "" && from.Service != nil && from.Cluster != to.Cluster && len(drained.From(from.Cluster.Source())) > 0 {
				from.DrainedFor = append(from.DrainedFor, to.Cluster.Name)
			}
		}
	}
}
