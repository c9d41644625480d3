package neighbours

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// rule is an ingress or egress rule of a NetworkPolicy.
type rule struct {
	peers []networkingv1.NetworkPolicyPeer
	ports []networkingv1.NetworkPolicyPort
}

// isolation returns the names of the policies that isolate a pod in one direction, and their rules. Policies only
// add up, so a connection is allowed if any of those rules allows it.
func isolation(policies []networkingv1.NetworkPolicy, pod *corev1.Pod, direction networkingv1.PolicyType) (names []string, all []rule) {
	for _, policy := range policies {
		if !slices.Contains(policy.Spec.PolicyTypes, direction) || !selects(&policy.Spec.PodSelector, pod.Labels) {
			continue
		}
		names = append(names, policy.Name)
		if direction == networkingv1.PolicyTypeIngress {
			for _, in := range policy.Spec.Ingress {
				all = append(all, rule{in.From, in.Ports})
			}
			continue
		}
		for _, out := range policy.Spec.Egress {
			all = append(all, rule{out.To, out.Ports})
		}
	}
	return names, all
}

// selects reports whether a selector matches. A nil or invalid one matches nothing.
func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

// covers reports whether a rule applies to a port of a pod. If the pod is nil, a named port matches nothing, since
// only a pod of the policy's own cluster can give a name a number.
func (r rule) covers(p port, pod *corev1.Pod) bool {
	return len(r.ports) == 0 || slices.ContainsFunc(r.ports, func(allowed networkingv1.NetworkPolicyPort) bool {
		switch {
		case ptr.Deref(allowed.Protocol, corev1.ProtocolTCP) != p.protocol:
			return false
		case allowed.Port == nil:
			return true
		case allowed.Port.Type == intstr.String:
			return pod != nil && slices.ContainsFunc(containersOf(pod), func(c corev1.Container) bool {
				return slices.ContainsFunc(c.Ports, func(named corev1.ContainerPort) bool {
					return named.Name == allowed.Port.StrVal && named.ContainerPort == p.number
				})
			})
		default:
			return allowed.Port.IntVal <= p.number && p.number <= ptr.Deref(allowed.EndPort, allowed.Port.IntVal)
		}
	})
}

// hasBlockFor reports whether a rule has an ipBlock that takes in part of any of the ranges. With no ranges, the
// addresses are not known, and any ipBlock counts.
func (r rule) hasBlockFor(ranges []netip.Prefix) bool {
	return slices.ContainsFunc(r.peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		if peer.IPBlock == nil {
			return false
		}
		block, err := netip.ParsePrefix(peer.IPBlock.CIDR)
		return err != nil || len(ranges) == 0 || slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool {
			return block.Overlaps(prefix) && !slices.ContainsFunc(peer.IPBlock.Except, func(cidr string) bool {
				except, err := netip.ParsePrefix(cidr)
				return err == nil && except.Bits() <= prefix.Bits() && except.Contains(prefix.Addr())
			})
		})
	})
}

// reaches reports whether a rule allows addresses outside the cluster. Pod and namespace selectors never do.
func (r rule) reaches(ranges []netip.Prefix) bool { return len(r.peers) == 0 || r.hasBlockFor(ranges) }

// ranges returns the addresses that a caller's requests may come from, or nil if they are not all known. A network
// plugin may or may not replace a pod's address with its node's, so both are needed.
func (c caller) ranges() []netip.Prefix {
	if len(c.pods) == 0 || len(c.around.nodeRanges) == 0 {
		return nil
	}
	return slices.Concat(single(c.pods), c.around.nodeRanges)
}

func single(addresses []netip.Addr) (ranges []netip.Prefix) {
	for _, address := range addresses {
		ranges = append(ranges, netip.PrefixFrom(address, address.BitLen()))
	}
	return ranges
}

// closedIngress finds the policies that keep other clusters from a site's backends.
func closedIngress(s site) []Warning {
	var policies, ports, callers []string
	judged := map[string]bool{}
	for _, pod := range s.backends() {
		names, allowed := isolation(s.policies[s.service.Namespace], pod.Pod, networkingv1.PolicyTypeIngress)
		likeness := fmt.Sprint(names, pod.ports) // Replicas get the same answer.
		if len(names) == 0 || judged[likeness] {
			continue
		}
		judged[likeness] = true
		for _, c := range s.callers {
			if closed := closedPorts(allowed, pod, c.ranges()); len(closed) > 0 && !c.tunnelled {
				policies, ports, callers = including(policies, names...), including(ports, closed...), including(callers, c.name)
			}
		}
	}
	if len(policies) == 0 {
		return nil
	}
	return []Warning{{
		Reason: NetworkPolicy,
		Cause: fmt.Sprintf("NetworkPolicy %s admits no request from %s to port %s of its pods, because selectors match only this cluster's pods",
			abridge(policies), abridge(callers), abridge(ports)),
		Cure: "add an ingress rule with an ipBlock: the other clusters' pod and node ranges on a Flat link, " +
			"or this cluster's node and load balancer ranges on an Exposed one",
	}}
}

// closedPorts returns a backend's ports that are closed to some ranges. If an ipBlock opens one port to them, the
// policy's author has thought of them, and the others, such as one for metrics, are closed on purpose.
func closedPorts(allowed []rule, pod backend, ranges []netip.Prefix) (closed []string) {
	for _, p := range pod.ports {
		if slices.ContainsFunc(allowed, func(r rule) bool { return r.covers(p, pod.Pod) && r.hasBlockFor(ranges) }) {
			return nil
		}
		if !slices.ContainsFunc(allowed, func(r rule) bool { return r.covers(p, pod.Pod) && len(r.peers) == 0 }) {
			closed = append(closed, p.String())
		}
	}
	return closed
}

// closedEgress finds the policies that let a pod of the site's namespace call the Service's local pods, and not its
// imported endpoints. A pod that may call neither is no client of the Service.
func closedEgress(s site) []Warning {
	if !s.receives || s.weighted {
		return nil
	}
	policies := s.confiningPolicies(s.mayLeave)
	if len(policies) == 0 {
		return nil
	}
	const block = "with an ipBlock for the addresses and ports of the imported endpoints, which kubectl pilotfish explain lists"
	cure := "add an egress rule " + block
	if s.entersTunnel {
		cure = "add an egress rule for " + gatewayPods + ", and for a Flat or Exposed link one " + block
	}
	return []Warning{{
		Reason: NetworkPolicy,
		Cause:  fmt.Sprintf("NetworkPolicy %s lets clients call its pods in their own cluster, but not its imported endpoints", abridge(policies)),
		Cure:   cure,
	}}
}

// confiningPolicies returns the egress policies that let a pod call the Service's local pods, and whose rules fail a test.
func (s site) confiningPolicies(mayLeave func([]rule) bool) (policies []string) {
	targets := s.backends()
	if len(targets) == 0 && len(s.service.Spec.Selector) > 0 {
		targets = []backend{s.supposedBackend()}
	}
	judged := map[string]bool{}
	for _, pod := range s.pods[s.service.Namespace] {
		names, allowed := isolation(s.policies[s.service.Namespace], &pod, networkingv1.PolicyTypeEgress)
		likeness := fmt.Sprint(names)
		if len(names) == 0 || pod.Spec.HostNetwork || judged[likeness] {
			continue
		}
		judged[likeness] = true
		if slices.ContainsFunc(targets, func(target backend) bool { return s.mayCall(allowed, target) }) && !mayLeave(allowed) {
			policies = including(policies, names...)
		}
	}
	return policies
}

// supposedBackend returns a pod that the Service would select, for a cluster that has none.
func (s site) supposedBackend() backend {
	supposed := backend{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: settings.Unweighted(s.service.Spec.Selector)}}}
	for _, p := range s.service.Spec.Ports {
		supposed.ports = append(supposed.ports, port{p.TargetPort.IntVal, p.Protocol})
	}
	return supposed
}

// mayCall reports whether egress rules select a backend in the site's namespace.
func (s site) mayCall(allowed []rule, target backend) bool {
	namespace := s.namespaceLabels
	if namespace == nil {
		namespace = map[string]string{corev1.LabelMetadataName: s.service.Namespace}
	}
	return slices.ContainsFunc(allowed, func(r rule) bool {
		return slices.ContainsFunc(target.ports, func(p port) bool { return r.covers(p, target.Pod) }) &&
			slices.ContainsFunc(r.peers, func(peer networkingv1.NetworkPolicyPeer) bool {
				return peer.IPBlock == nil && (peer.NamespaceSelector == nil || selects(peer.NamespaceSelector, namespace)) &&
					(peer.PodSelector == nil || selects(peer.PodSelector, target.Labels))
			})
	})
}

// mayLeave reports whether egress rules allow some address and port of each imported slice. Before a failover there
// is no such slice, and those of a headless Service may hold the cluster IPs of stand-ins, which a policy never sees.
// In both cases any rule for addresses counts, unless it is one for DNS alone.
func (s site) mayLeave(allowed []rule) bool {
	if len(s.imported) == 0 || s.isHeadless() {
		return slices.ContainsFunc(allowed, func(r rule) bool {
			return r.reaches(nil) && !r.isForDNS() || s.entersTunnel && r.mayReachGateway()
		})
	}
	for _, slice := range s.imported {
		if !slices.ContainsFunc(allowed, func(r rule) bool {
			if traffic.IsTunnelled(slice) {
				return r.mayReachGateway()
			}
			return r.reaches(single(addressesIn(slice))) && slices.ContainsFunc(portsOf(slice), func(p port) bool { return r.covers(p, nil) })
		}) {
			return false
		}
	}
	return true
}

func (r rule) isForDNS() bool {
	return len(r.ports) > 0 && !slices.ContainsFunc(r.ports, func(p networkingv1.NetworkPolicyPort) bool {
		return p.Port == nil || p.Port.IntVal != 53 || p.EndPort != nil
	})
}
