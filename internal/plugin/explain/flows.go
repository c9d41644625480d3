package explain

import (
	"fmt"
	"maps"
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

// addFlows lists what a receiver has from each other cluster. Where this installation is the writer, it also asks the
// planner what that should be. Another writer has its own links and names, so its slices are only shown.
func (c *Cluster) addFlows(t survey.Trace, to survey.Part) {
	writes := t.Writes(to)
	var audit survey.Audit
	if writes {
		audit = t.Audit(t.PlanFor(to), to)
	}
	imported := to.Cluster.Imported(to.Service)
	bySource, shown := traffic.BySource(imported), sets.New[*discoveryv1.EndpointSlice]()
	for _, from := range t.Parts {
		if from.Is(to) {
			continue
		}
		stored := slices.DeleteFunc(slices.Clone(bySource.From(from.Cluster.Source())), shown.Has)
		shown.Insert(stored...)
		if len(stored) == 0 && (from.Standing == survey.LeftOut || from.Standing == survey.Missing) {
			continue
		}
		flow := storedFlow(from.Cluster.Name, stored)
		source, planned := audit.From(from)
		if source != nil {
			flow.compare(source, planned, from, to.Service)
		} else if len(stored) == 0 {
			flow.Why = t.WhyApart(from, to)
		}
		flow.Behind = writes && audit.IsBehind(from, stored) && !t.DefaultsHidden // The controller may have settings that this plan lacked.
		flow.addGateway(t, from, to, stored)
		c.Receives = append(c.Receives, flow)
	}
	c.addOtherSources(t, to, slices.DeleteFunc(imported, shown.Has))
	for _, problem := range audit.Problems {
		c.Problems = append(c.Problems, Problem(problem))
	}
}

// addOtherSources lists slices from clusters that have no part here, such as one that only another writer links.
func (c *Cluster) addOtherSources(t survey.Trace, to survey.Part, stored []*discoveryv1.EndpointSlice) {
	bySource := map[string][]*discoveryv1.EndpointSlice{}
	for _, slice := range stored {
		name := slice.Labels[api.LabelSourceCluster]
		bySource[name] = append(bySource[name], slice)
	}
	for _, name := range slices.Sorted(maps.Keys(bySource)) {
		flow := storedFlow(name, bySource[name])
		source := topology.Cluster{Name: name, ID: bySource[name][0].Labels[api.LabelSourceClusterID]}
		flow.addGateway(t, survey.Part{Cluster: &survey.Cluster{Cluster: source}}, to, bySource[name])
		c.Receives = append(c.Receives, flow)
	}
}

func storedFlow(from string, stored []*discoveryv1.EndpointSlice) Flow {
	return Flow{
		From: from, Endpoints: endpointsOf(topology.Unheld(stored)), Drained: slices.ContainsFunc(stored, traffic.IsMarkedDrained),
		Held: slices.ContainsFunc(stored, traffic.IsHeld),
	}
}

// compare adds to a stored flow what the plan has for its source.
func (f *Flow) compare(source *topology.Source, planned []discoveryv1.Endpoint, from survey.Part, receiver *corev1.Service) {
	given := sets.New[string]()
	for _, endpoint := range planned {
		given.Insert(endpoint.Addresses[0])
	}
	for _, endpoint := range offered(source, from, receiver) {
		if !given.Has(endpoint.Address) {
			f.Withheld = append(f.Withheld, endpoint.Address)
		}
	}
	f.Via = describePath(source)
	f.Why = source.Unused
}

func describePath(source *topology.Source) string {
	switch {
	case source.Path == topology.PerPod:
		return "a stand-in for each pod's exposure"
	case source.Path == topology.Tunnel:
		return "the gateway"
	case source.Via != nil:
		return fmt.Sprintf("%s %s", source.Via.Spec.Type, source.Via.Name)
	default:
		return ""
	}
}

// offered returns the endpoints that a source could give a receiver, so that the rest can be listed as withheld. If the
// two share an IP family, addresses of other families are left out: a dual-stack pod is reached through the shared one.
// A tunnel gives no address of the source's, so it withholds none.
func offered(source *topology.Source, from survey.Part, receiver *corev1.Service) []Endpoint {
	if from.Service == nil || source.Contact != traffic.Current || source.Path == topology.Tunnel {
		return nil
	}
	if len(source.Offer.Slices) == 0 {
		return endpointsOf(from.Cluster.Own(from.Service))
	}
	var all []discoveryv1.Endpoint
	sharesFamily := slices.ContainsFunc(source.Offer.Slices, func(s traffic.Offered) bool { return endpoints.HasFamily(receiver, s.Family) })
	for _, slice := range source.Offer.Slices {
		if !sharesFamily || endpoints.HasFamily(receiver, slice.Family) {
			all = append(all, slice.Endpoints...)
		}
	}
	return describeEndpoints(all)
}
