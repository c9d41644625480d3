package pool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

const (
	redialInterval = 2 * time.Second
	gatherChanges  = 250 * time.Millisecond
	// tooLargeInterval replaces redialInterval for a cluster that exceeded its budget, since each
	// attempt lists that much again.
	tooLargeInterval = 30 * time.Second
)

// supervisor keeps one link connected to its latest target.
type supervisor struct {
	pool   *Pool
	name   string
	stop   context.CancelFunc
	wake   chan struct{}
	target atomic.Pointer[target]
	// neededWide is when the link last needed all of its cluster's slices, or nil.
	neededWide atomic.Pointer[time.Time]
	// phase is from 0 to 1. It sets the link's probes and renewals apart from those of the others.
	phase float64
}

// aim gives the supervisor a target, and wakes it if the target or its token is new.
func (s *supervisor) aim(wanted *target) {
	old, changed := s.target.Load(), false
	if old != nil && old.bearer != nil && old.binding == wanted.binding {
		// Keep the running connection's bearer, because it may hold a renewed token that is not in the Secret yet.
		changed = old.bearer.offer(wanted.bearer.current())
		wanted.bearer = old.bearer
	}
	if old == nil || !old.same(wanted) {
		s.target.Store(wanted)
		changed = true
	}
	if changed {
		s.rouse()
	}
}

func (s *supervisor) rouse() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *supervisor) run(ctx context.Context) {
	var current *connection
	for ctx.Err() == nil {
		var failure error
		var idleFor time.Duration
		narrow := s.wantsNarrow(current)
		fits := current != nil && current.cluster.IsNarrow() == narrow
		switch wanted := s.target.Load(); {
		case current != nil && current.ended():
			if !current.revisits { // If it was too large with its dropped namespaces, the next one may not be.
				failure = current.cause()
			}
			current = nil
		case wanted == nil:
		case current != nil && s.isCleaningUp(ctx, current, wanted):
			current.addNamespacesOf(wanted)
		case fits && current.serves(wanted):
			// The target is back to that of the working connection, so forget any failure to connect to another.
			s.whileUsing(current, func(link *Link) { link.failed, link.CredentialsExpire = problem.Problem{}, wanted.expiry() })
			idleFor = s.interval()
		case fits && s.canRescope(current, wanted):
			log.FromContext(ctx).Info("Changing the watched namespaces", "count", len(wanted.namespaces))
			current.cluster.Rescope(wanted.namespaces)
			continue
		default:
			var next *connection
			if next, failure = s.connect(ctx, wanted, narrow, current); next != nil {
				if current != nil {
					current.close()
				}
				current = next
			} else if !s.target.Load().same(wanted) {
				continue
			}
		}
		var ended <-chan struct{}
		if current != nil {
			s.renew(ctx, current)
			ended = current.done
		}
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-ended:
		case <-time.After(max(idleFor, pauseAfter(failure))):
		}
	}
}

// pauseAfter returns how long the supervisor waits before its next turn. failure may be nil.
func pauseAfter(failure error) time.Duration {
	if ours, ok := errors.AsType[refused](failure); ok && ours.problem.Reason == problem.TooLarge {
		return tooLargeInterval
	}
	return max(delay.RetryAfter(failure), redialInterval)
}

// canRescope reports whether the current connection can serve a target by adding and removing watches. It must keep
// a namespace that is in contact, so that the change itself neither begins nor ends an outage of the whole cluster.
func (s *supervisor) canRescope(current *connection, wanted *target) bool {
	link := s.pool.Links().Named(s.name)
	return link != nil && current.target.sameAccess(wanted) && len(current.cluster.Scope()) > 0 && slices.ContainsFunc(wanted.namespaces, link.Sees)
}

// connect makes a new connection and publishes it on the link, or publishes why it failed. current may be nil.
func (s *supervisor) connect(ctx context.Context, wanted *target, narrow bool, current *connection) (*connection, error) {
	next, err := s.dial(ctx, wanted, narrow)
	if err == nil {
		err = s.awaitContact(ctx, next, current)
	}
	if err != nil {
		if !errors.Is(err, errReplaced) {
			s.cannotConnect(ctx, wanted, func(link *Link) problem.Problem { return wanted.diagnose(link, err) }, err)
		}
		return nil, err
	}
	log.FromContext(ctx).Info("Connected", "version", next.version)
	s.pool.edit(s, func(link *Link) {
		link.Cache, link.Version, link.CredentialsExpire = next.cluster, next.version, wanted.expiry()
		link.failed, link.unrenewed = problem.Problem{}, problem.Problem{}
		link.observe(ctx, next, false)
	})
	next.cluster.LogUnreadable(ctx)
	go s.follow(ctx, next)
	return next, nil
}

// awaitContact waits until a new connection's cache has synced, and is current for at least one namespace. It
// keeps the connection while watches are refused, because each new connection would list the other kinds again.
func (s *supervisor) awaitContact(ctx context.Context, next, current *connection) error {
	for {
		if next.cluster.Synced() && !next.ended() { // A cache that outgrew its budget is incomplete.
			contact := contactOf(next)
			losesNodes := contact.lacks(topology.Nodes) && current != nil && !current.ended() && !contactOf(current).lacks(topology.Nodes)
			if !contact.lost && !losesNodes {
				return nil
			}
			s.cannotConnect(ctx, next.target, func(link *Link) problem.Problem { return contact.problem(link, next.target) }, contact.lapses[0].Err)
		}
		select {
		case <-next.done:
			return next.cause()
		case <-next.cluster.Changed():
		case <-s.wake:
		case <-time.After(redialInterval):
			s.renew(ctx, cmp.Or(current, next))
		}
		if !s.target.Load().same(next.target) {
			next.close()
			return errReplaced
		}
	}
}

func (s *supervisor) cannotConnect(ctx context.Context, wanted *target, diagnose func(*Link) problem.Problem, cause error) {
	s.pool.edit(s, func(link *Link) {
		link.CredentialsExpire = wanted.expiry()
		if failure := diagnose(link); ctx.Err() == nil && link.failed != failure {
			log.FromContext(ctx).Error(cause, "Cannot connect")
			link.failed = failure
		}
	})
}

// follow publishes each change in a connection's state on the link, until the connection ends.
func (s *supervisor) follow(ctx context.Context, c *connection) {
	versionCheck := time.NewTicker(versionInterval)
	defer versionCheck.Stop()
	for throttled := false; ; {
		select {
		case lastContact := <-c.lost:
			s.whileUsing(c, func(link *Link) {
				if ctx.Err() == nil { // Shutting down is no outage.
					log.FromContext(ctx).Error(c.cause(), "Lost the connection")
					link.loseContact(lastContact)
					link.Cache = nil
					link.failed, link.impaired = c.target.diagnose(link, c.cause()), problem.Problem{}
				}
			})
			return
		case <-versionCheck.C:
			if !throttled {
				go s.refreshVersion(ctx, c)
			}
			continue
		case throttled = <-c.throttled:
		case <-c.cluster.Changed():
		}
		s.whileUsing(c, func(link *Link) { link.observe(ctx, c, throttled) })
		select { // Pause to batch changes: many watches fail together, and each change of a link resyncs every Service.
		case <-c.done:
		case <-time.After(gatherChanges):
		}
	}
}

func (s *supervisor) refreshVersion(ctx context.Context, c *connection) {
	if version, err := c.readVersion(ctx); err == nil { // The probe will notice if the cluster is down.
		s.whileUsing(c, func(link *Link) { link.Version = version })
	}
}

// whileUsing edits the link, but only if c is still its current connection.
func (s *supervisor) whileUsing(c *connection, change func(*Link)) {
	s.pool.edit(s, func(link *Link) {
		if link.Cache == c.cluster {
			change(link)
		}
	})
}
