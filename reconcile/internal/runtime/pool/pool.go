// Package pool keeps a connection to each linked cluster. It is the top of the runtime: it builds a
// runtime/cache on each connection, and opens the controllers' lanes in runtime/queue. The
// remotecluster controller configures it.
//
// A controller takes a snapshot with Pool.Links, and hears of changes through Pool.Attach. A snapshot answers at
// once, whatever the network is doing, and Link.Sees says whether its cache is known to be current for a namespace.
//
// One goroutine per link connects, and one per connection probes. A cluster that stops answering loses
// its connection and its cache, and the next connection lists everything again. A cluster that answers,
// but refuses or hangs some watches, keeps both, and is out of contact only for the namespaces of those
// watches. New credentials connect and sync beside the old connection before they replace it. A renewed
// token is for the same account, and so is simply swapped into the running connection.
package pool

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/portable"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// Options are what a Pool needs.
type Options struct {
	Home   *cache.Home
	Policy portable.Policy
	// Namespace is the one that Pilotfish runs in. It holds the kubeconfig Secrets, and is never shared.
	Namespace string
	// PodRetention is as in topology.View.
	PodRetention time.Duration
	// AllowExec lists the commands that a kubeconfig may run.
	AllowExec []string
	UserAgent string
	// MaxSize bounds the bytes that one linked cluster can make us hold.
	MaxSize int64
}

// Pool holds every link. It connects only in the leading replica.
type Pool struct {
	options Options

	// loaded is closed once links has every RemoteCluster.
	loaded  chan struct{}
	links   atomic.Pointer[Links]
	gateway atomic.Pointer[tunnel.Gateway]

	// mu makes subscribers see changes in the order in which they were made.
	mu          sync.Mutex
	supervisors map[string]*supervisor
	subscribers []func(Event)
	launch      func(*supervisor)
	// started counts the supervisors that there have been.
	started int
}

// New returns a pool, which has no link until it runs.
func New(options Options) *Pool {
	p := &Pool{options: options, loaded: make(chan struct{}), supervisors: map[string]*supervisor{}}
	p.links.Store(&Links{})
	return p
}

// Run keeps the links connected until ctx ends.
func (p *Pool) Run(ctx context.Context) {
	var running sync.WaitGroup
	p.launch = func(s *supervisor) {
		ctx, stop := context.WithCancel(log.IntoContext(ctx, log.FromContext(ctx).WithName("link").WithValues("link", s.name)))
		s.stop = stop
		if ctx.Err() == nil {
			running.Go(func() { s.run(ctx) })
		}
	}
	// Register every link, with its stored cluster ID, before any connects. Otherwise a duplicate link
	// could claim a cluster by being quicker than the original.
	all := p.options.Home.Links.All()
	for _, object := range all {
		p.ensure(object)
	}
	for _, object := range all {
		p.Configure(object)
	}
	close(p.loaded)
	<-ctx.Done()
	p.mu.Lock() // Once we hold the lock no supervisor is being started, and none may start during the Wait below.
	p.launch = func(s *supervisor) { s.stop = func() {} }
	p.mu.Unlock()
	running.Wait()
}

// Links returns a snapshot of the links. Call it only after Attach has returned: until then the
// list may be incomplete.
func (p *Pool) Links() Links { return *p.links.Load() }

// View returns the clusters as package topology reads them, with the links of one snapshot.
func (p *Pool) View(links Links) topology.View {
	view := topology.View{
		Policy: p.options.Policy, OwnNamespace: p.options.Namespace, PodRetention: p.options.PodRetention, AtHome: p.options.Home,
		Gateway: p.gateway.Load(),
	}
	view.Links = make([]*topology.Cluster, len(links))
	for i, link := range links {
		view.Links[i] = &link.Cluster
	}
	return view.Vetted(time.Now())
}

// ensure returns a RemoteCluster's supervisor, starting one if need be.
func (p *Pool) ensure(object *v1alpha1.RemoteCluster) *supervisor {
	if link := p.Links().Named(object.Name); link != nil && link.UID != object.UID {
		p.Remove(object.Name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.supervisors[object.Name]; s != nil {
		return s
	}
	link := &Link{UID: object.UID, Version: object.Status.Version, Cluster: topology.Cluster{
		Name: object.Name, ID: object.Status.ClusterID, Labels: object.Labels,
		Terms: topology.Terms{Spec: object.Spec, Mirrors: labels.Nothing()},
		Stale: object.Status.StaleWatches, Cut: topology.IsCut(object),
		// If no outage is on record, the cluster may have answered until now.
		LastContact: time.Now(),
	}}
	link.recallDropped(object.Status)
	link.derive()
	link.Allowed, _ = endpoints.ParseRanges(object.Spec.AllowedCIDRs) // Configure reports an invalid range, and does not connect.
	if object.Status.LastContactTime != nil {
		link.LastContact = object.Status.LastContactTime.Time
	}
	s := &supervisor{pool: p, name: object.Name, wake: make(chan struct{}, 1), phase: phaseOf(p.started)}
	p.started++
	p.supervisors[s.name] = s
	p.publish(s.name, link)
	p.launch(s)
	return s
}

func (p *Pool) supervisorOf(name string) *supervisor {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.supervisors[name]
}

// Remove ends a link's connection, and forgets the link.
func (p *Pool) Remove(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.supervisors[name]; s != nil {
		s.stop()
		delete(p.supervisors, name)
		p.publish(name, nil)
	}
}

// edit applies a change to a copy of a supervisor's link, and publishes that if it differs. It
// ignores a removed link.
func (p *Pool) edit(s *supervisor, change func(*Link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.supervisors[s.name] != s {
		return
	}
	before := p.Links().Named(s.name)
	after := *before
	change(&after)
	after.derive()
	if after.Cache != before.Cache || after.Remote != before.Remote || !reflect.DeepEqual(&after, before) {
		p.publish(s.name, &after)
	}
}

func (p *Pool) publish(name string, after *Link) {
	before := p.Links().Named(name)
	p.links.Store(new(p.Links().with(name, after)))
	for _, handle := range p.subscribers {
		for _, event := range eventsBetween(before, after) {
			handle(event)
		}
	}
}
