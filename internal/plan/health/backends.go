package health

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// hasPods leaves out the pods that have stopped serving on their way out, so that scaling to zero is no fault.
func hasPods(b topology.Backends) bool {
	return anyEndpoint(b.Slices, func(endpoint discoveryv1.Endpoint) bool {
		return endpoints.InUse(endpoint) || !ptr.Deref(endpoint.Conditions.Terminating, false)
	})
}

// hasReady also asks for serving, because publishNotReadyAddresses makes every endpoint ready, whatever its pod says.
func hasReady(b topology.Backends) bool {
	return anyEndpoint(b.Slices, func(endpoint discoveryv1.Endpoint) bool {
		return endpoints.InUse(endpoint) && endpoints.IsServing(endpoint)
	})
}

func anyInUse(in []traffic.Offered) bool { return anyEndpoint(in, endpoints.InUse) }

func anyEndpoint(in []traffic.Offered, passes func(discoveryv1.Endpoint) bool) bool {
	return slices.ContainsFunc(in, func(slice traffic.Offered) bool { return slices.ContainsFunc(slice.Endpoints, passes) })
}

func isHeadless(svc *corev1.Service) bool { return svc.Spec.ClusterIP == corev1.ClusterIPNone }

// servedIn returns the ports that have an endpoint in use.
func servedIn(in []traffic.Offered) sets.Set[endpoints.PortKey] {
	served := sets.New[endpoints.PortKey]()
	for _, slice := range in {
		if slices.ContainsFunc(slice.Endpoints, endpoints.InUse) {
			for _, port := range slice.Ports {
				served.Insert(endpoints.KeyOfSlicePort(port))
			}
		}
	}
	return served
}

// firstUnserved returns the first port of a Service that no endpoint in use has, or nil. The clients of a headless
// Service choose the port themselves, so all of its ports count as served.
func firstUnserved(svc *corev1.Service, in []traffic.Offered) *corev1.ServicePort {
	if isHeadless(svc) {
		return nil
	}
	served := servedIn(in)
	for i, port := range svc.Spec.Ports {
		if !served.Has(endpoints.KeyOfServicePort(port)) {
			return &svc.Spec.Ports[i]
		}
	}
	return nil
}

func portMissing(svc *corev1.Service, port corev1.ServicePort, ready []topology.Backends) Verdict {
	if port.TargetPort.Type == intstr.String && len(svc.Spec.Selector) > 0 { // Without a selector, the targetPort is not used.
		return verdictf(problem.PortMissing,
			"port %d has targetPort %q, and no ready pod in %s has a %s port of that name; correct the targetPort, or name the container's port",
			port.Port, port.TargetPort.StrVal, namesOf(ready), port.Protocol)
	}
	return verdictf(problem.PortMissing,
		"no ready pod in %s serves port %d; give the Service there a %s port named %q, with a targetPort that its pods have",
		namesOf(ready), port.Port, port.Protocol, port.Name)
}
