// Package workload is the controller that makes ExternalWorkloads endpoints of the Services that select them.
// The decisions come from plan/workload, runtime/probe checks the machines, and apply writes the slices.
//
// It works only at home, with two queues: one keeps each Service's slices, and the other each
// workload's probe and status.
package workload

import (
	"context"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/workload"
	"pilotfish.dev/pilotfish/reconcile/internal/apply"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/probe"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// Controller publishes and probes workloads.
type Controller struct {
	Home     *cache.Home
	Reporter status.Reporter
	Policy   workload.Policy

	services, statuses *queue.Lanes
	prober             *probe.Prober
	// failures say why a Service's slices could not be written, for its workloads' Published conditions.
	failures queue.Problems
	// unsaved are the workloads whose status could not be written, with the status that they should
	// have. Slices are planned from these, so that a refused status write keeps no dead machine in use.
	unsaved queue.Results[*v1alpha1.ExternalWorkload]
}

// Run runs the controller until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.services = queue.NewLanes("workload-slices", c.syncSlices, status.Blame(c.Reporter, &c.Home.Services))
	c.statuses = queue.NewLanes("workload", c.syncStatus, status.Blame(c.Reporter, &c.Home.Workloads.Kind))
	c.prober = probe.New(func(key cache.Key) { c.statuses.Add(queue.Home, queue.Changed, key) })
	queue.Run(ctx, c.watch, c.services, c.statuses)
	c.prober.Wait()
}

func (c *Controller) watch() {
	c.Home.Workloads.On(func(change cache.Change[*v1alpha1.ExternalWorkload]) {
		c.statuses.Add(queue.Home, queue.PriorityOf(change), cache.KeyOf(change.Latest()))
		for _, w := range change.Versions() {
			c.services.Add(queue.Home, queue.PriorityOf(change), cache.KeysOf(c.Home.Selecting(w))...)
		}
	})
	c.Home.Services.On(func(change cache.Change[*corev1.Service]) {
		if change.Initial || cache.OnlyStatusDiffers(change) {
			return // At the start, the initial events of workloads and slices queue every Service that matters.
		}
		for _, svc := range change.Versions() {
			if owner.RoleOf(svc) == owner.Companion {
				c.services.Add(queue.Home, queue.Changed, queue.SubjectOf(svc))
			}
			selected := c.selectedBy(svc)
			c.statuses.Add(queue.Home, queue.Resync, cache.KeysOf(selected)...)
			key := cache.KeyOf(svc)
			if len(selected)+len(apply.OurSlices(c.Home.Cluster, key, owner.Workloads))+len(c.Home.Attached(key, owner.Companion)) > 0 {
				c.services.Add(queue.Home, queue.Changed, key)
			}
		}
	})
	c.Home.Slices.On(func(change cache.Change[*discoveryv1.EndpointSlice]) {
		for _, slice := range change.Versions() {
			if (c.Home.Installation.MadeSlice(slice) || owner.IsStray(slice)) && owner.RoleOf(slice) == owner.Workloads {
				c.services.Add(queue.Home, queue.PriorityOf(change), c.subject(cache.ServiceOf(slice)))
			}
		}
		// With topology-mode Auto, workloads have hints only while the Service's pods do.
		isHinted := func(slice *discoveryv1.EndpointSlice) bool {
			return slice != nil && endpoints.HintedByKubernetes(slice)
		}
		if key := cache.ServiceOf(change.Latest()); isHinted(change.Old) != isHinted(change.New) &&
			len(apply.OurSlices(c.Home.Cluster, key, owner.Workloads)) > 0 {
			c.services.Add(queue.Home, queue.PriorityOf(change), key)
		}
	})
}

func (c *Controller) selectedBy(svc *corev1.Service) []*v1alpha1.ExternalWorkload {
	if !workload.CanSelect(svc) {
		return nil
	}
	selected := c.Home.Workloads.Matching(svc.Namespace, reroute.AuthorSelector(svc))
	for i, w := range selected {
		if unsaved := c.unsaved.Get(queue.Home, cache.KeyOf(w)); unsaved != nil && unsaved.UID == w.UID {
			selected[i] = new(*w)
			selected[i].Status = unsaved.Status
		}
	}
	return selected
}

func (c *Controller) syncSlices(ctx context.Context, _ string, key cache.Key) (time.Duration, error) {
	if wait := c.Home.Behind(key); wait > 0 {
		return wait, nil
	}
	svc, namespace := c.Home.Services.Get(key), c.Home.Namespaces.Named(key.Namespace)
	if svc == nil || svc.DeletionTimestamp != nil || namespace != nil && namespace.DeletionTimestamp != nil {
		c.failures.Set(queue.Home, key, problem.Problem{})
		return 0, nil // The garbage collector removes the slices.
	}
	if c.subject(key) != key {
		return 0, nil
	}

	selected := c.selectedBy(svc)
	members := c.Policy.Members(svc, selected, c.Home.SlicesOf(key))
	err := topology.ListBackends(c.Home, svc, members, func(holder *corev1.Service, members []endpoints.Member) error {
		return c.list(ctx, key, holder, members)
	})

	var failure problem.Problem
	if err != nil {
		failure = status.WriteFailure(err).In("Service " + svc.Name)
	}
	if !brake.Stale(err) && c.failures.Set(queue.Home, key, failure) {
		c.statuses.Add(queue.Home, queue.Resync, cache.KeysOf(selected)...)
	}
	return 0, err
}

// list keeps the slices of holder, which is the Service that has a key, or its companion.
func (c *Controller) list(ctx context.Context, key cache.Key, holder *corev1.Service, members []endpoints.Member) error {
	existing := slices.DeleteFunc(apply.OurSlices(c.Home.Cluster, cache.KeyOf(holder), owner.Workloads), func(slice *discoveryv1.EndpointSlice) bool {
		return !metav1.IsControlledBy(slice, holder)
	})
	wanted := endpoints.Pack(members, existing, func(n int) string {
		return names.Slice([]string{holder.Name, "workloads"}, string(holder.UID), strconv.Itoa(n))
	})
	why := apply.Because("the slices must match the ExternalWorkloads that the Service selects, and their readiness")
	_, err := apply.Slices(ctx, c.Home.Cluster, key, holder, owner.Workloads, wanted, why)
	return err
}

// subject returns the key under which a Service's slices are kept. For a companion that is the weighted Service's.
func (c *Controller) subject(key cache.Key) cache.Key {
	if svc := c.Home.Service(key); svc != nil && owner.RoleOf(svc) == owner.Companion {
		return queue.SubjectOf(svc)
	}
	return key
}
