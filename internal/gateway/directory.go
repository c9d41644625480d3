package gateway

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/gateway/proxy"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plan/workload"
)

// directory finds the backends of this cluster's Services, for package proxy.
//
// It reads no EndpointSlice, because a tenant can put any address in one, under any labels. It works from the pods
// that a Service selects, whose addresses only the kubelet writes, and from the ExternalWorkloads in the allowed ranges.
type directory struct {
	cluster   *cluster
	workloads workload.Policy
	// host is the address at which this replica listens, if it has been given one.
	host netip.Addr
	// replicas has the addresses of the gateway's pods.
	replicas atomic.Pointer[sets.Set[netip.Addr]]

	mu sync.Mutex
	// namespaces has the ports that have been looked up since each namespace last changed.
	namespaces map[string]*knownPorts
}

// knownPorts has one namespace's ports. Its own lock keeps a costly lookup from delaying another namespace's.
type knownPorts struct {
	mu    sync.Mutex
	ports map[tunnel.Target]*portBackends
}

// portBackends are those of one port of the Service with a UID, by hostname. The empty hostname has them all.
type portBackends struct {
	service types.UID
	by      map[string]proxy.Destinations
}

// Lookup implements proxy.Backends.
func (d *directory) Lookup(target tunnel.Target, service types.UID) (proxy.Destinations, bool) {
	known, hostname := d.knownIn(target.Namespace), target.Hostname
	target.Hostname = "" // A peer may ask for any, and must not make the cache grow that way.
	known.mu.Lock()
	defer known.mu.Unlock()
	port := known.ports[target]
	if port == nil {
		if port = d.find(target); port == nil {
			return proxy.Destinations{}, false
		}
		known.ports[target] = port
	}
	if port.service != service {
		return proxy.Destinations{}, false
	}
	return port.by[hostname], true
}

// IsGateway implements proxy.Backends.
func (d *directory) IsGateway(address netip.Addr) bool {
	replicas := d.replicas.Load()
	return address == d.host || replicas != nil && replicas.Has(address)
}

// noteReplicas reads the addresses of the gateway's pods again.
func (d *directory) noteReplicas() {
	d.mu.Lock() // Several watches call this, and an older reading must not be stored last.
	defer d.mu.Unlock()
	ofGateway := slices.DeleteFunc(d.cluster.pods.in(d.cluster.namespace), func(pod *pods.Pod) bool {
		return !reroute.Matches(tunnel.PodLabels(), pod.Labels)
	})
	addresses := sets.New[netip.Addr]()
	for _, replica := range tunnel.ReplicasOf(ofGateway, nil) {
		addresses.Insert(replica.Addresses...)
	}
	d.replicas.Store(&addresses)
}

func (d *directory) knownIn(namespace string) *knownPorts {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.namespaces == nil {
		d.namespaces = map[string]*knownPorts{}
	}
	if d.namespaces[namespace] == nil {
		d.namespaces[namespace] = &knownPorts{ports: map[tunnel.Target]*portBackends{}}
	}
	return d.namespaces[namespace]
}

// forget drops what is known of a namespace, or of all.
func (d *directory) forget(namespace string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if delete(d.namespaces, namespace); namespace == metav1.NamespaceAll {
		clear(d.namespaces)
	}
}

// find returns a port's backends, or nil if there is no such port.
func (d *directory) find(target tunnel.Target) *portBackends {
	svc := d.cluster.services.get(target.Key())
	if svc == nil {
		return nil
	}
	members, standing, found := tunnel.Backends(svc, target, d.cluster.pods.in(svc.Namespace), d.cluster.workloads.in(svc.Namespace), d.workloads)
	if !found {
		return nil
	}
	port := &portBackends{service: svc.UID, by: map[string]proxy.Destinations{}}
	for hostname, addresses := range members {
		port.by[hostname] = proxy.Destinations{
			Addresses: addresses, Port: proxy.CommonPort(addresses), Standing: standing,
			Sticky: svc.Spec.SessionAffinity == corev1.ServiceAffinityClientIP,
		}
	}
	return port
}
