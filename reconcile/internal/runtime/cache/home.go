package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/serviceset"
)

// Home is the cache of the home cluster. It adds the kinds that Pilotfish does not read in linked clusters.
type Home struct {
	*Cluster
	Pods      Labelled[*pods.Pod]
	Workloads Labelled[*v1alpha1.ExternalWorkload]
	Sets      Kind[*v1alpha1.ServiceSet]
	Imports   Kind[*mcsv1beta1.ServiceImport]
	Links     Kind[*v1alpha1.RemoteCluster]
	// Secrets and ConfigMaps are those of Pilotfish's own namespace. The ConfigMaps need WatchConfigMaps.
	Secrets    Kind[*corev1.Secret]
	ConfigMaps Kind[*corev1.ConfigMap]

	bySet            index[*corev1.Service, string]
	serviceSelectors selectors[*corev1.Service]
	setSelectors     selectors[*v1alpha1.ServiceSet]
}

// NewHome returns the cache of the home cluster. own is the namespace that Pilotfish runs in.
func NewHome(config Config, own string) *Home {
	c := newCluster(config)
	c.isHome = true
	// Imported slices stay decoded: in a large fleet one pass reads hundreds of them.
	c.Slices.store.packer = newPacker(endpoints.ByKubernetes)
	h := &Home{Cluster: c}
	h.Pods.open(c, &corev1.Pod{})
	h.Workloads.open(c, &v1alpha1.ExternalWorkload{})
	h.Sets.open(c, &v1alpha1.ServiceSet{})
	h.Imports.open(c, &mcsv1beta1.ServiceImport{})
	h.Links.open(c, &v1alpha1.RemoteCluster{})
	h.Secrets.open(c, &corev1.Secret{}, own)

	h.Pods.indexLabels()
	h.Workloads.indexLabels()
	h.serviceSelectors.index(&h.Services, reroute.AuthorSelector, func(svc *corev1.Service) bool {
		return len(svc.Spec.Selector) > maxIndexedPairs || len(svc.Annotations[admiralty.AnnotationOriginalSelector]) > maxIndexedBytes
	})
	h.setSelectors.index(&h.Sets, func(set *v1alpha1.ServiceSet) map[string]string { return set.Spec.Selector },
		func(*v1alpha1.ServiceSet) bool { return false }) // The CRD bounds a set's selector.
	h.bySet.open(&h.Services, func(svc *corev1.Service) []string {
		if owner := serviceset.OwnerOf(svc); owner != nil {
			return []string{svc.Namespace + "/" + string(owner.UID)}
		}
		set, labelled := svc.Labels[api.LabelServiceSet]
		return when(labelled, svc.Namespace+"/named/"+set)
	})
	return h
}

// Import returns a ServiceImport, or nil.
func (h *Home) Import(key Key) *mcsv1beta1.ServiceImport { return h.Imports.Get(key) }

// Selecting returns, by name, the Services that select an object. It goes by each selector as its
// author wrote it, before any rerouting.
func (h *Home) Selecting(object metav1.Object) []*corev1.Service {
	return h.serviceSelectors.selecting(object)
}

// SetsSelecting returns the ServiceSets that select a pod.
func (h *Home) SetsSelecting(pod *pods.Pod) []*v1alpha1.ServiceSet {
	return h.setSelectors.selecting(pod)
}

// ServicesOf returns the Services that a set controls.
func (h *Home) ServicesOf(set *v1alpha1.ServiceSet) []*corev1.Service {
	return h.bySet.find(set.Namespace + "/" + string(set.UID))
}

// OrphansOf returns the Services that were a set's, and have lost their owner reference.
func (h *Home) OrphansOf(set *v1alpha1.ServiceSet) []*corev1.Service {
	return slices.DeleteFunc(h.bySet.find(set.Namespace+"/named/"+set.Name), func(svc *corev1.Service) bool {
		return !serviceset.IsOrphanOf(svc, set)
	})
}
