// Package tunnel is the controller of the gateway. It writes the gateway's table, publishes this cluster's card, and
// reads the peers' cards. The decisions come from plan/tunnel and plan/topology. What it learns goes to runtime/pool,
// from which the links' conditions and the Services' slices follow.
//
// The table is one object, so the home lane plans all of it in one pass (table.go), and ends that by publishing the
// card (card.go). Each link's lane asks that cluster for its card (peers.go). It also runs where there is no gateway,
// to report a link that asks for one.
package tunnel

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/pki"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/splits"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// Options are the administrator's choices.
type Options struct {
	// Secret names the one with the gateway's certificate. It is empty if there is no gateway.
	Secret string
	// SelfManaged, if set, is the policy by which we issue that certificate.
	SelfManaged *pki.Policy
	Allowance   tunnel.Allowance
}

// Controller keeps the gateway's configuration.
type Controller struct {
	Home     *cache.Home
	Pool     *pool.Pool
	Reporter status.Reporter
	Splits   *splits.Requests
	// Namespace is the one that Pilotfish runs in, here and in each peer.
	Namespace string
	Options

	lanes    *queue.Lanes
	readings queue.Results[reading]
	// tunnelling is true if the last pass had a link to serve. Otherwise no Service's event concerns the table.
	tunnelling atomic.Bool
	// Only the pass uses these. notBefore is when it may next run, and decoded is the table that it last read.
	notBefore time.Time
	decoded   decodedTable
}

// These are the keys of the home lane. A link's lane has only the first.
var (
	pass        cache.Key
	certificate = cache.Key{Namespace: "gateway", Name: "certificate"}
)

// Run runs the controller until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.lanes = queue.NewLanes("tunnel", c.sync, func(string, cache.Key) {}).OnlyPolling()
	resync := func(event pool.Event) {
		c.lanes.Add(event.Link.Name, queue.Changed, pass)
		c.queuePass()
	}
	watch := func(l *pool.Link) { c.watchServices(l.Cache) }
	if c.Pool.Attach(ctx, pool.Attachment{Lanes: c.lanes, Watch: watch, Forget: c.readings.Forget, Resync: resync}) {
		queue.Run(ctx, c.watchHome, c.lanes)
	}
}

func (c *Controller) sync(ctx context.Context, lane string, key cache.Key) (time.Duration, error) {
	if lane != queue.Home {
		return c.readCard(ctx, lane), nil
	}
	if wait := c.Home.Behind(key); wait > 0 {
		return wait, nil
	}
	if key == certificate {
		return c.rotate(ctx)
	}
	// A pass reads every Service, so a stream of events must not make it run all the time.
	const leastPause, pausePerWork = 20 * time.Millisecond, 4
	began := time.Now()
	if began.Before(c.notBefore) {
		return c.notBefore.Sub(began), nil
	}
	again, err := c.syncGateway(ctx, began)
	c.notBefore = time.Now().Add(min(max(leastPause, pausePerWork*time.Since(began)), time.Second))
	return again, err
}

func (c *Controller) queuePass() { c.lanes.Add(queue.Home, queue.Changed, pass) }

func (c *Controller) queueIfTunnelling() {
	if c.tunnelling.Load() {
		c.queuePass()
	}
}

func (c *Controller) watchHome() {
	c.queuePass()
	c.watchServices(c.Home.Cluster)
	if c.Secret == "" {
		return
	}
	c.Splits.OnChange(c.queuePass)
	c.Home.ConfigMaps.On(func(change cache.Change[*corev1.ConfigMap]) {
		// Replicas see a path fail together. One pass for all their reports changes each slice once, and not once for each.
		const otherReports = 100 * time.Millisecond
		if change.Latest().Name == tunnel.ReportsName {
			time.AfterFunc(otherReports, c.queuePass)
		} else {
			c.queuePass()
		}
	})
	c.Home.Secrets.On(func(change cache.Change[*corev1.Secret]) {
		if change.Latest().Name == c.Secret {
			c.lanes.Add(queue.Home, queue.Changed, pass, certificate)
		}
	})
	c.Home.Pods.On(func(change cache.Change[*pods.Pod]) {
		if change.Latest().Namespace == c.Namespace {
			c.queuePass()
		}
	})
	isGateway := func(key cache.Key, _ queue.Priority) {
		if key == c.own(tunnel.Name) {
			c.queuePass()
		}
	}
	queue.OnEndpoints(c.Home.Cluster, queue.EndpointListener{Offers: isGateway})
	c.Home.Services.On(func(change cache.Change[*corev1.Service]) {
		if change.New == nil && owner.RoleOf(change.Old) == owner.Companion {
			c.queuePass() // Its Service's split can be retired.
		}
		isGateway(cache.KeyOf(change.Latest()), queue.Changed)
	})
	c.Home.Slices.On(func(change cache.Change[*discoveryv1.EndpointSlice]) {
		if !equality.Semantic.DeepEqual(gatewayPorts(change.Old), gatewayPorts(change.New)) {
			c.queuePass()
		}
	})
}

// watchServices queues a pass for the events in a cluster, home or linked, that can change a route or a grant. Pods
// come and go without changing either, unless they are those of a headless Service.
func (c *Controller) watchServices(in *cache.Cluster) {
	in.Services.On(func(change cache.Change[*corev1.Service]) {
		if concernsTable(change) {
			c.queueIfTunnelling()
		}
	})
	in.Namespaces.On(func(cache.Change[*corev1.Namespace]) { c.queueIfTunnelling() })
	in.Exports.On(func(cache.Change[*mcsv1beta1.ServiceExport]) { c.queueIfTunnelling() })
	in.OnAvailability(func(string) { c.queueIfTunnelling() })
	in.Slices.On(func(change cache.Change[*discoveryv1.EndpointSlice]) {
		slice := change.Latest()
		if metav1.HasLabel(slice.ObjectMeta, corev1.IsHeadlessService) || owner.RoleOf(slice) == owner.Claim {
			c.queueIfTunnelling()
		}
	})
}

// concernsTable reports whether a change to a Service can change a route or a grant. Of a Service's status, those depend
// only on the mode that its conditions show.
func concernsTable(change cache.Change[*corev1.Service]) bool {
	return !cache.OnlyStatusDiffers(change) || settings.LastMode(change.Old) != settings.LastMode(change.New)
}

// gatewayPorts returns the ports of the gateway that a slice, which may be nil, lists.
func gatewayPorts(slice *discoveryv1.EndpointSlice) []discoveryv1.EndpointPort {
	if slice == nil || !traffic.IsTunnelled(slice) {
		return nil
	}
	return slice.Ports
}

// own returns the key of an object in Pilotfish's namespace.
func (c *Controller) own(name string) cache.Key { return cache.Key{Namespace: c.Namespace, Name: name} }
