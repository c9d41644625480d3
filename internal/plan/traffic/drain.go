package traffic

import (
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// Drain says whether a source has asked to be sent no new connections.
type Drain int

const (
	// NotDrained means that it has not.
	NotDrained Drain = iota
	// Drained means that it has.
	Drained
	// DrainUnknown means that its cluster cannot be read, or its annotation is mistyped. It then stays as its stored
	// slices have it, so a cluster that is drained and then switched off does not come back into use.
	DrainUnknown
)

func (r Receiver) isDrained(source Source) bool {
	return source.Drain == Drained || source.Drain == DrainUnknown && slices.ContainsFunc(r.importedFrom(source), IsMarkedDrained)
}

// addDrained lists the endpoints of drained sources, given the number of ready backends in the others. It leaves
// them ready only if that is zero, and returns the new number.
func (p *Plan) addDrained(f *filter, sources []Source, live int) (ready int) {
	ready = live
	for _, source := range sources {
		// Failover keeps a source that it was using, so that the connections to it can finish.
		wasListed := f.Policy.Traffic == settings.Failover && len(f.importedFrom(source)) > 0
		needed := live == 0 && f.uses(source, ready)
		if !needed && !wasListed && !f.uses(source, ready) {
			p.Unused = append(p.Unused, source.Name)
			continue
		}
		taken := f.admit(source)
		for i := range taken.slices {
			taken.slices[i] = f.markDrained(taken.slices[i], !needed)
		}
		p.add(taken)
		switch {
		case needed && taken.backends > 0:
			ready += taken.backends
			p.LastResort = append(p.LastResort, source.Name)
		case !needed && len(taken.slices) > 0:
			p.Drained = append(p.Drained, source.Name)
		}
	}
	return ready
}

// markDrained annotates a drained source's slice and, if withdraw is set, lists its ready endpoints as Kubernetes
// lists a pod that is shutting down. A proxy then lets their connections finish, and kube-proxy falls back to them
// by itself if no other endpoint is ready. The named pods of a headless Service stay ready, and so stay in DNS.
func (r Receiver) markDrained(slice endpoints.Slice, withdraw bool) endpoints.Slice {
	var wereReady []string
	isNamed := r.namedIn(slice)
	slice.Endpoints, wereReady = shutDown(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return withdraw && !isNamed(e) })
	slice.Annotations = labels.Merge(slice.Annotations, labels.Set{api.AnnotationDrained: strings.Join(wereReady, ",")})
	return slice
}

// shutDown returns endpoints of which the chosen ready ones look as if they were shutting down, and the addresses
// that can be made ready again.
func shutDown(all []discoveryv1.Endpoint, chosen func(discoveryv1.Endpoint) bool) (changed []discoveryv1.Endpoint, wereReady []string) {
	changed = slices.Clone(all)
	for i := range changed {
		if endpoint := &changed[i]; endpoints.IsReady(*endpoint) && chosen(*endpoint) {
			if !ptr.Deref(endpoint.Conditions.Terminating, false) { // A pod that really shuts down must not be restored.
				wereReady = append(wereReady, endpoint.Addresses[0])
			}
			endpoint.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(endpoints.IsServing(*endpoint)), Terminating: new(true)}
		}
	}
	return changed, wereReady
}

// IsMarkedDrained reports whether an imported slice was written for a drained source.
func IsMarkedDrained(slice *discoveryv1.EndpointSlice) bool {
	_, marked := slice.Annotations[api.AnnotationDrained]
	return marked
}
