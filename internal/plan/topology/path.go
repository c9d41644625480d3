package topology

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/exposure"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// Path is the way in which a receiver's clients reach a source's backends.
type Path int

const (
	// NoPath means that the receiver's or the source's link has network: None, or that traffic from a Tunnel link would
	// have to go in plain text.
	NoPath Path = iota
	// Direct uses the pods' own addresses.
	Direct
	// Exposed uses the addresses of one Service in front of all the pods.
	Exposed
	// PerPod is for a headless Service. It uses local stand-ins, each of which forwards to one pod's exposure.
	PerPod
	// Tunnel uses the ports of home's gateway, through stand-ins for a headless Service.
	Tunnel
)

// pathBetween returns the path from a receiver to a source. The less direct of their two networks decides. Only home
// can enter a tunnel, because only its own gateway is known here.
func pathBetween(to, from *Cluster, receiver *corev1.Service) Path {
	if to.IsHome && from.Network() == v1alpha1.NetworkTunnel {
		return Tunnel
	}
	return plainPath(to.Network(), from.Network(), receiver)
}

func plainPath(to, from v1alpha1.Network, receiver *corev1.Service) Path {
	switch {
	case !tunnel.IsPlain(to) || !tunnel.IsPlain(from): // A mode that this version does not know must carry nothing.
		return NoPath
	case to == v1alpha1.NetworkFlat && from == v1alpha1.NetworkFlat:
		return Direct
	case isHeadless(receiver):
		return PerPod
	default:
		return Exposed
	}
}

// sourceOf works out the path to a member, and the endpoints that the member offers over that path.
func (d *decision) sourceOf(m member) Source {
	source := Source{Source: m.Source(), Path: pathBetween(d.to, m.Cluster, d.receiver), byConsent: m.byConsent}
	source.Self, source.Reserve, source.Labels = m.self, m.reserve, m.labels
	if source.Path == NoPath {
		d.reportBarred(&source, m)
		return source
	}
	if d.stillTunnelled(source.Path, m) {
		source.Path = Tunnel
	}
	if m.IsHome {
		source.Grace = d.to.GracePeriod() // Home has no link, and so no grace period of its own.
	}
	source.Cut = m.Cut && d.to.IsHome
	d.readContact(&source, m)
	d.keepPlainWhileConnecting(&source, m)
	d.readDrain(&source, m)
	if !m.problem.None() {
		d.Problems = append(d.Problems, m.problem)
	}

	switch {
	case source.Contact != traffic.Current:
		d.spareStandIns(source)
	case m.service == nil || d.declines(m):
	case source.Path == Direct:
		source.Offer = d.offerPods(m)
		d.keepStandInsReady(source, m)
	case source.Path == Exposed:
		d.offerExposure(&source, m)
	case source.Path == PerPod:
		source.Offer = d.offerStandIns(source, m)
	case source.Path == Tunnel:
		d.offerTunnel(&source, m)
	}
	if source.Path == PerPod {
		source.Allowed = nil // The offer has local cluster IPs. allowedCIDRs is applied to the stand-ins' slices instead.
	}
	if source.Contact == traffic.Current && source.Path.usesExposures() && d.stillFlat(source, m) {
		source.Offer, source.Allowed = d.offerPods(m), m.Allowed
	}
	d.recall(&source)
	return source
}

func (p Path) usesExposures() bool { return p == Exposed || p == PerPod }

// needsOn names the optional watches that must be current for a member to be reached by a path.
func (m member) needsOn(path Path) []string {
	if path.usesExposures() {
		return append(slices.Clone(m.needs), Nodes)
	}
	return m.needs
}

// declines reports whether the receiver wants only local endpoints, and so none of a member's.
func (d *decision) declines(m member) bool {
	return d.policy.Traffic == settings.Local && !m.self && d.invalid == nil
}

// reportBarred reports a source that has no path only because a tunnel would be needed, and home is not the receiver.
func (d *decision) reportBarred(source *Source, m member) {
	source.barred = d.to.Network() != v1alpha1.NetworkNone && m.Network() != v1alpha1.NetworkNone && (d.to.WantsTunnel() || m.WantsTunnel())
	if source.barred && m.service != nil && !d.declines(m) {
		d.Problems = append(d.Problems, problem.Newf(problem.NoTunnel,
			"its endpoints are withheld from %[1]s, because one of the two has a Tunnel link, and %[1]s does not write its own endpoints; "+
				"make the two peers, as kubectl pilotfish mesh --network Tunnel does", d.to.Name).In(m.Name))
	}
}

// readContact records how much is known of a source, and of the gateway if the path leads through that.
func (d *decision) readContact(source *Source, m member) {
	var lostAt time.Time
	if source.Contact, lostAt = m.contact(d.receiver.Namespace, m.needsOn(source.Path), d.now); !lostAt.IsZero() {
		d.wakeAt(lostAt)
	}
	if source.Path == Tunnel {
		// The offer has only local addresses. The gateway applies allowedCIDRs to the peer's.
		source.Tunnelled, source.Allowed = true, nil
		gateway := d.view.Gateway
		if gateway != nil {
			source.Gateways = addressesOf(gateway.Serving(m.ID))
			source.Stranded = len(source.Gateways) == 0 && source.Contact != traffic.Current
		}
		if source.Contact == traffic.Current && (gateway == nil || gateway.Peer(m.ID) != nil && !gateway.Path(m.ID).Decided()) {
			source.Contact = traffic.Connecting
		}
	}
	d.Unsure = d.Unsure || source.Contact == traffic.Connecting
}

// readDrain records whether a source is drained. A drained cluster's own clients keep their own pods.
func (d *decision) readDrain(source *Source, m member) {
	if m.self {
		return
	}
	drain := DrainOfService(m.Cluster, m.service)
	source.Drain, source.DrainedBy = drain.state(source.Contact), drain.By
	if drain.Invalid != nil {
		d.Problems = append(d.Problems, problem.Newf(problem.InvalidSettings, "%v. It stays as it is until then", drain.Invalid).In(m.Name))
	}
}

// offerPods returns the offer of a member's own addresses. Home's gateway is to dial those of a weighted Service.
func (d *decision) offerPods(m member) traffic.Offer {
	if !d.forGateway {
		return m.directOffer()
	}
	own := OwnSlices(m.Objects, m.service)
	offer := traffic.Direct(slices.DeleteFunc(slices.Clone(own), isHandWritten)).Narrow(m.ports)
	if slices.ContainsFunc(own, isHandWritten) {
		offer.Problem = notDialled
	}
	return offer
}

func (m member) directOffer() traffic.Offer {
	return traffic.Direct(OwnSlices(m.Objects, m.service)).Narrow(m.ports)
}

// offerExposure sets a source's offer to the addresses of the one Service in front of all its pods.
func (d *decision) offerExposure(source *Source, m member) {
	source.Via, source.Offer.Problem = m.exposureSource().Dialled(d.receiver.Name)
	if source.Via == nil {
		return
	}
	d.offerAddresses(&source.Source, m, source.Via)
	source.Offer = source.Offer.Narrow(m.ports)
	unlisted := source.Via.Spec.Selector != nil && len(OwnSlices(m.Objects, source.Via)) == 0
	if unlisted && endpoints.Count(OwnSlices(m.Objects, m.service), endpoints.IsReady) > 0 {
		source.Offer.Awaited = true // Kubernetes has yet to list the pods of a new exposure.
	}
}

func (m member) exposureSource() exposure.Source {
	return exposure.Source{
		Service: m.service, Slices: m.Objects.SlicesOf(keyOf(m.service)), Companion: companionSlices(m.Objects, m.service),
		Exposures: ExposuresOf(m.Objects, m.service), Exposable: m.exposable, OwnPorts: m.ownPorts,
	}
}

// offerAddresses sets a source's offer to the addresses of svc, one of the member's Services. If the view lacks the
// nodes or the DNS to find them, the source counts as Connecting, so that its stored slices are kept.
func (d *decision) offerAddresses(source *traffic.Source, m member, svc *corev1.Service) {
	target := exposure.Target{Service: svc, Backends: OwnSlices(m.Objects, svc), Allowed: m.Allowed, Resolved: map[string][]netip.Addr{}}
	hostnames := exposure.Hostnames(svc)
	known := true
	if svc.Spec.Type == corev1.ServiceTypeNodePort {
		target.Nodes, known = m.Objects.AllNodes()
	}
	if !known || len(hostnames) > 0 && d.view.Resolve == nil {
		source.Contact = traffic.Connecting
		return
	}
	undecided := false
	for _, hostname := range hostnames {
		addresses, answered := d.view.Resolve(hostname)
		target.Resolved[hostname] = addresses
		undecided = undecided || !answered
		d.Again = delay.Sooner(d.Again, ResolveInterval)
	}
	source.Offer = target.Offer()
	source.Offer.Undecided = undecided
	d.Unsure = d.Unsure || undecided
}

// ResolveInterval is how often a load balancer's hostname is looked up again, since DNS cannot be watched.
const ResolveInterval = 10 * time.Second
