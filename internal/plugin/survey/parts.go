package survey

import (
	"cmp"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// NotWritten is the reason for a write that the controller should have made, and has not. Only the plugin gives this reason.
const NotWritten problem.Reason = "NotWritten"

// Standing says what a cluster has for a Service.
type Standing string

// The standings.
const (
	// Here is home, with the Service that was asked about.
	Here Standing = "Here"
	// Copy is a linked cluster with a copy of the Service.
	Copy Standing = "Copy"
	// Member is a linked cluster whose own Service is merged.
	Member Standing = "Member"
	// Source is a linked cluster whose own Pilotfish follows its Service.
	Source Standing = "Source"
	// Inherited is a linked cluster with a copy that bears a former ID of home, and that no Service at home wants yet.
	Inherited Standing = "Inherited"
	// Origin is a cluster with the Service that a mirror or an import leads to.
	Origin Standing = "Origin"
	// Missing is a cluster that should have the copy or the original, and does not.
	Missing Standing = "Missing"
	// LeftOut is a cluster that is not meant to have a copy, and whose own Service, if any, is not merged.
	LeftOut Standing = "LeftOut"
	// Unread is a cluster that takes part in the Service, but could not be read.
	Unread Standing = "Unread"
)

// Part is one cluster's part in a Service.
type Part struct {
	Cluster  *Cluster
	Standing Standing
	// Service is nil for Missing, LeftOut and Unread.
	Service *corev1.Service
	// Note explains LeftOut and Unread, and Problem says what is wrong with any other part.
	Note    string
	Problem problem.Problem
	// Hidden is true if we could not read the cluster, or its ServiceExports.
	Hidden bool
	// Party is how the planner sees the cluster's Service of this name, and Duty whether this installation writes its
	// endpoints. Both are zero for Origin and Unread.
	Party topology.Party
	Duty  topology.Duty
	// DrainedBy names what drains the cluster as a source, and is empty if nothing does.
	DrainedBy string
	// DrainedFor names the peers whose stored slices show a drain that DrainedBy does not account for. It comes from
	// spec.drain of a link in another installation, which this one cannot read.
	DrainedFor []string
}

// originIn returns the part of a cluster that a mirror or an import leads to.
func originIn(cluster *Cluster, key client.ObjectKey) Part {
	if cluster.Contents == nil {
		return unread(cluster)
	}
	svc := cluster.Service(key)
	if svc == nil {
		return Part{Cluster: cluster, Standing: Missing, Problem: problem.Newf(NotWritten,
			"Service %s is gone, but its mirror or import here remains; if this lasts, run kubectl pilotfish check", key.Name)}
	}
	_, exportsKnown := cluster.Export(key)
	return Part{Cluster: cluster, Standing: Origin, Service: svc, Hidden: !exportsKnown}
}

func unread(cluster *Cluster) Part {
	return Part{Cluster: cluster, Standing: Unread, Note: cmp.Or(cluster.Unread, errNoLink).Error(), Hidden: true}
}

var errNoLink = errors.New("no link to it covers this namespace")

// find returns home, the link with that ID or name, or else a placeholder. homeID is passed in because a tenant cannot
// read Home.ID, and viewFor then infers it.
func (s *Survey) find(name, id, homeID string) *Cluster {
	if id != "" && id == homeID {
		return s.Home
	}
	if link := s.LinkTo(id); link != nil {
		return link
	}
	if link := s.Link(name); link != nil {
		return link
	}
	return s.placeholder(name, id)
}

// Is reports whether two parts are the same one. Home has two parts in an import that it also exports.
func (p Part) Is(other Part) bool { return p.Cluster == other.Cluster && p.Standing == other.Standing }

// Receives reports whether a part has a Service that may be given endpoints, in a cluster that was read.
func (p Part) Receives() bool {
	return p.Service != nil && p.Standing != Origin && p.Cluster.Contents != nil
}
