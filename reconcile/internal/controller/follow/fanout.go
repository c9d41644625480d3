package follow

import (
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
)

// sweep is the queue key, in the home lane, for passing a change of links on to the links' lanes.
var sweep = cache.Key{Name: "*"}

// sweepPausePerLink sets the least time between two sweeps. A sweep gives every lane work, so without a pause many
// links that connect or fail together would each cause one.
const sweepPausePerLink = 4 * time.Millisecond

// queueConcerned queues a Service at home, in the lane of the cluster where it has changed, and in each other lane whose
// work can depend on that. In a mesh of peers there is no such lane, so a change costs the same however large that is.
func (c *Controller) queueConcerned(changedIn string, priority queue.Priority, key cache.Key) {
	c.lanes.Add(queue.Home, priority, key)
	if changedIn != queue.Home {
		c.lanes.Add(changedIn, priority, key)
		if priority == queue.Resync {
			return // It is a new connection's first event, and a sweep follows those.
		}
	}
	for _, l := range c.Pool.Links() {
		if l.Name != changedIn && !c.aloof.Get(l.Name, key) {
			c.lanes.Add(l.Name, priority, key)
		}
	}
}

// resync queues what depends on a link. Home and the link's own lane come at once, and the others with the next sweep.
func (c *Controller) resync(event pool.Event) {
	l, atHome := event.Link, c.handled(c.Home.Services.All())
	c.aloof.Forget(l.Name)
	c.lanes.Add(queue.Home, queue.Resync, atHome...)
	c.lanes.Add(queue.Home, queue.Changed, sweep)
	c.lanes.Add(l.Name, queue.Resync, append(atHome, summary)...)
	if l.Remote != nil {
		c.lanes.Add(l.Name, queue.Resync, l.Remote.WithMode()...)
		if event.Type == pool.Changed {
			c.lanes.Add(l.Name, queue.Resync, l.Remote.Served()...)
		}
	}
}

// sweeper is the state that one sweep leaves for the next.
type sweeper struct {
	notBefore time.Time
	coverage  []coverage
}

// coverage says which cluster a link leads to, and for which namespaces. Nothing else about a link can change the work of
// another link's lane on a Service whose duty is Aloof.
type coverage struct {
	name, id   string
	inEffect   bool
	namespaces []string
	selector   *metav1.LabelSelector
}

// sweepLinks queues, in every link's lane, the Services that another link can give endpoints to or get them from. It
// returns how long to wait if it is too soon for that.
func (c *Controller) sweepLinks() (again time.Duration) {
	if wait := time.Until(c.sweeper.notBefore); wait > 0 {
		return wait
	}
	links := c.Pool.Links()
	covered := make([]coverage, len(links))
	for i, l := range links {
		covered[i] = coverage{l.Name, l.ID, l.InEffect(), l.Spec.Namespaces, l.Spec.NamespaceSelector}
	}
	sparesAloof := reflect.DeepEqual(covered, c.sweeper.coverage)
	if !sparesAloof && slices.ContainsFunc(links, func(l *pool.Link) bool { return l.Pending }) {
		// Each link that connects for the first time changes the coverage. For a Service whose duty is Aloof, that
		// affects only a condition, so it can wait. Forgetting the coverage makes a later sweep queue it after all.
		sparesAloof, covered = true, nil
	}
	c.sweeper = sweeper{time.Now().Add(time.Duration(len(links)) * sweepPausePerLink), covered}

	atHome := c.handled(c.Home.Services.All())
	for _, l := range links {
		keys := append([]cache.Key{summary}, atHome...)
		if l.Remote != nil {
			keys = append(keys, l.Remote.WithMode()...)
		}
		if sparesAloof {
			keys = slices.DeleteFunc(keys, func(key cache.Key) bool { return c.aloof.Get(l.Name, key) })
		}
		c.lanes.Add(l.Name, queue.Resync, keys...)
	}
	return 0
}
