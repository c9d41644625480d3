package topology

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// Share returns the sources of one of the group's Services. An Outsider has none.
func (g *Group) Share(to Party) Share {
	s := Share{policy: to.Settings.Policy, leftOut: map[string]string{}}
	if to.Kind == Outsider {
		return s
	}
	s.invalid, s.claim, s.everywhere = to.Invalid, g.claimFor(to), to.isAnnounced()
	s.members = make([]member, 0, len(g.view.Links))
	ports := portsOf(to.Service)
	for from := range g.others(to) {
		if m, whyNot := g.memberOf(from, to, ports); whyNot == "" {
			s.members = append(s.members, m)
		} else if !from.IsHome || g.view.Link(from.Name) == nil {
			s.leftOut[from.Name] = whyNot
		}
	}
	s.naming, s.weighting = g.namingOf(to), g.weightingOf(to)
	return s
}

// others returns every party but one.
func (g *Group) others(to Party) iter.Seq[Party] {
	return func(yield func(Party) bool) {
		if !to.IsHome && !yield(g.AtHome()) {
			return
		}
		for _, p := range g.Links() {
			if !p.is(to.Cluster) && !yield(p) {
				return
			}
		}
	}
}

// memberOf returns a cluster as a source for a receiver, or why it is none. ports is the receiver's filter.
func (g *Group) memberOf(from, to Party, ports portFilter) (m member, whyNot string) {
	m = member{Cluster: from.Cluster, service: from.Service, exposable: from.exposable()}
	switch {
	case to.ours && g.Active() && from.Kind != Merged && !from.IsHome && (g.Wants(from.Cluster) || g.Spares(from.Cluster)):
		// A cluster that should have a copy is a source even while it has none, or cannot be read.
		if !from.ours {
			m.service = nil
		}
		m.exposable, m.reserve = to.exposable(), g.Spares(from.Cluster)
		return m, ""
	case to.ours && from.ours && from.IsHome:
		return m, ""
	case !from.IsHome && !from.Sees(g.Key.Namespace):
		// It may have a Service that consents, so it stays a source if it was one.
		m.byConsent, m.doubtful = true, true
		return m, cmp.Or(g.whyUncovered(from.Cluster), to.whyExcludes(from.Cluster))
	}
	mistyped := g.mayBeMistyped(from)
	if mistyped {
		from.Kind = Merged
		from.Settings, from.Invalid = settings.For(from.Service, from.Namespace)
		m.exposable = from.exposable()
	}
	// A list with an unknown name may have been meant to name this cluster, so it stays as a last resort if it was a source.
	if to.Kind == Merged && !to.Settings.Includes(from.Name) && g.view.hasUnknown(to.Settings.Clusters) {
		m.reserve, to.Settings.Clusters = true, append(slices.Clone(to.Settings.Clusters), from.Name)
	}
	if whyNot = g.WhyApart(from, to); whyNot != "" {
		return m, whyNot
	}
	m.byConsent, m.onlyForItsHome = true, from.lacksTerms() && from.origin.ID != to.ID
	m.doubtful = mistyped || m.reserve || settings.IsInvalid(from.Invalid, api.AnnotationClusters, api.AnnotationClusterSelector)
	if !from.isKin(to) {
		m.ports, m.problem = ports, portMismatch(from, to)
	} else if from.origin.ID != to.origin.ID {
		m.doubtful = true // Two homes can have one name, so that alone starts no exchange.
	}
	return m, ""
}

// mayBeMistyped reports whether a linked cluster's Service would be merged but for a mistyped mode. Behind a read-only
// link it has no claim to show that it was, so only the receiver's slices can.
func (g *Group) mayBeMistyped(p Party) bool {
	return p.Kind == Outsider && !p.IsHome && p.Service != nil && !g.UnknownMode(p).None() &&
		kindOf(p.Service, g.modeAfter(settings.Merge, p)) == Merged
}

// WhyApart says why one Service gives no endpoints to another, or returns "" if it does. Both must have been read.
func (g *Group) WhyApart(from, to Party) string {
	if why := cmp.Or(g.whyUncovered(from.Cluster), g.whyUncovered(to.Cluster)); why != "" {
		return why
	}
	switch {
	case from.Kind == Outsider && to.ours && !from.IsHome && g.WhyNot(from.Cluster) != "":
		return g.WhyNot(from.Cluster)
	case from.Kind == Outsider:
		return from.whyOutside()
	case to.Kind == Outsider:
		return to.whyOutside()
	case from.isKin(to):
		return to.whyExcludes(from.Cluster) // The Original has consented by being copied.
	case from.Kind != Merged && to.Kind != Merged:
		return "neither the Service in " + from.Name + " nor that in " + to.Name + " is merged"
	case g.keepsToKin(from) || g.keepsToKin(to):
		return "a copy does not merge in a namespace whose mode is " + string(settings.Off) + ", or without a selector"
	default:
		return cmp.Or(to.whyExcludes(from.Cluster), from.whyExcludes(to.Cluster))
	}
}

func (g *Group) whyUncovered(c *Cluster) string {
	switch {
	case c.IsHome || g.Covers(c):
		return ""
	case !c.InEffect():
		return "the link is being deleted, or was refused"
	default:
		return "the link does not cover this namespace"
	}
}

func (p Party) whyOutside() string {
	switch {
	case p.Service == nil:
		return p.Name + " has no Service of this name"
	case p.Service.DeletionTimestamp != nil:
		return "the Service in " + p.Name + " is being deleted"
	case settings.WhyExcluded(p.Service) != "":
		return "the Service in " + p.Name + " is not merged, because " + settings.WhyExcluded(p.Service)
	default:
		return fmt.Sprintf("the Service in %s is not merged; that needs label %s=%s on it or its namespace, and no %s on the namespace",
			p.Name, api.LabelMode, settings.Merge, settings.Off)
	}
}

// isSetMember reports whether a receiver is the Service of one member of a ServiceSet.
func (g *Group) isSetMember(to Party) bool {
	// A copy has none of its source's Pilotfish labels unless it was handed over.
	return metav1.HasLabel(to.Service.ObjectMeta, api.LabelMember) || to.ours && metav1.HasLabel(g.Service.ObjectMeta, api.LabelMember)
}

// namingOf returns how a receiver keeps its pods' names unique.
func (g *Group) namingOf(to Party) traffic.Naming {
	naming := traffic.Naming{
		Unique: true, Qualified: to.Settings.Hostnames == settings.Qualified, Holders: to.Claim.Says().Holders, Retention: g.view.PodRetention,
		Member: g.isSetMember(to),
	}
	if settings.IsInvalid(to.Invalid, api.AnnotationHostnames) { // A typing mistake must not take names away.
		naming.Qualified = len(WritersSlices(g.view.Policy.Installation, to.Objects, to.Service, owner.Alias)) > 0
	}
	return naming
}
