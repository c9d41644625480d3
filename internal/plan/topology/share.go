package topology

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/mcs"
	"pilotfish.dev/pilotfish/internal/plan/mirror"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// Share is a Service's sources, and the policy for choosing among them. A Group, a mirror and an import each
// build one, and the rest of Decide is the same for all three.
type Share struct {
	members []member
	policy  settings.Policy
	// invalid is the error from parsing the policy. While it is set, the sources in use are kept and none is added.
	invalid error
	// naming, claim and weighting are set only for a Service that is shared under its own name.
	naming    traffic.Naming
	claim     Statement
	weighting weighting
	// everywhere is true if each cluster may import the Service from all the others.
	everywhere bool
	// leftOut maps a cluster's name to the reason why it is not a member.
	leftOut map[string]string
}

// member is a source cluster in a share.
type member struct {
	*Cluster
	// service is the Service whose endpoints the cluster gives. It is nil if there is none, or the cluster cannot
	// be read.
	service *corev1.Service
	// needs names the optional watches that must be current for this member; see StaleSince.
	needs []string
	// self, reserve and labels are as in traffic.Source.
	self, reserve bool
	labels        map[string]string
	// byConsent is true for a cluster that is a member only because its own Service consents. doubtful is true if we
	// cannot tell whether it does, and it is then a source only if it was one.
	byConsent, doubtful bool
	// problem is a fault that leaves it a source.
	problem problem.Problem
	// exposable says that the Service's user has asked for an exposure.
	exposable bool
	// ownPorts lets receivers connect to the Service's own node ports or load balancer if it has no exposure.
	ownPorts bool
	// needsLabel says that a gateway serves the Service only if it has the export label.
	needsLabel bool
	// onlyForItsHome says that a gateway serves the Service only to the cluster that copied it, which is not this one.
	onlyForItsHome bool
	// ports, if set, filters and renames the ports of each slice for the receiver.
	ports func([]discoveryv1.EndpointPort) []discoveryv1.EndpointPort
}

// ShareOf returns the share of a mirror, a derived Service, or one of a Group, going by the Service's marks. For any
// other Service the share has no members.
func (v View) ShareOf(in *Cluster, svc *corev1.Service) Share {
	if in.IsHome {
		if link, original, isMirror := mirror.SourceOf(v.Policy.Installation, svc); isMirror {
			return v.mirrorShare(link, original)
		}
		if name, isDerived := mcs.ImportOf(v.Policy.Installation, svc); isDerived {
			return v.Exported(name).Share()
		}
	}
	group := v.Group(keyOf(svc))
	return group.Share(group.PartyOf(in, svc))
}

// Wants reports whether a Service that Pilotfish made in a cluster should still exist. The plugin calls it on a
// view with a changed link, to preview what the change would delete.
func (v View) Wants(in *Cluster, made *corev1.Service, now time.Time) bool {
	home := v.Policy.Installation
	if link, original, isMirror := mirror.SourceOf(home, made); isMirror {
		return v.Mirrors(v.Link(link), original.Namespace)
	}
	if name, isDerived := mcs.ImportOf(home, made); isDerived {
		return v.Exported(name).Any()
	}
	attachedTo := owner.ParentOf(made)
	if attachedTo == nil {
		source := v.Followed(keyOf(made))
		return source.Maintains(in) || source.Keeps(in, made)
	}

	parent := in.service(Key{Namespace: made.Namespace, Name: attachedTo.Name})
	if parent == nil || home.Made(parent) && !v.Wants(in, parent, now) {
		return false
	}
	group := v.Group(keyOf(parent))
	party := group.PartyOf(in, parent)
	if !in.IsHome && group.Duty(party, Duty{}, now).Action == Remove {
		return false
	}
	if owner.RoleOf(made) == owner.Exposure {
		_, needed := group.Exposures(party, now)
		return needed
	}
	plan := Decide(v, v.ShareOf(in, parent), in, parent, Memory{}, now)
	if owner.RoleOf(made) == owner.Companion {
		return (plan.Weighing.Request != nil || plan.Weighing.Unknown) && group.Duty(party, Duty{}, now).Action != Remove
	}
	return plan.Keeps(made)
}
