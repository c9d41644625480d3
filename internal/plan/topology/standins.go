package topology

import (
	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/exposure"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// StandIn is a local Service that forwards to one pod in another cluster, through its exposure or the gateway.
type StandIn struct {
	// Wanted is nil if the Service is to stay as it is.
	Wanted *corev1.Service
	// Stored is nil until the Service exists. Until then it has no cluster IP, and Slices is empty.
	Stored *corev1.Service
	Slices []endpoints.Slice
}

// offerStandIns plans a stand-in for each of a member's exposures, and returns the offer of their cluster IPs. A
// stand-in lives as long as its exposure, so its address survives a pod's restart. It is also kept while Failover
// does not use the member.
func (d *decision) offerStandIns(source Source, m member) traffic.Offer {
	exposures := ExposuresOf(m.Objects, m.service)
	if len(exposures) == 0 {
		m.ownPorts = false
		return traffic.Offer{Problem: m.exposureSource().NotExposed()}
	}
	home := d.view.Policy.Installation
	var reachable []exposure.StandIn
	// The limit is enforced here too, because anyone in the source cluster could have made more exposures.
	for _, podExposure := range exposures[:min(len(exposures), exposure.MaxPerService)] {
		wanted := exposure.StandInFor(home, d.receiver, source.Source, podExposure)
		reachable = append(reachable, d.planStandIn(wanted, source.Source, func(behind *traffic.Source) {
			d.offerAddresses(behind, m, podExposure)
		})...)
	}
	offer := exposure.OfferOf(reachable).Narrow(m.ports)
	offer.Problem = exposure.Overflow(OwnSlices(m.Objects, m.service), len(exposures))
	return offer
}

// planStandIn adds a stand-in to the plan. If it exists already, offer says where it leads, and the result lists it.
func (d *decision) planStandIn(wanted *corev1.Service, source traffic.Source, offer func(behind *traffic.Source)) []exposure.StandIn {
	d.kept.Insert(wanted.Name)
	stored := d.to.Objects.Service(keyOf(wanted))
	if stored == nil || stored.DeletionTimestamp != nil || !MayUpdate(d.view.Policy.Installation, stored, wanted) {
		d.StandIns = append(d.StandIns, StandIn{Wanted: wanted})
		return nil
	}
	offer(&source)
	standIn := StandIn{Wanted: wanted, Stored: stored, Slices: d.slicesBehind(stored, source)}
	d.StandIns = append(d.StandIns, standIn)
	return []exposure.StandIn{{Service: stored, Slices: standIn.Slices}}
}

// slicesBehind plans a stand-in's own slices. They keep the source's port names and get none of the receiver's labels.
// They are ready even for a source that is in reserve, drained or lost, because the receiver's slices decide whether
// it is used.
func (d *decision) slicesBehind(standIn *corev1.Service, source traffic.Source) []endpoints.Slice {
	source.Labels, source.Reserve, source.Cut, source.Drain = nil, false, false, traffic.NotDrained
	if source.Contact == traffic.Lost {
		source.Contact = traffic.Silent
	}
	return d.choose(standIn, Share{policy: settings.Defaults().Policy}, []traffic.Source{source}).Slices
}

// standInsFrom returns, for reading only, the receiver's stored stand-ins for a source.
func (d *decision) standInsFrom(source traffic.Source) []*corev1.Service {
	if d.standIns == nil {
		d.standIns = new(traffic.BySource(d.to.Objects.Attached(keyOf(d.receiver), owner.StandIn)))
	}
	return d.standIns.From(source)
}

// spareStandIns keeps the existing stand-ins for a source that cannot be read. Behind a tunnel their slices are still
// planned, because those list our own gateway's pods, which come and go whatever the source does.
func (d *decision) spareStandIns(source Source) {
	for _, svc := range d.standInsFrom(source.Source) {
		d.kept.Insert(svc.Name)
		if source.Path == Tunnel && svc.DeletionTimestamp == nil && IsWriters(d.view.Policy.Installation, d.receiver, svc) {
			d.StandIns = append(d.StandIns, StandIn{Stored: svc, Slices: d.slicesBehind(svc, source.Source)})
		}
	}
}

// Keeps reports whether one of the receiver's stored stand-ins should still exist.
func (p Plan) Keeps(stored *corev1.Service) bool { return p.kept.Has(stored.Name) }
