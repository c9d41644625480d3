package follow

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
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

// divert takes the next step in sending a Service's connections to the gateway, or back to its pods. The selector is
// left to mark, for which divert sets done.diverted. It adds a failed write to the problems in done.
func (c *Controller) divert(ctx context.Context, src source, done *exchange) (again time.Duration, err error) {
	svc, weighing := src.Service, &done.traffic.Weighing
	if weighing.Unknown {
		done.diverted = asksForGateway(svc)
		return 0, nil
	}
	if first := c.Splits.Set(src.Key, weighing.Request); first {
		// The gateway may have changed since this plan, when the tunnel controller did not yet know to tell us.
		c.lanes.Add(queue.Home, queue.Changed, src.Key)
	}
	if svc == nil || weighing.Request == nil && !src.view.IsDiverted(svc) {
		c.undiverted.Stop(src.Key)
		if svc != nil {
			return 0, nil
		}
		return 0, apply.RemoveCompanions(ctx, c.Home.Cluster, src.Key, nil) // Deleting with --cascade=orphan leaves one.
	}

	if settings.IsWeighted(svc) {
		c.undiverted.Stop(src.Key)
	} else {
		again = c.undiverted.Remaining(src.Key, handover)
	}
	plan := src.view.Divert(svc, *weighing, again == 0)
	done.diverted = plan.Ask
	if err = apply.Divert(ctx, c.Home.Cluster, svc, plan); err != nil && !brake.Stale(err) {
		failure := status.WriteFailure(err)
		done.traffic.Problems = append(done.traffic.Problems, failure)
		weighing.Problem, weighing.Pending = problem.Join(failure, weighing.Problem), false
	}
	return again, err
}

func asksForGateway(svc *corev1.Service) bool {
	return metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationGateway)
}

// askForGateway annotates a Service so that admission gives its selector the key of a weighted one, or takes that away.
func askForGateway(svc *corev1.Service, ask bool) {
	if ask {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, api.AnnotationGateway, "true")
	} else {
		delete(svc.Annotations, api.AnnotationGateway)
	}
}

// report writes a Service's conditions together with its Weighted condition, and removes those of the types in drop.
func (c *Controller) report(ctx context.Context, svc *corev1.Service, w topology.Weighing, drop []string, set ...metav1.Condition) error {
	weighted, unwanted := w.Conditions()
	if unwanted {
		drop = append(drop, api.ConditionWeighted)
	}
	return c.Reporter.Replace(ctx, svc, drop, append(set, weighted...)...)
}

// watchCompanions queues a Service when its companion changes, or any slice of the two. It may have opted out by then.
func (c *Controller) watchCompanions() {
	c.Home.Services.On(func(change cache.Change[*corev1.Service]) {
		for _, svc := range change.Versions() {
			if owner.RoleOf(svc) == owner.Companion {
				c.lanes.Add(queue.Home, queue.PriorityOf(change), queue.SubjectOf(svc))
			}
		}
	})
	c.Home.Slices.On(func(change cache.Change[*discoveryv1.EndpointSlice]) {
		for _, slice := range change.Versions() {
			if key := queue.Subject(c.Home.Cluster, cache.ServiceOf(slice)); len(c.Home.Attached(key, owner.Companion)) > 0 {
				c.lanes.Add(queue.Home, queue.PriorityOf(change), key)
			}
		}
	})
}
