package pool

import (
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/reach"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// Paths is what the probes and the peer's card say of the way to a linked cluster. Each field is zero until it is known.
type Paths struct {
	// Checked is the health check's verdict, and Tunnelled the gateway's.
	Checked, Tunnelled reach.Verdict
	Tunnel             tunnel.State
}

// Reach returns the verdict on the path that the link's traffic takes. probed is false if nothing probes that path.
func (l *Link) Reach() (verdict reach.Verdict, probed bool) {
	if l.Network() == v1alpha1.NetworkTunnel {
		return l.Paths.Tunnelled, true
	}
	return l.Paths.Checked, l.HasHealthCheck()
}

// EditPaths changes what is known of the way to a link's cluster. It ignores a link that has been removed or replaced.
func (p *Pool) EditPaths(l *Link, change func(*Paths)) {
	if s := p.supervisorOf(l.Name); s != nil {
		p.edit(s, func(link *Link) {
			if link.UID == l.UID {
				change(&link.Paths)
			}
		})
	}
}

// SetGateway gives later views a new state of home's gateway, and returns the previous one, which may be nil.
func (p *Pool) SetGateway(gateway *tunnel.Gateway) *tunnel.Gateway { return p.gateway.Swap(gateway) }
