package follow

import (
	"context"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/apply"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// handover is the least time that we keep our slice of ordinary pods after the selector is restored. A built-in
// slice that lists the pods sooner may be left from before the Service was rerouted, and be about to be emptied.
const handover = 2 * time.Second

// truncationRetry is how often we look for pods that show the lost keys of a truncated selector. No event announces
// them, because the index of selectors needs those very keys.
const truncationRetry = 15 * time.Second

func (c *Controller) planSelector(src source) reroute.Plan {
	svc := src.Service
	if src.Mode != settings.Reroute && !c.needsOurSlice(svc) {
		return reroute.Plan{Form: settings.Original}
	}
	if src.Mode == settings.Reroute && reroute.IsTruncated(svc) {
		var copies []*corev1.Service
		for _, there := range src.Links() {
			if there.Service != nil {
				copies = append(copies, there.Service)
			}
		}
		return reroute.PlanFor(svc, src.Mode, c.Home.Pods.In(svc.Namespace), copies...)
	}
	return reroute.PlanFor(svc, src.Mode, c.Home.Pods.Matching(svc.Namespace, reroute.AuthorSelector(svc)))
}

// hasProxyPods reports whether Admiralty runs pods of a Service. If its selector is truncated we cannot tell, and
// assume so.
func (c *Controller) hasProxyPods(svc *corev1.Service) bool {
	author := reroute.AuthorSelector(svc)
	return reroute.IsTruncated(svc) || len(reroute.Classify(author, c.Home.Pods.Matching(svc.Namespace, author)).Proxies) > 0
}

// needsOurSlice reports whether a Service that we rerouted may still depend on our slice to list its ordinary pods.
func (c *Controller) needsOurSlice(svc *corev1.Service) bool {
	return reroute.StoredForm(svc) == settings.Rerouted && hasSelectorForm(svc) || c.hasOrdinarySlices(cache.KeyOf(svc))
}

// hasOrdinarySlices reports whether we list ordinary pods for a Service, in its own slices or in its companion's.
func (c *Controller) hasOrdinarySlices(key cache.Key) bool {
	holders := append(cache.KeysOf(c.Home.Attached(key, owner.Companion)), key)
	return slices.ContainsFunc(holders, func(holder cache.Key) bool {
		return len(apply.OurSlices(c.Home.Cluster, holder, owner.OrdinaryPods)) > 0
	})
}

// keepOrdinaryPods lists the stranded pods in slices of ours, from before the selector is rerouted until after the
// built-in slices list them again. They go wherever Kubernetes lists the Service's other pods.
func (c *Controller) keepOrdinaryPods(ctx context.Context, src source, plan reroute.Plan) (again time.Duration, err error) {
	svc := src.Service
	var members []endpoints.Member
	if svc.Spec.Type != corev1.ServiceTypeExternalName {
		members = endpoints.OfPods(svc, plan.Stranded, c.zonesOf(plan.Stranded))
	}
	rerouted := plan.Form == settings.Rerouted || reroute.IsRerouted(svc)
	err = topology.ListBackends(c.Home, svc, members, func(holder *corev1.Service, members []endpoints.Member) error {
		wait, err := c.listOrdinaryPods(ctx, src.Key, holder, members, rerouted)
		again = delay.Sooner(again, wait)
		return err
	})
	return again, err
}

// listOrdinaryPods keeps the slices of holder, which is the Service that has a key, or its companion.
func (c *Controller) listOrdinaryPods(
	ctx context.Context, key cache.Key, holder *corev1.Service, members []endpoints.Member, rerouted bool,
) (again time.Duration, err error) {
	holderKey := cache.KeyOf(holder)
	existing := apply.OurSlices(c.Home.Cluster, holderKey, owner.OrdinaryPods)
	reason := "the rerouted selector does not match the Service's ordinary pods, so Pilotfish lists them as they are now"
	switch {
	case rerouted:
		c.restored.Stop(holderKey)
	case len(existing) == 0:
		c.restored.Stop(holderKey)
		return 0, nil
	default:
		again = c.restored.Remaining(holderKey, handover)
		if again == 0 && endpoints.ListedByKubernetes(holder, c.Home.SlicesOf(holderKey), members) {
			members = nil
			reason = "the selector is restored, and Kubernetes lists these pods again"
		}
	}

	wanted := endpoints.Pack(members, existing, func(n int) string {
		return names.Slice([]string{holder.Name, "pods"}, string(holder.UID), strconv.Itoa(n))
	})
	_, err = apply.Slices(ctx, c.Home.Cluster, key, holder, owner.OrdinaryPods, wanted, apply.Because(reason))
	return again, err
}

func (c *Controller) zonesOf(stranded []*pods.Pod) map[string]string {
	zones := map[string]string{}
	for _, pod := range stranded {
		if _, known := zones[pod.NodeName]; known {
			continue
		}
		if node := c.Home.Nodes.Named(pod.NodeName); node != nil {
			zones[node.Name] = node.Labels[corev1.LabelTopologyZone]
		}
	}
	return zones
}
