package proxy

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
)

// wrapUpTime is how long a stopping replica goes on passing answers back on a UDP tunnel that the caller has left.
const wrapUpTime = 2 * time.Second

// exitTunnel is the serving end of a UDP tunnel.
type exitTunnel struct {
	udpTunnel
	outbox *outbox

	mu    sync.Mutex
	flows map[wire.Flow]*backendFlow
}

// backendFlow is one client's socket to its backend.
type backendFlow struct {
	socket  *net.UDPConn
	backend netip.AddrPort
	activity
}

// serveFlows serves a UDP tunnel until it ends.
func (s *session) serveFlows(c *conn) {
	t := &exitTunnel{udpTunnel: udpTunnel{s, c}, outbox: newOutbox(s.buffers()), flows: map[wire.Flow]*backendFlow{}}
	c.transport.buffers = s.buffers()
	s.onEnd(c.close)
	t.sendCapsules(wire.Upgraded.Head())
	ended := make(chan struct{})
	s.proxy.running.Go(func() {
		defer close(ended)
		if err := t.receive(t.toBackend, func() {}); !errors.Is(err, errTruncated) && !errors.Is(err, net.ErrClosed) {
			s.end(err) // Either end closes a tunnel that it no longer needs, so those two are no failure.
		}
	})
	t.sendUntil(ended)
	c.close()
	<-ended
	t.outbox.close()
	t.closeFlows(func(*backendFlow) bool { return true })
	s.finish()
}

func (t *exitTunnel) sendUntil(ended <-chan struct{}) {
	var wrappedUp <-chan time.Time
	for beats, stopping := time.Tick(heartbeatInterval), t.proxy.stopping; ; {
		select {
		case <-ended:
			return
		case <-wrappedUp:
			return
		case <-stopping:
			t.sendCapsules(wire.WrapUp.Append(nil))
			stopping, wrappedUp = nil, time.After(wrapUpTime)
		case <-t.outbox.ready:
			t.sendQueued(t.outbox)
		case <-beats:
			t.sendCapsules(wire.Heartbeat.Append(nil))
			// With no backend left, the caller is made to ask again. The refusal lets it choose another cluster.
			if !t.sweep() && wrappedUp == nil {
				t.sendCapsules(wire.WrapUp.Append(nil))
				stopping, wrappedUp = nil, time.After(wrapUpTime)
			}
		}
	}
}

// sweep ends the flows that are silent, and those whose backend takes no new ones. UDP has no reset, so a client would
// otherwise send to a pod that is gone for as long as it liked. It reports whether there is any backend.
func (t *exitTunnel) sweep() (hasBackends bool) {
	destinations, _ := t.proxy.lookup(t.target, t.service)
	current := sets.New(destinations.Addresses...)
	t.closeFlows(func(flow *backendFlow) bool {
		return flow.hasExpired(t.proxy.options.Limits.FlowTimeout) || !current.Has(flow.backend)
	})
	return len(current) > 0
}

func (t *exitTunnel) closeFlows(unwanted func(*backendFlow) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, flow := range t.flows {
		if unwanted(flow) {
			t.closeFlow(id, flow)
		}
	}
}

// closeFlow does nothing if the flow has ended already. The caller holds t.mu.
func (t *exitTunnel) closeFlow(id wire.Flow, flow *backendFlow) {
	if t.flows[id] == flow {
		delete(t.flows, id)
		_ = flow.socket.Close() // A UDP socket has nothing to flush.
		t.proxy.flows.give(t.holder())
	}
}

func (t *exitTunnel) toBackend(id wire.Flow, payload []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	flow := t.flows[id]
	if flow == nil {
		var why reason
		if flow, why = t.openFlow(id); flow == nil {
			t.proxy.options.Metrics.dropped(t.peer, why)
			return
		}
	}
	flow.touch()
	if _, err := flow.socket.Write(payload); errors.Is(err, syscall.ECONNREFUSED) {
		t.closeFlow(id, flow)
	}
}

// openFlow gives a new client a backend, or says why it cannot. The caller holds t.mu.
func (t *exitTunnel) openFlow(id wire.Flow) (*backendFlow, reason) {
	destinations, _ := t.proxy.lookup(t.target, t.service)
	if len(destinations.Addresses) == 0 {
		return nil, noBackend
	}
	if !t.proxy.flows.take(t.holder()) {
		return nil, overLimit
	}
	flow := &backendFlow{backend: destinations.Addresses[destinations.choose(id.Affinity())]}
	var err error
	if flow.socket, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(flow.backend)); err != nil {
		t.proxy.flows.give(t.holder())
		return nil, dialFailed
	}
	t.flows[id] = flow
	t.proxy.running.Go(func() {
		_ = readDatagrams(flow.socket, func(payload []byte, _ netip.AddrPort) { // It fails when the backend refuses one.
			if flow.touch(); !t.outbox.add(id, payload) {
				t.proxy.options.Metrics.dropped(t.peer, noRoom)
			}
		})
		t.mu.Lock()
		defer t.mu.Unlock()
		t.closeFlow(id, flow) // The client's next datagram is given a backend anew.
	})
	return flow, ""
}
