package queue

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/exposure"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// EndpointListener is told which Service's endpoints an event concerns. An event of an exposure, a stand-in
// or a companion is given the key of the Service that it serves. Either function may be nil.
type EndpointListener struct {
	// Offers is called when the endpoints that a Service offers to other clusters may have changed.
	Offers func(cache.Key, Priority)
	// Imports is called when a Service's imported slices, stand-ins, claim or way into the gateway have changed.
	Imports func(cache.Key, Priority)
}

// OnEndpoints passes a cluster's slice, Service, Namespace and node events to a listener, for as long as its cache runs.
func OnEndpoints(c *cache.Cluster, l EndpointListener) {
	for _, tell := range []*func(cache.Key, Priority){&l.Offers, &l.Imports} {
		if *tell == nil {
			*tell = func(cache.Key, Priority) {}
		}
	}
	c.Slices.On(func(change cache.Change[*discoveryv1.EndpointSlice]) {
		for _, slice := range change.Versions() {
			switch {
			case endpoints.IsImported(slice):
				l.Imports(Subject(c, cache.ServiceOf(slice)), PriorityOf(change))
			case owner.RoleOf(slice) == owner.Claim:
				l.Imports(cache.ServiceOf(slice), PriorityOf(change))
				// A cluster's claim on its own Service says whom that gives to, and who keeps its exposures.
				if c.IsHome() || !c.Installation.MadeSlice(slice) {
					l.Offers(cache.ServiceOf(slice), PriorityOf(change))
				}
			case len(slice.Endpoints) > 0 || c.Installation.MadeSlice(slice):
				l.Offers(Subject(c, cache.ServiceOf(slice)), PriorityOf(change))
			}
		}
	})
	c.Services.On(func(change cache.Change[*corev1.Service]) {
		for _, svc := range change.Versions() {
			switch key := SubjectOf(svc); {
			case owner.RoleOf(svc) == owner.StandIn:
				l.Imports(key, PriorityOf(change))
			case owner.RoleOf(svc) == owner.Exposure || owner.RoleOf(svc) == owner.Companion || len(c.OwnSlices(svc)) > 0:
				l.Offers(key, PriorityOf(change))
			}
		}
	})
	c.OnEntrance(func(key cache.Key) { l.Imports(key, Changed) })
	c.OnSettings(func(services []*corev1.Service) {
		for _, svc := range services {
			l.Offers(SubjectOf(svc), Changed)
		}
	})
	c.Nodes.On(func(change cache.Change[*corev1.Node]) {
		if !change.Initial && (change.Old == nil || change.New == nil || !sameToReceivers(change.Old, change.New)) {
			for _, svc := range c.NodePortServices() {
				l.Offers(SubjectOf(svc), Changed)
			}
		}
	})
}

// Subject is SubjectOf for the Service that has a key, if there is one.
func Subject(c *cache.Cluster, key cache.Key) cache.Key {
	if svc := c.Services.Get(key); svc != nil {
		return SubjectOf(svc)
	}
	return key
}

// SubjectOf returns the key of the Service that an exposure, a stand-in or a companion serves, or else the Service's own.
func SubjectOf(svc *corev1.Service) cache.Key {
	if parent := owner.ParentOf(svc); parent != nil {
		return cache.Key{Namespace: svc.Namespace, Name: parent.Name}
	}
	return cache.KeyOf(svc)
}

// sameToReceivers reports whether a node's update changes nothing for the clusters that dial its node ports.
func sameToReceivers(a, b *corev1.Node) bool {
	return exposure.IsUsable(a) == exposure.IsUsable(b) && exposure.IsLeaving(a) == exposure.IsLeaving(b) &&
		maps.Equal(a.Labels, b.Labels) && slices.Equal(a.Status.Addresses, b.Status.Addresses)
}
