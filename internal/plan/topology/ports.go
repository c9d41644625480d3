package topology

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// portNumbers returns the number of each of a Service's ports.
func portNumbers(svc *corev1.Service) map[endpoints.PortKey]int32 {
	numbers := make(map[endpoints.PortKey]int32, len(svc.Spec.Ports))
	for _, port := range svc.Spec.Ports {
		numbers[endpoints.KeyOfServicePort(port)] = port.Port
	}
	return numbers
}

// portFilter leaves those of a slice's ports that a receiver has.
type portFilter func([]discoveryv1.EndpointPort) []discoveryv1.EndpointPort

// portsOf returns the filter for a receiver, or nil if that has no ports and so takes all.
func portsOf(receiver *corev1.Service) portFilter {
	if len(receiver.Spec.Ports) == 0 {
		return nil
	}
	wanted := portNumbers(receiver)
	return func(ports []discoveryv1.EndpointPort) []discoveryv1.EndpointPort {
		isUnwanted := func(p discoveryv1.EndpointPort) bool {
			_, found := wanted[endpoints.KeyOfSlicePort(p)]
			return !found
		}
		if slices.ContainsFunc(ports, isUnwanted) {
			return slices.DeleteFunc(slices.Clone(ports), isUnwanted)
		}
		return ports
	}
}

// portMismatch reports the first of a receiver's ports that a giver lacks. kube-proxy joins ports by name and protocol,
// so no request to that one can go there.
func portMismatch(from, to Party) problem.Problem {
	offered := portNumbers(from.Service)
	for _, p := range to.Service.Spec.Ports {
		if _, found := offered[endpoints.KeyOfServicePort(p)]; !found {
			return problem.Newf(problem.PortMismatch,
				"its Service has no %s port named %.63q, so requests to port %d in %s never go there; "+
					"give the port the same name and protocol in both clusters", p.Protocol, p.Name, p.Port, to.Name).In(from.Name)
		}
	}
	return problem.Problem{}
}
