package topology

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

const (
	// ClaimPatience is how long a peer has to claim a Service before that is reported, and its home steps in.
	ClaimPatience = 5 * time.Second
	// HandoverPatience is how long an installation waits for the other side of a handover: for its own links to the
	// clusters that the last writer served, or for the next writer to re-own what it made.
	HandoverPatience = time.Minute
)

// Action is what this installation does with the slices, stand-ins and exposures of one of a group's Services.
type Action int

const (
	// Remove deletes those that it made, and leaves any other installation's.
	Remove Action = iota
	// Write keeps them all, and re-owns those of an earlier writer in place.
	Write
	// Leave writes and deletes nothing, because another installation has them or is about to.
	Leave
)

// Duty says whether this installation writes a Service's endpoints. A Service has one writer: its own cluster's
// Pilotfish if that claims it, and otherwise the one with the lowest cluster ID among those that may write there.
type Duty struct {
	Action Action
	// Problem is why the Service's endpoints are not being written as its links intend.
	Problem problem.Problem
	// Unsure is true while a claim is expected at any moment. A condition written now might have to be taken back.
	Unsure bool
	// Aloof is true of a merged Service whose own Pilotfish writes it, and links every cluster that we do for its namespace. No
	// Service, slice or outage in another linked cluster can then change the duty.
	Aloof bool
	// Again is how long until the duty can change with no event, or zero.
	Again time.Duration

	// service is the UID that the rest is about. since is when the present wait began, and written is true once the
	// Service has had a writer.
	service types.UID
	since   time.Time
	written bool
}

// IsZero reports whether the next decision needs nothing from this one.
func (d Duty) IsZero() bool { return d.since.IsZero() && !d.written }

// Duty decides what to do for a party that has been read. last is the previous decision for the same cluster and
// name, or zero. Losing that in a restart only makes a wait longer.
func (g *Group) Duty(p Party, last Duty, now time.Time) Duty {
	if p.Kind == Outsider {
		return Duty{Action: Remove}
	}
	if last.service != p.Service.UID {
		last = Duty{}
	}
	w := wait{since: last.since, now: now}
	if w.since.IsZero() {
		w.since = now
	}
	var duty Duty
	switch {
	case p.ours && p.IsHome:
		return Duty{Action: Write}
	case p.ours && !p.IsHandedOver():
		duty = g.takeOverCopy(p, w)
	case p.IsHome:
		duty = g.dutyAtHome(p, w)
	case p.Kind == Merged || p.ours:
		duty = g.dutyThroughLink(p, w, last.written)
		duty.written = last.written || duty.Action == Write || p.Claim.Holder != ""
	}
	duty.service = p.Service.UID
	return duty
}

// DutyOfOnlooker is Duty for a caller that has no previous decision, such as the plugin. The controller gives a peer a
// few seconds to claim a Service. An onlooker cannot know when that wait began, so it takes the wait to be over unless
// the Service is newer than that.
func (g *Group) DutyOfOnlooker(p Party, now time.Time) Duty {
	began := now.Add(-ClaimPatience)
	if p.Service != nil && p.Service.CreationTimestamp.After(began) {
		began = p.Service.CreationTimestamp.Time
	}
	return g.Duty(p, g.Duty(p, Duty{}, began), now)
}

// HasOtherWriter reports whether a Service at home is in another installation's hands for now: a copy that we have
// not claimed, or a Service that another has.
func (p Party) HasOtherWriter() bool {
	if p.Kind == Copy {
		return !p.IsHandedOver() || !p.ClaimsItself()
	}
	if p.Kind != Merged || p.ClaimsItself() {
		return false
	}
	// A copy that has just become a merged Service has its home's exposures before it has that home's claim.
	isAnothers := func(svc *corev1.Service) bool { return svc.Labels[api.LabelOwnerClusterID] != p.ID }
	return p.Claim.Holder != "" || slices.ContainsFunc(ExposuresOf(p.Objects, p.Service), isAnothers)
}

// wait is a wait that has begun, or would begin now.
type wait struct{ since, now time.Time }

// left returns how much of a patience remains, or zero.
func (w wait) left(patience time.Duration) time.Duration {
	return max(0, w.since.Add(patience).Sub(w.now))
}

// dutyAtHome decides for a merged Service at home, or for another installation's copy there.
func (g *Group) dutyAtHome(p Party, w wait) Duty {
	switch {
	case p.Kind == Copy && !p.IsHandedOver():
		return g.standDown(p, w)
	case !slices.ContainsFunc(g.view.Links, g.Covers):
		return Duty{Action: Remove} // With no link we have nothing to give, so another installation may write.
	default:
		return g.takeOver(p, w, g.isAnothers)
	}
}

// dutyThroughLink decides for a merged Service in a linked cluster, or for a copy that we have handed over there.
// written says whether the Service has had a writer before.
func (g *Group) dutyThroughLink(p Party, w wait, written bool) Duty {
	home, claim := g.view.Policy.Installation, p.Claim
	switch {
	case !g.Covers(p.Cluster):
		return Duty{Action: Remove}
	case p.ClaimsItself():
		unlinked := g.unlinkedBy(p)
		return Duty{Action: Leave, Problem: g.missingLinks(p, unlinked), Aloof: p.Kind == Merged && len(unlinked) == 0}
	}

	var duty Duty
	switch outranks := claim.Holder != "" && claim.Holder < home.ID && !slices.Contains(home.Former, claim.Holder); {
	case !p.Follows() && p.Spec.Peer:
		duty = g.standDown(p, w)
	case !p.Follows():
		duty.Action = Remove
	case outranks && !p.ours:
		duty = Duty{Action: Leave, Problem: g.otherWriter(p)}
	case p.ours:
		duty = g.takeOverCopy(p, w)
	default:
		duty = g.takeOver(p, w, g.isAnothers)
	}
	if !p.Spec.Peer {
		return duty
	}
	duty.since, duty.Again = w.since, delay.Sooner(duty.Again, w.left(ClaimPatience))
	if duty.Unsure = w.left(ClaimPatience) > 0; !duty.Unsure {
		duty.Problem = problem.Join(notClaimed(p, duty.Action), duty.Problem)
	} else if duty.Action == Write && !written && len(p.helpers()) == 0 {
		duty.Action = Leave // The Service is new, and its own Pilotfish should be the first to write.
	}
	return duty
}

func notClaimed(p Party, action Action) problem.Problem {
	effect := "another cluster writes its endpoints, and they freeze if that one is lost"
	if action == Remove && p.Claim.Holder == "" {
		effect = "it gets no endpoints"
	}
	return problem.Newf(problem.NotClaimed,
		"the link has peer: true, but no Pilotfish there has claimed the Service, so %s; "+
			"check that Pilotfish runs there with a link that covers this namespace, or run kubectl pilotfish mesh", effect)
}

// otherWriter says what is wrong with leaving a Service to a third cluster's Pilotfish, if anything is.
func (g *Group) otherWriter(p Party) problem.Problem {
	isWriter := func(link *Cluster) bool { return link.ID == p.Claim.Holder }
	if p.Claim.Says().Name == g.view.Policy.Installation.Name && !slices.ContainsFunc(g.view.Links, isWriter) {
		return problem.Newf(problem.OtherWriter,
			"another cluster with this one's name writes the Service's endpoints; if this cluster was rebuilt, set --former-cluster-ids=%s "+
				"(chart value formerClusterIDs), and otherwise give the clusters different names", p.Claim.Holder)
	}
	return g.missingLinks(p, g.unlinkedBy(p))
}

// unlinkedBy returns home and those of our links for the namespace that the writer of a party's Service does not link.
// It leaves out a link that has never answered, which can have no Service to give.
func (g *Group) unlinkedBy(p Party) (unlinked []*Cluster) {
	if !p.Claim.links(g.Installation().ID) {
		unlinked = append(unlinked, g.view.Home())
	}
	linked := p.Claim.Says().linked
	for _, in := range g.view.Links {
		if in.ID != "" && !linked.Has(shortID(in.ID)) && in.ID != p.Claim.Holder && !in.is(p.Cluster) && g.Covers(in) {
			unlinked = append(unlinked, in)
		}
	}
	return unlinked
}

// missingLinks reports the clusters that should give a Service endpoints, and that its writer does not link.
func (g *Group) missingLinks(p Party, unlinked []*Cluster) problem.Problem {
	var missing []string
	for _, in := range unlinked {
		if from := g.PartyOf(in, in.service(g.Key)); from.Kind != Outsider && g.WhyApart(from, p) == "" {
			missing = append(missing, from.Name)
		}
	}
	if len(missing) == 0 {
		return problem.Problem{}
	}
	return problem.Newf(problem.MissingLink,
		"the Pilotfish in %q writes the Service's endpoints, and has no link to %s that covers this namespace; "+
			"link them, as kubectl pilotfish mesh does. If that Pilotfish is gone for good, delete its EndpointSlices with label %s=%s",
		p.Claim.Says().Name, problem.Abridge(missing, problem.MaxNamed), api.LabelRole, owner.Claim)
}
