package cache

import (
	"cmp"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/feed"
)

// The resources whose CRDs a cluster need not have.
const (
	ServiceExports = topology.Exports
	ServiceImports = "serviceimports"
)

const (
	// askAgain is the longest pause before a failing watch is retried. It is short, because granting a
	// permission or installing a CRD causes no event that we could see.
	askAgain = 4 * time.Second
	// askInterval stretches that pause when many namespaces fail, so that one resource is retried twice
	// a second at most.
	askInterval = time.Second / 2
)

// Watch is one resource in one namespace, or in all if Namespace is empty.
type Watch struct{ Resource, Namespace string }

// Optional reports whether only the Multi-Cluster Services API needs the watch.
func (w Watch) Optional() bool { return w.Resource == ServiceExports || w.Resource == ServiceImports }

// Lapse is a watch that is not current.
type Lapse struct {
	Watch
	feed.State
}

// Availability says whether an optional kind can be read.
type Availability int

const (
	// Served means that the cache is current.
	Served Availability = iota
	// Missing means that the kind has no CRD, and so no objects.
	Missing
	// Denied means that we may not read the kind, which may still have objects.
	Denied
	// Failing means that the watch hangs, or is refused for some other reason.
	Failing
)

// Known reports whether the cache shows the objects that exist.
func (a Availability) Known() bool { return a == Served || a == Missing }

// Availability says what the lapse means for an optional kind.
func (l Lapse) Availability() Availability {
	switch {
	case l.Err == nil:
		return Served
	case apierrors.IsNotFound(l.Err):
		return Missing
	case apierrors.IsForbidden(l.Err):
		return Denied
	default:
		return Failing
	}
}

// health gathers what a cluster's feeds report.
type health struct {
	changed chan struct{}

	mu sync.Mutex
	// untried are the watches whose first attempt is under way.
	untried   map[Watch]bool
	lapses    map[Watch]feed.State
	listeners []func(namespace string)
}

func (c *Cluster) addFeed(from source, store feed.Store) {
	h, watch := &c.health, Watch{from.name, from.namespace}
	h.mu.Lock()
	h.untried[watch] = true
	h.mu.Unlock()
	c.feeds.add(watch, &feed.Feed{
		Source: from, Store: store, Cluster: c.config.Server, Optional: watch.Optional(), Pages: c.pages,
		Report: func(state feed.State) {
			h.report(watch, state)
			if c.admit(watch.Namespace) {
				h.signal()
			}
		},
		MaxPause: func() time.Duration { return h.maxPause(watch.Resource) },
	})
}

func (c *Cluster) removeFeed(watch Watch) {
	c.feeds.remove(watch)
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	delete(c.health.untried, watch)
	delete(c.health.lapses, watch)
}

func (h *health) signal() {
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

func (h *health) report(watch Watch, state feed.State) {
	h.mu.Lock()
	before := Lapse{watch, h.lapses[watch]}
	first, listeners := h.untried[watch], h.listeners
	delete(h.untried, watch)
	h.lapses[watch] = state
	if state.Err == nil {
		delete(h.lapses, watch)
	}
	h.mu.Unlock()

	availabilityChanged := before.Availability() != Lapse{watch, state}.Availability()
	if first || availabilityChanged || apierrors.ReasonForError(before.Err) != apierrors.ReasonForError(state.Err) {
		h.signal()
	}
	if watch.Optional() && availabilityChanged {
		for _, changed := range listeners {
			changed(watch.Namespace)
		}
	}
}

func (h *health) maxPause(resource string) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	var all time.Duration
	for watch := range h.lapses {
		if watch.Resource == resource {
			all += askInterval
		}
	}
	return max(askAgain, all)
}

// Changed returns a channel that is signalled when Synced, Lapses or Watches may have changed. Only one
// goroutine may receive.
func (c *Cluster) Changed() <-chan struct{} { return c.health.changed }

// Synced reports whether every watch has either filled its part of the cache, or lapsed.
func (c *Cluster) Synced() bool {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	return len(c.health.untried) == 0
}

// Lapses returns the watches that are not current, by namespace and resource.
func (c *Cluster) Lapses() []Lapse {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	var lapses []Lapse
	for watch, state := range c.health.lapses {
		lapses = append(lapses, Lapse{watch, state})
	}
	slices.SortFunc(lapses, func(a, b Lapse) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Resource, b.Resource))
	})
	return lapses
}

// Availability says whether an optional resource can be read in a namespace.
func (c *Cluster) Availability(resource, namespace string) Availability {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	if len(c.config.Namespaces) == 0 {
		namespace = ""
	}
	return Lapse{State: c.health.lapses[Watch{resource, namespace}]}.Availability()
}

// OnAvailability calls changed whenever an optional resource's Availability changes. The namespace
// is empty if the watch covers all of them.
func (c *Cluster) OnAvailability(changed func(namespace string)) {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	c.health.listeners = append(c.health.listeners, changed)
}
