package topology

import (
	"cmp"
	"time"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

const (
	// exposuresLinger is how long a peer's exposures stay after its link has left Exposed. The peer learns of a switch
	// to Tunnel within seconds, and its proxies follow.
	exposuresLinger = 15 * time.Second
	// plainLinger is how long after a switch to Tunnel a restarted controller may keep plain slices while it connects.
	// It leaves time for a new pod and a Lease to pass.
	plainLinger = 2 * time.Minute
	// tunnelLinger is how long the gateway goes on serving a link that has left Tunnel for another network that carries
	// traffic. The link at the other end is edited separately, and its exposures may take minutes.
	tunnelLinger = time.Hour
	// standInsLinger is how long stand-ins stay after their link has gone from Tunnel to Flat. It is twice the time for
	// which CoreDNS, as kubeadm sets it up, lets clients keep an answer.
	standInsLinger = time.Minute
)

// networkState is what a link's status says of a change of network.
type networkState struct {
	// plain is the network that stays in use until the tunnel works, or empty.
	plain v1alpha1.Network
	// former is the one that was in use until switched. That is zero while the status has yet to record the change.
	former   v1alpha1.Network
	switched time.Time
}

func networkStateOf(link *v1alpha1.RemoteCluster) networkState {
	switch status, wanted := link.Status, link.Spec.Network; {
	case wanted == v1alpha1.NetworkTunnel && tunnel.IsPlain(status.Network):
		return networkState{plain: status.Network}
	case status.Network != "" && status.Network != wanted:
		return networkState{former: status.Network}
	case status.SwitchTime != nil:
		return networkState{former: status.FormerNetwork, switched: status.SwitchTime.Time}
	default:
		return networkState{}
	}
}

// Network is the way in which the cluster's pods are reached now.
func (t Terms) Network() v1alpha1.Network {
	return cmp.Or(t.network.plain, t.Spec.Network, v1alpha1.NetworkNone)
}

// lingers returns how much longer the helpers of a network that the link has left are kept, or zero.
func (t Terms) lingers(former v1alpha1.Network, linger time.Duration, now time.Time) time.Duration {
	switch {
	case t.network.former != former || !t.Spec.Peer || t.Network() == v1alpha1.NetworkNone:
		return 0
	case t.network.switched.IsZero():
		return linger
	default:
		return max(0, t.network.switched.Add(linger).Sub(now))
	}
}

// WantsTunnel reports whether the link's spec asks for Tunnel.
func (t Terms) WantsTunnel() bool { return t.Spec.Network == v1alpha1.NetworkTunnel }

// Tunnels reports whether the gateway serves a link, and for how long if that is about to end.
func (c *Cluster) Tunnels(now time.Time) (serves bool, left time.Duration) {
	left = c.lingers(v1alpha1.NetworkTunnel, tunnelLinger, now)
	return c.InEffect() && c.ID != "" && (c.WantsTunnel() && c.Spec.Peer || left > 0), left
}

// NeedsHelpers reports whether paths through the link use exposures, stand-ins or the gateway's ports, in any cluster.
func (t Terms) NeedsHelpers() bool {
	return t.Network() == v1alpha1.NetworkExposed || t.Network() == v1alpha1.NetworkTunnel
}

// asksForExposures reports whether a link needs a Service's exposures, and for how long if that is about to end. If
// the link's spec is invalid we cannot tell which namespaces it covers, so it keeps an existing exposure but causes
// no new one.
func (c *Cluster) asksForExposures(alreadyOpen bool, now time.Time) (asks bool, left time.Duration) {
	if c.Network() == v1alpha1.NetworkExposed {
		return c.Valid() || alreadyOpen, 0
	}
	if alreadyOpen {
		left = c.lingers(v1alpha1.NetworkExposed, exposuresLinger, now)
	}
	return left > 0, left
}
