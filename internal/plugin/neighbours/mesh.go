package neighbours

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// istioRoot is the namespace whose PeerAuthentication applies to the whole mesh, unless Istio was told otherwise.
const istioRoot = "istio-system"

// plainText says who calls a site's backends without mutual TLS.
func (s site) plainText() string {
	if s.weighted {
		return "and with weights every request comes from the gateway, which is outside the mesh"
	}
	return "and other clusters' clients send plain text, because an imported endpoint has no pod to give it an identity"
}

// peerAuthentication is the part of Istio's kind that says where mutual TLS is required.
type peerAuthentication struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Selector struct {
			MatchLabels map[string]string `json:"matchLabels"`
		} `json:"selector"`
		MTLS  mutualTLS            `json:"mtls"`
		Ports map[string]mutualTLS `json:"portLevelMtls"`
	} `json:"spec"`
}

type mutualTLS struct {
	Mode string `json:"mode"`
}

func inIstio(pod *corev1.Pod) bool {
	return hasIstioSidecar(pod) || pod.Annotations["ambient.istio.io/redirection"] == "enabled"
}

func hasIstioSidecar(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, "sidecar.istio.io/status")
}

// strictIstio finds the backends whose Istio proxies refuse plain text.
func strictIstio(s site) []Warning {
	var policies, ports []string
	for _, pod := range s.calledBackends() {
		for _, p := range pod.ports {
			skipped := listsPort(pod.Annotations["traffic.sidecar.istio.io/excludeInboundPorts"], p.number)
			if !inIstio(pod.Pod) || p.protocol != corev1.ProtocolTCP || skipped {
				continue
			}
			if policy := s.requiresMutualTLS(pod.Pod, p.number); policy != "" {
				policies, ports = including(policies, policy), including(ports, p.String())
			}
		}
	}
	if len(policies) == 0 {
		return nil
	}
	return []Warning{{
		Reason: StrictMutualTLS,
		Cause:  fmt.Sprintf("Istio's PeerAuthentication %s requires mutual TLS on port %s of its pods, %s", abridge(policies), abridge(ports), s.plainText()),
		Cure:   "give those pods a PeerAuthentication that makes the port PERMISSIVE, or share the Service through Istio's own multi-cluster mesh",
	}}
}

// requiresMutualTLS names the policy that makes a pod's port STRICT, or returns "". As in Istio, the oldest policy
// counts at each of three levels, and the narrowest level that sets a mode decides.
func (s site) requiresMutualTLS(pod *corev1.Pod, number int32) string {
	isWide := func(p peerAuthentication) bool { return len(p.Spec.Selector.MatchLabels) == 0 }
	isForPod := func(p peerAuthentication) bool {
		return !isWide(p) && pod.Namespace != istioRoot && labels.SelectorFromSet(p.Spec.Selector.MatchLabels).Matches(labels.Set(pod.Labels))
	}
	here := s.peerAuthentications[pod.Namespace]
	workload, namespace, mesh := oldest(here, isForPod), oldest(here, isWide), oldest(s.peerAuthentications[istioRoot], isWide)
	for _, level := range []struct {
		policy peerAuthentication
		mutualTLS
	}{
		{workload, workload.Spec.Ports[strconv.Itoa(int(number))]},
		{workload, workload.Spec.MTLS}, {namespace, namespace.Spec.MTLS}, {mesh, mesh.Spec.MTLS},
	} {
		switch level.Mode {
		case "", "UNSET":
		case "STRICT":
			return level.policy.Namespace + "/" + level.policy.Name
		default:
			return ""
		}
	}
	return ""
}

// oldest returns the oldest policy that applies, or the zero value.
func oldest(policies []peerAuthentication, applies func(peerAuthentication) bool) (found peerAuthentication) {
	for _, policy := range policies {
		if applies(policy) && (found.Name == "" || policy.CreationTimestamp.Before(&found.CreationTimestamp)) {
			found = policy
		}
	}
	return found
}

// hiddenFromIstio finds the imports that have clients with Istio's sidecar. Istio ignores a slice with the label
// that the Multi-Cluster Services API requires.
func hiddenFromIstio(s site) []Warning {
	if !s.isImport || !slices.ContainsFunc(s.pods[s.service.Namespace], func(pod corev1.Pod) bool { return hasIstioSidecar(&pod) }) {
		return nil
	}
	return []Warning{{
		Reason: HiddenFromIstio,
		Cause:  "pods in its namespace have Istio's sidecar, and Istio ignores the EndpointSlices of a ServiceImport",
		Cure: "merge or mirror the Service instead, or list the import's cluster IP in those pods' " +
			"annotation traffic.sidecar.istio.io/excludeOutboundIPRanges",
	}}
}

// linkerdServer is the part of Linkerd's Server that says which pods it is for.
type linkerdServer struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		PodSelector *metav1.LabelSelector `json:"podSelector"`
	} `json:"spec"`
}

// strictLinkerd finds the backends whose default Linkerd policy refuses plain text. A Server replaces that default
// with authorizations that are not read, so pods that have one get no warning.
func strictLinkerd(s site) []Warning {
	var policies []string
	for _, pod := range s.calledBackends() {
		policy := linkerdPolicy(pod.Pod)
		isProxied := func(p port) bool {
			return p.protocol == corev1.ProtocolTCP && !listsPort(pod.Annotations["config.linkerd.io/skip-inbound-ports"], p.number)
		}
		isServed := func(server linkerdServer) bool { return selects(server.Spec.PodSelector, pod.Labels) }
		if slices.Contains([]string{"all-authenticated", "cluster-authenticated", "deny"}, policy) &&
			slices.ContainsFunc(pod.ports, isProxied) && !slices.ContainsFunc(s.servers[pod.Namespace], isServed) {
			policies = including(policies, policy)
		}
	}
	if len(policies) == 0 || !s.hasLinkerd {
		return nil
	}
	return []Warning{{
		Reason: StrictMutualTLS,
		Cause:  fmt.Sprintf("Linkerd's default inbound policy for its pods is %s, %s", abridge(policies), s.plainText()),
		Cure: "give the pods a Server, and an AuthorizationPolicy with a NetworkAuthentication for the other clusters' addresses, " +
			"or annotate them with " + linkerdPolicyKey + "=all-unauthenticated",
	}}
}

const linkerdPolicyKey = "config.linkerd.io/default-inbound-policy"

// linkerdPolicy returns a pod's default inbound policy, or "" if it has no Linkerd proxy.
func linkerdPolicy(pod *corev1.Pod) string {
	for _, container := range containersOf(pod) {
		for _, variable := range container.Env {
			if variable.Name != "LINKERD2_PROXY_INBOUND_DEFAULT_POLICY" {
				continue
			}
			if policy := pod.Annotations[linkerdPolicyKey]; policy != "" {
				return policy
			}
			return variable.Value
		}
	}
	return ""
}

// calledBackends returns the backends, if another cluster calls them.
func (s site) calledBackends() []backend {
	if len(s.callers) == 0 && !s.weighted {
		return nil
	}
	return s.backends()
}

// listsPort reports whether a list such as "25, 8000-8999" has a port.
func listsPort(list string, number int32) bool {
	for item := range strings.SplitSeq(list, ",") {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.Atoi(strings.TrimSpace(first))
		high, highErr := strconv.Atoi(strings.TrimSpace(last))
		if lowErr == nil && highErr == nil && low <= int(number) && int(number) <= high {
			return true
		}
	}
	return false
}
