// Package gateway is the program behind pilotfish gateway. It watches its own cluster, and keeps package proxy
// configured with the controller's table, its certificate and the Services' backends. It decides nothing about who may
// reach what: the table says that, and plan/tunnel defines it.
//
// Nothing that carries a connection waits for the API server or the controller. If either is down the gateway goes on
// with what it last saw, and so does a container that restarts meanwhile.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/internal/gateway/proxy"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plan/workload"
)

// Options are the administrator's choices.
type Options struct {
	// Namespace is the one that Pilotfish runs in, and Pod the name of this replica's pod there.
	Namespace, Pod string
	// Secret names the one with the certificate.
	Secret string
	// Address is where peers connect. The table's ports are opened at the same IP address, or at all if it has none.
	Address netip.AddrPort
	// StateDir keeps the last state for a restarted container. It will hold the private key. Empty keeps none.
	StateDir string
	// ExternalCIDRs are the only ranges in which an ExternalWorkload is dialled.
	ExternalCIDRs []netip.Prefix
	// DrainTimeout is how long a stopping replica goes on, in all.
	DrainTimeout time.Duration
	Limits       proxy.Limits
	AccessLog    bool
}

const (
	// checkInterval is how often a certificate that is held back is looked at again.
	checkInterval = time.Second
	// rebindInterval is how often a port that could not be opened is tried again.
	rebindInterval = 10 * time.Second
	// readPatience is how long the first lists may take before that is logged. The watches retry a refused connection in silence.
	readPatience = 5 * time.Second
)

var errUnread = errors.New("the gateway has not read its cluster yet; if this lasts, check that it can reach the API server, and has the chart's roles")

// Gateway is one replica.
type Gateway struct {
	options  Options
	metrics  *proxy.Metrics
	cluster  *cluster
	backends *directory
	reporter *reporter
	changed  chan struct{}

	// table and identity are those in effect. Each is nil until there is a first.
	table    atomic.Pointer[tunnel.Table]
	identity atomic.Pointer[identity]
	// pod is this replica's, as it was last seen. It stays after the pod has been deleted.
	pod atomic.Pointer[pods.Pod]
	// unsaved is true if the state has changed since it was last saved.
	unsaved atomic.Bool

	// Only the goroutine of Run uses these.
	proxy      *proxy.Proxy
	seenTable  *corev1.ConfigMap
	seenSecret *corev1.Secret
	// newest is the last usable certificate in the Secret, and arrived is when the wait for peers to accept it began.
	newest  *identity
	arrived time.Time
	// heldBack is the last certificate whose wait has been logged.
	heldBack *identity
	// configured is when the proxy last was, and unbound are the ports that it could not open then.
	configured time.Time
	unbound    []int32
}

// identity is a certificate, and the Secret's data that it was read from.
type identity struct {
	*tunnel.Identity
	data map[string][]byte
}

// New returns a replica, and registers its metrics.
func New(config *rest.Config, registry prometheus.Registerer, options Options) (*Gateway, error) {
	g := &Gateway{options: options, metrics: proxy.NewMetrics(registry), changed: make(chan struct{}, 1)}
	var err error
	if g.cluster, err = newCluster(config, options); err != nil {
		return nil, err
	}
	g.backends = &directory{cluster: g.cluster, workloads: workload.Policy{External: options.ExternalCIDRs}, host: options.Address.Addr()}
	g.reporter = &reporter{cluster: g.cluster, pod: options.Pod, isDeleted: g.isDeleted, changed: make(chan struct{}, 1)}
	g.cluster.onConfig, g.cluster.onReports = g.wake, g.reporter.wake
	g.cluster.onBackends = func(namespace string) {
		g.backends.forget(namespace)
		if namespace == options.Namespace || namespace == metav1.NamespaceAll {
			g.notePod()
			g.backends.noteReplicas()
		}
		g.unsaved.Store(true)
	}
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "pilotfish_gateway_certificate_expiration_timestamp_seconds",
		Help: "When the certificate that this replica presents expires, in Unix time. Zero while there is none.",
	}, func() float64 {
		if id := g.identity.Load(); id != nil {
			return float64(id.Certificate.Leaf.NotAfter.Unix())
		}
		return 0
	})
	return g, nil
}

// notePod remembers this replica's pod. A pod that is deleted by force is gone before its process is.
func (g *Gateway) notePod() {
	if pod := g.cluster.pods.get(types.NamespacedName{Namespace: g.options.Namespace, Name: g.options.Pod}); pod != nil {
		g.pod.Store(pod)
	}
}

// isDeleted reports whether this replica had a pod, and has none now.
func (g *Gateway) isDeleted() bool {
	pod := g.pod.Load()
	return pod != nil && g.cluster.pods.get(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}) == nil
}

func (g *Gateway) wake() { signal(g.changed) }

func signal(waiting chan<- struct{}) {
	select {
	case waiting <- struct{}{}:
	default:
	}
}

// GetCertificate returns the one in use. It fits the field of that name in tls.Config.
func (g *Gateway) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if id := g.identity.Load(); id != nil {
		return &id.Certificate, nil
	}
	return nil, fmt.Errorf("there is no usable certificate in Secret %s; check that it exists, and what issues it", g.options.Secret)
}

// Ready says why the replica should get no connections yet. Once it is ready it stays so, whatever else fails.
func (g *Gateway) Ready() error {
	_, err := g.GetCertificate(nil)
	switch {
	case g.reporter.done.Load():
		return nil
	case !g.cluster.isRead() && (err != nil || !g.cluster.hasBackends()):
		return errUnread
	case err != nil:
		return err
	case g.table.Load() == nil:
		return fmt.Errorf("ConfigMap %s has no table yet; check that Pilotfish's controller runs", tunnel.TableName)
	default:
		return errors.New("the gateway is probing its peers, and reporting to the controller")
	}
}

// Run serves until stop ends, and then drains.
func (g *Gateway) Run(stop context.Context) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	logger := log.FromContext(ctx)
	listener, err := proxy.Listen(ctx, g.options.Address)
	if err != nil {
		return fmt.Errorf("opening the gateway's port: %w", err)
	}
	g.proxy = proxy.Start(listener, proxy.Options{
		Host: g.options.Address.Addr(), Limits: g.options.Limits, Backends: g.backends, Metrics: g.metrics,
		Log: logger, AccessLog: g.options.AccessLog, Changed: g.wake,
	})
	if err := g.restore(); err != nil {
		logger.Error(err, "Starting without the last state")
	}
	g.cluster.watch(ctx)
	defer time.AfterFunc(readPatience, func() {
		if !g.cluster.isRead() {
			logger.Error(errUnread, "Still waiting for the API server")
		}
	}).Stop()
	go g.reporter.run(ctx)
	go g.keepSaving(ctx)

	g.follow(ctx, stop.Done())
	logger.Info("Stopping, and taking connections until no EndpointSlice lists this pod", "drainTimeout", g.options.DrainTimeout.String())
	draining, cancel := context.WithTimeout(ctx, g.options.DrainTimeout)
	defer cancel()
	unlisted := make(chan struct{})
	go func() {
		defer close(unlisted)
		g.awaitUnlisted(draining)
	}()
	g.follow(ctx, unlisted)
	logger.Info("Taking no more connections, and letting the open ones finish")
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		logger.Info("Stopped", "connectionsCut", g.proxy.Shutdown(draining))
	}()
	g.follow(ctx, stopped) // Unsharing and unlinking must end the open ones too.
	return nil
}

// follow keeps the proxy configured, and the controller told, until a channel is closed.
func (g *Gateway) follow(ctx context.Context, until <-chan struct{}) {
	for checks := time.Tick(checkInterval); ; {
		g.apply(ctx, time.Now())
		select {
		case <-until:
			return
		case <-g.changed:
		case <-checks:
		}
	}
}

func (g *Gateway) apply(ctx context.Context, now time.Time) {
	newTable := g.readTable(ctx)
	if newIdentity := g.readIdentity(ctx, now); newTable || newIdentity {
		g.configured = time.Time{}
		g.unsaved.Store(true)
	}
	table, id := g.table.Load(), g.identity.Load()
	if table == nil || id == nil || !g.cluster.hasBackends() {
		return
	}
	if g.configured.IsZero() || len(g.unbound) > 0 && now.Sub(g.configured) > rebindInterval {
		g.configured, g.unbound = now, g.proxy.Configure(table, &id.Certificate)
	}
	paths, complete := g.proxy.Paths()
	g.reporter.set(tunnel.Report{
		Generation: table.Generation, Certificate: id.Serial(), Paths: paths, Unbound: g.unbound, Failing: g.proxy.Failing(),
	}, complete)
}

// readTable reports whether there is a new table. One that is missing or damaged leaves the last in effect.
func (g *Gateway) readTable(ctx context.Context) bool {
	stored := g.cluster.table.only()
	if stored == nil || stored == g.seenTable {
		return false
	}
	g.seenTable = stored
	table, err := tunnel.TableIn(stored)
	if err != nil {
		log.FromContext(ctx).Error(err, "Ignoring a damaged table")
	}
	if table.Generation == 0 {
		return false
	}
	g.table.Store(&table)
	log.FromContext(ctx).Info("Loaded the table", "peers", len(table.Peers), "ports", len(table.Listeners), "services", len(table.Grants),
		"weighted", len(table.Splits))
	return true
}

// readIdentity reports whether another certificate is to be presented from now on.
func (g *Gateway) readIdentity(ctx context.Context, now time.Time) bool {
	logger, inUse := log.FromContext(ctx).WithValues("secret", g.options.Secret), g.identity.Load()
	if secret := g.cluster.secret.only(); secret != nil && secret != g.seenSecret {
		g.seenSecret = secret
		if read, err := tunnel.IdentityIn(secret.Data, now); err != nil {
			logger.Info("Waiting for a usable certificate", "reason", err.Error())
		} else if g.newest == nil || read.Serial() != g.newest.Serial() {
			g.newest, g.arrived = &identity{read, secret.Data}, now
		}
	}
	if g.newest == inUse {
		return false
	}
	var peers []tunnel.Peer
	if table := g.table.Load(); table != nil {
		peers = table.Peers
	}
	if inUse != nil && tunnel.ToPresent(inUse.Identity, g.newest.Identity, g.arrived, peers, now) == inUse.Identity {
		if g.heldBack != g.newest {
			g.heldBack = g.newest
			logger.Info("Holding back a new certificate until it is valid, and every peer has its CA", "patience", tunnel.RotationPatience.String())
		}
		return false
	}
	g.identity.Store(g.newest)
	logger.Info("Presenting a new certificate", "name", g.newest.Name, "expires", g.newest.Certificate.Leaf.NotAfter)
	return true
}
