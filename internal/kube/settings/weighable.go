package settings

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
)

// WhyUnweighable says why a Service cannot have weights under the given traffic setting, and how to cure that. It
// returns "" if nothing on the Service stands in the way.
func WhyUnweighable(svc *corev1.Service, traffic Traffic) string {
	sctp := slices.IndexFunc(svc.Spec.Ports, func(port corev1.ServicePort) bool { return port.Protocol == corev1.ProtocolSCTP })
	switch {
	case svc.Spec.ClusterIP == corev1.ClusterIPNone:
		return "it is headless, so its clients choose a pod themselves; weigh a Service that has a cluster IP"
	case traffic != Spread:
		return fmt.Sprintf("its traffic setting is %s, which chooses clusters too; set annotation %s to %s", traffic, api.AnnotationTraffic, Spread)
	case ptr.Deref(svc.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal:
		return "its internalTrafficPolicy is Local, and the gateway does not run on every node; set that to Cluster"
	case svc.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal:
		return "its externalTrafficPolicy is Local, and the gateway does not run on every node; set that to Cluster"
	case sctp >= 0:
		return fmt.Sprintf("port %d is SCTP, and the gateway carries only TCP and UDP; give that port a Service of its own", svc.Spec.Ports[sctp].Port)
	case AsksForIPTargets(svc) || svc.Annotations["alb.ingress.kubernetes.io/target-type"] == "ip" || HasPodNEG(svc):
		return "it feeds a load balancer that targets pods, which would be left with none; " +
			"have that target nodes, or put an ingress controller between the two"
	case admiralty.Reroutes(svc.Annotations):
		return "Admiralty reroutes it, and would take the gateway's key for its whole selector; put its namespace in mode reroute"
	default:
		return ""
	}
}

// AsksForIPTargets reports whether a Service's annotations ask AWS for a load balancer that sends requests straight
// to pods. Copies have their source's annotations, which mean nothing on a ClusterIP.
func AsksForIPTargets(svc *corev1.Service) bool {
	const prefix = "service.beta.kubernetes.io/aws-load-balancer-"
	return svc.Spec.Type == corev1.ServiceTypeLoadBalancer &&
		(svc.Annotations[prefix+"nlb-target-type"] == "ip" || svc.Annotations[prefix+"type"] == "nlb-ip")
}

// HasPodNEG reports whether GKE keeps a network endpoint group of a Service's pods. It goes by the groups that exist.
// The annotation cloud.google.com/neg only permits them, and has no effect until an Ingress uses the Service.
func HasPodNEG(svc *corev1.Service) bool {
	var status struct {
		ByPort map[string]string `json:"network_endpoint_groups"`
	}
	if json.Unmarshal([]byte(svc.Annotations["cloud.google.com/neg-status"]), &status) != nil {
		return false
	}
	delete(status.ByPort, "0") // That group belongs to a passthrough load balancer, and holds nodes.
	return len(status.ByPort) > 0
}
