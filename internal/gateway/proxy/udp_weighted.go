package proxy

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

const (
	// trialBeats is for how many heartbeats a new flow waits for an answer or a refusal. After that it counts as
	// connected, because many protocols never answer.
	trialBeats = 2
	// maxRepeated is the largest datagram that is kept, to be sent elsewhere if its backend refuses it.
	maxRepeated = 1500
)

// weightedUDP is a weighted port that takes datagrams. It chooses a cluster for each flow, as for a TCP connection.
type weightedUDP struct {
	*port
	socket *net.UDPConn
	// meter counts the bytes of the flows that take no tunnel.
	meter *meter
	// busy is signalled for each new flow, and closed is closed once the socket is no longer read.
	busy, closed chan struct{}

	mu    sync.Mutex
	flows map[netip.AddrPort]*weightedFlow
	// tunnels share the socket. Each carries the flows of one leg, and counts and expires them.
	tunnels map[tunnel.Route]*udpPort
}

// weightedFlow is one client of a weighted port. It has either a tunnel, or a socket of its own to a backend.
type weightedFlow struct {
	client  netip.AddrPort
	cluster string
	tunnel  *udpPort
	backendFlow

	// trial is the attempt that made the flow, until that has succeeded or failed. Whoever takes it records which.
	trial atomic.Pointer[attempt]
	// beats counts the trial's heartbeats, and unanswered is a copy of its last datagram, or nil.
	beats      int
	unanswered []byte
}

// serveWeightedDatagrams serves a socket until the returned function is called.
func (pt *port) serveWeightedDatagrams(socket *net.UDPConn) (stop func()) {
	w := &weightedUDP{
		port: pt, socket: socket, meter: pt.proxy.nobody().meters[meterKey{direct, pt.route.Protocol}],
		busy: make(chan struct{}, 1), closed: make(chan struct{}),
		flows: map[netip.AddrPort]*weightedFlow{}, tunnels: map[tunnel.Route]*udpPort{},
	}
	pt.proxy.running.Go(func() {
		defer close(w.closed)
		readUntilClosed(socket, w.fromClient)
	})
	pt.proxy.running.Go(w.keepSweeping)
	return func() { _ = socket.Close() } // A UDP socket has nothing to flush.
}

func (w *weightedUDP) fromClient(payload []byte, client netip.AddrPort) {
	w.mu.Lock()
	defer w.mu.Unlock()
	flow := w.flows[client]
	if flow == nil {
		flow = w.place(client, w.newSearch(client.Addr()).next())
	}
	w.send(flow, payload)
}

// place gives a client a flow to the attempt's cluster, or else to one of the remaining ones. It returns nil if none takes
// it. The caller holds w.mu, as for each method below that does not take it.
func (w *weightedUDP) place(client netip.AddrPort, a *attempt) *weightedFlow {
	for ; a != nil; a = a.next() {
		flow := &weightedFlow{client: client, cluster: a.cluster}
		flow.trial.Store(a)
		if a.isTunnelled() && w.enterTunnel(flow, a) || !a.isTunnelled() && w.dial(flow, a) {
			w.flows[client] = flow
			nudge(w.busy)
			return flow
		}
	}
	return nil
}

func (w *weightedUDP) enterTunnel(flow *weightedFlow, a *attempt) bool {
	u := w.tunnels[a.via]
	if u == nil {
		u = newUDPPort(&port{proxy: w.proxy, route: a.via}, w.socket)
		u.onFailure = func() { w.leaveTunnel(u) }
		w.tunnels[a.via] = u
		w.proxy.running.Go(u.carry)
		nudge(w.busy)
	}
	flow.tunnel = u
	if u.flowOf(flow.client, flow.settle) == nil {
		u.dropped(overLimit)
		return false
	}
	return true
}

// dial gives a flow a socket to the first of an attempt's backends to which there is a route.
func (w *weightedUDP) dial(flow *weightedFlow, a *attempt) bool {
	if !w.proxy.flows.take(w.holder()) {
		w.proxy.options.Metrics.dropped(w.proxy.nobody(), overLimit)
		return false
	}
	for len(a.backends) > 0 {
		var err error
		flow.backend, a.backends = a.backends[0], a.backends[1:]
		if flow.socket, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(flow.backend)); err == nil {
			w.proxy.running.Go(func() { w.passAnswers(flow) })
			return true
		}
	}
	w.proxy.flows.give(w.holder())
	a.failed()
	return false
}

func (w *weightedUDP) holder() holder { return directHolder(w.route.Key()) }

// send passes a client's datagram on. flow may be nil, which drops it.
func (w *weightedUDP) send(flow *weightedFlow, payload []byte) {
	if flow == nil {
		return
	}
	if flow.unanswered = nil; flow.trial.Load() != nil && len(payload) <= maxRepeated {
		flow.unanswered = bytes.Clone(payload)
	}
	if flow.tunnel != nil {
		flow.tunnel.fromClient(payload, flow.client)
		return
	}
	flow.touch()
	// The kernel reports a refusal once, to a write or a read. A write that gets it has sent nothing.
	if _, err := flow.socket.Write(payload); errors.Is(err, syscall.ECONNREFUSED) {
		w.send(w.replace(flow), payload)
	} else if err == nil {
		w.meter.sent.Add(float64(len(payload)))
	}
}

// passAnswers serves a flow's socket until that is closed, or its backend refuses a datagram.
func (w *weightedUDP) passAnswers(flow *weightedFlow) {
	// Closing the socket waits for this callback, which therefore must not take w.mu.
	_ = readDatagrams(flow.socket, func(payload []byte, _ netip.AddrPort) {
		flow.touch()
		flow.settle()
		w.meter.received.Add(float64(len(payload)))
		_, _ = w.socket.WriteToUDPAddrPort(payload, flow.client) // UDP promises no delivery.
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flows[flow.client] == flow {
		w.move(flow)
	}
}

// leaveTunnel moves the flows of a tunnel that could not be opened.
func (w *weightedUDP) leaveTunnel(u *udpPort) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var stranded []*weightedFlow
	for _, flow := range w.flows {
		if flow.tunnel == u {
			stranded = append(stranded, flow)
		}
	}
	for _, flow := range stranded {
		w.move(flow)
	}
}

// move ends a flow that has failed. If it was on trial, its last datagram goes to the next backend or cluster.
func (w *weightedUDP) move(flow *weightedFlow) {
	if flow.trial.Load() == nil {
		w.remove(flow) // The client's next datagram is given a backend anew.
	} else if next := w.replace(flow); flow.unanswered != nil {
		w.send(next, flow.unanswered)
	}
}

// replace ends a flow that has failed, and returns the one that takes its place, or nil.
func (w *weightedUDP) replace(flow *weightedFlow) *weightedFlow {
	a := flow.trial.Swap(nil)
	w.remove(flow)
	switch {
	case a == nil:
		a = w.newSearch(flow.client.Addr()).next()
	case len(a.backends) == 0:
		a.failed()
		a = a.next()
	}
	return w.place(flow.client, a)
}

func (w *weightedUDP) remove(flow *weightedFlow) {
	delete(w.flows, flow.client)
	if flow.tunnel != nil {
		flow.tunnel.forget(flow.client)
		return
	}
	_ = flow.socket.Close() // A UDP socket has nothing to flush.
	w.proxy.flows.give(w.holder())
}

// settle ends the flow's trial, if it has one, as a success.
func (f *weightedFlow) settle() {
	if a := f.trial.Swap(nil); a != nil {
		a.connected(f.backend)
	}
}

// keepSweeping sweeps at each heartbeat while the port is in use, and ends everything once it is closed.
func (w *weightedUDP) keepSweeping() {
	for beats := (<-chan time.Time)(nil); ; {
		select {
		case <-w.closed:
			w.sweep(true)
			return
		case <-w.busy:
			if beats == nil {
				beats = time.Tick(heartbeatInterval)
			}
		case <-beats:
			if !w.sweep(false) {
				beats = nil
			}
		}
	}
}

// sweep ends all flows, or those that are silent or lead nowhere, and then the tunnels without a flow. It reports
// whether a flow is left.
func (w *weightedUDP) sweep(all bool) (inUse bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, candidates := w.proxy.candidates(w.route)
	open := openWays(candidates)
	used := map[*udpPort]bool{}
	for _, flow := range w.flows {
		if all || !open.Has(flow.way()) || flow.isOver(w.proxy.options.Limits.FlowTimeout) {
			w.remove(flow)
			continue
		}
		used[flow.tunnel] = true
		if flow.tunnel == nil || flow.tunnel.isOpen() {
			if flow.beats++; flow.beats >= trialBeats {
				flow.settle()
				flow.unanswered = nil
			}
		}
	}
	for route, u := range w.tunnels {
		if !used[u] {
			delete(w.tunnels, route)
			close(u.closed)
			u.release()
		}
	}
	return len(w.flows) > 0
}

// flowWay is where a flow leads: to a cluster, through either a tunnel or a backend's address.
type flowWay struct {
	cluster  string
	peer     string
	peerPort int32
	backend  netip.AddrPort
}

// openWays returns the ways on which flows may stay. A flow stays with a cluster that is drained or has lost its
// weight, as a TCP connection does.
func openWays(candidates []candidate) sets.Set[flowWay] {
	best, open := tunnel.Leaving, sets.New[flowWay]()
	for _, c := range candidates {
		best = min(best, c.Standing)
	}
	for _, c := range candidates {
		switch {
		case c.Standing > max(best, tunnel.Drained):
		case c.isTunnelled():
			open.Insert(flowWay{cluster: c.cluster, peer: c.via.Peer, peerPort: c.via.Port})
		default:
			for _, address := range c.addresses {
				open.Insert(flowWay{cluster: c.cluster, backend: address})
			}
		}
	}
	return open
}

func (f *weightedFlow) way() flowWay {
	if f.tunnel != nil {
		return flowWay{cluster: f.cluster, peer: f.tunnel.route.Peer, peerPort: f.tunnel.route.Port}
	}
	return flowWay{cluster: f.cluster, backend: f.backend}
}

// isOver counts one more heartbeat, and reports whether the flow has now been silent for a timeout.
func (f *weightedFlow) isOver(timeout time.Duration) bool {
	if f.tunnel != nil {
		return !f.tunnel.has(f.client)
	}
	return f.hasExpired(timeout)
}
