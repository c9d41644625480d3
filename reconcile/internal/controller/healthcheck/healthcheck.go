// Package healthcheck is the controller that probes the path to each link with a spec.healthCheck. plan/topology
// chooses the endpoints, and plan/reach judges the results. It writes nothing: it gives its verdict to runtime/pool,
// from which the link's condition and the Services' slices follow.
package healthcheck

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/pathprobe"
	"pilotfish.dev/pilotfish/internal/plan/reach"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/dns"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
)

// Controller probes links. Each link's lane has a single key.
type Controller struct {
	Pool     *pool.Pool
	Resolver *dns.Resolver

	lanes   *queue.Lanes
	probers queue.Results[*prober]
	running sync.WaitGroup
}

var only cache.Key

// prober is the goroutine that probes one link.
type prober struct {
	targets atomic.Pointer[[]netip.AddrPort]
	stop    context.CancelFunc
	done    chan struct{}
}

// Run runs the controller until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.lanes = queue.NewLanes("healthcheck", c.sync, func(string, cache.Key) {}).OnlyPolling()
	resync := func(event pool.Event) { c.queue(event.Link.Name) }
	if c.Pool.Attach(ctx, pool.Attachment{Lanes: c.lanes, Watch: c.watch, Forget: c.probers.Forget, Resync: resync}) {
		queue.Run(ctx, func() {}, c.lanes)
	}
	c.running.Wait()
}

func (c *Controller) queue(link string) { c.lanes.Add(link, queue.Changed, only) }

func (c *Controller) watch(l *pool.Link) {
	name := l.Name
	changed := func(key cache.Key, _ queue.Priority) {
		if now := c.Pool.Links().Named(name); now != nil && now.HasHealthCheck() &&
			key == (cache.Key{Namespace: now.Spec.HealthCheck.Namespace, Name: now.Spec.HealthCheck.Service}) {
			c.queue(name)
		}
	}
	queue.OnEndpoints(l.Cache, queue.EndpointListener{Offers: changed})
	l.Cache.Services.On(func(change cache.Change[*corev1.Service]) { changed(cache.KeyOf(change.Latest()), queue.Changed) })
}

// sync starts, aims or stops a link's prober. That ends with ctx, which is the lane's.
func (c *Controller) sync(ctx context.Context, name string, _ cache.Key) (again time.Duration, _ error) {
	links := c.Pool.Links()
	l, view := links.Named(name), c.Pool.View(links)
	if l == nil {
		return 0, nil
	}
	if !l.HasHealthCheck() || !l.InEffect() {
		c.stop(l, reach.Verdict{})
		return 0, nil
	}
	view.Resolve = func(hostname string) ([]netip.Addr, bool) {
		again = topology.ResolveInterval
		return c.Resolver.Lookup(ctx, hostname, func() { c.queue(name) })
	}
	switch targets, why, known := view.ProbeTargets(&l.Cluster); {
	case !known: // The last endpoints are still the best guess.
	case len(targets) == 0:
		c.stop(l, reach.Unknown(why))
	case c.probers.Get(name, only) != nil:
		c.probers.Get(name, only).targets.Store(&targets)
	default:
		c.start(ctx, l, targets)
	}
	return again, nil
}

func (c *Controller) start(ctx context.Context, l *pool.Link, targets []netip.AddrPort) {
	ctx, stop := context.WithCancel(ctx)
	p := &prober{stop: stop, done: make(chan struct{})}
	p.targets.Store(&targets)
	c.probers.Swap(l.Name, only, p)
	c.running.Go(func() {
		defer close(p.done)
		pathprobe.Run(ctx, l.Name, p.probe, func(verdict reach.Verdict) {
			c.Pool.EditPaths(l, func(paths *pool.Paths) { paths.Checked = verdict })
		})
	})
}

// stop ends a link's prober, if it has one, and leaves a last verdict.
func (c *Controller) stop(l *pool.Link, verdict reach.Verdict) {
	if p := c.probers.Take(l.Name, only); p != nil {
		p.stop()
		<-p.done
	}
	c.Pool.EditPaths(l, func(paths *pool.Paths) { paths.Checked = verdict })
}

// probe connects to every target at once. Any answer shows that the path works, even a refusal.
func (p *prober) probe(ctx context.Context) problem.Problem {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	targets := *p.targets.Load()
	silent := make(chan bool, len(targets))
	for _, target := range targets {
		go func() {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", target.String())
			if err == nil {
				_ = conn.Close() // The connection opened, which is all that a probe asks.
			}
			silent <- pathprobe.IsSilence(err)
		}()
	}
	for range targets {
		if !<-silent {
			return problem.Problem{}
		}
	}
	return problem.Newf(problem.PathFailed,
		"no endpoint of the Service in spec.healthCheck has answered Pilotfish's pod for %s, so the cluster counts as lost; "+
			"check the network between the clusters, and that no NetworkPolicy keeps Pilotfish from that Service", reach.Patience)
}
