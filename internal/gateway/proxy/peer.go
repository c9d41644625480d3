package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"sync/atomic"

	"pilotfish.dev/pilotfish/internal/pathprobe"
	"pilotfish.dev/pilotfish/internal/plan/reach"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// peer is another cluster's gateway.
type peer struct {
	id, name string
	proxy    *Proxy
	meters   map[meterKey]*meter

	terms atomic.Pointer[terms]
	// verdict is nil until the probes have decided.
	verdict atomic.Pointer[reach.Verdict]
	// preferred is the index of the address that last answered.
	preferred atomic.Int32
	// dialling has a slot for each handshake that we are making for a client.
	dialling chan struct{}
	spares   spares
	// probed is the connection for the next probe, or nil. answers counts the probes that got through. It starts at
	// random, so that the peers' connections are not all replaced at once.
	probed  atomic.Pointer[conn]
	answers atomic.Int64
	// stop ends the probes and the spares, and closes gone.
	stop context.CancelFunc
	gone <-chan struct{}
}

// newPeer returns a peer that is neither probed nor given spares. It is gone once the returned context has ended.
func (p *Proxy) newPeer(ourID string, described tunnel.Peer, certificate *tls.Certificate) (context.Context, *peer) {
	ctx, stop := context.WithCancel(context.Background())
	to := &peer{
		id: described.ID, name: described.Name, proxy: p, meters: p.options.Metrics.metersOf(described.Name, outbound, inbound),
		dialling: make(chan struct{}, max(1, p.options.Limits.Handshakes/4)), stop: stop, gone: ctx.Done(),
		spares: spares{taken: make(chan struct{}, 1), crowding: &p.crowding},
	}
	to.answers.Store(int64(rand.Uint32()))
	to.configure(ourID, described, certificate)
	return ctx, to
}

func (p *Proxy) startPeer(ourID string, described tunnel.Peer, certificate *tls.Certificate) *peer {
	ctx, to := p.newPeer(ourID, described, certificate)
	p.running.Go(func() {
		pathprobe.Run(ctx, ourID+to.id, to.probe, to.judge)
		to.closeIdle()
	})
	p.running.Go(func() { to.spares.keep(ctx, to.dialSpare) })
	return to
}

func (to *peer) configure(ourID string, described tunnel.Peer, certificate *tls.Certificate) {
	if current := to.terms.Load(); current == nil || !current.fit(described, certificate) {
		to.terms.Store(newTerms(ourID, described, certificate, to.proxy.options.now))
		to.closeIdle()
	}
}

// closeIdle closes the connections that wait for a client or a probe.
func (to *peer) closeIdle() {
	to.spares.discard()
	if c := to.probed.Swap(nil); c != nil {
		c.close()
	}
}

func (to *peer) dialSpare(ctx context.Context) (*conn, error) {
	if verdict := to.verdict.Load(); verdict == nil || verdict.Failed() {
		return nil, errors.New("the path does not work")
	}
	return to.dial(ctx)
}
