package proxy

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/gateway/wire"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/pathprobe"
	"pilotfish.dev/pilotfish/internal/plan/reach"
)

// probe tries all that a new connection needs of the peer: an address, a handshake and an answer. The connection then
// replaces the oldest spare, so no spare is ever old, and they move to new replicas within seconds.
//
// With many peers those handshakes would keep a core busy, so a connection first serves for several probes. Once one
// fails or is late, no connection is left to use again, and each probe makes its own until the peer has answered.
func (to *peer) probe(ctx context.Context) problem.Problem {
	err := to.getAnswer(ctx)
	if err == nil {
		return problem.Problem{}
	}
	to.proxy.options.Log.V(1).Info("A probe failed", "peer", to.name, "error", err.Error())
	return diagnose(err, to.terms.Load())
}

func (to *peer) getAnswer(ctx context.Context) error {
	if c := to.probed.Swap(nil); c != nil {
		// A replica that stops closes its connections, so a failure that leaves time says nothing of the path yet.
		if err := to.probeOn(ctx, c); err == nil || ctx.Err() != nil {
			return err
		}
	}
	c, err := to.dial(ctx)
	if err != nil {
		return err
	}
	return to.probeOn(ctx, c)
}

// probeOn sends one probe. It then leaves the connection for the next probe, makes a spare of it, or closes it.
func (to *peer) probeOn(ctx context.Context, c *conn) error {
	began := time.Now()
	if err := c.ask(ctx, wire.Request{Probe: true}, nil); err != nil {
		c.close()
		return err
	}
	to.proxy.options.Metrics.probed(to, time.Since(began))
	if to.answers.Add(1)%to.proxy.crowding.Load() == 0 || !to.probed.CompareAndSwap(nil, c) {
		to.spares.renew(c)
	}
	return nil
}

// diagnose explains a failed probe. The text is stored in a condition, so it quotes nothing that varies.
func diagnose(err error, t *terms) problem.Problem {
	addresses := t.addresses()
	at := strings.Join(addresses[:min(len(addresses), 3)], ", ")
	_, distrusted := errors.AsType[distrust](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	switch {
	case len(addresses) == 0:
		return problem.Newf(problem.PathFailed, "the cluster has published no address for its gateway; see the condition %s", api.ConditionEncrypted)
	case errors.Is(err, errAddressNotAllowed):
		return problem.Newf(problem.PathFailed,
			"its gateway at %s is outside the link's allowedCIDRs, or not routable; widen those, or set spec.gatewayAddress", at)
	case distrusted:
		return problem.Newf(problem.Untrusted, "what answers at %s has no valid certificate for %s from the cluster's CAs; "+
			"check that the address leads to its gateway, and that its certificate is renewed", at, t.CertificateName)
	case isAlert(err) || errors.Is(err, refusal(wire.Untrusted)):
		return problem.Newf(problem.Untrusted,
			"the gateway at %s does not accept this cluster's certificate; see the conditions of the link at the other end", at)
	case unresolved:
		return problem.Newf(problem.PathFailed, "DNS gives no address for its gateway, %s; check the name, or set spec.gatewayAddress", at)
	case pathprobe.IsSilence(err):
		return problem.Newf(problem.PathFailed, "its gateway at %s does not answer; check the network between the clusters, "+
			"and that its firewall and the chart value gateway.service.sourceRanges admit this cluster", at)
	default:
		return problem.Newf(problem.PathFailed, "%s refuses or drops connections; check that it is the gateway's address, and that its pods are ready", at)
	}
}

func (to *peer) judge(verdict reach.Verdict) {
	options := to.proxy.options
	to.verdict.Store(&verdict)
	options.Metrics.judged(to, !verdict.Failed())
	if verdict.Failed() {
		to.spares.discard()
		options.Log.Info("A peer is out of reach", "peer", to.name, "reason", verdict.Message)
	} else {
		options.Log.Info("A peer is in reach", "peer", to.name)
	}
	options.Changed()
}
