// Package serviceset is the controller of ServiceSets. It has plan/serviceset decide each set's
// Services, writes them through apply, and lists them in the set's status. It works only at home.
package serviceset

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/portable"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/serviceset"
	"pilotfish.dev/pilotfish/reconcile/internal/apply"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// Controller keeps ServiceSets.
type Controller struct {
	Home     *cache.Home
	Reporter status.Reporter
	Policy   portable.Policy

	lanes *queue.Lanes
}

// Run runs the controller until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.lanes = queue.NewLanes("serviceset", c.sync, status.Blame(c.Reporter, &c.Home.Sets))
	queue.Run(ctx, c.watch, c.lanes)
}

func (c *Controller) watch() {
	// Queue the sets that manage a Service, and also those that are not ready, which may be waiting for
	// its name to be free.
	queueWaiting := func(namespace, name string) {
		for _, set := range c.Home.Sets.In(namespace) {
			if !isReady(set) || slices.Contains(serviceset.Managed(set), name) {
				c.lanes.Add(queue.Home, queue.Changed, cache.KeyOf(set))
			}
		}
	}
	c.Home.Sets.On(func(change cache.Change[*v1alpha1.ServiceSet]) {
		c.lanes.Add(queue.Home, queue.PriorityOf(change), cache.KeyOf(change.Latest()))
		for _, set := range change.Versions() {
			for _, name := range serviceset.Managed(set) {
				queueWaiting(set.Namespace, name)
			}
		}
	})
	c.Home.Services.On(func(change cache.Change[*corev1.Service]) {
		if change.Initial {
			return // Every set is queued at the start anyway.
		}
		for _, svc := range change.Versions() {
			if owner := serviceset.OwnerOf(svc); owner != nil {
				c.lanes.Add(queue.Home, queue.Changed, cache.Key{Namespace: svc.Namespace, Name: owner.Name})
			} else if set, labelled := svc.Labels[api.LabelServiceSet]; labelled {
				c.lanes.Add(queue.Home, queue.Changed, cache.Key{Namespace: svc.Namespace, Name: set})
			}
		}
		queueWaiting(change.Latest().Namespace, change.Latest().Name)
	})
	c.Home.Pods.On(func(change cache.Change[*pods.Pod]) {
		for _, pod := range change.Versions() {
			if !change.Initial {
				c.lanes.Add(queue.Home, queue.Changed, cache.KeysOf(c.Home.SetsSelecting(pod))...)
			}
		}
	})
}

// pass collects the results of one sync for the status, so that one Service's failure does not stop the others.
type pass struct {
	services []v1alpha1.SetService
	problems []problem.Problem
	failures []error
	// ignored are the keys in externalAccess.annotations that only Pilotfish may set.
	ignored []string
}

func (p *pass) fail(name string, err error) {
	if err != nil {
		p.problems = append(p.problems, status.WriteFailure(err).In("Service "+name))
		p.failures = append(p.failures, err)
	}
}

func (c *Controller) sync(ctx context.Context, _ string, key cache.Key) (time.Duration, error) {
	if wait := c.Home.Behind(key); wait > 0 {
		return wait, nil
	}
	set := c.Home.Sets.Get(key)
	if set == nil || set.DeletionTimestamp != nil {
		return 0, nil // The garbage collector removes its Services.
	}
	if invalid := serviceset.Check(set); !invalid.None() {
		return 0, c.writeStatus(ctx, set, pass{services: slices.Clone(set.Status.Services), problems: []problem.Problem{invalid}})
	}

	owned, managed := c.Home.ServicesOf(set), c.readManaged(set)
	plan := serviceset.Decide(serviceset.Input{
		Set: set, Pods: c.Home.Pods.Matching(set.Namespace, set.Spec.Selector), Owned: slices.Concat(owned, c.Home.OrphansOf(set)),
		Policy: c.Policy, Now: time.Now(),
	})

	p := pass{problems: plan.Problems, ignored: plan.Ignored}
	planned := sets.New[string]()
	for _, wanted := range plan.Services {
		planned.Insert(wanted.Name)
		c.keep(ctx, &p, set, wanted)
	}
	for _, svc := range owned {
		if !planned.Has(svc.Name) {
			p.fail(svc.Name, apply.DeleteService(ctx, c.Home.Cluster, cache.For(key, "ServiceSet "+set.Name+" no longer needs it"), svc))
		}
	}
	for _, m := range managed {
		c.manage(ctx, &p, set, m)
	}

	if i := slices.IndexFunc(p.failures, brake.Stale); i >= 0 {
		return plan.Again, p.failures[i]
	}
	return plan.Again, errors.Join(append(p.failures, c.writeStatus(ctx, set, p))...)
}

// keep creates or updates one of a set's own Services, and lists it in the status.
func (c *Controller) keep(ctx context.Context, p *pass, set *v1alpha1.ServiceSet, wanted *corev1.Service) {
	current := c.Home.Services.Get(cache.KeyOf(wanted))
	if current != nil && !metav1.IsControlledBy(current, set) && !serviceset.IsOrphanOf(current, set) {
		p.problems = append(p.problems, problem.Newf(problem.NameConflict,
			"a Service named %s exists that this set does not own; delete or rename it", current.Name))
		return
	}
	var stored *corev1.Service
	if current == nil || current.DeletionTimestamp == nil {
		// The webhook may have rerouted the selector, to delegate pods or to the gateway. Keep it as it is stored, or
		// every sync would write the Service.
		if current != nil && maps.Equal(reroute.AuthorSelector(current), wanted.Spec.Selector) {
			wanted.Spec.Selector = current.Spec.Selector
		}
		var err error
		cause := cache.For(cache.KeyOf(set), "it must match the spec and pods of ServiceSet "+set.Name)
		if stored, err = apply.Service(ctx, c.Home.Cluster, cause, current, wanted); err != nil {
			p.fail(wanted.Name, err)
			if stored = cmp.Or(stored, current); stored == nil {
				return
			}
		}
	}
	if stored == nil {
		p.problems = append(p.problems, problem.Newf(problem.Terminating,
			"Service %s is being deleted, and is made again once its finalizers let it go", wanted.Name))
		return
	}
	p.list(stored, wanted.Labels[api.LabelPart])
}

// managedService is a user's Service that a set names in managedServiceNames, or why the set may not manage it.
type managedService struct {
	svc     *corev1.Service
	problem problem.Problem
}

func (c *Controller) readManaged(set *v1alpha1.ServiceSet) (all []managedService) {
	const cure = "take it out of managedServiceNames"
	for _, name := range serviceset.Managed(set) {
		m := managedService{svc: c.Home.Services.Get(cache.Key{Namespace: set.Namespace, Name: name})}
		switch manager := c.managerOf(set, name); {
		case m.svc == nil || m.svc.DeletionTimestamp != nil:
			m.problem = problem.Newf(problem.ServiceMissing, "Service %s does not exist; create it, or %s", name, cure)
		case serviceset.OwnerOf(m.svc) != nil || settings.IsDerived(m.svc) || m.svc.Spec.Type == corev1.ServiceTypeExternalName:
			m.problem = problem.Newf(problem.NameConflict, "Service %s is Pilotfish's own, or an ExternalName; %s", name, cure)
		case manager != set.Name:
			m.problem = problem.Newf(problem.NameConflict, "ServiceSet %s already manages Service %s; %s", manager, name, cure)
		}
		all = append(all, m)
	}
	return all
}

// manage sets the selector of a user's Service, and changes nothing else about it.
func (c *Controller) manage(ctx context.Context, p *pass, set *v1alpha1.ServiceSet, m managedService) {
	if !m.problem.None() {
		p.problems = append(p.problems, m.problem)
		return
	}
	if wanted := serviceset.ClientSelector(set); !maps.Equal(reroute.AuthorSelector(m.svc), wanted) {
		next := m.svc.DeepCopy()
		next.Spec.Selector = wanted
		p.fail(m.svc.Name, c.Home.Services.Patch(ctx, cache.For(cache.KeyOf(set), "ServiceSet "+set.Name+" manages its selector"), m.svc, next))
	}
	p.fail(m.svc.Name, c.Home.Services.Disputed(ctx, m.svc))
	p.list(m.svc, serviceset.PartManaged)
}

// managerOf returns the name of the set that manages a Service. If several sets name the Service, the oldest wins.
func (c *Controller) managerOf(set *v1alpha1.ServiceSet, name string) string {
	rivals := slices.DeleteFunc(c.Home.Sets.In(set.Namespace), func(other *v1alpha1.ServiceSet) bool {
		return other.DeletionTimestamp != nil || !slices.Contains(serviceset.Managed(other), name)
	})
	return slices.MinFunc(append(rivals, set), func(a, b *v1alpha1.ServiceSet) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Name
}
