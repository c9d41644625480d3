// Package follow is the controller of the Services that are shared under their own name. It gives each followed
// Service, the source, a copy in every linked cluster, and it exchanges endpoints between sources, copies and merged
// Services. One controller has all three because each can turn into another, and must lose no endpoint as it does.
// The decisions come from plan/topology, plan/follow and plan/reroute, and apply writes the copies and slices.
//
// A key names the Service in every cluster, and home need not have it. Each link's lane writes the copy in its
// cluster (copy.go), gives that or a merged Service its endpoints and exposures, and records the outcome
// (remote.go). The home lane keeps the endpoints, finalizer and form of selector at home (home.go), diverts a
// weighted Service to the gateway (weights.go), and writes the conditions once every link has an outcome (status.go).
// What has no Service at home to be reported on goes on the link (summary.go).
package follow

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/apply"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/addresses"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/splits"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// Controller follows and merges Services.
type Controller struct {
	Home      *cache.Home
	Pool      *pool.Pool
	Reporter  status.Reporter
	Exchanger *apply.Exchanger
	Addresses *addresses.Book
	Splits    *splits.Requests
	// Namespace is the one that Pilotfish runs in.
	Namespace string
	Reroute   reroute.Policy

	lanes *queue.Lanes
	// outcomes are written by the links' lanes, and read by the home lane.
	outcomes queue.Results[outcome]
	// duties carry each lane's last decision on who writes a Service to its next.
	duties queue.Results[topology.Duty]
	// aloof has the keys of each link's lane whose last duty was Aloof.
	aloof queue.Results[bool]
	// changedIn names the link in whose cluster a Service's endpoints last changed, and shortened has the keys whose
	// last pass at home was a shortcut.
	changedIn queue.Results[string]
	shortened queue.Results[bool]
	// formerLost has, for a link with one of home's former IDs, the end of the last grace period that was acted on.
	formerLost queue.Results[time.Time]
	// sweeper is used only by the sweep.
	sweeper sweeper
	// orphaned has the UIDs of sources that were deleted with --cascade=orphan, until their copies are released.
	orphaned queue.Results[types.UID]
	// unsummed times how long a link's summary has waited for its lane's outcomes.
	unsummed queue.Stopwatch
	// unsettled times how long a Service has waited for the webhook to update it.
	unsettled queue.Stopwatch
	// restored times how long ago a Service got its original selector back.
	restored queue.Stopwatch
	// undiverted times how long a Service that has a companion has been without the selector key of a weighted one.
	undiverted queue.Stopwatch
	// optedOut times how long a Service that opted out has waited for its copies to go.
	optedOut queue.Stopwatch
	// unselected times how long a Service has had a ready delegate that no copy selects.
	unselected queue.Stopwatch
	// cutOff times how long a Service at home has lacked the path to one of its clusters.
	cutOff queue.Stopwatch
	// nudges say when an unsettled Service may next get an empty patch, which makes the API server call the webhook.
	nudges queue.Results[time.Time]
}

// Run runs the controller until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.lanes = queue.NewLanes("follow", c.sync, status.Blame(c.Reporter, &c.Home.Services))
	if c.Pool.Attach(ctx, pool.Attachment{Lanes: c.lanes, Watch: c.watchRemote, Forget: c.forget, Resync: c.resync}) {
		queue.Run(ctx, c.watchHome, c.lanes)
	}
}

func (c *Controller) sync(ctx context.Context, lane string, key cache.Key) (time.Duration, error) {
	switch {
	case key == sweep:
		return c.sweepLinks(), nil
	case key == summary:
		return c.summarize(lane), nil
	case lane == queue.Home:
		return c.syncHome(ctx, key)
	default:
		return c.syncRemote(ctx, lane, key)
	}
}

// dutyFor decides whether we write the endpoints of a lane's Service.
func (c *Controller) dutyFor(lane string, src source, party topology.Party) topology.Duty {
	duty := src.Duty(party, c.duties.Take(lane, src.Key), time.Now())
	if !duty.IsZero() {
		c.duties.Swap(lane, src.Key, duty)
	}
	return duty
}
