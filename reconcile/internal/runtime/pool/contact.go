package pool

import (
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// contact says how much of a connection's cache is current.
type contact struct {
	// lapses are the watches that should be current and are not. Those of nodes and exports come last,
	// as they matter least.
	lapses []cache.Lapse
	// namespaces are the entries of the link's spec.namespaces that are out of contact.
	namespaces []string
	// lost is true if no namespace is in contact, and since is then when the last one was.
	lost  bool
	since time.Time
}

func contactOf(c *connection) contact {
	named := c.cluster.Scope()
	return judge(slices.DeleteFunc(c.cluster.Lapses(), func(lapse cache.Lapse) bool {
		return lapse.Namespace != "" && !slices.Contains(named, lapse.Namespace) // The namespaces are being changed.
	}), len(named))
}

// judge sums up a cache's lapses. named is the number of namespaces that the link lists, or zero if it watches all.
// Missing or forbidden ServiceExports do not count: they are optional, and the Imported condition reports them.
func judge(lapses []cache.Lapse, named int) contact {
	var (
		found  contact
		lesser []cache.Lapse
		latest time.Time
	)
	for _, lapse := range lapses {
		switch {
		case lapse.Optional():
			if lapse.Availability() == cache.Failing {
				lesser = append(lesser, lapse)
			}
			continue
		case lapse.Resource == topology.Nodes:
			lesser = append(lesser, lapse)
			continue
		case lapse.Namespace != "":
			found.namespaces = append(found.namespaces, lapse.Namespace)
			if lapse.Since.After(latest) {
				latest = lapse.Since
			}
		case !found.lost || lapse.Since.Before(found.since):
			found.lost, found.since = true, lapse.Since
		}
		found.lapses = append(found.lapses, lapse)
	}
	found.lapses = append(found.lapses, lesser...)
	found.namespaces = slices.Compact(found.namespaces)
	if !found.lost && named > 0 && len(found.namespaces) == named {
		found.lost, found.since = true, latest
	}
	return found
}

func (c contact) lacks(resource string) bool {
	return slices.ContainsFunc(c.lapses, func(lapse cache.Lapse) bool { return lapse.Resource == resource })
}

// within leaves out the lapses in namespaces that a link no longer names, and that are watched only for their cleanup.
func (c contact) within(named []string) contact {
	if c.lost || len(named) == 0 {
		return c
	}
	isDropped := func(namespace string) bool { return namespace != "" && !slices.Contains(named, namespace) }
	c.lapses = slices.DeleteFunc(slices.Clone(c.lapses), func(lapse cache.Lapse) bool { return isDropped(lapse.Namespace) })
	c.namespaces = slices.DeleteFunc(slices.Clone(c.namespaces), isDropped)
	return c
}

// problem describes the first lapse, for the Ready condition. Lapses are sorted by name and not by
// time, which keeps the message stable.
func (c contact) problem(link *Link, to *target) problem.Problem {
	if len(c.lapses) == 0 {
		return problem.Problem{}
	}
	cause := to.diagnoseWatch(link, c.lapses[0])
	switch {
	case c.lost:
		return cause
	case len(c.namespaces) == 0 && c.lapses[0].Resource == topology.Nodes:
		return problem.Newf(cause.Reason, "the link works, except for the cluster's exposures: %s", cause.Message)
	case len(c.namespaces) == 0:
		return problem.Newf(cause.Reason, "the link works, except for imports: %s", cause.Message)
	default:
		return problem.Newf(cause.Reason, "the link works, except in %.300s: %s, or take that out of spec.namespaces",
			strings.Join(c.namespaces, ", "), cause.Message)
	}
}

// observe brings a link up to date with its connection's watches.
func (l *Link) observe(ctx context.Context, c *connection, throttled bool) {
	found, before := contactOf(c), l.impaired
	named := found.within(l.Spec.Namespaces)
	l.impaired = named.problem(l, c.target)
	if l.impaired.None() && throttled {
		l.impaired = throttling
	}
	switch {
	case l.impaired == before:
	case l.impaired.None():
		log.FromContext(ctx).Info("Every watch is current again")
	case len(named.lapses) == 0:
		log.FromContext(ctx).Info("The cluster throttles our requests")
	default:
		first := named.lapses[0]
		log.FromContext(ctx).Error(first.Err, "A watch is not current", "resource", first.Resource, "namespace", first.Namespace)
	}

	l.Stale = l.staleWatches(found)
	l.scopeChanges = c.cluster.ScopeChanges()
	if found.lost {
		l.loseContact(found.since)
	} else {
		l.Remote, l.LastContact = c.cluster, time.Time{}
	}
}

// staleWatches returns the lapses as the link's status stores them. A watch that was stale already
// keeps its time, so that neither a restart nor a new connection starts its grace period again.
func (l *Link) staleWatches(found contact) []v1alpha1.StaleWatch {
	var stale []v1alpha1.StaleWatch
	for _, lapse := range found.lapses {
		if lapse.Namespace == "" && !lapse.Optional() && lapse.Resource != topology.Nodes {
			continue // This lapse affects the whole cluster, which LastContact records.
		}
		since := lapse.Since
		if earlier, was := topology.StaleSince(l.Stale, lapse.Namespace, lapse.Resource); was {
			since = earlier
		}
		if l.Remote == nil && l.LastContact.Before(since) {
			since = l.LastContact
		}
		stale = append(stale, v1alpha1.StaleWatch{Resource: lapse.Resource, Namespace: lapse.Namespace, LastContactTime: Storable(since)})
	}
	return stale
}

// loseContact marks the whole cluster as out of contact, and starts its grace period unless that is
// running already.
func (l *Link) loseContact(at time.Time) {
	if l.Remote != nil {
		l.Remote, l.LastContact = nil, at
	}
}

// Storable rounds a time up to the whole second that the API stores. Rounding down would shorten a
// grace period after a restart.
func Storable(moment time.Time) metav1.Time {
	return metav1.NewTime(moment.Add(time.Second - 1).Truncate(time.Second))
}
