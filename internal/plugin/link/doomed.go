package link

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// doomed is a Service that will be deleted.
type doomed struct {
	cluster string
	key     client.ObjectKey
	role    owner.Role
}

// doomedBy returns the Services that the planner wants before some changes to home's links, but not after them.
func doomedBy(s *survey.Survey, changes []change) []doomed {
	before, after := inContact(s.View()), inContact(s.View())
	for _, c := range changes {
		before.Link(c.link).Deleting = false // If the link is being deleted already, a repeated unlink lists what is left.
		changed := after.Link(c.link)
		changed.Terms, changed.Deleting = c.next, c.removes
	}

	// A tunnel that is yet to be set up, or is down, takes over the stand-ins in the end.
	after = survey.SupposeGateway(after, survey.ReservedAddresses(), s.Now)

	wants := func(view topology.View, in *survey.Cluster, svc *corev1.Service) bool {
		if in.IsHome {
			return view.Wants(view.Home(), svc, s.Now)
		}
		return view.Wants(view.Link(in.Name), svc, s.Now)
	}
	var all []doomed
	for _, in := range s.Clusters() {
		for _, svc := range madeIn(s, in, before) {
			if wants(before, in, svc) && !wants(after, in, svc) {
				all = append(all, doomed{in.Name, client.ObjectKeyFromObject(svc), owner.RoleOf(svc)})
			}
		}
	}
	return all
}

// weightNotices names the Services at home whose weights name a link that is being removed.
func weightNotices(s *survey.Survey, changes []change) (notices []string) {
	view := s.View()
	for _, svc := range s.Home.Services() {
		weights := survey.OwnWeights(view.Group(client.ObjectKeyFromObject(svc)).AtHome())
		for _, c := range changes {
			if _, named := weights[c.link]; named && c.removes {
				notices = append(notices, fmt.Sprintf("%s: Service %s has weights that name %s, and will report %s until they no longer do",
					s.Home.Name, client.ObjectKeyFromObject(svc), c.link, problem.UnknownCluster))
			}
		}
	}
	return notices
}

// inContact returns a view whose links are copies that the caller may change. It clears their outages, because an
// outage only delays a deletion.
func inContact(view topology.View) topology.View {
	for i, link := range view.Links {
		view.Links[i] = new(*link)
		view.Links[i].LastContact, view.Links[i].Stale, view.Links[i].Cut = time.Time{}, nil, false
	}
	return view
}

// madeIn returns the Services that Pilotfish has made in a cluster. If the cluster could not be read, it returns
// the copies that should be there.
func madeIn(s *survey.Survey, in *survey.Cluster, view topology.View) []*corev1.Service {
	home := view.Policy.Installation
	if in.Contents != nil {
		return slices.DeleteFunc(in.Services(), func(svc *corev1.Service) bool { return !home.Made(svc) || svc.DeletionTimestamp != nil })
	}
	var copies []*corev1.Service
	for _, source := range s.Home.Services() {
		if view.Followed(client.ObjectKeyFromObject(source)).Wants(view.Link(in.Name)) {
			copied := &corev1.Service{ObjectMeta: named(source.Namespace, source.Name)}
			home.Mark(&copied.ObjectMeta, owner.Copy, source.UID)
			copies = append(copies, copied)
		}
	}
	return copies
}
