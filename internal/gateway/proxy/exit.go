package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
)

const (
	// requestTimeout is how long a peer may keep a spare connection before it asks for something.
	requestTimeout = time.Minute
	// A connection tries dialAttempts backends, for dialTimeout each.
	dialAttempts, dialTimeout = 3, time.Second
	// refusalLinger is how long a refused caller has to read the answer. Closing a socket with unread bytes in it sends
	// a reset, which could overtake the answer.
	refusalLinger = time.Second
)

// serveCaller serves one connection to the gateway's own port.
func (p *Proxy) serveCaller(tcp *net.TCPConn) {
	c, from := p.authenticate(tcp)
	if from == nil {
		c.close()
		return
	}
	caller := holder{peer: from.id}
	if !p.waiting.take(caller) {
		p.options.Metrics.refused(from.name, overLimit)
		c.dismiss(wire.OverLimit)
		return
	}
	keep := p.closeIfUnwanted(c, from)
	request, status := c.awaitRequest(from)
	// From here on the connection counts for its Service, so one whose backends are silent uses up only its own share.
	p.waiting.give(caller)
	if !keep() {
		return
	}
	if status == request.Success() {
		status = p.serveRequest(c, from, request)
	}
	switch status {
	case request.Success(): // Its session has taken the connection over.
	case 0:
		c.close()
	default:
		p.options.Metrics.refused(from.name, reasonOf(status))
		if p.options.AccessLog {
			p.options.Log.Info("Refused a connection", "peer", from.name, "service", request.Target.Key().String(),
				"port", request.Target.Port, "protocol", request.Target.Protocol, "reason", reasonOf(status))
		}
		p.refuse(c, caller, status)
	}
}

var errUnknownCaller = errors.New("no link has the cluster ID that the caller claims")

// authenticate runs the handshake. It returns no peer if the caller is not the one that it claims to be.
func (p *Proxy) authenticate(tcp *net.TCPConn) (*conn, *peer) {
	var (
		from  *peer
		hello bool
	)
	choose := &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
		hello = true
		if from = p.config.Load().peers[wire.Caller(info.ServerName)]; from == nil {
			return nil, errUnknownCaller
		}
		return from.terms.Load().serving, nil
	}}
	c := newConn(tcp, func(over net.Conn) *tls.Conn { return tls.Server(over, choose) })
	end, displaced := p.handshakes.begin(tcp)
	defer end()
	if displaced {
		p.options.Metrics.refused("", overLimit)
	}
	if isClosed(p.closed) { // Shutdown may have closed the pending handshakes already.
		return c, nil
	}
	c.setDeadline(time.Now().Add(handshakeTimeout))
	err := c.tls.HandshakeContext(context.Background())
	if err == nil {
		return c, from
	}
	if hello { // A load balancer's health check only connects, and is no refusal. The claim is unproven, so no peer is named.
		p.options.Metrics.refused("", untrusted)
		p.options.Log.V(1).Info("A handshake failed", "from", tcp.RemoteAddr().String(), "error", err.Error())
	}
	return c, nil
}

// awaitRequest answers probes until the peer asks for a connection. The status is that request's Success if it may be
// served, and zero if no request came.
func (c *conn) awaitRequest(from *peer) (wire.Request, wire.Status) {
	for {
		c.setDeadline(time.Now().Add(requestTimeout))
		request, err := readHead(c, wire.ReadRequest)
		switch {
		case errors.Is(err, wire.ErrBadRequest):
			return wire.Request{}, wire.BadRequest
		case err != nil:
			return wire.Request{}, 0
		case isClosed(from.gone): // Its terms are stale, and a new link may have its ID.
			return request, wire.Untrusted
		case from.terms.Load().verify(c.tls.ConnectionState(), x509.ExtKeyUsageClientAuth) != nil:
			return request, wire.Untrusted // The certificate has expired, or its CA has been dropped, since the handshake.
		case !request.Probe:
			return request, request.Success()
		case c.send(wire.Alive.Head()) != nil:
			return wire.Request{}, 0
		}
	}
}

// closeIfUnwanted dismisses a connection that is waiting for a request once its peer is gone, or the proxy stops. The
// result ends that watch, and reports whether it was in time.
func (p *Proxy) closeIfUnwanted(c *conn, from *peer) (keep func() bool) {
	var decided atomic.Bool
	asked := make(chan struct{})
	p.running.Go(func() {
		status := wire.NoBackend
		select {
		case <-asked:
		case <-from.gone:
			status = wire.Untrusted
		case <-p.stopping:
		}
		if !decided.Swap(true) {
			c.dismiss(status)
		}
	})
	return func() bool {
		defer close(asked)
		return !decided.Swap(true)
	}
}

// serveRequest joins a caller to a backend, and returns the request's Success. Otherwise it returns a refusal.
func (p *Proxy) serveRequest(c *conn, from *peer, request wire.Request) wire.Status {
	s, status := p.admit(from, inbound, request)
	if s == nil {
		return status
	}
	destinations, found := p.lookup(s.target, s.service)
	switch {
	case !found:
		status = wire.NotShared
	case len(destinations.Addresses) == 0:
		status = wire.NoBackend
	case request.Target.Protocol == corev1.ProtocolUDP:
		p.running.Go(func() { s.serveFlows(c) })
		return status
	default:
		backend, err := s.dialBackend(destinations)
		if err == nil {
			s.join(backend, c)
			return status
		}
		s.end(err)
		status = wire.DialFailed
	}
	s.end(errors.New(string(reasonOf(status))))
	s.finish()
	return status
}

// join answers the caller, and starts the stream. The answer comes before any byte goes to the backend.
func (s *session) join(backend *backendConn, c *conn) {
	c.setDeadline(time.Now().Add(answerTimeout))
	if err := c.send(wire.Connected.Head()); err != nil {
		s.end(err)
	}
	backend.tune()
	s.splice(backend, c)
}

func (s *session) dialBackend(destinations Destinations) (*backendConn, error) {
	first := destinations.choose(wire.AffinityOf(s.client))
	return s.beginDial(inTurn(destinations.Addresses, first, dialAttempts)).await(answerTimeout)
}

// refuse sends a refusal. If the peer has room for one more waiting connection, it lets the caller close first.
func (p *Proxy) refuse(c *conn, caller holder, status wire.Status) {
	if !p.waiting.take(caller) {
		c.dismiss(status)
		return
	}
	defer p.waiting.give(caller)
	defer c.close()
	c.setDeadline(time.Now().Add(refusalLinger))
	if c.send(status.Head()) == nil {
		_, _ = io.CopyN(io.Discard, c.tls, largeSize) // It ends with an error when the caller closes.
	}
}

// dismiss sends a refusal, and closes the connection at once. Another goroutine may be using it. The refusal tells the
// caller that nothing has reached a backend, so that it may try again elsewhere.
func (c *conn) dismiss(status wire.Status) {
	defer c.close()
	defer time.AfterFunc(refusalLinger, c.close).Stop()
	_, _ = c.tls.Write(status.Head()) // A caller that misses it sees the connection fail.
}
