package proxy

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// direction says which gateway opened a session. The values are metric labels.
type direction string

const (
	outbound direction = "outbound"
	inbound  direction = "inbound"
	// direct is for a weighted Service's connection that takes no tunnel.
	direct direction = "direct"
)

var (
	errRevoked  = errors.New("the Service is no longer shared with the peer, or the link is gone")
	errShutDown = errors.New("the gateway has stopped")
)

// session is a TCP stream or a UDP tunnel that has been admitted. The proxy keeps each, to end it when it is no longer
// allowed.
type session struct {
	proxy     *Proxy
	peer      *peer
	direction direction
	target    tunnel.Target
	// service is the UID of the Service that an inbound session was granted.
	service types.UID
	// client and backend are for the access log. Either may be unknown.
	client  netip.Addr
	backend netip.AddrPort

	began          time.Time
	meter          *meter
	sent, received atomic.Int64

	mu sync.Mutex
	// cause is why the session was ended early, and abort interrupts whatever it is doing.
	cause error
	abort func()
}

// admit returns a session, or the status that refuses one.
func (p *Proxy) admit(with *peer, way direction, request wire.Request) (*session, wire.Status) {
	s := &session{proxy: p, peer: with, direction: way, target: request.Target, client: request.Client, began: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	config := p.config.Load()
	if way == inbound {
		s.service = config.granted(with.id, s.target.Key())
	}
	switch {
	case isClosed(p.closed):
		return nil, wire.NoBackend
	case !s.isAllowed(config):
		return nil, wire.NotShared
	case !p.connections.take(s.holder()):
		return nil, wire.OverLimit
	}
	p.sessions[s] = struct{}{}
	s.meter = with.meters[meterKey{way, s.target.Protocol}]
	s.meter.open.Inc()
	return s, request.Success()
}

func (s *session) isAllowed(c *config) bool {
	switch s.direction {
	case outbound:
		return c.peers[s.peer.id] != nil
	case inbound:
		return s.service != "" && c.granted(s.peer.id, s.target.Key()) == s.service
	default: // A direct connection outlives its split, as one that kube-proxy made outlives its endpoint.
		return true
	}
}

func (s *session) holder() holder   { return holder{s.peer.id, s.target.Namespace, s.target.Service} }
func (s *session) buffers() buffers { return buffers{s.proxy.largeBuffers, s.holder()} }

func (s *session) countSent(n int) {
	s.sent.Add(int64(n))
	s.meter.sent.Add(float64(n))
}

func (s *session) countReceived(n int) {
	s.received.Add(int64(n))
	s.meter.received.Add(float64(n))
}

// onEnd replaces what end does. If the session has been ended already, it does that at once.
func (s *session) onEnd(abort func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.abort = abort; s.cause != nil {
		abort()
	}
}

// context returns one that ends with the session, or after a timeout.
func (s *session) context(timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	s.onEnd(cancel)
	return ctx, cancel
}

// end interrupts the session. Its owner then calls finish.
func (s *session) end(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause != nil {
		return
	}
	if s.cause = cause; s.abort != nil {
		s.abort()
	}
}

func (s *session) hasEnded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cause != nil
}

// finish gives back what the session held, and logs it.
func (s *session) finish() {
	p := s.proxy
	p.connections.give(s.holder())
	s.meter.open.Dec()
	s.meter.ended.Inc()
	p.mu.Lock()
	if delete(p.sessions, s); len(p.sessions) == 0 {
		nudge(p.emptied)
	}
	p.mu.Unlock()
	if p.options.AccessLog {
		s.log()
	}
}

func (s *session) log() {
	logger := s.proxy.options.Log.WithValues("peer", s.peer.name, "direction", s.direction, "service", s.target.Key().String(),
		"port", s.target.Port, "protocol", s.target.Protocol, "seconds", time.Since(s.began).Seconds(),
		"sent", s.sent.Load(), "received", s.received.Load())
	if s.target.Hostname != "" {
		logger = logger.WithValues("hostname", s.target.Hostname)
	}
	if s.client.IsValid() {
		logger = logger.WithValues("client", s.client.String())
	}
	if s.backend.IsValid() {
		logger = logger.WithValues("backend", s.backend.String())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause != nil {
		logger = logger.WithValues("failure", s.cause.Error())
	}
	logger.Info("A connection ended")
}
