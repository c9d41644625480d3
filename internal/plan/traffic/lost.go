package traffic

import (
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// isLost reports whether a source is cut off, or past its grace period. A source whose stored slices are marked as
// lost stays lost until its cluster answers, so that a restart does not make those endpoints ready again.
func (r Receiver) isLost(source Source) bool {
	return source.Cut || source.Stranded || source.Contact == Lost ||
		source.Contact != Current && slices.ContainsFunc(r.importedFrom(source), IsMarkedLost)
}

// addLost lists the endpoints of lost sources, given the number of ready backends in the others, and returns the
// new number. Pods can keep running while their API server is down, so they stay ready if there are no others.
func (p *Plan) addLost(f *filter, sources []Source, others int) (ready int) {
	ready = others
	fate := "they stay in use because they are the last ready ones"
	if others > 0 {
		fate = "they are unready until the cluster answers"
		if f.keepsLostMembers() {
			fate = "those of named pods stay in DNS, because the Service has publishNotReadyAddresses"
		}
	}
	for _, source := range sources {
		taken := f.admit(source)
		if len(taken.slices) == 0 {
			if source.Contact == Current { // It is only cut off, and may have a reason of its own to offer nothing.
				p.add(taken)
			}
			continue
		}
		for i, slice := range taken.slices {
			if f.isDrained(source) {
				slice = f.markDrained(slice, false)
			}
			taken.slices[i] = f.markLost(slice, others > 0 || source.Stranded)
		}
		why := problem.Newf(problem.ClusterLost, "it has not answered within its gracePeriod, so its endpoints in %s are out of date; %s", f.Cluster, fate)
		switch {
		case source.Stranded:
			taken.backends = 0
			why = problem.Newf(problem.NoGateway, "its endpoints in %s are unready, because no pod of the gateway there is ready; check those pods", f.Cluster)
		case source.Cut && source.Contact != Lost:
			why = problem.Newf(problem.PathFailed, "no probe from %s gets to its endpoints, as its link's condition %s says; %s",
				f.Cluster, api.ConditionReachable, fate)
		}
		taken.problems = append(taken.problems, why.In(source.Name))
		p.add(taken)
		ready += taken.backends
	}
	return ready
}

// keepsLostMembers reports whether the Service's named pods stay ready when their cluster is lost. The members of
// a database find each other by those names, and have asked for them whatever their health.
func (r Receiver) keepsLostMembers() bool {
	return r.isHeadless() && r.Service.Spec.PublishNotReadyAddresses
}

// markLost annotates a slice whose cluster is lost and, if suspend is set, takes its endpoints out of use. It
// clears both ready and serving, because some proxies read only serving. The annotation lists the addresses that
// were ready and serving, since they may be needed again before the cluster answers.
func (r Receiver) markLost(slice endpoints.Slice, suspend bool) endpoints.Slice {
	var wereReady []string
	isNamed := r.namedIn(slice)
	slice.Endpoints = slices.Clone(slice.Endpoints)
	for i := range slice.Endpoints {
		endpoint := &slice.Endpoints[i]
		if !suspend || r.keepsLostMembers() && isNamed(*endpoint) {
			continue
		}
		if endpoints.IsReady(*endpoint) && endpoints.IsServing(*endpoint) {
			wereReady = append(wereReady, endpoint.Addresses[0])
		}
		endpoint.Conditions.Ready, endpoint.Conditions.Serving = new(false), new(false)
	}
	slice.Annotations = labels.Merge(slice.Annotations, labels.Set{api.AnnotationSuspended: strings.Join(wereReady, ",")})
	return slice
}

// IsMarkedLost reports whether an imported slice was written for a lost source.
func IsMarkedLost(slice *discoveryv1.EndpointSlice) bool {
	_, marked := slice.Annotations[api.AnnotationSuspended]
	return marked
}

// lastKnown returns the endpoints of a slice with some annotations as their source last offered them: before any was
// suspended, drained or held, or had its hostname withheld.
func lastKnown(annotations map[string]string, marked []discoveryv1.Endpoint) []discoveryv1.Endpoint {
	listedIn := func(key string) sets.Set[string] { return sets.New(strings.Split(annotations[key], ",")...) }
	suspended, drained, held := listedIn(api.AnnotationSuspended), listedIn(api.AnnotationDrained), listedIn(api.AnnotationWeighed)
	withheld := withheldIn(annotations)
	known := slices.Clone(marked)
	for i := range known {
		endpoint := &known[i]
		switch address := endpoint.Addresses[0]; {
		case suspended.Has(address):
			endpoint.Conditions.Ready, endpoint.Conditions.Serving = new(true), new(true)
		case drained.Has(address), held.Has(address):
			endpoint.Conditions.Ready, endpoint.Conditions.Terminating = new(true), new(false)
		}
		if hostname := withheld.hostnameOf(*endpoint); hostname != "" {
			endpoint.Hostname = &hostname
		}
	}
	return known
}
