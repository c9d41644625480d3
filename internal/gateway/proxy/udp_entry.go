package proxy

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
)

// reopenPause is the wait after a UDP tunnel could not be opened. Datagrams that arrive meanwhile are queued.
const reopenPause = 250 * time.Millisecond

// udpPort is a port that takes datagrams. Its clients share one tunnel, which is open while any of them is active.
type udpPort struct {
	*port
	socket *net.UDPConn
	outbox *outbox
	// closed is closed with the socket.
	closed chan struct{}
	// onFailure, if it is set, is called when no tunnel could be opened.
	onFailure func()
	// current is the last tunnel that was opened, or nil. Only carry changes it.
	current atomic.Pointer[entryTunnel]

	mu       sync.Mutex
	byClient map[netip.AddrPort]*clientFlow
	byID     map[wire.Flow]*clientFlow
	count    uint32
}

// clientFlow is one client of a port.
type clientFlow struct {
	id     wire.Flow
	client netip.AddrPort
	activity
	// onAnswer, if it is set, is called before each answer is passed on.
	onAnswer func()
}

func newUDPPort(pt *port, socket *net.UDPConn) *udpPort {
	u := &udpPort{
		port: pt, socket: socket, closed: make(chan struct{}),
		byClient: map[netip.AddrPort]*clientFlow{}, byID: map[wire.Flow]*clientFlow{},
	}
	u.outbox = newOutbox(buffers{pt.proxy.largeBuffers, u.holder()})
	return u
}

// serveDatagrams serves a socket until the returned function is called.
func (pt *port) serveDatagrams(socket *net.UDPConn) (stop func()) {
	u := newUDPPort(pt, socket)
	pt.proxy.running.Go(func() {
		readUntilClosed(socket, u.fromClient)
		u.release()
	})
	pt.proxy.running.Go(u.carry)
	return func() {
		close(u.closed)
		_ = socket.Close() // A UDP socket has nothing to flush.
	}
}

func readUntilClosed(socket *net.UDPConn, handle func(payload []byte, from netip.AddrPort)) {
	for !errors.Is(readDatagrams(socket, handle), net.ErrClosed) {
		time.Sleep(reopenPause)
	}
}

// release gives back what the port holds, once no more datagrams come from clients.
func (u *udpPort) release() {
	u.outbox.close()
	u.expire(-1)
}

func (u *udpPort) isOpen() bool { return u.current.Load().isUsable() }

func (u *udpPort) holder() holder { return holder{u.route.Peer, u.route.Namespace, u.route.Service} }

func (u *udpPort) fromClient(payload []byte, client netip.AddrPort) {
	flow, why := u.flowOf(client, nil), overLimit
	if flow != nil {
		if flow.touch(); u.outbox.add(flow.id, payload) {
			return
		}
		why = noRoom
	}
	u.dropped(why)
}

func (u *udpPort) dropped(why reason) {
	if to := u.proxy.config.Load().peers[u.route.Peer]; to != nil {
		u.proxy.options.Metrics.dropped(to, why)
	}
}

// flowOf returns a client's flow, or nil if it is new and there is no room for it. onAnswer is for a new one.
func (u *udpPort) flowOf(client netip.AddrPort, onAnswer func()) *clientFlow {
	u.mu.Lock()
	defer u.mu.Unlock()
	flow := u.byClient[client]
	if flow == nil && u.proxy.flows.take(u.holder()) {
		u.count++
		flow = &clientFlow{id: wire.NewFlow(wire.AffinityOf(client.Addr()), u.count), client: client, onAnswer: onAnswer}
		u.byClient[client], u.byID[flow.id] = flow, flow
	}
	return flow
}

func (u *udpPort) has(client netip.AddrPort) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.byClient[client] != nil
}

// forget ends a client's flow, if it has one.
func (u *udpPort) forget(client netip.AddrPort) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if flow := u.byClient[client]; flow != nil {
		u.remove(flow)
	}
}

// remove ends a flow. The caller holds u.mu.
func (u *udpPort) remove(flow *clientFlow) {
	delete(u.byID, flow.id)
	delete(u.byClient, flow.client)
	u.proxy.flows.give(u.holder())
}

func (u *udpPort) toClient(id wire.Flow, payload []byte) {
	u.mu.Lock()
	flow := u.byID[id]
	u.mu.Unlock()
	if flow != nil {
		if flow.touch(); flow.onAnswer != nil {
			flow.onAnswer()
		}
		_, _ = u.socket.WriteToUDPAddrPort(payload, flow.client) // UDP promises no delivery.
	}
}

// expire forgets the flows that have been silent for a timeout, and returns how many are left.
func (u *udpPort) expire(timeout time.Duration) (left int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, flow := range u.byID {
		if flow.hasExpired(timeout) {
			u.remove(flow)
		}
	}
	return len(u.byID)
}

// carry sends the queued datagrams, on a tunnel that it opens when there are some, until the port is closed.
func (u *udpPort) carry() {
	// beats runs only while there are flows, so that an unused port never wakes up.
	var beats <-chan time.Time
	for {
		current := u.current.Load()
		select {
		case <-u.closed:
			current.close()
			return
		case <-u.outbox.ready:
			if beats == nil {
				beats = time.Tick(heartbeatInterval)
			}
			if !current.isUsable() {
				current = u.openTunnel()
				u.current.Store(current)
			}
			if current != nil {
				current.sendQueued(u.outbox)
			}
		case <-beats:
			if u.expire(u.proxy.options.Limits.FlowTimeout) == 0 {
				current.close()
				u.current.Store(nil)
				beats = nil
			} else if current.isUsable() {
				current.sendCapsules(wire.Heartbeat.Append(nil))
			}
		}
	}
}

// entryTunnel is the calling end of a UDP tunnel. Its methods accept nil.
type entryTunnel struct {
	udpTunnel
	// spent is set when it has failed, or the peer has asked for another. It still delivers answers until it is closed.
	spent, unneeded atomic.Bool
}

func (t *entryTunnel) isUsable() bool { return t != nil && !t.spent.Load() }

func (t *entryTunnel) close() {
	if t != nil {
		t.unneeded.Store(true)
		t.conn.close()
	}
}

// openTunnel returns a new tunnel. If there can be none now, it drops what is queued and returns nil.
func (u *udpPort) openTunnel() *entryTunnel {
	var c *conn
	o := u.begin(netip.Addr{})
	if o != nil {
		var err error
		if c, err = o.open(openTimeout); err != nil {
			o.fail(err)
		}
	}
	if c == nil {
		if u.outbox.drop(); u.onFailure != nil {
			u.onFailure()
		}
		time.Sleep(reopenPause)
		return nil
	}
	t := &entryTunnel{udpTunnel: udpTunnel{o.session, c}}
	c.transport.buffers = t.buffers()
	t.onEnd(c.close)
	u.proxy.running.Go(func() {
		err := t.receive(u.toClient, func() { t.spent.Store(true) })
		if wrappedUp := t.spent.Swap(true); !wrappedUp && !t.unneeded.Load() {
			t.end(err)
		}
		c.close()
		t.finish()
	})
	return t
}
