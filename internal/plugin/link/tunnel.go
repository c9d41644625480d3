package link

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/remote"
)

func (r request) wantsTunnel() bool { return r.network == v1alpha1.NetworkTunnel }

// checkGatewayAddress says what is wrong with a value of --gateway-address. An empty one clears the link's.
func (r request) checkGatewayAddress(address string) error {
	if address == "" {
		return nil
	}
	if err := tunnel.CheckAddress(address); err != nil {
		return fmt.Errorf("--gateway-address %q is not valid: %w", address, err)
	}
	if !r.wantsTunnel() {
		return errors.New("--gateway-address goes with --network Tunnel; leave it out")
	}
	return nil
}

// checkKeptAddress refuses to leave a malformed gatewayAddress on a Tunnel link.
func (l *linker) checkKeptAddress() error {
	kept, prefix := l.link.Spec.GatewayAddress, ""
	err := tunnel.CheckAddress(kept)
	if err == nil || kept == "" || l.gatewayAddress != nil || !l.wantsTunnel() {
		return nil
	}
	if l.ofMesh {
		prefix = l.remote.context + "="
	}
	return fmt.Errorf("%s has the gatewayAddress %q, and %w; give --gateway-address %s, or clear it with --gateway-address %s",
		l.title, kept, err, remote.ShellWord(prefix+"HOST:PORT"), remote.ShellWord(prefix))
}

// requireGateway fails if the cluster cannot be an end of a Tunnel link.
func (c *cluster) requireGateway(ctx context.Context, namespace string) error {
	if err := c.requireField(ctx, "gatewayAddress"); err != nil {
		return fmt.Errorf("%w, and set the chart value gateway.enabled=true", err)
	}
	found, err := c.find(ctx, &corev1.ConfigMap{ObjectMeta: named(namespace, tunnel.Name)})
	if err == nil && !found {
		return fmt.Errorf("%s has no gateway in namespace %s, and a Tunnel needs one at each end; set the chart value gateway.enabled=true there",
			c.name, namespace)
	}
	return err
}

// requireGateways fails unless both ends of the link have Pilotfish and its gateway.
func (l *linker) requireGateways(ctx context.Context) error {
	_, err := l.remote.links(ctx, l.id.namespace)
	if err != nil {
		err = fmt.Errorf("a Tunnel needs Pilotfish at each end, in the same namespace and with the chart value gateway.enabled=true: %w", err)
	} else {
		err = l.remote.requireGateway(ctx, l.id.namespace)
	}
	return errors.Join(l.home.requireGateway(ctx, l.id.namespace), err)
}

// noticeSwitch tells what may surprise the user of a link that turns to Tunnel.
func (l *linker) noticeSwitch() {
	spec := l.link.Spec
	if !l.wantsTunnel() || !tunnel.IsPlain(spec.Network) {
		return
	}
	if !spec.Peer && topology.ClusterOf(l.link).Follows() {
		l.noticef("%s becomes a peer, so the copies in %s may lack the endpoints of %s until the tunnel works. "+
			"To avoid that, first run kubectl pilotfish mesh with --network %s", l.title, l.remote.name, l.home.name, spec.Network)
	}
	if l.allowedCIDRs == nil && len(spec.AllowedCIDRs) > 0 && ptr.Deref(l.gatewayAddress, spec.GatewayAddress) == "" {
		l.noticef("%s keeps its allowedCIDRs, which must now include the address of the gateway of %s", l.title, l.remote.name)
	}
}

// tunnelLacks returns what a link's status shows to be lacking of its tunnel, or "" if that works.
func tunnelLacks(link *v1alpha1.RemoteCluster) string {
	var lacking []string
	unreported := ""
	for _, kind := range []string{api.ConditionEncrypted, api.ConditionReachable} {
		switch c := meta.FindStatusCondition(link.Status.Conditions, kind); {
		case c == nil || c.ObservedGeneration != link.Generation:
			unreported = "Pilotfish has not reported the condition " + kind + " yet"
		case c.Status != metav1.ConditionTrue:
			lacking = append(lacking, fmt.Sprintf("%s is %s (%s): %s", kind, c.Status, c.Reason, c.Message))
		}
	}
	if len(lacking) == 0 {
		return unreported
	}
	return strings.Join(lacking, ". ")
}

// awaitTunnel waits until the link's traffic takes the tunnel. That needs a link back.
func (l *linker) awaitTunnel(ctx context.Context, timeout time.Duration) error {
	err := l.env.Wait(ctx, "the tunnel of "+l.title, timeout, func(ctx context.Context) (string, error) {
		link, err := l.reread(ctx)
		if err != nil {
			return "", err
		}
		return tunnelLacks(link), nil
	})
	if err != nil {
		return fmt.Errorf("%w\nThe link is in place, and Pilotfish keeps trying. See `kubectl pilotfish check%s`; "+
			"--gateway-address changes where the gateway of %s is dialled", err, l.home.kubectlFlags, l.remote.name)
	}
	return nil
}

// remains says what the user has still to do for a peer link, or returns "". back is the link at the other end, or nil.
func (l *linker) remains(back *v1alpha1.RemoteCluster) string {
	const mesh = "kubectl pilotfish mesh --network Tunnel"
	switch {
	case !l.link.Spec.Peer:
		return ""
	case back == nil && l.wantsTunnel():
		return fmt.Sprintf("The tunnel carries nothing yet, as %s has no link back. Make one there with --network Tunnel, or run %s.",
			l.remote.name, mesh)
	case back == nil:
		return l.remote.name + " has no link back, and a peer needs one; kubectl pilotfish mesh links clusters both ways."
	case l.wantsTunnel() && back.Spec.Network != v1alpha1.NetworkTunnel:
		return fmt.Sprintf("The tunnel carries nothing yet, as the link %s at %s has network %s. Give it --network Tunnel too, or run %s.",
			back.Name, l.remote.name, back.Spec.Network, mesh)
	case !l.wantsTunnel() && back.Spec.Network == v1alpha1.NetworkTunnel:
		return fmt.Sprintf("The link %s at %s has network Tunnel, and both ends must agree. Give it --network %s too.",
			back.Name, l.remote.name, l.network)
	default:
		return ""
	}
}
