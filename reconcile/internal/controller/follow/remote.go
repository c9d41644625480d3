package follow

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/apply"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// syncRemote reconciles a name in a link's lane: first the copy, and then the endpoints and exposures of that or of
// a merged Service. It reports by recording an outcome. Early returns need no requeue: each waits for an event that
// queues the key again.
func (c *Controller) syncRemote(ctx context.Context, linkName string, key cache.Key) (time.Duration, error) {
	// Another cluster's event must queue the key from before anything is read, in case this pass finds that it matters.
	c.aloof.Take(linkName, key)
	src, known := c.read(key)
	l := src.links.Named(linkName)
	if !known || l == nil || !l.Sees(key.Namespace) {
		return 0, nil
	}
	if wait := l.Remote.Behind(key); wait > 0 {
		return wait, nil
	}

	state, copyErr := c.syncCopy(ctx, l, src)
	party := src.PartyOf(&l.Cluster, state.svc)
	duty := c.dutyFor(linkName, src, party)
	if duty.Aloof {
		c.aloof.Swap(linkName, key, true)
	}
	var (
		traffic    apply.ExchangeResult
		trafficErr error
	)
	switch {
	case duty.Action == topology.Write && l.Remote.IsNarrow():
		c.Pool.Widen(l) // The slices that the cluster's own Pilotfish left must be seen before they can be taken over.
		return 0, copyErr
	case duty.Action == topology.Write:
		traffic, trafficErr = c.exchangeIn(ctx, l, src, party)
	case duty.Action == topology.Leave && party.IsHandedOver():
		traffic.Problems = reportedByPeer(party)
	case duty.Action == topology.Remove && !state.untouched && !isAttached(l.Remote.Service(key)):
		trafficErr = errors.Join(c.Exchanger.Clear(ctx, l.Remote, key), apply.CloseExposures(ctx, l.Remote, key))
	}

	err := errors.Join(copyErr, trafficErr)
	// In these cases another pass is coming, and will record the outcome.
	if !brake.Stale(err) && (err != nil || !state.halfway && !duty.Unsure) {
		result := outcome{
			task: taskFor(src, l), relation: relationOf(src, party), problem: state.problem, traffic: traffic,
			sharing: problem.Join(append(mistakesIn(src, party), duty.Problem)...), onLink: isOnLink(src, party),
		}
		if copyErr != nil {
			result.problem = status.WriteFailure(copyErr)
		}
		c.record(src, l, result)
	}
	return delay.Sooner(traffic.Again, duty.Again), err
}

// record stores an outcome if a condition needs it, and queues the writing of those that it changes.
func (c *Controller) record(src source, l *pool.Link, result outcome) {
	var last outcome
	atHome := src.Service != nil && (src.Mode != settings.Off || hasOurTraces(src.Service))
	if atHome || result.onLink {
		last = c.outcomes.Swap(l.Name, src.Key, result)
	} else {
		last = c.outcomes.Take(l.Name, src.Key)
	}
	if atHome && !last.equal(result) {
		c.lanes.Add(queue.Home, queue.Changed, src.Key)
	}
	isFirst := result.onLink && !last.onLink && !c.Reporter.Links.Has(l.Name, l.UID, api.ConditionMerged)
	if isFirst || last.forLink() != result.forLink() || last.onLink && !result.onLink {
		c.lanes.Add(l.Name, queue.Resync, summary)
	}
}

// exchangeIn gives a Service in a linked cluster the other clusters' endpoints, and keeps its exposures.
func (c *Controller) exchangeIn(ctx context.Context, l *pool.Link, src source, party topology.Party) (apply.ExchangeResult, error) {
	result, err := c.Exchanger.Sync(ctx, src.view, src.Share(party), apply.Receiver{
		Key: src.Key, Wake: c.waker(l.Name, src.Key), Cluster: party.Cluster, Cache: l.Remote, Service: party.Service,
	})
	result.Notes, result.Weighing = nil, topology.Weighing{} // The conditions at home show only those of home's endpoints.
	if result.Outrun {
		return result, err
	}

	plan, needed, exposeErr := apply.Expose(ctx, l.Remote, src.Group, party)
	if unexposed := problem.Join(plan.Problem.In(l.Name), plan.Disagreement.In(l.Name)); needed && !unexposed.None() {
		result.Problems = append(result.Problems, unexposed)
	}
	result.Again = delay.Sooner(result.Again, plan.Again)
	return result, errors.Join(err, exposeErr)
}

// mistakesIn returns the mistakes on a linked cluster's own Service, unless a Pilotfish there reports them.
func mistakesIn(src source, party topology.Party) []problem.Problem {
	if !isOnLink(src, party) || party.ClaimsItself() {
		return nil
	}
	return src.Mistakes(party)
}

// isOnLink reports whether a Service in a linked cluster is merged, or may have been meant to be.
func isOnLink(src source, party topology.Party) bool {
	mistyped := party.Kind == topology.Outsider && party.Service != nil && !src.UnknownMode(party).None()
	return (party.Kind == topology.Merged || mistyped) && src.Covers(party.Cluster)
}

// reportedByPeer returns what a peer has found wrong with a copy, so that the source's owner learns of it too.
func reportedByPeer(party topology.Party) (problems []problem.Problem) {
	for _, name := range []string{api.ConditionEndpointsSynced, api.ConditionExposed} {
		found := meta.FindStatusCondition(party.Service.Status.Conditions, name)
		if found != nil && found.Status == metav1.ConditionFalse && found.Reason != string(problem.NoExposedLink) {
			reported := problem.Newf(problem.PeerNotSynced, "its Pilotfish reports %.63s on the copy: %.500s", found.Reason, found.Message)
			problems = append(problems, reported.In(party.Name))
		}
	}
	return problems
}

// isAttached reports whether a Service, which may be nil, is a live stand-in or exposure. Its slices are kept under
// the key of the Service that it serves, and must not be cleared under its own, even while it changes owner.
func isAttached(svc *corev1.Service) bool {
	return svc != nil && svc.DeletionTimestamp == nil && owner.ParentOf(svc) != nil
}
