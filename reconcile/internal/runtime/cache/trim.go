package cache

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/salvage"
)

// trim drops the fields that no controller reads, to save memory. Pods and Nodes are most of a
// cluster's bytes, and can be cut down the furthest because Pilotfish never writes them.
func trim(object runtime.Object) runtime.Object {
	switch o := object.(type) {
	case *corev1.Pod:
		return trimPod(o)
	case *corev1.Node:
		trimNode(o)
	case *corev1.Service:
		o.ManagedFields = otherManagers(o)
		o.Spec.Selector = sharedPairs(o.Spec.Selector)
		shareMeta(&o.ObjectMeta)
	case *discoveryv1.EndpointSlice:
		o.ManagedFields = nil
		if endpoints.ByKubernetes(o) && salvage.FlawOf(o).None() { // A built-in slice's annotations only say when it changed.
			o.Annotations = nil
		}
		// An API server refuses an endpoint with no address, but we cannot trust a linked cluster to have done so.
		o.Endpoints = slices.DeleteFunc(o.Endpoints, func(e discoveryv1.Endpoint) bool { return len(e.Addresses) == 0 })
		shareMeta(&o.ObjectMeta)
		shareEndpoints(o)
	case metav1.Object:
		o.SetManagedFields(nil)
	}
	return object
}

// otherManagers returns the managedFields entries that the controllers need: those in which another
// writer owns labels or annotations. They show that a tool has claimed a Service of ours, or that a
// controller keeps cluster-local state in a key. On a user's Service the entry that owns the spec
// is the author's, which shows neither and is the largest.
func otherManagers(svc *corev1.Service) []metav1.ManagedFieldsEntry {
	_, ours := svc.Labels[api.LabelOwnerClusterID]
	var kept []metav1.ManagedFieldsEntry
	for _, entry := range svc.ManagedFields {
		if entry.Manager == owner.FieldManager || entry.FieldsV1 == nil {
			continue
		}
		has := func(field string) bool { return bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`":`)) }
		if (has("labels") || has("annotations")) && (ours || !has("spec")) {
			kept = append(kept, entry)
		}
	}
	return kept
}

func trimPod(whole *corev1.Pod) *pods.Pod {
	pod := pods.Of(whole)
	pod.Labels, pod.Ports = sharedPairs(pod.Labels), sharedPorts(pod.Ports)
	share(&pod.Namespace, &pod.NodeName, &pod.Subdomain)
	return pod
}

func trimNode(node *corev1.Node) {
	status := corev1.NodeStatus{Addresses: node.Status.Addresses}
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: node.Status.Conditions[i].Status}}
	}
	node.Spec = corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints}
	node.Status = status
	node.ObjectMeta = metav1.ObjectMeta{
		Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion,
		Labels: sharedPairs(node.Labels), DeletionTimestamp: node.DeletionTimestamp,
	}
}
