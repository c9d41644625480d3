// Package admiralty holds the labels and annotations of Admiralty v0.17, a multi-cluster scheduler. Admiralty runs
// a pod as a "delegate" in another cluster, with its label keys rewritten, and leaves a "proxy" pod at home. This
// package is in the facts layer (internal/kube). Package reroute uses it to select delegates, and package follow to
// take over Admiralty's copies.
package admiralty

import "strings"

// Prefix starts Admiralty's keys, and the label keys of its delegate pods.
const Prefix = "multicluster.admiralty.io/"

const (
	// AnnotationOriginalSelector holds a rerouted Service's selector as its author wrote it.
	AnnotationOriginalSelector = Prefix + "original-selector"
	// AnnotationNoPrefix is a regexp over "key=value". Labels that match it keep their key on a delegate pod.
	AnnotationNoPrefix = Prefix + "no-prefix-label-regexp"
	// AnnotationIsDelegate makes Admiralty's own Service controller, which has no off switch, skip a Service.
	AnnotationIsDelegate = Prefix + "is-delegate"
	// AnnotationGlobal makes Admiralty copy the Ingresses of a Service.
	AnnotationGlobal = Prefix + "global"
	// AnnotationParentName is the name of the source of a copy that Admiralty made.
	AnnotationParentName = Prefix + "parent-name"
	// AnnotationParentNamespace is that source's namespace.
	AnnotationParentNamespace = Prefix + "parent-namespace"
	// AnnotationCiliumGlobalLegacy is the key by which Admiralty asks Cilium to join Services of the same name.
	AnnotationCiliumGlobalLegacy = "io.cilium/global-service"
	// AnnotationCiliumGlobal is the key that current Cilium releases read instead.
	AnnotationCiliumGlobal = "service.cilium.io/global"

	// LabelParentUID holds, on a copy that Admiralty made, its source's UID.
	LabelParentUID = Prefix + "parent-uid"
	// LabelParentCluster holds, on such a copy, Admiralty's name for the source's cluster, which may be empty.
	LabelParentCluster = Prefix + "parent-cluster-name"
	// LabelHasFinalizer marks a Service that holds Admiralty's finalizers.
	LabelHasFinalizer = Prefix + "has-finalizer"

	// ProxyScheduler is the scheduler name of a proxy pod.
	ProxyScheduler = "admiralty-proxy"
)

// DelegateKey returns the key under which a delegate pod carries a label.
func DelegateKey(key string) string {
	return Prefix + key[strings.LastIndexByte(key, '/')+1:]
}

// IsKey reports whether a key or finalizer is in Admiralty's domain.
func IsKey(key string) bool {
	return strings.HasPrefix(key, Prefix)
}

// Reroutes reports whether a Service's annotations show that Admiralty's own controller keeps its selector rerouted.
func Reroutes(annotations map[string]string) bool {
	_, saved := annotations[AnnotationOriginalSelector]
	_, skipped := annotations[AnnotationIsDelegate]
	return saved && !skipped
}

// IsVirtualNode reports whether a node's name is of the kind that Admiralty gives a target cluster. A pod on such a
// node is a proxy pod, and the addresses in its status are its delegate's.
func IsVirtualNode(name string) bool {
	return strings.HasPrefix(name, "admiralty-")
}

// IsCiliumGlobal reports whether a Service's annotations ask Cilium's cluster mesh for the endpoints of other clusters.
func IsCiliumGlobal(annotations map[string]string) bool {
	return annotations[AnnotationCiliumGlobal] == "true" || annotations[AnnotationCiliumGlobalLegacy] == "true"
}
