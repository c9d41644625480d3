package topology

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/plan/exposure"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// exposureSettling is how old an exposure must be before traffic is moved to it from a path that works. The proxies
// in its own cluster need that long to learn of it.
const exposureSettling = 3 * time.Second

// stillFlat reports whether pod addresses should stay in use on a link that has just changed from Flat to Exposed.
// They stay until the exposures can take over, or FlatUntil passes.
func (d *decision) stillFlat(source Source, m member) bool {
	until := m.FlatUntil
	if d.to.FlatUntil.After(until) {
		until = d.to.FlatUntil
	}
	if m.service == nil || !m.exposable || d.now.After(until) {
		return false
	}
	own := OwnSlices(m.Objects, m.service)
	if endpoints.Addresses(d.importedBy(d.receiver)).Intersection(endpoints.Addresses(own)).Len() == 0 {
		return false
	}
	if len(source.Offer.Slices) > 0 && (source.Path != PerPod || exposure.Covers(source.Offer, own)) && d.haveSettled(m) {
		return false
	}
	d.wakeAt(until)
	return true
}

// haveSettled reports whether a member's exposures are all old enough to take traffic over.
func (d *decision) haveSettled(m member) bool {
	for _, svc := range ExposuresOf(m.Objects, m.service) {
		if settles := svc.CreationTimestamp.Add(exposureSettling); d.now.Before(settles) {
			d.wakeAt(settles)
			return false
		}
	}
	return true
}

// stillTunnelled reports whether the tunnel should stay in use on a link that has left it for another path. It stays
// while that path cannot take over, for as long as the gateways still serve the link.
func (d *decision) stillTunnelled(next Path, m member) bool {
	left := m.lingers(v1alpha1.NetworkTunnel, tunnelLinger, d.now)
	if left == 0 || !d.to.IsHome || !slices.ContainsFunc(d.importedFrom(m.Source()), traffic.IsTunnelled) {
		return false
	}
	contact, _ := m.contact(d.receiver.Namespace, m.needsOn(next), d.now)
	if contact == traffic.Current && (m.service == nil || next == Direct || d.exposuresServe(m)) {
		return false
	}
	d.wakeAt(d.now.Add(left))
	return true
}

// keepPlainWhileConnecting keeps a source's plain slices if its link has just switched to Tunnel, and the controller
// restarted before it had replaced them. They stay until it has connected and can plan the tunnelled ones. None is
// kept if another writer made any of them, since taking that over would begin a plain path of ours after the switch.
func (d *decision) keepPlainWhileConnecting(source *Source, m member) {
	if !source.Tunnelled || source.Contact != traffic.Connecting || source.Stranded {
		return
	}
	former, left := plainPath(d.to.Network(), m.network.former, d.receiver), m.lingers(m.network.former, plainLinger, d.now)
	if former == NoPath || left == 0 {
		return
	}
	stored := d.importedFrom(source.Source)
	if len(stored) > 0 && !slices.ContainsFunc(stored, func(slice *discoveryv1.EndpointSlice) bool {
		return traffic.IsTunnelled(slice) || !d.view.Policy.Installation.MadeSlice(slice)
	}) {
		source.Path, source.Tunnelled, source.Gateways, source.Allowed = former, false, nil, m.Allowed
		d.wakeAt(d.now.Add(left))
	}
}

// keepStandInsReady plans a headless Service's stand-ins on a Flat link that is about to become a Tunnel, or has just
// been one. So they have addresses, which every node knows, from before DNS gives those until no client has them.
func (d *decision) keepStandInsReady(source Source, m member) {
	if !d.to.IsHome || !isHeadless(d.receiver) {
		return
	}
	if !m.WantsTunnel() {
		left := m.lingers(v1alpha1.NetworkTunnel, standInsLinger, d.now)
		if left == 0 || len(d.standInsFrom(source.Source)) == 0 {
			return
		}
		d.wakeAt(d.now.Add(left))
	}
	if d.view.Gateway == nil {
		d.spareStandIns(source)
	} else if d.whyNotTunnelled(m).None() {
		problems, unsure := d.Problems, d.Unsure // No endpoint of the Service depends on these stand-ins.
		source.Tunnelled, source.Allowed = true, nil
		d.offerPodsBehindGateway(source, m)
		d.Problems, d.Unsure = problems, unsure
	}
}

// exposuresServe reports whether each of a member's pods can be reached through an exposure.
func (d *decision) exposuresServe(m member) bool {
	exposures := ExposuresOf(m.Objects, m.service)
	lacking := exposure.PortsByHostname(OwnSlices(m.Objects, m.service))
	if dialled, _ := m.exposureSource().Dialled(d.receiver.Name); !isHeadless(d.receiver) && dialled != nil {
		exposures, lacking = []*corev1.Service{dialled}, map[string][]corev1.ServicePort{"": nil}
	}
	for _, svc := range exposures {
		var behind traffic.Source
		if d.offerAddresses(&behind, m, svc); len(behind.Offer.Slices) > 0 {
			delete(lacking, svc.Annotations[api.AnnotationHostname])
		}
	}
	return len(lacking) == 0 && d.haveSettled(m)
}
