package cache

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync/atomic"
	"unique"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// share interns strings in place. A decoder gives each object its own copy of every string, though most
// are the same in thousands of objects. Sharing them is safe, because nothing changes a cached object.
func share[S ~string](texts ...*S) {
	for _, text := range texts {
		if text != nil {
			*text = S(unique.Make(string(*text)).Value())
		}
	}
}

// recent holds the label and annotation maps that were seen lately, by hash. A small table is enough,
// because objects with equal maps, such as a Deployment's pods, arrive together in a list as in a rollout.
var (
	recent [256]atomic.Pointer[map[string]string]
	seed   = maphash.MakeSeed()
)

// sharedPairs returns a map equal to pairs, reusing a recent one if it can.
func sharedPairs(pairs map[string]string) map[string]string {
	if len(pairs) == 0 {
		return pairs
	}
	var hash uint64
	for key, value := range pairs {
		hash += maphash.Comparable(seed, [2]string{key, value})
	}
	slot := &recent[hash%uint64(len(recent))]
	if seen := slot.Load(); seen != nil && maps.Equal(*seen, pairs) {
		return *seen
	}
	shared := make(map[string]string, len(pairs))
	for key, value := range pairs {
		share(&key, &value)
		shared[key] = value
	}
	slot.Store(&shared)
	return shared
}

// lastPorts holds the ports of the pod that was seen last, for the same reason as recent.
var lastPorts atomic.Pointer[[][]corev1.ContainerPort]

// sharedPorts returns a list equal to ports, reusing the last pod's if it can.
func sharedPorts(ports [][]corev1.ContainerPort) [][]corev1.ContainerPort {
	if seen := lastPorts.Load(); seen != nil && slices.EqualFunc(*seen, ports, slices.Equal) {
		return *seen
	}
	lastPorts.Store(&ports)
	return ports
}

func shareMeta(meta *metav1.ObjectMeta) {
	share(&meta.Namespace, &meta.Name)
	meta.Labels, meta.Annotations = sharedPairs(meta.Labels), sharedPairs(meta.Annotations)
	for i := range meta.OwnerReferences {
		reference := &meta.OwnerReferences[i]
		share(&reference.APIVersion, &reference.Kind, &reference.Name)
	}
}

func shareEndpoints(slice *discoveryv1.EndpointSlice) {
	slice.Endpoints = slices.Clone(slice.Endpoints) // Cloning frees the decoder's spare capacity, which can be half.
	for _, endpoint := range slice.Endpoints {
		share(endpoint.NodeName, endpoint.Zone)
		if target := endpoint.TargetRef; target != nil {
			share(&target.Kind, &target.Namespace)
		}
	}
}
