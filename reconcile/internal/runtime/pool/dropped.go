package pool

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// maxDropped is as many namespaces as a link may name, and leaves room for those in its status.
const maxDropped = 256

// UsedNamespaces returns, in order, the namespaces that the link names, and those that it has yet to clean up.
func (l *Link) UsedNamespaces() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Spec.Namespaces, l.dropped))))
}

// HasUnseenLeftovers reports whether a namespace that is still to be cleaned up is not in the link's cache yet.
func (l *Link) HasUnseenLeftovers() bool {
	return slices.ContainsFunc(l.dropped, func(namespace string) bool { return !l.Sees(namespace) })
}

// Abandoned returns the namespaces in used that the link no longer uses, and is not known to have cleaned up. A link to
// all namespaces still covers them, and one that never connected, or only reads, has made nothing.
func (l *Link) Abandoned(used []string) []string {
	if len(l.Spec.Namespaces) == 0 || l.ID == "" || !l.Follows() {
		return nil
	}
	return without(used, slices.Concat(l.UsedNamespaces(), l.cleaned))
}

// dropAllBut notes the used namespaces that a new spec does not name. It leaves out one that is failing while the
// others work, because taking that out is meant to make the link ready at once.
func (l *Link) dropAllBut(named []string) {
	var failing []string
	for _, namespace := range l.Spec.Namespaces {
		if _, stale := topology.StaleSince(l.Stale, namespace); stale && l.Remote != nil {
			failing = append(failing, namespace)
		}
	}
	l.dropped = capped(without(l.UsedNamespaces(), slices.Concat(named, failing)))
	l.cleaned = without(l.cleaned, named)
}

func capped(names []string) []string { return names[:min(len(names), maxDropped)] }

// recallDropped reads the dropped namespaces from a link's status, unless dropping them was the cure for its size.
func (l *Link) recallDropped(status v1alpha1.RemoteClusterStatus) {
	if ready := meta.FindStatusCondition(status.Conditions, api.ConditionReady); ready == nil || ready.Reason != string(problem.TooLarge) {
		l.dropped = status.UsedNamespaces
		l.dropAllBut(l.Spec.Namespaces)
	}
}

// without returns a copy of names that lacks the excluded ones, or nil if none is left.
func without(names, excluded []string) (rest []string) {
	isExcluded := sets.New(excluded...).Has
	for _, name := range names {
		if !isExcluded(name) {
			rest = append(rest, name)
		}
	}
	return rest
}

// isCleaningUp reports whether the connection must watch more namespaces than the target names for now, so that the
// controllers can remove what they made there. It adds those that were dropped while no connection watched them.
func (s *supervisor) isCleaningUp(ctx context.Context, current *connection, wanted *target) bool {
	link := s.pool.Links().Named(s.name)
	if link == nil || link.Remote == nil {
		current.cleanupFrom = time.Now() // Time out of contact does not count.
		return false
	}
	dropped, scope := without(link.dropped, wanted.namespaces), current.cluster.Scope()
	switch missed := without(dropped, scope); {
	case len(scope) > 0 && len(wanted.namespaces) == 0:
		return false // The connection to all namespaces will see them.
	case len(scope) > 0 && len(missed) > 0:
		log.FromContext(ctx).Info("Watching dropped namespaces again, to clean them up", "count", len(missed))
		current.revisits, current.cleanupFrom = true, time.Now()
		current.cluster.Rescope(append(scope, missed...))
		return true
	}

	left := current.uncleaned(link, wanted)
	isOverdue := min(time.Since(wanted.since), time.Since(current.cleanupFrom)) > topology.MaxCleanup
	if !isOverdue && slices.ContainsFunc(left, current.mayRead) {
		return true
	}
	current.revisits = false
	if len(dropped) > 0 {
		if len(left) > 0 {
			log.FromContext(ctx).Info("Gave up on cleaning dropped namespaces", "namespaces", left)
		}
		s.pool.edit(s, func(link *Link) {
			link.dropped, link.cleaned = without(link.dropped, dropped), capped(append(without(dropped, left), link.cleaned...))
		})
	}
	return false
}

// addNamespacesOf watches a target's new namespaces too, so that they need not wait for the cleanup of others.
func (c *connection) addNamespacesOf(wanted *target) {
	scope := c.cluster.Scope()
	if added := without(wanted.namespaces, scope); len(added) > 0 && len(scope) > 0 && c.target.sameAccess(wanted) {
		c.cluster.Rescope(append(scope, added...))
	}
}

// uncleaned returns the namespaces that the target does not name, and in which we have, or may have, Services or slices.
func (c *connection) uncleaned(link *Link, wanted *target) []string {
	if len(wanted.namespaces) == 0 || slices.Equal(wanted.namespaces, c.cluster.Scope()) {
		return nil
	}
	left := sets.New(slices.DeleteFunc(slices.Clone(link.dropped), link.Sees)...)
	for _, key := range c.cluster.Served() {
		if link.Sees(key.Namespace) {
			left.Insert(key.Namespace)
		}
	}
	return sets.List(left.Delete(wanted.namespaces...))
}

func (c *connection) mayRead(namespace string) bool {
	return !slices.ContainsFunc(c.cluster.Lapses(), func(lapse cache.Lapse) bool {
		return lapse.Namespace == namespace && !lapse.Optional() && apierrors.IsForbidden(lapse.Err)
	})
}
