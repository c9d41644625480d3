package follow

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
)

// watchHome sends each event at home to the lanes that it concerns.
func (c *Controller) watchHome() {
	c.Home.Services.On(func(change cache.Change[*corev1.Service]) {
		key, priority := cache.KeyOf(change.Latest()), queue.PriorityOf(change)
		if cache.OnlyStatusDiffers(change) {
			c.lanes.Add(queue.Home, priority, key)
		} else {
			c.lanes.AddAll(priority, key)
		}
	})
	// The garbage collector removes this finalizer at once, so a reconcile may come too late to see it.
	c.Home.Services.Observe(func(change cache.Change[*corev1.Service]) {
		if svc := change.New; svc != nil && isOrphaning(svc) && hasFinalizer(svc) {
			c.orphaned.Swap(queue.Home, cache.KeyOf(svc), svc.UID)
		}
	})
	c.Home.Namespaces.On(func(change cache.Change[*corev1.Namespace]) {
		if !change.Initial {
			c.queueNamespace(change.Latest().Name)
		}
	})
	c.watchEndpoints(queue.Home, c.Home.Cluster)
	c.watchOrdinaryPods()
	c.watchCompanions()
	c.lanes.Add(queue.Home, queue.Changed, sweep) // Links that connected before this lane opened could not queue a sweep.
}

// watchOrdinaryPods queues a Service when the pods that decide the form of its selector change, or our slices of them.
func (c *Controller) watchOrdinaryPods() {
	c.Home.Pods.On(func(change cache.Change[*pods.Pod]) {
		if change.Initial {
			return // Every Service is queued at the start anyway.
		}
		for _, pod := range change.Versions() {
			for _, svc := range c.Home.Selecting(pod) {
				if hasSelectorForm(svc) {
					c.lanes.Add(queue.Home, queue.Changed, cache.KeyOf(svc))
				}
			}
		}
	})
	c.Home.Nodes.On(func(change cache.Change[*corev1.Node]) {
		if change.New != nil && !change.Initial && zoneOf(change.Old) != zoneOf(change.New) {
			for _, slice := range c.Home.MadeSlices(owner.OrdinaryPods) {
				c.lanes.Add(queue.Home, queue.Resync, queue.Subject(c.Home.Cluster, cache.ServiceOf(slice)))
			}
		}
	})
	c.Home.Slices.On(func(change cache.Change[*discoveryv1.EndpointSlice]) {
		for _, slice := range change.Versions() {
			if key := cache.ServiceOf(slice); c.Home.Installation.MadeSlice(slice) || owner.IsStray(slice) || c.hasOrdinarySlices(key) {
				c.lanes.Add(queue.Home, queue.PriorityOf(change), key)
			}
		}
	})
}

// queueNamespace queues the Services that depend on a Namespace at home. Its labels decide which links cover it, and
// so also affect the merged Services that home lacks.
func (c *Controller) queueNamespace(name string) {
	c.lanes.AddAll(queue.Changed, cache.KeysOf(c.Home.Services.In(name))...)
	for _, l := range c.Pool.Links() {
		if remote := l.Remote; remote != nil {
			withMode := slices.DeleteFunc(remote.Services.In(name), func(svc *corev1.Service) bool { return !remote.HasMode(svc) })
			c.lanes.Add(l.Name, queue.Changed, cache.KeysOf(withMode)...)
		}
	}
}

// watchRemote sends a new connection's events to its link's lane. The initial events cover every
// copy in that cluster, so copies whose source was deleted during an outage are cleaned up too.
func (c *Controller) watchRemote(l *pool.Link) {
	name, remote := l.Name, l.Cache
	c.Addresses.Track(remote, l.ID, owner.Copy)
	c.watchEndpoints(name, remote)
	remote.Services.On(func(change cache.Change[*corev1.Service]) {
		key, priority := cache.KeyOf(change.Latest()), queue.PriorityOf(change)
		isOwnParty := func(svc *corev1.Service) bool { return mayBeShared(remote, svc) && !remote.Installation.Made(svc) }
		switch {
		case cache.OnlyStatusDiffers(change):
			c.lanes.Add(name, priority, key)
		case slices.ContainsFunc(change.Versions(), isOwnParty):
			c.queueConcerned(name, priority, key)
		case remote.Installation.Made(change.Latest()) || c.Home.Services.Get(key) != nil:
			c.lanes.Add(name, priority, key)
		}
		if slices.ContainsFunc(change.Versions(), func(svc *corev1.Service) bool { return remote.Installation.Inherits(svc) }) {
			c.lanes.Add(name, queue.Resync, summary)
		}
	})
	remote.OnSettings(func(services []*corev1.Service) {
		for _, svc := range services {
			c.queueConcerned(name, queue.Changed, cache.KeyOf(svc))
		}
	})
	remote.Slices.On(func(change cache.Change[*discoveryv1.EndpointSlice]) {
		if slice := change.Latest(); owner.IsStray(slice) && remote.Installation.MadeSlice(slice) {
			c.lanes.Add(name, queue.PriorityOf(change), cache.ServiceOf(slice))
		}
	})
	remote.Namespaces.On(func(change cache.Change[*corev1.Namespace]) {
		if !change.Initial {
			c.lanes.Add(name, queue.Changed, c.handled(c.Home.Services.In(change.Latest().Name))...)
		}
	})
}

// watchEndpoints queues a Service in every lane that writes it when its endpoints in one cluster change, since all
// the other clusters import them. A change to its imported slices concerns only that cluster's lane.
func (c *Controller) watchEndpoints(lane string, in *cache.Cluster) {
	queue.OnEndpoints(in, queue.EndpointListener{
		Offers: func(key cache.Key, priority queue.Priority) {
			atHome, there := c.Home.Services.Get(key), in.Services.Get(key)
			if atHome != nil && hasFinalizer(atHome) || there != nil && mayBeShared(in, there) {
				if atHome != nil && lane != queue.Home && priority == queue.Changed {
					c.changedIn.Swap(queue.Home, key, lane)
				}
				c.queueConcerned(lane, priority, key)
			} else if lane != queue.Home && len(in.Attached(key, owner.Exposure)) > 0 {
				c.lanes.Add(lane, priority, key)
			}
		},
		Imports: func(key cache.Key, priority queue.Priority) { c.lanes.Add(lane, priority, key) },
	})
}

func (c *Controller) forget(link string) {
	c.outcomes.Forget(link)
	c.duties.Forget(link)
	c.aloof.Forget(link)
	c.formerLost.Forget(link)
	c.unsummed.Stop(cache.Key{Name: link})
	c.Exchanger.Forget(link)
}

// handled returns the keys of those Services at home that may be shared, or still carry traces of having been.
func (c *Controller) handled(services []*corev1.Service) []cache.Key {
	return cache.KeysOf(slices.DeleteFunc(services, func(svc *corev1.Service) bool {
		return !hasOurTraces(svc) && !asksForGateway(svc) && !mayBeShared(c.Home.Cluster, svc)
	}))
}

// mayBeShared is a test that is cheap enough for an event handler, and is true of every Service that is shared
// under its own name.
func mayBeShared(in *cache.Cluster, svc *corev1.Service) bool {
	return in.HasMode(svc) || owner.RoleOf(svc) == owner.Copy
}

func zoneOf(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	return node.Labels[corev1.LabelTopologyZone]
}

func (c *Controller) waker(lane string, key cache.Key) func() {
	return func() { c.lanes.Add(lane, queue.Changed, key) }
}
