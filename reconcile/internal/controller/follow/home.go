package follow

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/apply"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// syncHome reconciles a Service in the home lane. Its endpoints are planned and written before anything
// else is, so that no trouble with its selector or finalizer can keep a dead endpoint in use.
func (c *Controller) syncHome(ctx context.Context, key cache.Key) (time.Duration, error) {
	if wait := c.Home.Behind(key); wait > 0 {
		return wait, nil
	}
	src, known := c.read(key)
	if !known {
		return 0, nil
	}
	done := exchange{party: src.AtHome()}
	done.duty = c.dutyFor(queue.Home, src, done.party)
	if c.takeShortcut(ctx, src, done) {
		return afterShortcut, nil
	}
	var trafficErr error
	done.traffic, trafficErr = c.exchangeAtHome(ctx, src, done)
	untilRestored, divertErr := c.divert(ctx, src, &done)
	trafficErr = errors.Join(trafficErr, divertErr)
	untilReport := c.untilACutIsReported(key, done.traffic.Problems)
	done.traffic.Unsure = done.traffic.Unsure || brake.Stale(trafficErr) || untilReport > 0

	again := delay.Sooner(delay.Sooner(untilReport, untilRestored), delay.Sooner(done.duty.Again, done.traffic.Again))
	if done.party.IsHandedOver() && done.duty.Action != topology.Remove {
		return again, errors.Join(trafficErr, c.reportHandedOver(ctx, src, done))
	}
	wait, err := c.syncSource(ctx, src, done)
	return delay.Sooner(again, wait), errors.Join(trafficErr, err)
}

// untilACutIsReported returns how long a Service's condition must still wait, if a path has failed. A cut hits every
// Service at once, and their conditions and Events would treble the writes that the slices have to share the API server
// with. The link's own condition does not wait.
func (c *Controller) untilACutIsReported(key cache.Key, problems []problem.Problem) time.Duration {
	const slicesFirst = 10 * time.Second
	if !slices.ContainsFunc(problems, func(p problem.Problem) bool { return p.Reason == problem.PathFailed }) {
		c.cutOff.Stop(key)
		return 0
	}
	return c.cutOff.Remaining(key, slicesFirst)
}

// exchange is what the home lane did about a Service's endpoints.
type exchange struct {
	party   topology.Party
	duty    topology.Duty
	traffic apply.ExchangeResult
	// diverted is true if its selector should leave it to the gateway.
	diverted bool
}

// exchangeAtHome gives a Service the other clusters' endpoints, or removes them if it is no longer shared.
func (c *Controller) exchangeAtHome(ctx context.Context, src source, e exchange) (apply.ExchangeResult, error) {
	switch {
	case e.duty.Action == topology.Write:
		return c.Exchanger.Sync(ctx, src.view, src.Share(e.party), apply.Receiver{
			Key: src.Key, Wake: c.waker(queue.Home, src.Key), Cluster: e.party.Cluster, Cache: c.Home.Cluster, Service: src.Service,
		})
	case e.duty.Action == topology.Leave || c.hasOtherController(src.Service):
		return apply.ExchangeResult{Unsure: true}, nil
	case e.party.Kind == topology.Copy: // The exposure controller leaves a copy alone unless we have claimed it.
		return apply.ExchangeResult{}, errors.Join(c.Exchanger.Clear(ctx, c.Home.Cluster, src.Key), apply.CloseExposures(ctx, c.Home.Cluster, src.Key))
	default:
		return apply.ExchangeResult{}, c.Exchanger.Clear(ctx, c.Home.Cluster, src.Key)
	}
}

// hasOtherController reports whether a Service, which may be nil, is not shared under its own name and yet has
// imported slices, which must not be cleared.
func (c *Controller) hasOtherController(svc *corev1.Service) bool {
	if svc == nil || svc.DeletionTimestamp != nil {
		return false
	}
	role := owner.RoleOf(svc)
	return isAttached(svc) || (role == owner.Mirror || role == owner.Derived) && c.Home.Installation.As(svc).Made(svc)
}

// needsRestoring reports whether a Service that is not shared has anything left from when it was.
func (c *Controller) needsRestoring(src source) bool {
	if isAttached(src.Service) && owner.RoleOf(src.Service) == owner.Companion {
		return false // Its slices are kept under the key of the Service that it serves.
	}
	return hasOurTraces(src.Service) || c.hasOrdinarySlices(src.Key) || src.view.IsDiverted(src.Service)
}

// syncSource plans a Service's selector, applies the plan and reports. It writes to the Service once
// at most, and that write's event queues the key for the next step.
func (c *Controller) syncSource(ctx context.Context, src source, done exchange) (time.Duration, error) {
	key := src.Key
	if src.Service == nil || src.Deleting() || src.Mode == settings.Off && !c.needsRestoring(src) {
		c.unsettled.Stop(key)
		c.nudges.Take(queue.Home, key)
		c.restored.Stop(key)
		c.optedOut.Stop(key)
		c.unselected.Stop(key)
		if src.Deleting() {
			return c.release(ctx, src, src.Service.DeletionTimestamp.Time)
		}
		return 0, nil // Either we never touched the Service, or it is gone and the garbage collector removes its slices.
	}

	var again time.Duration
	plan := c.planSelector(src)
	if plan.Form == settings.Rerouted {
		// List the ordinary pods in our own slice before the selector stops matching them, so that they never drop out.
		if _, err := c.keepOrdinaryPods(ctx, src, plan); err != nil {
			return 0, errors.Join(err, c.reportFailure(ctx, src, err))
		}
	}
	wrote, markErr := c.mark(ctx, src, plan, done.diverted)
	if !wrote && markErr == nil && src.Active() {
		// The Service is right at the moment, but report it if another writer has been undoing our changes.
		if dispute := c.Home.Services.Disputed(ctx, src.Service); dispute != nil {
			plan.Problem = problem.Join(plan.Problem, status.WriteFailure(dispute))
			again = brake.Wait(dispute)
		}
	}
	if wrote || brake.Stale(markErr) {
		return 0, markErr
	}
	if plan.Form == settings.Original {
		handover, err := c.keepOrdinaryPods(ctx, src, plan)
		if err != nil {
			return 0, errors.Join(err, c.reportFailure(ctx, src, err))
		}
		again = delay.Sooner(again, handover)
	}
	if markErr != nil {
		_, contested := errors.AsType[*brake.Dispute](markErr)
		if wait := c.unsettled.Remaining(key, webhookPatience); wait > 0 && !contested {
			// This is rarely a fault, so retry without reporting it. The pause starts at 100 ms and doubles.
			return min(wait, max(webhookPatience-wait, 100*time.Millisecond)), nil
		}
		return again, errors.Join(markErr, c.reportFailure(ctx, src, markErr))
	}
	c.unsettled.Stop(key)
	c.nudges.Take(queue.Home, key)

	if plan.Problem.Reason == problem.SelectorTruncated {
		again = delay.Sooner(again, truncationRetry)
	}
	if src.Active() {
		c.optedOut.Stop(key)
		unselected, wait := c.checkDelegates(src, plan)
		if !unselected.None() {
			done.traffic.Problems = append(done.traffic.Problems, unselected)
		}
		again = delay.Sooner(again, wait)
		return delay.Sooner(again, c.untilALinkIsLost(src)), c.reportFollowed(ctx, src, plan.Problem, done)
	}
	wait, err := c.stopFollowing(ctx, src, done)
	return delay.Sooner(again, wait), err
}
