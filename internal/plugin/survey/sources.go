package survey

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// asSource is a cluster's contents with only one of each Service's imported slices. A cluster never offers what it has
// imported, so of a source the planner asks only whether there is any. In a mesh, each of N receivers would otherwise
// search the N slices of each of its N sources.
type asSource struct{ *Contents }

func (s asSource) SlicesOf(key client.ObjectKey) []*discoveryv1.EndpointSlice {
	return slices.Clone(s.offered[key])
}

func isFromElsewhere(slice *discoveryv1.EndpointSlice) bool {
	return owner.RoleOf(slice) == owner.Imported && endpoints.IsImported(slice)
}

// ForSources returns a view that is much faster at finding what linked clusters offer. It does not show what they have
// received, so a receiver's own cluster must come from the survey, and not from this view's links.
func ForSources(view topology.View) topology.View {
	view.Links = slices.Clone(view.Links)
	for i, link := range view.Links {
		if contents, read := link.Objects.(*Contents); read {
			view.Links[i] = new(*link)
			view.Links[i].Objects = asSource{contents}
		}
	}
	return view
}
