package proxy

import (
	"net"
	"net/netip"
	"time"
)

// clusterPatience is how long a connection tries one cluster while there is another to go on to. It allows for one
// silent pod, or for a new connection to a distant peer.
const clusterPatience = 2 * dialTimeout

// serveWeighted starts to carry one TCP connection. It runs on the goroutine that accepts them, and does all there that
// needs no waiting, because starting another goroutine would delay the client's first bytes.
func (pt *port) serveWeighted(client *net.TCPConn) {
	a := pt.newSearch(clientOf(client)).next()
	d := a.beginDirect()
	if d != nil && d.isConnected() {
		a.connected(d.backend)
		d.relay(client, d.conn)
	} else {
		pt.proxy.running.Go(func() { carryWeighted(client, a, d) })
	}
}

// carryWeighted goes through the clusters until one takes a connection, and resets it if none does. Nothing is read
// from the client until then, so no request is ever made twice. d is what a's beginDirect returned.
func carryWeighted(client *net.TCPConn, a *attempt, d *dialling) {
	for a != nil {
		if a.isTunnelled() && a.throughTunnel(client) || d != nil && a.directly(client, d) {
			return
		}
		a = a.next()
		d = a.beginDirect()
	}
	reset(client)
}

func (a *attempt) patience() time.Duration {
	if a.last {
		return time.Until(a.deadline)
	}
	return min(time.Until(a.deadline), clusterPatience)
}

// throughTunnel reports whether a peer has taken the connection.
func (a *attempt) throughTunnel(client *net.TCPConn) bool {
	entry := &port{proxy: a.proxy, route: a.via}
	if a.last { // Only a client with nowhere else to go waits for the peer to learn of a new Service.
		entry.opened = a.opened
	}
	o := entry.begin(a.client)
	if o == nil {
		return false
	}
	tunnel, err := o.open(a.patience())
	if err != nil {
		a.failed()
		o.fail(err)
		return false
	}
	a.connected(netip.AddrPort{})
	o.splice(client, tunnel)
	return true
}

// beginDirect begins to dial an attempt's backends. It returns nil if the attempt is nil, takes a tunnel, or is not
// admitted.
func (a *attempt) beginDirect() *dialling {
	if a == nil || a.isTunnelled() {
		return nil
	}
	s := a.admitClient(a.proxy.nobody(), direct, a.client)
	if s == nil {
		return nil
	}
	return s.beginDial(a.backends)
}

// directly reports whether one of the attempt's backends has taken the connection.
func (a *attempt) directly(client *net.TCPConn, d *dialling) bool {
	backend, err := d.await(a.patience())
	if err != nil {
		a.failed()
		d.end(err)
		d.finish()
		return false
	}
	a.connected(d.backend)
	d.relay(client, backend)
	return true
}
