// Package mirror is the controller that gives each remote Service that a link selects, the
// original, a mirror at home. It only reads in the linked cluster. The decisions come from
// plan/mirror and plan/topology, and apply writes them.
//
// The keys in a link's lane name originals, and that lane writes their mirrors. The keys in the
// home lane name mirrors, and that lane only removes those whose link is gone.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/mirror"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/apply"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/addresses"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// summary is the queue key, in a link's lane, for writing the link's Mirrored condition.
var summary cache.Key

// Controller keeps mirrors.
type Controller struct {
	Home      *cache.Home
	Pool      *pool.Pool
	Reporter  status.Reporter
	Exchanger *apply.Exchanger
	Addresses *addresses.Book

	lanes *queue.Lanes
	// skipped says why a selected Service has no mirror, or one that is out of date.
	skipped queue.Problems
}

// Run runs the controller until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.lanes = queue.NewLanes("mirror", c.sync, c.blame)
	if c.Pool.Attach(ctx, pool.Attachment{Lanes: c.lanes, Watch: c.watchRemote, Forget: c.skipped.Forget, Resync: c.resync}) {
		queue.Run(ctx, c.watchHome, c.lanes)
	}
}

func (c *Controller) sync(ctx context.Context, lane string, key cache.Key) (time.Duration, error) {
	if lane == queue.Home {
		return 0, c.sweep(ctx, key)
	}
	links := c.Pool.Links()
	l, view := links.Named(lane), c.Pool.View(links)
	if l == nil {
		return 0, nil
	}
	if key == summary {
		return c.summarize(view, l), nil
	}
	if wait := c.Home.Behind(mirror.KeyOf(key, lane)); wait > 0 {
		return wait, nil
	}
	again, skipped, err := c.syncMirror(ctx, view, l, key)
	if !brake.Stale(err) && c.skipped.Set(lane, key, skipped) {
		c.lanes.Add(lane, queue.Resync, summary)
	}
	return again, err
}

// blame reports a panic on the link, since the remote Service may have no mirror to report it on.
func (c *Controller) blame(lane string, key cache.Key) {
	if link := c.Home.Links.Named(lane); link != nil {
		c.Reporter.Warn(link, status.Panicked.In("Service "+key.String()))
	}
}

// sweep removes a mirror that no link's lane would find: its link is gone, or the labels and
// annotations that name its original were edited.
func (c *Controller) sweep(ctx context.Context, key cache.Key) error {
	svc := c.Home.Services.Get(key)
	name, remote, isMirror := mirror.SourceOf(c.Home.Installation, svc)
	if isMirror && (c.Pool.Links().Named(name) == nil || mirror.KeyOf(remote, name) != key) {
		return apply.DeleteService(ctx, c.Home.Cluster, cache.For(key, "its link is gone, or it no longer names its original"), svc)
	}
	return nil
}

// syncMirror creates, updates or removes the mirror of one remote Service. While the linked cluster
// is out of contact it leaves the mirror as it is, and keeps only its endpoints current.
func (c *Controller) syncMirror(
	ctx context.Context, view topology.View, l *pool.Link, remote cache.Key,
) (again time.Duration, skipped problem.Problem, err error) {
	key := mirror.KeyOf(remote, l.Name)
	current := c.Home.Services.Get(key)
	ours := current
	if name, source, isMirror := mirror.SourceOf(c.Home.Installation, ours); !isMirror || name != l.Name || source != remote {
		ours = nil
	}
	switch {
	case !view.Mirrors(&l.Cluster, remote.Namespace):
		failed, err := c.remove(ctx, ours, "its link is being deleted, or no longer covers this namespace")
		return 0, failed, err
	case l.Sees(remote.Namespace):
		var wanted, stored *corev1.Service
		if wanted, skipped = c.decide(view, l, l.Remote.Service(remote), current); wanted == nil {
			failed, err := c.remove(ctx, ours, cmp.Or(skipped.Message, "its original is gone, or no longer selected"))
			return 0, cmp.Or(failed, skipped), err
		}
		if ours = current; ours == nil { // A Service that decide has accepted may bear a former ID.
			c.Addresses.Recall(c.Home.Installation.ID, wanted)
		}
		stored, err = apply.Service(ctx, c.Home.Cluster, cache.For(key, "the mirror must match its original in "+l.Name), ours, wanted)
		if err != nil {
			skipped = status.WriteFailure(err)
			stored = cmp.Or(stored, ours) // A mirror that cannot be updated still needs its endpoints.
		}
		ours = stored
	}
	if ours == nil || ours.DeletionTimestamp != nil {
		return 0, skipped, err
	}

	result, trafficErr := c.Exchanger.Sync(ctx, view, view.ShareOf(view.Home(), ours), apply.Receiver{
		Key: key, Wake: func() { c.lanes.Add(l.Name, queue.Changed, remote) }, Cluster: view.Home(), Cache: c.Home.Cluster, Service: ours,
	})
	if err = errors.Join(err, trafficErr); brake.Stale(err) {
		return result.Again, skipped, err
	}
	return result.Again, skipped, errors.Join(err, c.Reporter.Service(ctx, ours, result.Conditions()...))
}

// remove deletes a mirror, which may be nil. A failure is also returned as a problem to report.
func (c *Controller) remove(ctx context.Context, svc *corev1.Service, reason string) (problem.Problem, error) {
	if svc == nil {
		return problem.Problem{}, nil
	}
	if err := apply.DeleteService(ctx, c.Home.Cluster, cache.For(cache.KeyOf(svc), reason), svc); err != nil {
		return status.WriteFailure(err), err
	}
	return problem.Problem{}, nil
}

// decide returns the wanted mirror of a Service in a connected cluster, or why it can have none. It
// returns neither if the link does not select the Service. current is the Service that has the mirror's name, or nil.
func (c *Controller) decide(view topology.View, l *pool.Link, svc, current *corev1.Service) (*corev1.Service, problem.Problem) {
	if svc == nil || !mirror.Selects(l.Mirrors, svc) || !view.Mirrors(&l.Cluster, svc.Namespace) {
		return nil, problem.Problem{}
	}
	return mirror.Decide(mirror.Input{
		Policy: view.Policy, Source: l.Source(), Remote: svc,
		Own: l.Remote.OwnSlices(svc), Exposed: l.NeedsHelpers(),
		Namespace: c.Home.Namespaces.Named(svc.Namespace), Current: current,
	})
}

// summarize writes a link's Mirrored condition. It decides every Service again, because c.skipped is incomplete
// after a restart, and a condition made from that alone would be wrong at first and be written twice.
func (c *Controller) summarize(view topology.View, l *pool.Link) (again time.Duration) {
	if l.Remote == nil || l.Deleting {
		return 0
	}
	problems := map[string]problem.Problem{}
	for _, key := range c.skipped.Keys(l.Name) {
		problems[key.String()] = c.skipped.Get(l.Name, key).OfWrite()
	}
	for _, svc := range candidates(l) {
		decided := status.Panicked
		_ = queue.Contain(func() error { // A panic is not logged here, because the Service's own reconcile logs it.
			_, decided = c.decide(view, l, svc, c.Home.Services.Get(mirror.KeyOf(cache.KeyOf(svc), l.Name)))
			return nil
		})
		skipped, recheck := c.skipped.Sum(l.Name, cache.KeyOf(svc), decided)
		again = max(again, recheck)
		if !skipped.None() {
			problems[cache.KeyOf(svc).String()] = skipped
		}
	}
	var inOrder []problem.Problem
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		inOrder = append(inOrder, problems[name].In(name))
	}
	mirrored := problem.Summary(inOrder).Condition(api.ConditionMirrored, problem.Mirrored,
		"every Service that the link selects has its mirror")
	c.Reporter.Links.Set(l.Name, l.UID, mirrored)
	return again
}
