package mirror

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/mirror"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
)

func (c *Controller) watchHome() {
	c.Addresses.Track(c.Home.Cluster, c.Home.Installation.ID, owner.Mirror)
	c.Home.Services.On(func(change cache.Change[*corev1.Service]) {
		for _, svc := range change.Versions() {
			c.queueMirror(svc, queue.PriorityOf(change))
		}
		if change.New == nil { // The deleted Service may have had the name that a skipped mirror needs.
			for _, l := range c.Pool.Links() {
				c.lanes.Add(l.Name, queue.Changed, slices.DeleteFunc(c.skipped.Keys(l.Name), func(remote cache.Key) bool {
					return remote.Namespace != change.Old.Namespace || mirror.KeyOf(remote, l.Name) != cache.KeyOf(change.Old)
				})...)
			}
		}
	})
	c.Home.Namespaces.On(func(change cache.Change[*corev1.Namespace]) {
		if change.Initial {
			return
		}
		name := change.Latest().Name
		for _, svc := range c.Home.Services.In(name) {
			c.queueMirror(svc, queue.Changed)
		}
		for _, l := range c.Pool.Links() {
			if l.Remote != nil && l.Remote.Watches(name) {
				c.queueSelected(l, queue.Changed, l.Remote.Services.In(name)...)
			}
		}
	})
	queue.OnEndpoints(c.Home.Cluster, queue.EndpointListener{Imports: func(key cache.Key, priority queue.Priority) {
		c.queueMirror(c.Home.Services.Get(key), priority)
	}})
}

func (c *Controller) queueMirror(svc *corev1.Service, priority queue.Priority) {
	if name, remote, isMirror := mirror.SourceOf(c.Home.Installation, svc); isMirror {
		c.lanes.Add(queue.Home, priority, cache.KeyOf(svc))
		c.lanes.Add(name, priority, remote)
	}
}

func (c *Controller) queueSelected(l *pool.Link, priority queue.Priority, services ...*corev1.Service) {
	for _, svc := range services {
		if l != nil && svc != nil && mirror.Selects(l.Mirrors, svc) {
			c.lanes.Add(l.Name, priority, cache.KeyOf(svc))
		}
	}
}

// candidates returns the Services that a connected link may select.
func candidates(l *pool.Link) []*corev1.Service {
	if l.Spec.Mirror.Selector == nil {
		return l.Remote.ExportedServices()
	}
	return l.Remote.Services.Where(func(svc *corev1.Service) bool { return mirror.Selects(l.Mirrors, svc) })
}

func (c *Controller) resync(event pool.Event) {
	if l := event.Link; event.Type != pool.Removed && l.Remote != nil {
		c.queueSelected(l, queue.Resync, candidates(l)...)
		c.lanes.Add(l.Name, queue.Resync, append(c.skipped.Keys(l.Name), summary)...)
	}
	for _, svc := range c.Home.MadeServices() {
		c.queueMirror(svc, queue.Resync)
	}
}

func (c *Controller) watchRemote(l *pool.Link) {
	name, remote := l.Name, l.Cache
	remote.Services.On(func(change cache.Change[*corev1.Service]) {
		c.queueSelected(c.Pool.Links().Named(name), queue.PriorityOf(change), change.Versions()...)
	})
	// The original's imported slices matter too: a Service that has any must not be dialled, or traffic could loop.
	changed := func(key cache.Key, priority queue.Priority) {
		c.queueSelected(c.Pool.Links().Named(name), priority, remote.Services.Get(key))
	}
	queue.OnEndpoints(remote, queue.EndpointListener{Offers: changed, Imports: changed})
}
