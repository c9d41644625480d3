package neighbours

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// keepLocal is the cure for a Service that was never meant to use another cluster's pods.
const keepLocal = "annotate the Service with " + api.AnnotationTraffic + "=Local"

// localPolicies finds Kubernetes' traffic policies that use only the endpoints on a client's own node.
func localPolicies(s site) (warnings []Warning) {
	if !s.receives || s.isHeadless() {
		return nil
	}
	warn := func(field, requests string) {
		warnings = append(warnings, Warning{
			Reason: TrafficPolicyLocal,
			Cause:  fmt.Sprintf("%s is Local, so requests %s never reach another cluster's pods, even if this one has none", field, requests),
			Cure:   fmt.Sprintf("set spec.%s to Cluster, or, if that is intended, %s", field, keepLocal),
		})
	}
	if ptr.Deref(s.service.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal {
		warn("internalTrafficPolicy", "to the cluster IP")
	}
	if s.service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		warn("externalTrafficPolicy", "from outside the cluster")
	}
	return warnings
}

// targetGroupBinding is the AWS Load Balancer Controller's record of a Service that a load balancer leads to. It
// makes one for every Ingress backend too, and so covers defaults that no annotation on the Service shows.
type targetGroupBinding struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		TargetType string `json:"targetType"`
		ServiceRef struct {
			Name string `json:"name"`
		} `json:"serviceRef"`
	} `json:"spec"`
}

// podTargets finds the load balancers that send requests straight to pods. They skip an endpoint that is no pod of
// their own cluster.
func podTargets(s site) (warnings []Warning) {
	const proxy = "put a proxy that reads EndpointSlices, such as an ingress controller, between the load balancer and the Service"
	if s.receives && !s.weighted && s.hasIPTargets() {
		warnings = append(warnings, Warning{
			Reason: PodTargets,
			Cause:  "an AWS load balancer with target type ip leads to it, and registers only this cluster's pods",
			Cure:   "use target type instance, or " + proxy,
		})
	}
	if s.receives && settings.HasPodNEG(s.service) {
		warnings = append(warnings, Warning{
			Reason: PodTargets,
			Cause:  "GKE keeps a network endpoint group for it, which takes only this cluster's pods and counts other endpoints as errors",
			Cure:   `make it a NodePort with annotation cloud.google.com/neg={"ingress":false}, or ` + proxy,
		})
	}
	return warnings
}

func (s site) hasIPTargets() bool {
	svc := s.service
	return settings.AsksForIPTargets(svc) ||
		slices.ContainsFunc(s.bindings[svc.Namespace], func(b targetGroupBinding) bool {
			return b.Spec.ServiceRef.Name == svc.Name && b.Spec.TargetType == "ip"
		})
}

// calledByAPIServer finds the webhooks and aggregated APIs that another cluster's pods may answer for.
func calledByAPIServer(s site) []Warning {
	hooks := s.hooks[client.ObjectKeyFromObject(s.service)]
	if !s.receives || len(hooks) == 0 {
		return nil
	}
	return []Warning{{
		Reason: CalledByAPIServer,
		Cause: fmt.Sprintf("the API server calls it for %s, and may get another cluster's pod, "+
			"which serves that cluster and may have a certificate from another CA", abridge(hooks)),
		Cure: "label the Service " + api.LabelMode + "=off, or " + keepLocal,
	}}
}
