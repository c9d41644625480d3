package topology

import (
	"maps"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// Weighing is what a receiver's weights come to.
type Weighing struct {
	// Weights are those that apply, or nil if none do. They have only the names of known clusters.
	Weights settings.Weights
	// Shares has an entry for each cluster that has backends or a weight, sorted by name.
	Shares []ClusterShare
	// Problem is why the weights are not in effect as asked. Pending is true if it is only a step that should be over in
	// a moment, and is not yet worth reporting.
	Problem problem.Problem
	Pending bool
	// InEffect is true if every connection goes to the gateway, and every ready replica has these weights.
	InEffect bool
	// Unknown is true while the gateway's state is not known. All that weights have changed then stays as it is.
	Unknown bool
	// Request is what the Service asks of the gateway, or nil.
	Request *tunnel.Request

	// carriage is zero unless the Service should list the gateway.
	carriage carriage
}

// InEffectMessage returns how the message of a true Weighted condition begins.
func InEffectMessage(weights settings.Weights) string {
	return "weights " + weights.String() + " are in effect"
}

// Conditions returns the Weighted condition, if there is one to write. drop is true if the Service should have none.
func (w Weighing) Conditions() (set []metav1.Condition, drop bool) {
	switch {
	case w.Unknown || w.Pending:
		return nil, false
	case w.Weights == nil && w.Problem.None():
		return nil, true
	}
	parts := []string{InEffectMessage(w.Weights)}
	anyGiven := slices.ContainsFunc(w.Shares, func(share ClusterShare) bool { return share.Given > 0 })
	if !anyGiven {
		parts = append(parts, "no cluster has a ready endpoint")
	}
	for _, share := range w.Shares {
		if share.Passed != "" && anyGiven {
			parts = append(parts, share.Cluster+" passes its share on, because "+share.Passed)
		}
	}
	return []metav1.Condition{w.Problem.Condition(api.ConditionWeighted, problem.Weighted, strings.Join(parts, "; "))}, false
}

// weighting is the part of a Share that says what its receiver asks for.
type weighting struct {
	weights settings.Weights
	// known are the weights without the names that are no cluster's. It is nil if they cannot be used.
	known settings.Weights
	// invalid is set if the weights cannot be read, or the traffic setting that may rule them out.
	invalid error
	// conflict says why the Service cannot have weights.
	conflict string
	isCopy   bool
}

func (g *Group) weightingOf(to Party) weighting {
	w := weighting{weights: to.Settings.Weights, isCopy: to.Kind == Copy}
	if settings.IsInvalid(to.Invalid, api.AnnotationWeights) || w.weights != nil && settings.IsInvalid(to.Invalid, api.AnnotationTraffic) {
		w.invalid = to.Invalid
	}
	if !w.isSet() {
		return w
	}
	judged := to.Service
	if to.ours {
		judged = g.Service
	}
	if w.conflict = settings.WhyUnweighable(judged, to.Settings.Policy.Traffic); w.conflict != "" && w.isCopy {
		return weighting{} // The source reports it.
	}
	if w.invalid == nil {
		w.known = g.view.knownWeights(w.weights)
	}
	return w
}

// knownWeights returns the weights of the known clusters, or nil if any other name has a share. A share that was left
// out would go to the others, and so a typing mistake could move all the traffic.
func (v View) knownWeights(weights settings.Weights) settings.Weights {
	known := make(settings.Weights, len(weights))
	for name, weight := range weights {
		if v.Knows(name) {
			known[name] = weight
		} else if weight > 0 {
			return nil
		}
	}
	return known
}

func (w weighting) isSet() bool { return w.weights != nil || w.invalid != nil }

// mayDivert reports whether the receiver's connections are to go through home's gateway, as far as the receiver shows.
func (d *decision) mayDivert() bool {
	w, gateway := d.weighting, d.view.Gateway
	return w.isSet() && w.conflict == "" && d.to.IsHome && !w.isCopy && (gateway == nil || gateway.Problem != tunnel.Disabled)
}

// gatewayDials reports whether the receiver's imported endpoints are for home's gateway to dial.
func (d *decision) gatewayDials() bool {
	switch {
	case !d.mayDivert():
		return false
	case d.view.Gateway == nil:
		return CompanionOf(d.to.Objects, d.receiver) != nil
	default:
		return d.whyUnweighable() == "" && d.usableWeights() != nil
	}
}

// weigh applies the receiver's weights to the slices that are planned for it.
func (d *decision) weigh() {
	if !d.weighting.isSet() {
		return
	}
	if d.mayDivert() && d.view.Gateway == nil {
		const gatewayKnown = 250 * time.Millisecond // The tunnel controller's first pass does not yet know whom to tell.
		d.Weighing.Unknown, d.Unsure = true, true
		d.hold(d.wasHeld)
		d.wakeAt(d.now.Add(gatewayKnown))
		return
	}
	if conflict := d.whyUnweighable(); conflict != "" {
		d.reportWeights(problem.Newf(problem.WeightsUnsupported, "its weights change nothing, because %s, or set annotation %s to %s on the Service",
			conflict, api.AnnotationWeights, settings.NoWeights))
		return
	}

	d.reportMistakes()
	weights := d.usableWeights()
	if weights == nil {
		if d.hasOthers(d.wasHeld) {
			d.hold(d.wasHeld)
		}
		return
	}
	d.Weighing.Weights = weights
	legs := d.divert(weights)
	if d.Weighing.carriage.listed {
		d.hold(func(Source) bool { return true })
	} else if isZero := func(source Source) bool { return weights[source.Name] == 0 }; d.hasOthers(isZero) {
		d.hold(isZero)
	}
	d.Weighing.Shares = d.shares(legs)
}

func (d *decision) whyUnweighable() string {
	if !d.mayDivert() {
		return d.weighting.conflict
	}
	if family := d.view.Gateway.LackedFamily(d.receiver.Spec.IPFamilies); family != "" {
		return "the gateway's pods have no " + string(family) + " address; give the Service only the IP families that they have"
	}
	unreached := len(d.members) == 0 || slices.ContainsFunc(d.members, func(m member) bool { return pathBetween(d.to, m.Cluster, d.receiver) == NoPath })
	if unreached && d.crossesByOtherMeans() {
		return "Admiralty's proxy pods or Cilium take its requests to other clusters, and the gateway goes only where a link's network does; " +
			"share it through links that all have the network Flat, Exposed or Tunnel"
	}
	return ""
}

// crossesByOtherMeans reports whether the receiver may reach other clusters' pods without any slice of ours.
func (d *decision) crossesByOtherMeans() bool {
	hasProxy := func(slice *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, traffic.IsProxy)
	}
	return admiralty.IsCiliumGlobal(d.receiver.Annotations) || slices.ContainsFunc(OwnSlices(d.to.Objects, d.receiver), hasProxy)
}

// reportWeights records a fault in the weights. One of a Service in a linked cluster is shown at home, so it says where.
func (d *decision) reportWeights(fault problem.Problem) {
	if !d.to.IsHome {
		fault = fault.In(d.to.Name)
	}
	if !fault.None() {
		d.Weighing.Problem = problem.Join(d.Weighing.Problem, fault)
		d.Problems = append(d.Problems, fault)
	}
}

// usableWeights returns the weights that apply. If those that are asked for cannot be used, they are the ones that the
// gateway has, or nil.
func (d *decision) usableWeights() settings.Weights {
	if d.weighting.known != nil {
		return d.weighting.known
	}
	if d.mayDivert() {
		if stored := d.view.Gateway.Split(d.receiver.UID); stored != nil {
			return stored.Weights
		}
	}
	return nil
}

// reportMistakes reports weights that cannot be read, and the names in them that are no cluster's.
func (d *decision) reportMistakes() {
	if d.weighting.invalid != nil { // The Service's other conditions have this fault already.
		d.Weighing.Problem = problem.Newf(problem.InvalidSettings, "%v. The weights stay as they were until then", d.weighting.invalid)
		return
	}
	var unknown []problem.Problem
	for _, name := range slices.Sorted(maps.Keys(d.weighting.weights)) {
		if d.view.Knows(name) || d.weighting.isCopy && !d.to.IsHome { // The source reports those of a copy that we write.
			continue
		}
		mistake := unknownCluster(name, api.AnnotationWeights)
		mistake.Message += ", apart from " + d.view.Policy.Installation.Name + ", which is this cluster's"
		if d.weighting.weights[name] > 0 {
			mistake.Message += ". The weights stay as they were until then"
		}
		unknown = append(unknown, mistake)
	}
	d.reportWeights(problem.Summary(unknown))
}

// hold takes the endpoints of some sources out of use.
func (d *decision) hold(held func(Source) bool) {
	clusters := sets.New[string]()
	for _, source := range d.Sources {
		if held(source) {
			clusters.Insert(source.Name)
		}
	}
	for i, slice := range d.Slices {
		if clusters.Has(slice.Labels[api.LabelSourceCluster]) {
			d.Slices[i] = traffic.Hold(slice)
		}
	}
}

func (d *decision) wasHeld(source Source) bool {
	return slices.ContainsFunc(d.importedFrom(source.Source), traffic.IsHeld)
}

// hasOthers reports whether the receiver has a healthy endpoint without those of some sources.
func (d *decision) hasOthers(leftOut func(Source) bool) bool {
	if endpoints.Count(OwnSlices(d.to.Objects, d.receiver), endpoints.IsHealthy) > 0 {
		return true
	}
	others := traffic.NewGivers()
	for _, source := range d.Sources {
		if !leftOut(source) {
			others.Add(source.Source)
		}
	}
	return slices.ContainsFunc(d.Slices, func(slice endpoints.Slice) bool {
		return others.Gave(slice.Labels) && slices.ContainsFunc(slice.Endpoints, endpoints.IsHealthy)
	})
}
