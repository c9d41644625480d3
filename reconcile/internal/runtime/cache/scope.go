package cache

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// scope is the namespaces that a cache is limited to. It is immutable.
type scope struct {
	// named are the namespaces that have feeds, in order.
	named []string
	// watched leaves out those that were added to a running cache, until their feeds have listed.
	watched sets.Set[string]
	// changes counts the changes of watched.
	changes int
}

// scoped is a Kind that has a feed for each named namespace.
type scoped interface {
	addPart(namespace string)
	removePart(namespace string)
}

func (c *Cluster) scopedKinds() []scoped { return []scoped{&c.Services, &c.Slices, &c.Exports} }

// Watches reports whether the cache is meant to hold a namespace's objects.
func (c *Cluster) Watches(namespace string) bool {
	s := c.scope.Load()
	return s == nil || s.watched.Has(namespace)
}

// Scope returns the namespaces that the cache is limited to, in order, or nil if it holds all.
func (c *Cluster) Scope() []string {
	if s := c.scope.Load(); s != nil {
		return slices.Clone(s.named)
	}
	return nil
}

// ScopeChanges counts the times that Watches has changed for a namespace.
func (c *Cluster) ScopeChanges() int {
	if s := c.scope.Load(); s != nil {
		return s.changes
	}
	return 0
}

// Rescope changes the namespaces of a cache that is limited to some, and lists only those that are new. Watches turns
// false for a removed namespace before its objects go, and true for an added one once all of its objects are there.
// namespaces must not be empty, and only one goroutine may call Rescope.
func (c *Cluster) Rescope(namespaces []string) {
	before, after := sets.New(c.Scope()...), sets.New(namespaces...)
	c.health.mu.Lock()
	s := c.scope.Load()
	kept := s.watched.Intersection(after)
	c.scope.Store(&scope{named: sets.List(after), watched: kept, changes: s.changes + len(s.watched) - len(kept)})
	c.health.mu.Unlock()

	for _, kind := range c.scopedKinds() {
		for namespace := range before.Difference(after) {
			kind.removePart(namespace)
		}
		for namespace := range after.Difference(before) {
			kind.addPart(namespace)
		}
	}
	c.feeds.start() // No feed may report before its namespace's other watches are known to be untried.
	c.health.signal()
}

// admit makes Watches true for an added namespace if its feeds have listed, and reports whether it did so.
// ServiceExports need only have been tried, since Availability says whether they can be read.
func (c *Cluster) admit(namespace string) bool {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	s := c.scope.Load()
	if c.Watches(namespace) || !slices.Contains(s.named, namespace) {
		return false
	}
	for _, resource := range []string{c.Services.resource.name, c.Slices.resource.name, c.Exports.resource.name} {
		watch := Watch{resource, namespace}
		if _, lapsed := c.health.lapses[watch]; c.health.untried[watch] || lapsed && !watch.Optional() {
			return false
		}
	}
	c.scope.Store(&scope{named: s.named, watched: s.watched.Clone().Insert(namespace), changes: s.changes + 1})
	return true
}
