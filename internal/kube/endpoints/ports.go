package endpoints

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// PortKey is what kube-proxy matches a Service's port and a slice's port by.
type PortKey struct {
	Name     string
	Protocol corev1.Protocol
}

// KeyOfServicePort returns the key of a Service's port.
func KeyOfServicePort(port corev1.ServicePort) PortKey { return PortKey{port.Name, port.Protocol} }

// KeyOfSlicePort returns the key of a slice's port.
func KeyOfSlicePort(port discoveryv1.EndpointPort) PortKey {
	return PortKey{ptr.Deref(port.Name, ""), ptr.Deref(port.Protocol, corev1.ProtocolTCP)}
}

// TargetByName gives named target ports to a Service that has no selector, and whose endpoints listen on numbers
// that only its slices know. If a Service has several ports, ingress-nginx connects to a numeric target port as
// well as to the slice's port. With one port it does not, so that is left as it is.
func TargetByName(ports []corev1.ServicePort) {
	if len(ports) < 2 {
		return
	}
	for i, port := range ports {
		name := port.Name
		if validation.IsValidPortName(name) != nil { // A Service port's name may be longer than a target's.
			name = fmt.Sprint("port-", port.Port)
		}
		ports[i].TargetPort = intstr.FromString(name)
	}
}
