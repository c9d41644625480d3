// Package remotecluster is the controller of RemoteClusters, or links. It hands each one's spec to
// runtime/pool, writes its status, and holds its finalizer until the other controllers have cleaned
// up. It never calls a linked cluster: the pool does that.
package remotecluster

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

const (
	// cleanupPoll is how often a link that is being deleted looks for leftovers.
	cleanupPoll = 250 * time.Millisecond
	// namesShown leaves room for the command in an Event, however long the namespaces' names are.
	namesShown = 8
)

// Controller keeps RemoteClusters.
type Controller struct {
	Home     *cache.Home
	Pool     *pool.Pool
	Reporter status.Reporter

	lanes *queue.Lanes
}

// Run runs the controller until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	// The name is the controller label of the metrics, and stays "link", as released.
	c.lanes = queue.NewLanes("link", c.sync, status.Blame(c.Reporter, &c.Home.Links))
	queue.Run(ctx, func() {
		c.Reporter.Links.OnChange(c.enqueue)
		c.Home.Links.On(func(change cache.Change[*v1alpha1.RemoteCluster]) { c.enqueue(change.Latest().Name) })
		c.Home.Secrets.On(func(change cache.Change[*corev1.Secret]) {
			for _, l := range c.Pool.Links() {
				if l.Spec.KubeconfigSecret.Name == change.Latest().Name {
					c.enqueue(l.Name)
				}
			}
		})
		c.Pool.Attach(ctx, pool.Attachment{Resync: func(event pool.Event) { c.enqueue(event.Link.Name) }})
	}, c.lanes)
}

func (c *Controller) enqueue(name string) {
	c.lanes.Add(queue.Home, queue.Changed, cache.Key{Name: name})
}

func (c *Controller) sync(ctx context.Context, _ string, key cache.Key) (again time.Duration, err error) {
	if wait := c.Home.Behind(key); wait > 0 {
		return wait, nil
	}
	name, object := key.Name, c.Home.Links.Get(key)
	if object == nil {
		c.Pool.Remove(name)
		c.Reporter.Links.Forget(name)
		return 0, nil
	}
	object = object.DeepCopy()
	if object.DeletionTimestamp == nil {
		const reason = "a link needs Pilotfish's finalizer before it connects"
		if err := c.setFinalizer(ctx, object, controllerutil.AddFinalizer, reason); err != nil {
			return 0, err
		}
	}
	earlier := c.Pool.Links().Named(name)
	c.Pool.Configure(object)
	l := c.Pool.Links().Named(name)
	if !l.Deleting {
		unsaved := c.Pool.SaveToken(ctx, l)
		again, err = c.writeStatus(ctx, object, l, l.Problem(), unsaved)
		return again, errors.Join(unsaved, err)
	}
	if earlier == nil || !earlier.Deleting {
		// The pool has only now learned of the deletion. Wait, since a reconcile that began earlier may be about to write.
		return cleanupPoll, nil
	}
	return c.finalize(ctx, object, l)
}

// finalize removes a deleted link's finalizer once the controllers have removed what they made
// through the link, or the wait for that has ended.
func (c *Controller) finalize(ctx context.Context, object *v1alpha1.RemoteCluster, l *pool.Link) (time.Duration, error) {
	if !controllerutil.ContainsFinalizer(object, api.FinalizerLink) {
		return 0, nil
	}
	if imports := c.hasImports(l); imports || hasLeftovers(l) {
		deadline := object.DeletionTimestamp.Add(topology.MaxCleanup)
		if l.Remote == nil && !l.Pending && !imports {
			deadline = l.GiveUpAt(object.DeletionTimestamp.Time)
		}
		if time.Now().Before(deadline) {
			waiting := problem.Newf(problem.Removing, "waiting until what Pilotfish made through this link is removed")
			_, err := c.writeStatus(ctx, object, l, problem.Join(waiting, l.Problem()), nil)
			return cleanupPoll, err
		}
		c.Reporter.Warn(object, c.leftBehind(l))
	} else {
		c.warnOfAbandoned(object, l, object.Status.UsedNamespaces)
	}
	return 0, c.setFinalizer(ctx, object, controllerutil.RemoveFinalizer, "the link's cleanup has finished, or has timed out")
}

// leftBehind says how to finish the cleanup of a cluster that did not answer in time.
func (c *Controller) leftBehind(l *pool.Link) problem.Problem {
	return problem.Newf(problem.LeftBehind,
		"gave up on cleaning the cluster; link it again, or run there: %s", c.cleanupCommand(l, metav1.NamespaceAll))
}

// warnOfAbandoned says how to finish the cleanup of the namespaces in used that the link has given up.
func (c *Controller) warnOfAbandoned(object *v1alpha1.RemoteCluster, l *pool.Link, used []string) {
	if abandoned := l.Abandoned(used); len(abandoned) > 0 {
		c.Reporter.Warn(object, problem.Newf(problem.LeftBehind,
			"copies and stale endpoints may be left in namespaces that were taken out of the link (%s); "+
				"for each, run a command like this in the linked cluster: %s",
			problem.Abridge(abandoned, namesShown), c.cleanupCommand(l, abandoned[0])))
	}
}

func (c *Controller) cleanupCommand(l *pool.Link, namespace string) string {
	return c.Home.Installation.CleanupCommand(namespace, l.Spec.DeletionPolicy == v1alpha1.DeletionPolicyKeep)
}

// hasImports reports whether home, or another connected cluster, still has mirrors, stand-ins or
// slices from the link.
func (c *Controller) hasImports(l *pool.Link) bool {
	return l.ID != "" && (c.Home.HasImports(l.Name, l.ID) ||
		slices.ContainsFunc(c.Pool.Links(), func(other *pool.Link) bool {
			return other.Remote != nil && other.ID != l.ID && other.Remote.HasImports(l.Name, l.ID)
		}))
}

// hasLeftovers reports whether the linked cluster may still have Services or slices that we made there.
func hasLeftovers(l *pool.Link) bool {
	if l.Remote == nil {
		return l.ID != "" // Nothing was made through a link that never connected.
	}
	return !l.Remote.Quiet() || l.HasUnseenLeftovers() ||
		slices.ContainsFunc(l.Remote.Served(), func(key cache.Key) bool { return l.Sees(key.Namespace) })
}

func (c *Controller) setFinalizer(
	ctx context.Context, object *v1alpha1.RemoteCluster, change func(client.Object, string) bool, reason string,
) error {
	before := object.DeepCopy()
	if !change(object, api.FinalizerLink) {
		return nil
	}
	return c.Home.Links.Patch(ctx, cache.For(cache.KeyOf(object), reason), before, object)
}

// writeStatus writes a link's status, with notReady in its Ready condition. unsaved is the error
// from saving a renewed token in the Secret, or nil.
func (c *Controller) writeStatus(
	ctx context.Context, object *v1alpha1.RemoteCluster, l *pool.Link, notReady problem.Problem, unsaved error,
) (again time.Duration, _ error) {
	if l.Pending && notReady.None() {
		return 0, nil
	}
	before := object.DeepCopy()
	current := &object.Status
	current.ClusterID, current.Version, current.StaleWatches = l.ID, l.Version, l.Stale
	current.UsedNamespaces = l.UsedNamespaces()
	current.LastContactTime = nil
	if l.Remote == nil && l.ID != "" {
		current.LastContactTime = new(pool.Storable(l.LastContact))
	}
	current.CredentialsExpirationTime = nil
	if !l.CredentialsExpire.IsZero() {
		current.CredentialsExpirationTime = new(metav1.NewTime(l.CredentialsExpire))
	}
	ready := notReady.Condition(api.ConditionReady, problem.Connected, "the cluster answers, and its Services are being watched")
	ofNetwork, again := describeNetwork(object, l)
	conditions := append([]metav1.Condition{ready}, ofNetwork...)
	if l.Spec.TokenRenewal != nil && l.Remote != nil {
		conditions = append(conditions, l.Renewing(unsaved))
	} else { // With no connection nothing is renewed, and Ready says why.
		meta.RemoveStatusCondition(&current.Conditions, api.ConditionRenewing)
	}
	status.SetConditions(&current.Conditions, object.Generation, conditions...)
	conditions = append(conditions, c.Reporter.Links.ApplyTo(&current.Conditions, object.Name, object.UID)...)
	if equality.Semantic.DeepEqual(object.Status, before.Status) {
		return again, nil
	}
	if err := c.Home.Links.UpdateStatus(ctx, cache.For(cache.KeyOf(object), status.Describe(conditions...)), before, object); err != nil {
		return again, c.Reporter.IfForbidden(before, err)
	}
	c.warnOfAbandoned(object, l, before.Status.UsedNamespaces)
	if notReady.Reason != problem.Removing { // Being deleted is not a fault, so it gets no warning Event.
		c.Reporter.Announce(object, before.Status.Conditions, conditions...)
	}
	return again, nil
}
