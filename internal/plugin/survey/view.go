package survey

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/mcs"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// View returns what has been read, as input for the planner. It does not resolve the hostnames of load balancers,
// because this machine's DNS may give other answers than the controller's.
func (s *Survey) View() topology.View {
	view := topology.View{
		Policy: s.Policy(), OwnNamespace: s.Namespace, PodRetention: s.podRetention(), AtHome: s.Home.Contents, Gateway: s.Gateway,
	}
	for _, link := range s.Links {
		view.Links = append(view.Links, &link.Cluster)
	}
	return view.Vetted(s.Now)
}

// viewFor is like View, but also works for a tenant, who may read neither home's cluster ID nor the links. It then
// infers both from the labels on the Service and its slices.
func (s *Survey) viewFor(svc *corev1.Service) topology.View {
	view := s.View()
	if svc == nil {
		return view
	}
	if s.Home.ID == "" {
		view.Policy.Installation.ID = s.inferHomeID(svc)
	}
	if s.Unlisted == nil {
		return view
	}
	for _, source := range s.storedSources(svc) {
		if source.ID != view.Policy.Installation.ID {
			view.Links = append(view.Links, &source.Cluster)
		}
	}
	return view
}

// homeNameFor returns home's name, and whether that is more than a guess. If the controller's flags do not give it, the
// claim on a Service or its companion may.
func (s *Survey) homeNameFor(svc *corev1.Service) (name string, known bool) {
	if s.deployment != nil || svc == nil {
		return s.Home.Name, s.deployment != nil
	}
	for _, companion := range s.Home.Attached(client.ObjectKeyFromObject(svc), owner.Companion) {
		name = cmp.Or(name, companion.Annotations[api.AnnotationOwnerCluster])
	}
	// Only a cluster's own Pilotfish writes conditions, so without them the claim is another's.
	if meta.FindStatusCondition(svc.Status.Conditions, api.ConditionEndpointsSynced) != nil {
		claim := topology.ClaimOn(s.Home.Contents, svc)
		if s.Home.ID == "" || claim.Holder == s.Home.ID {
			name = cmp.Or(name, claim.Says().Name)
		}
	}
	return cmp.Or(name, s.Home.Name), name != ""
}

// inferHomeID returns the ID that a Service or its slices bear. That of a copy is another cluster's, and does not count.
func (s *Survey) inferHomeID(svc *corev1.Service) string {
	marked, writer := svc.Labels[api.LabelOwnerClusterID], topology.ClaimOn(s.Home.Contents, svc).Holder
	if imported := s.Home.Imported(svc); len(imported) > 0 {
		writer = cmp.Or(writer, imported[0].Labels[api.LabelOwnerClusterID])
	}
	switch {
	case owner.RoleOf(svc) != owner.Copy:
		return cmp.Or(marked, writer)
	case writer != marked:
		return writer
	default:
		return ""
	}
}

// storedSources returns a placeholder for each cluster that a Service's labels, ServiceImport or slices name as a
// source, sorted by name.
func (s *Survey) storedSources(svc *corev1.Service) []*Cluster {
	var named []*Cluster
	if owner.RoleOf(svc) == owner.Mirror {
		named = append(named, s.placeholder(svc.Labels[api.LabelSourceCluster], svc.Labels[api.LabelSourceClusterID]))
	}
	if owner.RoleOf(svc) == owner.Derived {
		imported := s.Home.Import(client.ObjectKey{Namespace: svc.Namespace, Name: owner.SourceName(svc)})
		for _, export := range mcs.Recorded(imported) {
			named = append(named, s.placeholder(export.Cluster, export.ClusterID))
		}
	}
	for _, slice := range s.Home.Imported(svc) {
		named = append(named, s.placeholder(slice.Labels[api.LabelSourceCluster], slice.Labels[api.LabelSourceClusterID]))
	}
	slices.SortStableFunc(named, byName)
	return slices.CompactFunc(named, func(a, b *Cluster) bool { return a.Name == b.Name })
}

// placeholder returns a cluster of which only the name and ID are known, as when its link is gone or hidden from the user.
func (s *Survey) placeholder(name, id string) *Cluster {
	return &Cluster{Cluster: topology.Cluster{Name: name, ID: id, Terms: topology.HomeTerms}, Unread: s.Unlisted}
}

func byName(a, b *Cluster) int { return cmp.Compare(a.Name, b.Name) }
