// Package follow decides what a followed Service's copy looks like, and who owns the Service of that name in a
// linked cluster. It is in the decision layer (internal/plan), and does no I/O. The follow controller, package
// topology, the plugin and uninstall call it.
package follow

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/portable"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// CopyOf returns the wanted copy of a source Service. It leaves out whatever the source's cluster allocated, such
// as cluster IPs and node ports, because those may be taken in the other cluster.
func CopyOf(p portable.Policy, source *corev1.Service, copyType settings.CopyType) *corev1.Service {
	from := source.Spec.DeepCopy()
	copied := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   source.Namespace,
			Name:        source.Name,
			Labels:      p.Portable(source.Labels),
			Annotations: p.Portable(source.Annotations),
		},
		Spec: corev1.ServiceSpec{
			Type:                     corev1.ServiceTypeClusterIP,
			Selector:                 settings.Unweighted(from.Selector),
			Ports:                    from.Ports,
			PublishNotReadyAddresses: from.PublishNotReadyAddresses,
			SessionAffinity:          from.SessionAffinity,
			SessionAffinityConfig:    from.SessionAffinityConfig,
			InternalTrafficPolicy:    from.InternalTrafficPolicy,
			TrafficDistribution:      from.TrafficDistribution,
		},
	}
	p.Installation.Mark(&copied.ObjectMeta, owner.Copy, source.UID)

	spec := &copied.Spec
	for i := range spec.Ports {
		spec.Ports[i].NodePort = 0
	}
	if from.ClusterIP == corev1.ClusterIPNone {
		spec.ClusterIP = corev1.ClusterIPNone
	}
	if from.IPFamilyPolicy != nil && *from.IPFamilyPolicy != corev1.IPFamilyPolicySingleStack {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack) // A single-stack cluster refuses RequireDualStack.
	}
	if copyType == settings.CopySame && from.Type != corev1.ServiceTypeClusterIP {
		spec.Type, spec.ExternalTrafficPolicy = from.Type, from.ExternalTrafficPolicy
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		spec.LoadBalancerClass = from.LoadBalancerClass
		spec.LoadBalancerSourceRanges = from.LoadBalancerSourceRanges
		spec.AllocateLoadBalancerNodePorts = from.AllocateLoadBalancerNodePorts
	} else {
		delete(copied.Annotations, corev1.AnnotationLoadBalancerSourceRangesKey) // The API server refuses it on other types.
	}
	return copied
}
