// Package proxy is the gateway's data plane. It carries connections between local ports and peers, by the protocol of
// package wire. It makes no request to Kubernetes: package gateway gives it a table, a certificate and the backends.
//
// A connection takes this way:
//
//	client -> entry.go -> open.go == TLS == exit.go -> backend
//
// Each TCP connection has a TLS connection of its own, so the kernel does the flow control, and one slow or lossy
// stream holds up no other. A few are kept ready (spares.go), so that a client need not wait for a handshake. The UDP
// flows of one port share a connection (udp_entry.go and udp_exit.go), since a datagram can be dropped in place of
// waiting.
//
// A weighted Service's port first chooses a cluster (split.go, balancer.go and search.go), and then takes that way or
// dials the backend itself (weighted.go and udp_weighted.go). What arrives from a peer goes only to local backends.
package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/plan/reach"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// Options are what stays the same while a proxy runs.
type Options struct {
	// Host is the address at which the table's ports are opened. If it is not valid, they are opened at all.
	Host     netip.Addr
	Limits   Limits
	Backends Backends
	Metrics  *Metrics
	Log      logr.Logger
	// AccessLog has each connection logged when it ends.
	AccessLog bool
	// Changed is called when the result of Paths has changed. It must not block.
	Changed func()

	// now is the clock by which certificates are checked. Only tests set it.
	now func() time.Time
}

// Proxy is one replica's data plane.
type Proxy struct {
	options Options
	// These count what Limits bounds. waiting are the connections of peers that have yet to ask for anything.
	connections, flows, waiting, largeBuffers *quota
	handshakes                                handshakes
	// remembered counts the clients whose backends are kept for session affinity.
	remembered *quota
	// nobody takes the peer's place in direct sessions. It is made on first use, along with its metrics.
	nobody func() *peer
	// arrivals counts the TCP connections that this cluster's clients have made.
	arrivals atomic.Uint64

	config atomic.Pointer[config]
	// crowding is the tunnel.Crowding of the table's peers. It is set before the first of them starts.
	crowding atomic.Int64
	// stopping is closed when the proxy stops taking connections, and closed when it ends those that are left.
	stopping, closed chan struct{}
	running          sync.WaitGroup

	// mu is held to change the config, and to admit a session under it.
	mu       sync.Mutex
	listener net.Listener
	ports    map[int32]*port
	sessions map[*session]struct{}
	// emptied is signalled when the last session ends.
	emptied chan struct{}
}

// config is a table, indexed for the connections. It does not change.
type config struct {
	peers  map[string]*peer
	grants map[types.NamespacedName]tunnel.Grant
	// ports are those of all the listeners.
	ports   sets.Set[int32]
	splits  map[tunnel.Route]*split
	tallies tallies
}

// granted returns the UID of a Service that a peer may reach, or "".
func (c *config) granted(peer string, service types.NamespacedName) types.UID {
	if grant := c.grants[service]; c.peers[peer] != nil && slices.Contains(grant.Peers, peer) {
		return grant.UID
	}
	return ""
}

// Start returns a proxy that accepts peers on a listener. It refuses all of them until Configure is called.
func Start(listener net.Listener, options Options) *Proxy {
	if options.now == nil {
		options.now = time.Now
	}
	limits := options.Limits
	p := &Proxy{
		options: options, listener: listener, ports: map[int32]*port{}, sessions: map[*session]struct{}{},
		stopping: make(chan struct{}), closed: make(chan struct{}), emptied: make(chan struct{}, 1),
		connections:  newQuota(limits.Connections, limits.PeerConnections),
		flows:        newQuota(limits.Flows, limits.PeerFlows),
		waiting:      newQuota(max(limits.Connections, 4*limits.Handshakes), limits.Handshakes),
		largeBuffers: newQuota(int(limits.BufferBytes/largeSize), int(limits.PeerBufferBytes/largeSize)),
		remembered:   newQuota(maxRemembered, maxRemembered),
		nobody:       sync.OnceValue(func() *peer { return &peer{meters: options.Metrics.metersOf("", direct)} }),
	}
	p.handshakes.limit = limits.Handshakes
	p.config.Store(&config{})
	p.running.Go(func() { p.accept(listener, p.concurrently(p.serveCaller)) })
	return p
}

// Configure puts a table and a certificate into effect, and ends the connections that they no longer allow. It returns
// the table's ports that could not be opened. A further call tries those again.
//
// During Shutdown it opens no port and adds no peer, but still ends connections. After Shutdown it does nothing.
func (p *Proxy) Configure(table *tunnel.Table, certificate *tls.Certificate) (unbound []int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isClosed(p.closed) {
		return nil
	}
	earlier, stopping := p.config.Load(), isClosed(p.stopping)
	next := &config{peers: map[string]*peer{}, grants: make(map[types.NamespacedName]tunnel.Grant, len(table.Grants))}
	for _, grant := range table.Grants {
		next.grants[types.NamespacedName{Namespace: grant.Namespace, Name: grant.Service}] = grant
	}
	p.crowding.Store(int64(tunnel.Crowding(len(table.Peers))))
	for _, described := range table.Peers {
		to := earlier.peers[described.ID]
		switch {
		case to != nil && (to.name == described.Name || stopping):
			to.configure(table.ClusterID, described, certificate)
		case stopping:
			continue
		default:
			to = p.startPeer(table.ClusterID, described, certificate)
		}
		next.peers[described.ID] = to
	}
	next.ports = make(sets.Set[int32], len(table.Listeners))
	for _, l := range table.Listeners {
		next.ports.Insert(l.Local)
	}
	p.configureSplits(table, earlier, next)
	p.config.Store(next)

	for id, gone := range earlier.peers {
		if next.peers[id] != gone {
			gone.stop()
			if !slices.ContainsFunc(table.Peers, func(other tunnel.Peer) bool { return other.Name == gone.name }) {
				p.options.Metrics.forget(gone.name)
			}
		}
	}
	for s := range p.sessions {
		if !s.isAllowed(next) {
			s.end(errRevoked)
		}
	}
	if stopping {
		return nil
	}
	return p.openPorts(table.Listeners, next)
}

// Paths returns the verdict on the path to each peer, by cluster ID. complete is false while one is undecided.
func (p *Proxy) Paths() (verdicts map[string]reach.Verdict, complete bool) {
	verdicts, complete = map[string]reach.Verdict{}, true
	for id, to := range p.config.Load().peers {
		if verdict := to.verdict.Load(); verdict != nil {
			verdicts[id] = *verdict
		} else {
			complete = false
		}
	}
	return verdicts, complete
}

// Arrivals returns how many TCP connections this cluster's clients have made. Those of peers do not count.
func (p *Proxy) Arrivals() uint64 { return p.arrivals.Load() }

// Shutdown stops taking connections, and lets the open ones finish until ctx ends. It then ends the rest, and returns
// how many those were once every goroutine has returned. It may be called only once.
func (p *Proxy) Shutdown(ctx context.Context) (cut int) {
	p.mu.Lock()
	close(p.stopping)
	_ = p.listener.Close() // A listener has nothing to flush.
	for _, open := range p.ports {
		open.close()
	}
	// The lock is held from the last look at the sessions, so that none is admitted only to be cut.
	for len(p.sessions) > 0 && ctx.Err() == nil {
		p.mu.Unlock()
		select {
		case <-p.emptied:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	close(p.closed)
	for s := range p.sessions {
		s.end(errShutDown)
		cut++
	}
	for _, to := range p.config.Load().peers {
		to.stop()
	}
	for _, s := range p.config.Load().splits {
		s.memory.setTimeout(0)
	}
	p.mu.Unlock()
	// A caller whose handshake is about to end is told to try another replica. It could not tell from a closed
	// connection whether its first bytes had reached a backend.
	defer time.AfterFunc(refusalLinger, p.handshakes.closeAll).Stop()
	p.running.Wait()
	return cut
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// nudge wakes whoever waits on a channel with room for one signal.
func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
