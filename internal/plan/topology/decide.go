package topology

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// Plan is what a receiving Service should have.
type Plan struct {
	Sources []Source
	// Slices are the imported slices that it should have.
	Slices []endpoints.Slice
	// Aliases are the slices that give its pods their qualified names, and Claim the one that holds its claim, if any.
	Aliases, Claim []endpoints.Slice
	// StandIns are the helper Services that its paths need.
	StandIns []StandIn
	// Weighing is zero if the Service has no weights.
	Weighing Weighing
	// Problems explain the endpoints that are withheld, and Notes what the settings leave out.
	Problems []problem.Problem
	Notes    []string
	// Unsure is true while the first answer from a cluster or from DNS is awaited. A condition written now might
	// have to be reverted a moment later.
	Unsure bool
	// Again is how long until the plan can change with no event, or zero.
	Again time.Duration
	// Memory must be passed to the next Decide for the same Service.
	Memory Memory

	// kept names the stand-ins that are wanted, and those that stay because their source cluster cannot be read.
	kept sets.Set[string]
	// leftOut maps a cluster's name to the reason why it is not among the Sources.
	leftOut map[string]string
}

// Source is a cluster that has endpoints for the receiver, or may have.
type Source struct {
	traffic.Source
	Path Path
	// Via is the Service that clients connect to on an Exposed path, or nil.
	Via *corev1.Service
	// DrainedBy names the field or annotation that drains the source, if one is known to.
	DrainedBy string
	// Unused says why the settings leave the source out, or is empty if they do not.
	Unused string

	// barred is true if there is no path because one end is behind a tunnel, and the other is not home.
	byConsent, barred bool
}

// decision holds the inputs and the growing Plan during one call of Decide.
type decision struct {
	Plan
	Share
	view     View
	to       *Cluster
	receiver *corev1.Service
	last     Memory
	now      time.Time
	// stored are the receiver's imported slices. imported indexes them, from when importedFrom is first called.
	stored   []*discoveryv1.EndpointSlice
	imported *traffic.Imports[*discoveryv1.EndpointSlice]
	// standIns are its stored stand-ins, from when standInsFrom is first called.
	standIns *traffic.Imports[*corev1.Service]
	// forGateway is the result of gatewayDials.
	forGateway bool
}

// Decide plans the imported endpoints that receiver, a Service in cluster to, gets from a share. The caller must
// have checked that to.Sees the Service's namespace. last is the Memory of its previous plan, or zero.
func Decide(view View, share Share, to *Cluster, receiver *corev1.Service, last Memory, now time.Time) Plan {
	return newDecision(view, share, to, receiver, last, now).decide()
}

func newDecision(view View, share Share, to *Cluster, receiver *corev1.Service, last Memory, now time.Time) *decision {
	d := &decision{Share: share, view: view, to: to, receiver: receiver, last: last, now: now}
	d.kept = sets.New[string]()
	d.stored = WritersSlices(view.Policy.Installation, to.Objects, receiver, owner.Imported)
	d.forGateway = d.gatewayDials()
	return d
}

func (d *decision) decide() Plan {
	offers := make([]traffic.Source, 0, len(d.members))
	d.Sources = slices.Grow(d.Sources, len(d.members))
	for _, m := range d.members {
		if m.doubtful && !d.wasSource(m) {
			d.Unsure = d.Unsure || m.Pending
			continue
		}
		source := d.sourceOf(m)
		d.Sources = append(d.Sources, source)
		if source.Path != NoPath {
			offers = append(offers, source.Source)
		}
	}
	chosen := d.choose(d.receiver, d.Share, offers)
	d.Slices, d.Aliases = chosen.Slices, chosen.Aliases
	d.claim.Holders = chosen.Holders
	d.Claim = d.claim.slicesFor(d.receiver)
	d.Plan.leftOut = d.Share.leftOut
	d.Memory.surplus = chosen.Surplus
	d.explain(chosen)
	d.weigh()
	d.remember()
	return d.Plan
}

// choose has package traffic plan the slices of the receiver, or of one of its stand-ins.
func (d *decision) choose(svc *corev1.Service, share Share, offers []traffic.Source) traffic.Plan {
	own := OwnSlices(d.to.Objects, svc)
	if d.forGateway {
		own = without(own, traffic.IsProxy) // The gateway dials no proxy pod, so the delegates must be listed under their own cluster.
	}
	chosen := traffic.Decide(traffic.Receiver{
		Cluster: d.to.Name, ClusterID: d.to.ID, Service: svc, Own: own, Imported: d.importedBy(svc),
		Policy: share.policy, Naming: share.naming, Frozen: share.invalid != nil, Surplus: d.last.surplus, Now: d.now,
		SelfImported: d.to.IsHome && d.everywhere,
	}, offers)
	d.Problems = append(d.Problems, chosen.Problems...)
	d.Again = delay.Sooner(d.Again, chosen.Again)
	return chosen
}

// importedBy returns, for reading only, the imported slices of the receiver or of one of its stand-ins.
func (d *decision) importedBy(svc *corev1.Service) []*discoveryv1.EndpointSlice {
	if svc == d.receiver {
		return d.stored
	}
	return WritersSlices(d.view.Policy.Installation, d.to.Objects, svc, owner.Imported)
}

// importedFrom returns the receiver's stored slices from one source.
func (d *decision) importedFrom(source traffic.Source) []*discoveryv1.EndpointSlice {
	if d.imported == nil {
		d.imported = new(traffic.BySource(d.stored))
	}
	return d.imported.From(source)
}

func (d *decision) wakeAt(moment time.Time) {
	d.Again = delay.Sooner(d.Again, max(moment.Sub(d.now), time.Millisecond))
}

// explain records why sources are left out, in each source's Unused and in the plan's Notes.
func (d *decision) explain(chosen traffic.Plan) {
	var unreached []string
	inReserve, drained, unused := sets.New(chosen.InReserve...), sets.New(chosen.Drained...), sets.New(chosen.Unused...)
	for i := range d.Sources {
		switch source := &d.Sources[i]; {
		case source.barred:
			source.Unused = "a Tunnel link's traffic is never sent in plain text"
		case source.Path == NoPath:
			source.Unused = "network None carries no endpoints; set the link's network to Flat or Exposed"
			unreached = append(unreached, source.Name)
		case inReserve.Has(source.Name):
			source.Unused = "annotation " + api.AnnotationClusters + " does not name it, so it is only the last resort"
		case drained.Has(source.Name) && !source.Self:
			source.Unused = "it is drained"
			if source.DrainedBy != "" {
				source.Unused += " by " + source.DrainedBy
			}
		case source.Self || !unused.Has(source.Name):
		case d.invalid != nil:
			source.Unused = "no cluster is added while the settings are not valid"
		case d.policy.Traffic == settings.Failover:
			source.Unused = "Failover has enough ready endpoints without them"
		default:
			source.Unused = "traffic is Local"
		}
	}
	if len(unreached) > 0 {
		d.Notes = append(d.Notes, "no endpoints are exchanged with "+problem.Abridge(unreached, problem.MaxNamed)+", because a link has network: None")
	}
	if len(chosen.Unused) > 0 && d.invalid != nil {
		d.Notes = append(d.Notes, "those of "+problem.Abridge(chosen.Unused, problem.MaxNamed)+" are not added while the settings are not valid")
	} else if len(chosen.Unused) > 0 {
		d.Notes = append(d.Notes, string(d.policy.Traffic)+" leaves out those of "+problem.Abridge(chosen.Unused, problem.MaxNamed))
	}
	if len(chosen.Drained) > 0 {
		d.Notes = append(d.Notes, "those of "+problem.Abridge(chosen.Drained, problem.MaxNamed)+" are drained")
	}
	if len(chosen.LastResort) > 0 {
		d.Notes = append(d.Notes, "those of "+problem.Abridge(chosen.LastResort, problem.MaxNamed)+" are drained, but in use because no others are ready")
	}
	if len(chosen.InReserve) > 0 {
		d.Notes = append(d.Notes, "annotation "+api.AnnotationClusters+" leaves out those of "+problem.Abridge(chosen.InReserve, problem.MaxNamed))
	}
}

// SourceOf returns the source of an imported slice or a stand-in with these labels, or nil if its cluster is no
// longer a source.
func (p Plan) SourceOf(labels map[string]string) *Source {
	if i := slices.IndexFunc(p.Sources, func(source Source) bool { return source.Gave(labels) }); i >= 0 {
		return &p.Sources[i]
	}
	return nil
}

// Hosts reports whether a source is in the cluster. A link may have the same name as home, so the ID counts too where it
// is known.
func (c *Cluster) Hosts(source Source) bool {
	return source.Name == c.Name && (c.ID == "" || source.ID == c.ID)
}

// SourceIn returns the source that is in a cluster, or nil.
func (p Plan) SourceIn(c *Cluster) *Source {
	if i := slices.IndexFunc(p.Sources, c.Hosts); i >= 0 {
		return &p.Sources[i]
	}
	return nil
}

// Why says, for the log, why an imported slice is changed or removed.
func (p Plan) Why(slice *discoveryv1.EndpointSlice) string {
	source := p.SourceOf(slice.Labels)
	switch {
	case source == nil:
		name := slice.Labels[api.LabelSourceCluster]
		reason := fmt.Sprintf("%.63s no longer gives this Service endpoints", name)
		if cause := p.leftOut[name]; cause != "" {
			reason += ": " + cause
		}
		return reason
	case source.Unused != "":
		return "the endpoints of " + source.Name + " are left out: " + source.Unused
	}
	if i := slices.IndexFunc(p.Problems, func(found problem.Problem) bool { return found.IsIn(source.Name) }); i >= 0 {
		return p.Problems[i].Message
	}
	return "these are the endpoints that " + source.Name + " now has"
}
