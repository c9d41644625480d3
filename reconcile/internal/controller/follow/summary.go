package follow

import (
	"cmp"
	"slices"
	"time"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/follow"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
)

// summary is the queue key, in a link's lane, for writing the link's Merged and Recovered conditions.
var summary cache.Key

const (
	// maxSummaryWait is how long a summary waits for outcomes that are missing, as after a restart. One that was
	// written without them could be wrong, and be written twice.
	maxSummaryWait = 15 * time.Second
	summaryPause   = 250 * time.Millisecond
)

// summarize reports on a link what has no Service at home to be reported on.
func (c *Controller) summarize(linkName string) (again time.Duration) {
	links := c.Pool.Links()
	l, view := links.Named(linkName), c.Pool.View(links)
	switch {
	case l == nil || l.Deleting:
		return 0
	case l.Remote == nil:
		return c.awaitFormerID(l)
	}
	c.reportRecovered(view, l)
	return c.reportMergedOnLink(view, l)
}

// reportMergedOnLink writes a link's Merged condition, or removes it if the cluster has no merged Service.
func (c *Controller) reportMergedOnLink(view topology.View, l *pool.Link) (again time.Duration) {
	keys := l.Remote.WithMode()
	slices.SortFunc(keys, func(a, b cache.Key) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	var problems []problem.Problem
	incomplete := false
	for _, key := range slices.Compact(keys) {
		src := source{Group: view.Group(key)}
		if isOnLink(src, src.PartyOf(&l.Cluster, l.Remote.Service(key))) {
			result := c.outcomes.Get(l.Name, key)
			settled := result.onLink && result.task.connection == l.Remote.Serial && !result.traffic.Unsure
			incomplete = incomplete || l.Sees(key.Namespace) && !settled
			problems = append(problems, result.forLink().In(key.String()))
		}
	}
	if incomplete && c.unsummed.Remaining(cache.Key{Name: l.Name}, maxSummaryWait) > 0 {
		return summaryPause
	}
	c.unsummed.Stop(cache.Key{Name: l.Name})
	if len(problems) == 0 {
		c.Reporter.Links.Withdraw(l.Name, l.UID, api.ConditionMerged)
		return 0
	}
	condition := problem.Summary(problems).Condition(api.ConditionMerged, problem.Merged, "nothing is wrong with the cluster's merged Services")
	c.Reporter.Links.Set(l.Name, l.UID, condition)
	return 0
}

// reportRecovered writes a link's Recovered condition, or removes it if home has no former ID.
func (c *Controller) reportRecovered(view topology.View, l *pool.Link) {
	if len(c.Home.Installation.Former) == 0 {
		c.Reporter.Links.Withdraw(l.Name, l.UID, api.ConditionRecovered)
		return
	}
	if slices.ContainsFunc(view.Links, func(link *topology.Cluster) bool { return link.Pending && link.ID == "" }) {
		return // No former ID is in use until that link has connected, and its event queues the summary again.
	}
	var problems []problem.Problem
	if slices.Contains(c.Home.Installation.Former, l.ID) {
		problems = append(problems, problem.Newf(problem.FormerIDRefused,
			"--former-cluster-ids has %s, which is this linked cluster's ID; it is not used, so take it out", l.ID))
	}
	for _, svc := range l.Remote.InheritedServices() {
		key := cache.KeyOf(svc)
		if owner.RoleOf(svc) == owner.Copy && view.Group(key).StandingOf(&l.Cluster, svc) == follow.Inherited {
			problems = append(problems, problem.Newf(problem.AwaitingSource,
				"the copy bears a former ID, and no Service here wants it, so its endpoints are frozen; create the Service, or delete the copy",
			).In(key.String()))
		}
	}
	condition := problem.Summary(problems).Condition(api.ConditionRecovered, problem.Recovered, "no copy there is waiting to be taken back")
	c.Reporter.Links.Set(l.Name, l.UID, condition)
}

// awaitFormerID handles a link that is out of contact, and whose ID is given as a former one of home. That ID comes
// into use when the link's grace period ends, and no event says so.
func (c *Controller) awaitFormerID(l *pool.Link) (again time.Duration) {
	if l.Pending || !slices.Contains(c.Home.Installation.Former, l.ID) {
		return 0
	}
	lostAt := l.LastContact.Add(l.GracePeriod())
	if left := time.Until(lostAt); left > 0 {
		return left
	}
	if !c.formerLost.Swap(l.Name, summary, lostAt).Equal(lostAt) { // A resync queues the summary again, so make only one.
		c.resync(pool.Event{Type: pool.Changed, Link: l})
	}
	return 0
}
