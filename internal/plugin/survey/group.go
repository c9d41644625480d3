package survey

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/follow"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// traceGroup fills in the kind and the parts of a Service that is, or could be, shared under its own name.
func (s *Survey) traceGroup(t *Trace) {
	linked := make([]Part, 0, len(s.Links))
	for _, link := range s.Links {
		linked = append(linked, t.partIn(link))
	}
	has := func(standing Standing) bool {
		return slices.ContainsFunc(linked, func(p Part) bool { return p.Standing == standing })
	}
	here := &t.Parts[0]
	switch party := here.Party; {
	case t.Mode.Follows():
		t.Kind = Followed
	case party.IsHandedOver():
		t.Kind = PeerCopy
	case party.Kind == topology.Merged:
		t.Kind = Merged
	case t.Kind == Local && t.DefaultsHidden && party.Claim.Holder != "":
		t.Kind = Merged // A tenant cannot read the namespace's label, but the claim shows what it is.
	case party.Kind == topology.Copy:
		if !has(Member) {
			return
		}
	case has(Member), has(Inherited):
		t.Kind = Merged
		if !has(Member) {
			t.Kind = Awaited
		}
		*here = Part{Cluster: s.Home, Standing: LeftOut, Note: t.group.WhyApart(party, party), Party: party}
	default:
		return
	}
	t.Parts = append(t.Parts, linked...)
	if here := t.Parts[0]; here.Standing == Here {
		t.Settings, t.Invalid = here.Party.Settings, here.Party.Invalid
	}
}

// partIn returns a linked cluster's part, by comparing what it has with what the planner wants there.
func (t *Trace) partIn(link *Cluster) Part {
	g := t.group
	var svc *corev1.Service
	if link.Contents != nil {
		svc = link.Service(t.Key)
	}
	party, standing := g.PartyOf(&link.Cluster, svc), g.StandingOf(&link.Cluster, svc)
	part := Part{Cluster: link, Party: party}
	isOurs := standing == follow.Ours || standing == follow.Claimed
	switch {
	case party.Kind == topology.Merged && g.Covers(&link.Cluster):
		part.Standing = Member
	case standing == follow.Inherited:
		part.Standing, part.Service = Inherited, svc
		part.Problem = problem.Newf(problem.AwaitingSource,
			"no Service here wants the copy, so its endpoints are frozen; create the Service, or delete the copy")
		return part
	case isOurs && (g.Maintains(&link.Cluster) || g.Deleting()):
		part.Standing = Copy
	case g.Mode.Follows():
		return t.withoutCopy(part, standing)
	case link.Contents == nil && g.Covers(&link.Cluster):
		return unread(link)
	case party.Kind == topology.Outsider || !g.Covers(&link.Cluster):
		part.Standing, part.Note = LeftOut, g.WhyApart(party, party)
		return part
	case party.Kind == topology.Copy:
		part.Standing = Copy
	default:
		part.Standing = Source
	}
	part.Service, part.Duty = svc, g.DutyOfOnlooker(party, t.now)
	part.Problem = problem.Summary(append(t.faultsOf(party), part.Duty.Problem))
	return part
}

// withoutCopy completes the part of a linked cluster that has no copy of a followed Service.
func (t *Trace) withoutCopy(part Part, standing follow.Standing) Part {
	g, link := t.group, part.Cluster
	switch {
	case !g.Wants(&link.Cluster):
		part.Standing, part.Note = LeftOut, g.WhyNot(&link.Cluster)
		return part
	case link.Contents == nil:
		return unread(link)
	case standing == follow.Foreign:
		part.Problem = follow.Conflict(g.Installation(), part.Party.Service, g.Service)
	case !link.namespacesHidden:
		part.Problem = follow.CheckNamespace(t.Key.Namespace, link.Namespace(t.Key.Namespace), link.Spec.CreateNamespaces)
	}
	part.Standing = Missing
	part.Problem = cmp.Or(part.Problem, problem.Newf(NotWritten,
		"the copy has not been made; if this lasts, see the conditions, and run kubectl pilotfish check"))
	return part
}

// faultsOf returns what is wrong with a Service in a linked cluster. If the Pilotfish there has claimed it, the names
// in its settings are those of that one's links, so only its conditions can tell.
func (t *Trace) faultsOf(party topology.Party) (faults []problem.Problem) {
	if party.Kind == topology.Merged && !party.ClaimsItself() {
		return t.group.Mistakes(party)
	}
	for _, name := range []string{api.ConditionMerged, api.ConditionEndpointsSynced} {
		if found := problem.Reported(party.Service.Status.Conditions, name); party.ClaimsItself() && !found.None() {
			faults = append(faults, problem.Newf(problem.PeerNotSynced, "its Pilotfish reports %.63s: %.500s", found.Reason, found.Message))
		}
	}
	return faults
}

// WhyApart says why one part gives another no endpoints. It returns "" if it does, or if that is not known.
func (t Trace) WhyApart(from, to Part) string {
	if !t.IsShared() || from.Party.Service == nil || to.Party.Service == nil {
		return ""
	}
	return t.group.WhyApart(from.Party, to.Party)
}

// WantedCopy returns the copy that the controller should have written for a part. It is nil if none is being kept
// up to date there.
func (t Trace) WantedCopy(part Part) *corev1.Service {
	if part.Standing != Copy || !t.group.Active() || t.group.Invalid != nil {
		return nil
	}
	return t.group.CopyFor(&part.Cluster.Cluster)
}

// Keeps reports whether a part's copy would be released, and not deleted, once it is no longer wanted.
func (t Trace) Keeps(part Part) bool { return t.group.Keeps(&part.Cluster.Cluster, part.Service) }

// FormerID returns the former ID of home that a part's Service bears, or "".
func (t Trace) FormerID(part Part) string {
	if home := t.view.Policy.Installation; part.Service != nil && home.Inherits(part.Service) {
		return home.As(part.Service).ID
	}
	return ""
}

// WriterOf names the cluster whose Pilotfish writes the endpoints of a part's Service, or returns "" if none is known to.
func (t Trace) WriterOf(part Part) string {
	party := part.Party
	switch {
	case party.Claim.Holder != "":
		return cmp.Or(party.Claim.Says().Name, party.Claim.Holder)
	case part.Duty.Action == topology.Write:
		return t.Parts[0].Cluster.Name
	case party.Kind == topology.Copy && !party.IsHandedOver() && part.Standing != Inherited:
		maker, _ := owner.MakerOf(party.Service)
		return maker.Name
	case party.Kind == topology.Original:
		return part.Cluster.Name
	default:
		return ""
	}
}
