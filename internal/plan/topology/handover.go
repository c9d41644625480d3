package topology

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// takeOver returns the duty of an installation that should be a Service's writer. isEarlier picks out the objects of
// an earlier writer. If replacing those would cut a cluster off, as while links are being made one by one, it first
// waits for the links that it lacks.
func (g *Group) takeOver(p Party, w wait, isEarlier func(metav1.Object) bool) Duty {
	if p.Claim.Holder == g.Installation().ID {
		return Duty{Action: Write}
	}
	loss := g.lossOfTakeover(p, w, isEarlier)
	if loss == "" {
		return Duty{Action: Write}
	}
	duty := Duty{Action: Leave, Again: w.left(HandoverPatience), since: w.since}
	switch {
	case duty.Again == 0:
		duty.Action = Write
	case w.left(ClaimPatience) > 0:
		duty.Unsure, duty.Again = true, w.left(ClaimPatience)
	default:
		duty.Problem = problem.Newf(problem.MissingLink,
			"the Service's last writer %s; make that link within a minute, after which this Pilotfish takes over without it", loss)
	}
	return duty
}

// takeOverCopy is takeOver for one of our copies. A peer stops writing a copy as soon as it is taken back, so only a
// former home's work is worth a wait.
func (g *Group) takeOverCopy(p Party, w wait) Duty {
	if home := g.Installation(); len(home.Former) > 0 {
		return g.takeOver(p, w, home.Inherits)
	}
	return Duty{Action: Write}
}

// lossOfTakeover says what an earlier writer provides that we have no link for, or returns "".
func (g *Group) lossOfTakeover(p Party, w wait, isEarlier func(metav1.Object) bool) string {
	home := g.Installation()
	reached := sets.New(home.ID).Insert(home.Former...)
	for _, link := range g.view.Links {
		if g.Covers(link) {
			reached.Insert(link.ID)
		}
	}
	var unlinked []string
	for _, slice := range WritersSlices(home, p.Objects, p.Service, owner.Imported) {
		if isEarlier(slice) && !owner.IsStray(slice) && !reached.Has(slice.Labels[api.LabelSourceClusterID]) {
			unlinked = append(unlinked, slice.Labels[api.LabelSourceCluster])
		}
	}
	if slices.Sort(unlinked); len(unlinked) > 0 {
		return "gave it the endpoints of " + problem.Shorten(strings.Join(slices.Compact(unlinked), ", "), 500) +
			", to which this Pilotfish has no working link"
	}
	isEarlierExposure := func(svc *corev1.Service) bool { return isEarlier(svc) }
	if p.MayBeExposed() && slices.ContainsFunc(ExposuresOf(p.Objects, p.Service), isEarlierExposure) {
		if _, needed := g.Exposures(p, w.now); !needed {
			return "exposed it for an Exposed link that this Pilotfish does not have"
		}
	}
	return ""
}

func (g *Group) isAnothers(object metav1.Object) bool {
	maker, made := owner.MakerOf(object)
	return made && maker.ID != g.Installation().ID
}

// standDown returns the duty of an installation that may have been a Service's writer, and expects another to
// follow it. It leaves what it made for that one to re-own, and removes it only if none comes.
func (g *Group) standDown(p Party, w wait) Duty {
	helpers := p.helpers()
	if !slices.ContainsFunc(helpers, g.Installation().Made) {
		return Duty{Action: Remove}
	}
	if left := w.left(HandoverPatience); left > 0 {
		return Duty{Action: Leave, Again: left, since: w.since}
	}
	// A new writer cannot re-own the stand-ins of a cluster that is out of contact, and yet still uses them. They
	// must not hold up the deletion of a link, though.
	isDeleting := func(link *Cluster) bool { return link.Deleting }
	if slices.ContainsFunc(helpers, g.isAnothers) && !slices.ContainsFunc(g.view.Links, isDeleting) {
		return Duty{Action: Leave, since: w.since}
	}
	return Duty{Action: Remove, since: w.since}
}

// helpers returns the slices, stand-ins and exposures that any installation may have made for a party's Service.
func (p Party) helpers() (all []metav1.Object) {
	for _, slice := range p.Objects.SlicesOf(keyOf(p.Service)) {
		if slices.Contains(owner.ExchangeRoles(), owner.RoleOf(slice)) {
			all = append(all, slice)
		}
	}
	for _, role := range []owner.Role{owner.StandIn, owner.Exposure} {
		for _, svc := range p.Objects.Attached(keyOf(p.Service), role) {
			all = append(all, svc)
		}
	}
	return all
}
