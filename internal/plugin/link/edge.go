package link

import (
	"fmt"
	"slices"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// edge is one link of a mesh, and what has become of it.
type edge struct {
	linker
	writes  int
	failure error
}

func (e *edge) outcome() string {
	switch {
	case e.failure != nil:
		return "not done"
	case e.writes == 0:
		return "Ready, unchanged"
	default:
		return "Ready"
	}
}

// backsOf returns, for each link of a mesh, the one that leads the other way.
func backsOf(edges []*edge) map[*edge]*edge {
	byEnds, back := map[[2]string]*edge{}, map[*edge]*edge{}
	for _, e := range edges {
		byEnds[[2]string{e.home.id, e.remote.id}] = e
	}
	for _, e := range edges {
		back[e] = byEnds[[2]string{e.remote.id, e.home.id}]
	}
	return back
}

// shareAddresses gives each new link the address at which another link reaches the same cluster, unless a flag gave
// one. That address is known to work from pods, and the context's is not.
func shareAddresses(edges []*edge) {
	working := map[string]address{}
	for _, e := range slices.Backward(edges) {
		if e.stored != nil && readyReason(e.link) == problem.Connected {
			working[e.remote.id] = e.to
		}
	}
	for _, e := range edges {
		if to, found := working[e.remote.id]; found && e.stored == nil && e.server == "" && e.serverName == "" && !e.serverCA.given {
			e.to = to
		}
	}
}

// unrestricted returns a warning for each Exposed link without exposure settings whose counterpart has some. A peer
// exposes its own Services, so the settings of the link to it stop applying to them.
func unrestricted(edges []*edge) (warnings []string) {
	restricts := func(e *edge) bool {
		exposure := e.exposure.over(e.link.Spec.Exposure)
		return len(exposure.SourceRanges)+len(exposure.Annotations) > 0
	}
	back := backsOf(edges)
	for _, e := range edges {
		if e.network == v1alpha1.NetworkExposed && !restricts(e) && restricts(back[e]) {
			warnings = append(warnings, fmt.Sprintf("Warning: the link from %[2]s to %[1]s has spec.exposure, and %[3]s has none. "+
				"As a peer, %[1]s opens its own load balancers, and new ones will be public. Add --exposure-source-ranges or "+
				"--exposure-annotation, which set every link's, or set this one's with `kubectl edit remotecluster %[2]s%[4]s`",
				e.home.name, e.remote.name, e.title, e.home.kubectlFlags))
		}
	}
	return warnings
}
