package metrics

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/health"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// restFactor is how many times longer the census rests than it worked. It compares every shared Service with each of
// its sources, so this keeps it to a twentieth of a core however large the fleet is, and however often it is scraped.
const restFactor = 19

// serviceState is the labels of one series of pilotfish_services.
type serviceState struct {
	cluster string
	reason  problem.Reason
}

type serviceCounts map[serviceState]int

// census remembers the last count of Services by their health.
type census struct {
	mu     sync.Mutex
	counts serviceCounts
	next   time.Time
}

// take returns the last counts, or new ones if the census has rested.
func (c *census) take(count func() serviceCounts) serviceCounts {
	c.mu.Lock()
	defer c.mu.Unlock()
	if start := time.Now(); !start.Before(c.next) {
		c.counts = count()
		c.next = time.Now().Add(restFactor * time.Since(start))
	}
	return c.counts
}

// countServices counts, by their health, the Services whose endpoints this installation writes. Each Service has one
// writer, so the counts of several installations can be added up. linked are the caches of the connected links.
func countServices(view topology.View, home *cache.Cluster, linked []*cache.Cluster, now time.Time) serviceCounts {
	counts, atHome := serviceCounts{}, view.Home()
	for _, reason := range health.Reasons() {
		counts[serviceState{atHome.Name, reason}] = 0
	}
	shared := sets.New(home.WithMode()...)
	for _, svc := range home.Services.All() {
		switch role := owner.RoleOf(svc); {
		case role == owner.Copy:
			shared.Insert(cache.KeyOf(svc))
		case (role == owner.Mirror || role == owner.Derived) && home.Installation.Made(svc):
			counts.contain(atHome.Name, func() { counts[serviceState{atHome.Name, health.Of(view.ShareOf(atHome, svc), atHome, svc).Reason}]++ })
		}
	}
	for _, remote := range linked {
		shared.Insert(remote.WithMode()...)
	}
	for key := range shared {
		counts.contain(atHome.Name, func() { counts.addGroup(view.Group(key), now) })
	}
	return counts
}

func (c serviceCounts) addGroup(group *topology.Group, now time.Time) {
	for _, party := range append([]topology.Party{group.AtHome()}, group.Links()...) {
		if !party.IsHome && party.ClaimsItself() {
			continue // Its duty is never to write, and finding what else is wrong with it takes a look at every link.
		}
		if group.DutyOfOnlooker(party, now).Action == topology.Write {
			c[serviceState{party.Name, health.Of(group.Share(party), party.Cluster, party.Service).Reason}]++
		}
	}
}

// contain counts a Service that makes a planner panic as an internal error, so that the scrape has the others. The
// controller runs the same planners, and logs the stack.
func (c serviceCounts) contain(cluster string, count func()) {
	defer func() {
		if recover() != nil {
			c[serviceState{cluster, problem.InternalError}]++
		}
	}()
	count()
}
