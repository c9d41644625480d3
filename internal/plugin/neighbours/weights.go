package neighbours

import (
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// weightedIngressPolicy finds the policies that choose among the callers of a weighted Service's local pods.
func weightedIngressPolicy(s site) []Warning {
	if !s.weighted {
		return nil
	}
	policies := s.guardingPolicies()
	if len(policies) == 0 {
		return nil
	}
	return []Warning{{
		Reason: WeightedPolicy,
		Cause: fmt.Sprintf("NetworkPolicy %s selects its pods, which with weights see the gateway's address on every request, "+
			"so it admits either none or whatever can reach the gateway", abridge(policies)),
		Cure: "admit " + gatewayPods + ", and limit the clients with the chart values networkPolicy.enabled and gateway.networkPolicy.clientsFrom",
	}}
}

// weightedEgressPolicy finds the policies that let a pod call a weighted Service's local pods, and not the gateway.
func weightedEgressPolicy(s site) []Warning {
	if !s.weighted {
		return nil
	}
	policies := s.confiningPolicies(func(allowed []rule) bool { return slices.ContainsFunc(allowed, rule.mayReachGateway) })
	if len(policies) == 0 {
		return nil
	}
	return []Warning{{
		Reason: WeightedPolicy,
		Cause:  fmt.Sprintf("NetworkPolicy %s lets clients call its pods, but not the gateway, which with weights takes every request", abridge(policies)),
		Cure:   "add an egress rule for " + gatewayPods,
	}}
}

// weightedPodTargets finds the load balancers that register a weighted Service's pods. The controller knows only of
// those that the Service's own annotations show.
func weightedPodTargets(s site) []Warning {
	if !s.weighted || !s.hasIPTargets() {
		return nil
	}
	return []Warning{{
		Reason: WeightedPodTargets,
		Cause:  "an AWS load balancer with target type ip leads to it, and with weights its slices list none of its pods to register",
		Cure: "use target type instance, put an ingress controller between the two, or annotate the Service with " +
			api.AnnotationWeights + "=" + settings.NoWeights,
	}}
}

// weightedIngress finds the Ingresses that lead to a weighted Service.
func weightedIngress(s site) []Warning {
	if !s.weighted {
		return nil
	}
	var names []string
	for _, ingress := range s.ingresses[s.service.Namespace] {
		if slices.ContainsFunc(backendsOf(ingress), func(b *networkingv1.IngressServiceBackend) bool { return b != nil && b.Name == s.service.Name }) {
			names = append(names, ingress.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []Warning{{
		Reason: WeightedIngress,
		Cause: fmt.Sprintf("the controller of Ingress %s sees the gateway's replicas in place of its pods, so a sticky session keeps no pod, "+
			"and requests follow the weights only as connections are renewed", abridge(names)),
		Cure: "limit the age of that controller's idle and open connections to its backends, and do not rely on its session cookies",
	}}
}
