package topology

import (
	"maps"
	"slices"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// ClusterShare is one cluster's part of a weighted Service's new connections.
type ClusterShare struct {
	Cluster string
	// Asked is the fraction that the weights give it. Given is the one that the gateway gives it or, if the Service does
	// not list the gateway, its fraction of the ready endpoints.
	Asked, Given float64
	// Passed says why it passes its share on, such as "it is drained". It is empty if it does not.
	Passed string
}

// shares works out each cluster's share. Of a cluster whose ports differ, it takes the best.
func (d *decision) shares(legs []tunnel.Leg) (shares []ClusterShare) {
	weights, standings := d.Weighing.Weights, d.standings(legs)
	parts := map[string]int{}
	if d.Weighing.carriage.listed {
		clusters := slices.Sorted(maps.Keys(standings))
		contenders := make([]tunnel.Contender, len(clusters))
		for i, name := range clusters {
			contenders[i] = tunnel.Contender{Weight: weights[name], Standing: standings[name]}
		}
		for i, part := range tunnel.Parts(contenders) {
			parts[clusters[i]] = part
		}
	} else {
		parts = d.readyEndpoints()
	}

	clusters := slices.Concat(slices.Collect(maps.Keys(weights)), slices.Collect(maps.Keys(standings)), slices.Collect(maps.Keys(parts)))
	slices.Sort(clusters)
	asked, given := fractions(weights), fractions(parts)
	for _, name := range slices.Compact(clusters) {
		share := ClusterShare{Cluster: name, Asked: asked[name], Given: given[name]}
		if standing, hasBackends := standings[name]; share.Asked > 0 && share.Given == 0 {
			share.Passed = "it gives this Service no ready endpoint"
			if hasBackends && standing == tunnel.Drained {
				share.Passed = "it is drained"
			} else if hasBackends && standing == tunnel.Lost {
				share.Passed = "it is lost, or its path has failed"
			}
		}
		shares = append(shares, share)
	}
	return shares
}

// standings returns the best standing of each cluster that has backends.
func (d *decision) standings(legs []tunnel.Leg) map[string]tunnel.Standing {
	best := map[string]tunnel.Standing{}
	note := func(cluster string, standing tunnel.Standing) {
		if earlier, found := best[cluster]; !found || standing < earlier {
			best[cluster] = standing
		}
	}
	for _, slice := range localBackends(d.to.Objects, d.receiver) {
		if standing, addresses := fittest(endpoints.Slice{Endpoints: slice.Endpoints}); len(addresses) > 0 {
			note(d.to.Name, standing)
		}
	}
	for _, leg := range legs {
		note(leg.Cluster, leg.Standing)
	}
	if d.Weighing.Request != nil {
		return best
	}
	for _, slice := range d.Slices {
		if standing, addresses := fittest(slice); len(addresses) > 0 {
			note(slice.Labels[api.LabelSourceCluster], standing)
		}
	}
	return best
}

// readyEndpoints counts, for each cluster that has any, the endpoints that kube-proxy chooses from.
func (d *decision) readyEndpoints() map[string]int {
	tallies := map[string]endpoints.Tally{}
	for _, slice := range d.Slices {
		cluster := slice.Labels[api.LabelSourceCluster]
		if tallies[cluster] == nil {
			tallies[cluster] = endpoints.Tally{}
		}
		tallies[cluster].Add(slice.Family, slice.Endpoints, endpoints.IsReady)
	}
	counts := map[string]int{d.to.Name: endpoints.Count(OwnSlices(d.to.Objects, d.receiver), endpoints.IsReady)}
	for cluster, tally := range tallies {
		counts[cluster] += tally.Backends()
	}
	maps.DeleteFunc(counts, func(_ string, count int) bool { return count == 0 })
	return counts
}

func fractions(parts map[string]int) map[string]float64 {
	total := 0
	for _, part := range parts {
		total += part
	}
	all := make(map[string]float64, len(parts))
	for name, part := range parts {
		all[name] = float64(part) / float64(max(total, 1))
	}
	return all
}
