package exposure

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// Source is a Service in a cluster whose pods cannot be reached directly.
type Source struct {
	Service *corev1.Service
	// Slices are all of the Service's slices, imported ones included. Exposures are the exposures made for it.
	Slices    []*discoveryv1.EndpointSlice
	Exposures []*corev1.Service
	// Companion are the slices that list its backends while it is weighted.
	Companion []*discoveryv1.EndpointSlice
	// Exposable says that the Service's user has asked for an exposure.
	Exposable bool
	// OwnPorts lets other clusters connect to the Service's own node ports or load balancer if it has no exposure.
	OwnPorts bool
}

// Dialled returns the Service to connect to in order to reach all of the source's pods, or why there is none.
// receiver is the name of the Service that gets the endpoints, for the message.
func (s Source) Dialled(receiver string) (*corev1.Service, problem.Problem) {
	if i := slices.IndexFunc(s.Exposures, func(svc *corev1.Service) bool { return svc.Annotations[api.AnnotationHostname] == "" }); i >= 0 {
		return s.Exposures[i], problem.Problem{}
	}
	if len(s.Exposures) > 0 {
		return nil, problem.Newf(problem.NotExposed,
			"its pods are exposed one by one, and Service %s is not headless; "+
				"make both headless or neither (a mirror chooses again when it is deleted)", receiver)
	}
	// A Service with imported endpoints is not used, because it could send a request back to the cluster that it
	// came from. A claim counts as such endpoints, since a view may leave out those of a Service that has one.
	mayImport := func(slice *discoveryv1.EndpointSlice) bool {
		return endpoints.IsImported(slice) || owner.RoleOf(slice) == owner.Claim
	}
	if kind := s.Service.Spec.Type; s.OwnPorts && (kind == corev1.ServiceTypeNodePort || kind == corev1.ServiceTypeLoadBalancer) &&
		!slices.ContainsFunc(s.Slices, mayImport) {
		return s.Service, problem.Problem{}
	}
	return nil, s.NotExposed()
}

// NotExposed explains why the source has no exposure.
func (s Source) NotExposed() problem.Problem {
	switch {
	case len(endpoints.Own(s.Service, s.Slices))+len(s.Companion) == 0:
		return problem.Problem{} // The Service has no backends, so nothing is missing.
	case s.Exposable:
		return problem.Newf(problem.NotExposed,
			"the Service has no exposure yet; if this lasts, see its conditions, "+
				"and check that its own cluster's Pilotfish has an Exposed link that covers the namespace")
	case s.OwnPorts:
		return problem.Newf(problem.NotExposed,
			"the network is Exposed, and the Service has no port to dial; make it a NodePort or LoadBalancer with local endpoints only, "+
				"or run Pilotfish there and set annotation %s", api.AnnotationExpose)
	default:
		return problem.Newf(problem.NotExposed,
			"the network is Exposed, and no port opens unless the Service asks; "+
				"set annotation %s to Auto, LoadBalancer, NodePort or ClusterIP", api.AnnotationExpose)
	}
}
