package preview

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// This file imitates what Kubernetes does with the Services that the controller writes.

// byKubernetes are the labels of a slice that Kubernetes keeps for a Service's selector.
var byKubernetes = labels.Set{discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"}

// placeholderRanges are reserved, so that no real endpoint is in them.
var placeholderRanges = endpoints.Ranges{netip.MustParsePrefix("240.0.0.0/8"), netip.MustParsePrefix("100::/64")}

func everySlice(*discoveryv1.EndpointSlice) bool { return true }

// create gives a new Service the UID and the IP families that an API server would. likely are the families to assume
// if the namespace shows none of its cluster's.
func (w *world) create(in *survey.Cluster, svc *corev1.Service, likely []corev1.IPFamily) {
	svc.UID = types.UID("preview-" + in.ID)
	families := slices.Concat(svc.Spec.IPFamilies, w.familiesIn(in))
	if len(families) == 0 {
		families = likely
	}
	svc.Spec.IPFamilies = nil
	dual := ptr.Deref(svc.Spec.IPFamilyPolicy, corev1.IPFamilyPolicySingleStack) != corev1.IPFamilyPolicySingleStack
	for _, family := range families {
		if len(svc.Spec.IPFamilies) == 0 || dual && !slices.Contains(svc.Spec.IPFamilies, family) {
			svc.Spec.IPFamilies = append(svc.Spec.IPFamilies, family)
		}
	}
}

// familiesIn returns the IP family of each address of a cluster's pods and Services. A pod's first is the cluster's
// primary one.
func (w *world) familiesIn(in *survey.Cluster) (families []corev1.IPFamily) {
	for _, pod := range w.pods[in] {
		for _, ip := range pod.IPs {
			if address, err := netip.ParseAddr(ip.IP); err == nil {
				families = append(families, corev1.IPFamily(endpoints.FamilyOf(address)))
			}
		}
	}
	for _, svc := range in.Services() {
		families = append(families, svc.Spec.IPFamilies...)
	}
	return families
}

// allocate gives a new exposure or stand-in made-up cluster IPs, in place of whatever addresses it would get, so that
// the planners go on to choose among its endpoints. They are taken from the allowed ranges, if there are any.
func (w *world) allocate(svc *corev1.Service, allowed endpoints.Ranges) {
	svc.Spec.Type = corev1.ServiceTypeClusterIP
	ranges := slices.Concat(allowed, placeholderRanges)
	for _, family := range svc.Spec.IPFamilies {
		prefix := ranges[max(0, slices.IndexFunc(ranges, func(p netip.Prefix) bool {
			return corev1.IPFamily(endpoints.FamilyOf(p.Addr())) == family && endpoints.IsRoutable(p.Addr())
		}))]
		address := cmp.Or(w.lastAllocated[prefix], prefix.Addr())
		for w.placeholders.Has(address) && prefix.Contains(address.Next()) {
			address = address.Next()
		}
		w.placeholders.Insert(address)
		w.lastAllocated[prefix] = address
		svc.Spec.ClusterIPs = append(svc.Spec.ClusterIPs, address.String())
	}
}

// listPods replaces a Service's slices of pods after its selector has changed. stranded are the pods that the
// controller lists because the selector misses them. If the cluster's pods are unknown, the slices stay.
func (w *world) listPods(in *survey.Cluster, svc *corev1.Service, stranded []*pods.Pod) {
	if companion := topology.CompanionOf(in.Contents, svc); companion != nil && settings.IsWeighted(svc) {
		companion = companion.DeepCopy() // It lists the pods in the Service's place.
		companion.Spec.Selector = settings.Unweighted(svc.Spec.Selector)
		svc = companion
	} else if companion != nil {
		in.SupposeDeleted(companion)
	}
	all, known := w.pods[in]
	if !known {
		w.unlisted.Insert(in.Name)
		return
	}
	pack := func(listed []*pods.Pod, stem string) []endpoints.Slice {
		return endpoints.Pack(endpoints.OfPods(svc, listed, nil), nil, func(n int) string { return stem + strconv.Itoa(n) })
	}
	selected := slices.DeleteFunc(slices.Clone(all), func(pod *pods.Pod) bool {
		return pod.Finished || !reroute.Matches(svc.Spec.Selector, pod.Labels)
	})
	in.SupposeSlices(svc, endpoints.ByKubernetes, pack(selected, "selected-"), byKubernetes)
	in.SupposeSlices(svc, survey.InRole(owner.OrdinaryPods), pack(stranded, "stranded-"), survey.SliceMarks(w.Home.ID, owner.OrdinaryPods))
}

// listLike gives an exposure that has a selector the pods of the Service whose selector it shares.
func listLike(in *survey.Cluster, exposure, svc *corev1.Service) {
	var same []endpoints.Slice
	for _, slice := range in.Own(svc) {
		if len(exposure.Spec.Selector) > 0 && (endpoints.IsBuiltIn(slice, svc) || settings.IsWeighted(svc) && endpoints.ByKubernetes(slice)) {
			same = append(same, endpoints.Slice{Name: slice.Name, Family: slice.AddressType, Ports: slice.Ports, Endpoints: slice.Endpoints})
		}
	}
	in.SupposeSlices(exposure, endpoints.ByKubernetes, same, byKubernetes)
}
