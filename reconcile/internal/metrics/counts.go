package metrics

import (
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

type route struct{ to, from string }

// routes counts imported endpoints, by receiving cluster and source cluster. The drained ones are among all.
type routes map[route]struct{ all, drained tally }

func (r routes) add(name string, c *cache.Cluster) {
	for _, slice := range c.MadeSlices(owner.Imported) {
		key := route{name, slice.Labels[api.LabelSourceCluster]}
		count := r[key]
		count.all.add(slice)
		if traffic.IsMarkedDrained(slice) {
			count.drained.add(slice)
		}
		r[key] = count
	}
}

type tally struct{ ready, unready float64 }

func (t *tally) add(slice *discoveryv1.EndpointSlice) {
	for _, endpoint := range slice.Endpoints {
		if endpoints.IsReady(endpoint) {
			t.ready++
		} else {
			t.unready++
		}
	}
}

// drains says, by name, whether each whole cluster is drained. It leaves out one that cannot be read, unless its
// link drains it.
func drains(view topology.View) map[string]bool {
	drained := map[string]bool{}
	for _, c := range append(view.Links, view.Home()) { // Home comes last, so it keeps the series if a link has its name.
		if by := topology.DrainOf(c).By; by != "" || c.Objects != nil {
			drained[c.Name] = by != ""
		}
	}
	return drained
}

// countClaims goes by each Service's valid claim, so that a slice with a claim's labels adds nothing.
func countClaims(c *cache.Cluster) int {
	held := sets.New[cache.Key]()
	for _, slice := range c.MadeSlices(owner.Claim) {
		key := cache.ServiceOf(slice)
		if svc := c.Service(key); svc != nil && !held.Has(key) && topology.ClaimOn(c, svc).Holder == c.Installation.ID {
			held.Insert(key)
		}
	}
	return held.Len()
}
