package pool

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/remote"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// Link is a RemoteCluster and the state of its connection at one moment. It is immutable once
// Pool.Links can return it.
type Link struct {
	// Cluster has the facts that plans depend on. Its Terms are the latest valid ones, or the first if
	// none has been valid.
	topology.Cluster
	UID types.UID

	// Cache is the current connection's cache, or nil if there is none. Use it only to add event handlers.
	Cache *cache.Cluster
	// Remote is the same cache, for reads and writes. It is also nil while the whole cluster is out of contact.
	Remote  *cache.Cluster
	Version string
	// CredentialsExpire is when the credentials that were last tried expire, or zero if they do not say.
	CredentialsExpire time.Time
	Paths             Paths
	// Invalid is what is wrong with the latest spec, which Terms then do not follow.
	Invalid problem.Problem

	// dropped are the namespaces that were taken out of the spec, until they have been cleaned up or given up.
	// cleaned are the latest of those that were cleaned up.
	dropped, cleaned []string
	// scopeChanges makes an event of each change in what Cache watches, even one that is undone before we look.
	scopeChanges int
	// accepts is the ID of a rebuilt cluster that may take the place of the recorded one, or empty.
	accepts string
	// command is the one that gives the link a new token and its roles.
	command string
	// misconfigured is what is wrong with the RemoteCluster or its Secret, and
	// failed is why the latest connection or attempt at one ended.
	misconfigured, failed problem.Problem
	// unrenewed is why the latest request for a token failed.
	unrenewed problem.Problem
	// impaired is what is wrong with the connection in use, such as a stale watch or throttling.
	impaired problem.Problem
}

// Problem says why the link is not ready. It may still have a connection: one made
// before the configuration went wrong, or one to only some of its namespaces.
func (l *Link) Problem() problem.Problem {
	return cmp.Or(l.misconfigured, l.failed, l.impaired)
}

// derive computes the fields that follow from the others. The pool calls it before it publishes a link.
func (l *Link) derive() {
	l.Objects = nil
	if l.Remote != nil {
		l.Objects = l.Remote
	}
	l.Pending = l.Remote == nil && l.Problem().None()
	if verdict, probed := l.Reach(); verdict.Decided() || !probed { // Until then, it stays as the link's status has it.
		l.Cut = probed && verdict.Failed()
	}
	if l.failed.Reason == problem.TooLarge {
		l.dropped = nil // Dropping a namespace is the cure for that, so it must not be watched again.
	}
	l.Refused = topology.IsRefused(l.ID, l.failed.Reason)
}

func (l *Link) tokenLifetime() time.Duration {
	return ptr.Deref(l.Spec.TokenRenewal.Lifetime, metav1.Duration{Duration: remote.DefaultTokenLifetime}).Duration
}

// GiveUpAt returns when to stop waiting for the cluster: one grace period after the wait began, or
// after contact was lost if that was earlier.
func (l *Link) GiveUpAt(began time.Time) time.Time {
	if l.Remote == nil && l.LastContact.Before(began) {
		began = l.LastContact
	}
	return began.Add(l.GracePeriod())
}

// Links are all links at one moment, in the order of their names.
type Links []*Link

// Named returns a link, or nil if there is none.
func (ls Links) Named(name string) *Link {
	if i, found := ls.position(name); found {
		return ls[i]
	}
	return nil
}

func (ls Links) position(name string) (int, bool) {
	return slices.BinarySearchFunc(ls, name, func(l *Link, name string) int { return cmp.Compare(l.Name, name) })
}

// with returns a copy of the list in which a link is added or replaced, or removed if link is nil.
func (ls Links) with(name string, link *Link) Links {
	next := slices.Clone(ls)
	i, found := ls.position(name)
	if found {
		next = slices.Delete(next, i, i+1)
	}
	if link != nil {
		next = slices.Insert(next, i, link)
	}
	return next
}
