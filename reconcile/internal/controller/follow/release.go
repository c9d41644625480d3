package follow

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
)

// stopFollowing removes our finalizer from a Service that has opted out, or is merged. One that has opted out then
// loses our conditions.
func (c *Controller) stopFollowing(ctx context.Context, src source, done exchange) (wait time.Duration, err error) {
	if hasFinalizer(src.Service) {
		// Nothing stores when the Service stopped being followed, so the wait starts when this leader first saw
		// that. A copy that outlasts the wait is dealt with when its link reconnects.
		wait, err = c.release(ctx, src, c.optedOut.Started(src.Key))
	} else {
		c.optedOut.Stop(src.Key)
	}
	switch {
	case src.Mode == settings.Merge:
		return delay.Sooner(wait, c.untilALinkIsLost(src)), errors.Join(err, c.reportMerged(ctx, src, done))
	case hasFinalizer(src.Service):
		return wait, err
	default:
		return 0, c.Reporter.Withdraw(ctx, src.Service, api.ConditionFollowed, api.ConditionMerged, api.ConditionEndpointsSynced, api.ConditionWeighted)
	}
}

// release removes the finalizer once each linked cluster either has no copy, or has used up its
// grace period. since is when the wait began.
func (c *Controller) release(ctx context.Context, src source, since time.Time) (time.Duration, error) {
	if !hasFinalizer(src.Service) {
		return 0, nil
	}
	var (
		wait               time.Duration
		awaited, abandoned []problem.Problem
		abandonedIn        []string
	)
	for _, l := range src.links {
		obstacle, gone := c.copyGone(src, l)
		giveUp := l.GiveUpAt(since)
		if lostAt := l.LostAt(src.Service.Namespace); !lostAt.IsZero() && lostAt.Before(giveUp) {
			giveUp = lostAt
		}
		switch left := time.Until(giveUp); {
		case gone:
		case left > 0:
			wait = delay.Sooner(wait, left)
			awaited = append(awaited, obstacle.In(l.Name))
		default:
			abandonedIn = append(abandonedIn, l.Name)
			abandoned = append(abandoned, obstacle.In(l.Name))
		}
	}
	if wait > 0 {
		if obstacles := problem.Join(awaited...); !obstacles.None() && (src.Mode != settings.Merge || src.Deleting()) {
			waiting := problem.Newf(problem.Terminating, "waiting to remove the copies, for each link's gracePeriod at most. %s", obstacles.Message)
			return wait, c.Reporter.Service(ctx, src.Service, waiting.Condition(api.ConditionFollowed, "", ""))
		}
		return wait, nil
	}

	next := src.Service.DeepCopy()
	controllerutil.RemoveFinalizer(next, api.FinalizerFollow)
	takeFromAdmiralty(next, src)
	cause := cache.For(src.Key, "the finalizer is no longer needed: each copy is gone or released, or its link's grace period has ended")
	if err := c.Home.Services.Patch(ctx, cause, src.Service, next); err != nil {
		return 0, err
	}
	if len(abandoned) == 0 {
		c.orphaned.Take(queue.Home, src.Key)
		return 0, nil
	}
	left := fmt.Sprintf("a copy may be left in %s; it is removed or released as soon as it can be. %s",
		strings.Join(abandonedIn, ", "), problem.Join(abandoned...).Message)
	c.Reporter.Warn(src.Service, problem.Problem{Reason: problem.LeftBehind, Message: strings.TrimSpace(left)})
	return 0, nil
}

// copyGone reports whether we can stop waiting for a linked cluster to lose its copy, and if not,
// what is in the way.
func (c *Controller) copyGone(src source, l *pool.Link) (problem.Problem, bool) {
	switch {
	case l.Remote != nil && !l.Remote.Watches(src.Service.Namespace):
		return problem.Problem{}, true
	case !l.Sees(src.Service.Namespace):
		// The cluster cannot be read, so wait for it only if its link is meant to copy this Service. A copy
		// from when it was is removed once the link reconnects.
		meant := l.ID != "" && l.Follows() && (l.Deleting || l.Covers(src.Key.Namespace, src.Namespace))
		if !meant || !src.Admits(&l.Cluster) {
			return problem.Problem{}, true
		}
		return notReady(l), false
	}
	result, done := c.outcomeIn(src, l)
	if !done {
		return problem.Problem{}, false
	}
	return result.problem, result.problem.None()
}
