package pool

import (
	"slices"
	"time"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// narrowAfter is how long a connection stays wide once nothing needs that. Narrowing lists the cluster again, so it
// must not follow each edit of a link, or each moment for which a peer is slow to claim a Service.
const narrowAfter = 10 * time.Minute

// Widen has a link watch all of its cluster's slices, because we are to write a Service's endpoints there. A Connected
// event follows.
func (p *Pool) Widen(l *Link) {
	// Only the first call wakes the supervisor, or each pass of a Service would cut short the pause after a failed attempt.
	if s := p.supervisorOf(l.Name); s != nil && hasLapsed(s.neededWide.Swap(new(time.Now()))) {
		s.rouse()
	}
}

func hasLapsed(needed *time.Time) bool { return needed == nil || time.Since(*needed) > narrowAfter }

// wantsNarrow reports whether a link can do without the slices that its cluster imports for itself; see
// cache.Config.Narrow. current may be nil.
func (s *supervisor) wantsNarrow(current *connection) bool {
	link, lapsed := s.pool.Links().Named(s.name), hasLapsed(s.neededWide.Load())
	switch {
	case link == nil:
		return lapsed
	case link.Follows() && !link.Spec.Peer, lapsed && current != nil && !current.cluster.IsNarrow() && hasOurSlices(current.cluster):
		s.neededWide.Store(new(time.Now()))
		return false
	default: // A cluster that is too large for a wide connection can still give endpoints through a narrow one.
		return lapsed || current == nil && link.failed.Reason == problem.TooLarge
	}
}

func hasOurSlices(in *cache.Cluster) bool {
	return slices.ContainsFunc(owner.ExchangeRoles(), in.HasMadeSlices)
}
