package neighbours

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// movedPorts returns the ports with a numeric target that some imported slice offers under another number, as an
// exposure or the gateway does. For a Service with several ports, ingress-nginx connects to the target's number as well.
func (s site) movedPorts() (moved []corev1.ServicePort) {
	if len(s.service.Spec.Ports) < 2 {
		return nil
	}
	for _, p := range s.service.Spec.Ports {
		if p.TargetPort.Type == intstr.Int && (s.weighted || slices.ContainsFunc(s.imported, func(slice *discoveryv1.EndpointSlice) bool {
			isOther := func(offered discoveryv1.EndpointPort) bool { return ptr.Deref(offered.Name, "") != p.Name }
			return slices.ContainsFunc(slice.Ports, isOther) && !slices.ContainsFunc(slice.Ports, func(offered discoveryv1.EndpointPort) bool {
				return !isOther(offered) && ptr.Deref(offered.Port, 0) == p.TargetPort.IntVal
			})
		})) {
			moved = append(moved, p)
		}
	}
	return moved
}

// numericTargetPort finds the Ingresses of ingress-nginx that lead to a moved port.
func numericTargetPort(s site) []Warning {
	var ingresses, ports []string
	for _, p := range s.movedPorts() {
		for _, ingress := range s.ingresses[s.service.Namespace] {
			if s.isForNginx(ingress) && slices.ContainsFunc(backendsOf(ingress), func(b *networkingv1.IngressServiceBackend) bool {
				return b != nil && b.Name == s.service.Name && (b.Port.Number == p.Port || b.Port.Name == p.Name)
			}) {
				ingresses, ports = including(ingresses, ingress.Name), including(ports, p.Name)
			}
		}
	}
	if len(ingresses) == 0 {
		return nil
	}
	listeners := "the imported endpoints"
	if s.weighted {
		listeners = "the gateway's replicas"
	}
	return []Warning{{
		Reason: NumericTargetPort,
		Cause: fmt.Sprintf("for Ingress %s, ingress-nginx also connects to the numeric targetPort of port %s, "+
			"on which %s do not listen", abridge(ingresses), abridge(ports), listeners),
		Cure: "name the container's port, and use that name as the targetPort",
	}}
}

func (s site) isForNginx(ingress networkingv1.Ingress) bool {
	name := ptr.Deref(ingress.Spec.IngressClassName, ingress.Annotations["kubernetes.io/ingress.class"])
	return slices.ContainsFunc(s.ingressClasses, func(class networkingv1.IngressClass) bool {
		return class.Name == name && class.Spec.Controller == "k8s.io/ingress-nginx"
	})
}

// backendsOf returns an Ingress's backends. An entry is nil for one that is no Service.
func backendsOf(ingress networkingv1.Ingress) (backends []*networkingv1.IngressServiceBackend) {
	if fallback := ingress.Spec.DefaultBackend; fallback != nil {
		backends = append(backends, fallback.Service)
	}
	for _, rule := range ingress.Spec.Rules {
		for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			backends = append(backends, path.Backend.Service)
		}
	}
	return backends
}
