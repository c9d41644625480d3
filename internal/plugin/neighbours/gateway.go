package neighbours

import (
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// gatewayPods tells a policy's author how to select the gateway.
var gatewayPods = fmt.Sprintf("the pods labelled %s in Pilotfish's namespace", labels.Set(tunnel.PodLabels()))

// isTunnelled reports whether requests between two parts would pass through their gateways.
func isTunnelled(a, b survey.Part) bool {
	return a.Cluster.Network() == v1alpha1.NetworkTunnel || b.Cluster.Network() == v1alpha1.NetworkTunnel
}

// policyBehindGateway finds the policies that choose among the callers of backends that a gateway dials. Those see only
// the gateway's address, so a policy that admits it is as wide open as the gateways are.
func policyBehindGateway(s site) []Warning {
	var callers []string
	for _, c := range s.callers {
		if c.tunnelled {
			callers = append(callers, c.name)
		}
	}
	if len(callers) == 0 {
		return nil
	}
	policies := s.guardingPolicies()
	if len(policies) == 0 {
		return nil
	}
	return []Warning{{
		Reason: PolicyBehindGateway,
		Cause: fmt.Sprintf("NetworkPolicy %s selects its pods, which see the address of their own gateway on each request from %s, "+
			"so it admits either none of those or whatever can reach a gateway there", abridge(policies), abridge(callers)),
		Cure: "admit " + gatewayPods + ", and limit the clients in each calling cluster with the chart values networkPolicy.enabled " +
			"and gateway.networkPolicy.clientsFrom",
	}}
}

// guardingPolicies returns the policies under which some port of a backend is not open to every caller.
func (s site) guardingPolicies() (policies []string) {
	for _, pod := range s.backends() {
		names, allowed := isolation(s.policies[s.service.Namespace], pod.Pod, networkingv1.PolicyTypeIngress)
		isGuarded := func(p port) bool {
			return !slices.ContainsFunc(allowed, func(r rule) bool { return len(r.peers) == 0 && r.covers(p, pod.Pod) })
		}
		if slices.ContainsFunc(pod.ports, isGuarded) {
			policies = including(policies, names...)
		}
	}
	return policies
}

// mayReachGateway reports whether an egress rule may allow the gateway's local ports. Neither all the labels of its pods
// and namespace nor those ports are known here, so only a rule that cannot mean them is ruled out.
func (r rule) mayReachGateway() bool {
	return !r.isForDNS() && (r.reaches(nil) || slices.ContainsFunc(r.peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.NamespaceSelector != nil
	}))
}
