package mcs

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/internal/plan/mcs"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
)

func (c *Controller) watchHome() {
	c.watchMember(c.Home.Cluster)
	c.Home.Imports.On(func(change cache.Change[*mcsv1beta1.ServiceImport]) {
		c.lanes.Add(queue.Home, queue.PriorityOf(change), cache.KeyOf(change.Latest()))
	})
	c.Home.Services.On(func(change cache.Change[*corev1.Service]) {
		for _, svc := range change.Versions() {
			c.queueDerived(svc, queue.PriorityOf(change))
		}
		if change.New == nil { // The deleted Service may have had the name that a skipped import needs.
			for _, key := range c.skipped.Keys(queue.Home) {
				if key.Namespace == change.Old.Namespace && mcs.DerivedKey(key) == cache.KeyOf(change.Old) {
					c.lanes.Add(queue.Home, queue.Changed, key)
				}
			}
		}
	})
	queue.OnEndpoints(c.Home.Cluster, queue.EndpointListener{Imports: func(key cache.Key, priority queue.Priority) {
		c.queueDerived(c.Home.Services.Get(key), priority)
	}})
	c.Home.OnRelabel(func(namespace string) {
		c.lanes.Add(queue.Home, queue.Changed, cache.KeysOf(c.Home.Imports.In(namespace))...)
		for _, in := range c.connected() {
			if in.Watches(namespace) {
				c.lanes.Add(queue.Home, queue.Changed, cache.KeysOf(in.Exports.In(namespace))...)
			}
		}
	})
	c.resyncAll()
}

func (c *Controller) queueDerived(svc *corev1.Service, priority queue.Priority) {
	if key, isDerived := mcs.ImportOf(c.Home.Installation, svc); isDerived {
		c.lanes.Add(queue.Home, priority, key)
	}
}

// watchMember queues an exported name when its export, Service or endpoints change in one cluster, home or linked.
func (c *Controller) watchMember(in *cache.Cluster) {
	changed := func(key cache.Key, priority queue.Priority) {
		if in.Exports.Get(key) != nil || c.Home.Imports.Get(key) != nil {
			c.lanes.Add(queue.Home, priority, key)
		}
	}
	in.Exports.On(func(change cache.Change[*mcsv1beta1.ServiceExport]) {
		c.lanes.Add(queue.Home, queue.PriorityOf(change), cache.KeyOf(change.Latest()))
		if !c.skipped.Get(queue.Home, cache.KeyOf(change.Latest())).None() {
			c.queueSummaries() // The name's problem is unchanged, but it now concerns one link more or one fewer.
		}
	})
	in.Services.On(func(change cache.Change[*corev1.Service]) {
		changed(cache.KeyOf(change.Latest()), queue.PriorityOf(change))
	})
	queue.OnEndpoints(in, queue.EndpointListener{Offers: changed})
	in.OnAvailability(func(namespace string) { c.availabilityChanged(in, namespace) })
}

func (c *Controller) availabilityChanged(in *cache.Cluster, namespace string) {
	if namespace == metav1.NamespaceAll {
		c.resyncAll()
		return
	}
	c.lanes.Add(queue.Home, queue.Resync, slices.Concat(cache.KeysOf(c.Home.Imports.In(namespace)), cache.KeysOf(in.Exports.In(namespace)))...)
	c.queueSummaries()
}

// resync queues what depends on a link. The other links' summaries do not, unless the link
// decides whether a former ID is in use.
func (c *Controller) resync(event pool.Event) {
	if len(c.Home.Installation.Former) > 0 || event.Type == pool.Removed {
		c.resyncAll()
		return
	}
	c.queueImports()
	c.lanes.Add(queue.Home, queue.Resync, append(c.skipped.Keys(queue.Home), summaryOf(event.Link.Name))...)
	if remote := event.Link.Remote; remote != nil {
		c.lanes.Add(queue.Home, queue.Resync, cache.KeysOf(remote.Exports.All())...)
	}
}

func (c *Controller) resyncAll() {
	c.queueImports()
	for _, in := range c.connected() {
		c.lanes.Add(queue.Home, queue.Resync, cache.KeysOf(in.Exports.All())...)
	}
	c.queueSummaries()
}

func (c *Controller) queueImports() {
	c.lanes.Add(queue.Home, queue.Resync, cache.KeysOf(c.Home.Imports.All())...)
	for _, svc := range c.Home.MadeServices() {
		c.queueDerived(svc, queue.Resync)
	}
}

func (c *Controller) queueSummaries() {
	for _, l := range c.Pool.Links() {
		c.lanes.Add(queue.Home, queue.Resync, summaryOf(l.Name))
	}
}

func (c *Controller) connected() []*cache.Cluster {
	clusters := []*cache.Cluster{c.Home.Cluster}
	for _, l := range c.Pool.Links() {
		if l.Remote != nil {
			clusters = append(clusters, l.Remote)
		}
	}
	return clusters
}
