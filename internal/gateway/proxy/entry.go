package proxy

import (
	"context"
	"net"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// settlingTime is how long after a port opens its clients wait for the peer to share the Service, and are not refused.
const settlingTime = 5 * time.Second

// port is one of the table's listeners, where this cluster's clients enter a tunnel, or are divided by weight.
type port struct {
	proxy *Proxy
	route tunnel.Route
	// opened is when the table first had the port.
	opened time.Time
	close  func()
}

// openPorts makes the open ports match the table's, and returns those that it could not open. Closing a TCP port
// leaves its connections alone. The caller holds p.mu.
func (p *Proxy) openPorts(listeners []tunnel.Listener, c *config) (unbound []int32) {
	wanted := make(map[int32]tunnel.Listener, len(listeners))
	for _, l := range listeners {
		if c.peers[l.Peer] != nil || c.splits[l.Route] != nil { // A port whose peer or split is gone is only being held back.
			wanted[l.Local] = l
		}
	}
	for number, open := range p.ports {
		if wanted[number].Route != open.route {
			open.close()
			delete(p.ports, number)
		}
	}
	for _, l := range listeners {
		if _, isWanted := wanted[l.Local]; !isWanted || p.ports[l.Local] != nil {
			continue
		}
		if open, err := p.openPort(l); err != nil {
			p.options.Log.Error(err, "Cannot open a port", "port", l.Local, "service", l.Key().String())
			unbound = append(unbound, l.Local)
		} else {
			p.ports[l.Local] = open
		}
	}
	return unbound
}

func (p *Proxy) openPort(l tunnel.Listener) (*port, error) {
	open := &port{proxy: p, route: l.Route, opened: time.UnixMilli(l.Since)}
	serveClient, serveDatagrams := p.concurrently(open.serveClient), open.serveDatagrams
	if l.IsWeighted() {
		serveClient, serveDatagrams = open.serveWeighted, open.serveWeightedDatagrams
	}
	address := netip.AddrPortFrom(p.options.Host, uint16(l.Local))
	if l.Protocol == corev1.ProtocolUDP {
		socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
		if err == nil {
			open.close = serveDatagrams(socket)
		}
		return open, err
	}
	listener, err := Listen(context.Background(), address)
	if err == nil {
		open.close = func() { _ = listener.Close() } // A listener has nothing to flush.
		p.running.Go(func() {
			p.accept(listener, func(conn *net.TCPConn) {
				p.arrivals.Add(1)
				serveClient(conn)
			})
		})
	}
	return open, err
}

// admitClient returns a client's session, or counts its refusal and returns nil.
func (pt *port) admitClient(with *peer, way direction, client netip.Addr) *session {
	s, status := pt.proxy.admit(with, way, wire.Request{Target: pt.route.Target, Client: client})
	if s == nil {
		pt.proxy.options.Metrics.failed(with, way, reasonOf(status))
	}
	return s
}

// begin admits a client to the route's tunnel. It returns nil if the peer is gone, or the client is refused.
func (pt *port) begin(client netip.Addr) *opening {
	to := pt.proxy.config.Load().peers[pt.route.Peer]
	if to == nil {
		return nil
	}
	s := pt.admitClient(to, outbound, client)
	if s == nil {
		return nil
	}
	return &opening{session: s, patientUntil: pt.opened.Add(settlingTime)}
}

// serveClient carries one TCP connection to the peer. If it cannot, the client gets a reset.
func (pt *port) serveClient(client *net.TCPConn) {
	o := pt.begin(clientOf(client))
	if o == nil {
		reset(client)
		return
	}
	o.plain = client
	tunnel, err := o.open(openTimeout)
	if err != nil {
		reset(client)
		o.fail(err)
		return
	}
	o.splice(client, tunnel)
}

func clientOf(conn *net.TCPConn) netip.Addr {
	address, _ := conn.RemoteAddr().(*net.TCPAddr) // A nil one gives the zero address.
	return address.AddrPort().Addr().Unmap()
}
