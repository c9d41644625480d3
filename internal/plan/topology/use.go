package topology

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// Use is what a Service's stored slices make of one source cluster. It is read from the slices and not planned,
// because they are what proxies act on, whichever installation wrote them.
type Use struct {
	// Live has the IDs of the installations whose slices do not treat the source as drained, and Drained of those
	// whose slices do. A last resort that is no longer needed counts as both.
	Live, Drained []string
	// LastResort is true if some port and IP family has no ready endpoint but the source's, so that its connections go
	// there even when it is drained.
	LastResort bool
	// Named is true if named pods of the source are in DNS, where a drain leaves them.
	Named bool
}

// UseOf returns the use that a Service makes of a source. That is zero for a stand-in, which only forwards what its
// headless Service sends it.
func UseOf(in Objects, svc *corev1.Service, source traffic.Source) (use Use) {
	if owner.ParentOf(svc) != nil {
		return use
	}
	var given, others []*discoveryv1.EndpointSlice
	// A weighted Service's gateway sends to the backends that its companion and its held endpoints stand for.
	stored := slices.DeleteFunc(Unheld(in.SlicesOf(keyOf(svc))), func(slice *discoveryv1.EndpointSlice) bool {
		return owner.RoleOf(slice) == owner.Gateway
	})
	for _, slice := range stored {
		if _, made := owner.MakerOf(slice); made && owner.RoleOf(slice) == owner.Imported && source.Gave(slice.Labels) {
			given = append(given, slice)
		} else if owner.RoleOf(slice) != owner.Alias && slices.ContainsFunc(slice.Endpoints, endpoints.IsHealthy) {
			others = append(others, slice)
		}
	}
	own := slices.DeleteFunc(OwnSlices(in, svc), func(slice *discoveryv1.EndpointSlice) bool {
		return !slices.ContainsFunc(slice.Endpoints, endpoints.IsHealthy)
	})
	others = append(others, own...)
	anyLive := len(own) > 0 || slices.ContainsFunc(others, isFromLiveSource)
	for _, slice := range given {
		named, unnamed := readyIn(slice, svc)
		writer, marked := slice.Labels[api.LabelOwnerClusterID], traffic.IsMarkedDrained(slice)
		if marked {
			use.Drained = append(use.Drained, writer)
		}
		if !marked || unnamed && anyLive {
			use.Live = append(use.Live, writer)
		}
		// A proxy falls back to terminating endpoints by itself, separately for each port and family.
		inUse := slices.ContainsFunc(slice.Endpoints, endpoints.InUse)
		use.LastResort = use.LastResort || inUse && !replaces(others, slice) || unnamed && marked && !anyLive
		use.Named = use.Named || named
	}
	slices.Sort(use.Live)
	slices.Sort(use.Drained)
	use.Live, use.Drained = slices.Compact(use.Live), slices.Compact(use.Drained)
	return use
}

// isFromLiveSource reports whether a slice was imported from a cluster that is neither drained nor lost.
func isFromLiveSource(slice *discoveryv1.EndpointSlice) bool {
	return owner.RoleOf(slice) == owner.Imported && !traffic.IsMarkedDrained(slice) && !traffic.IsMarkedLost(slice)
}

// readyIn reports whether a slice has ready endpoints that are named pods of a headless Service, and ready ones that
// are not. A pod whose name is withheld still counts as named.
func readyIn(slice *discoveryv1.EndpointSlice, svc *corev1.Service) (named, unnamed bool) {
	withheld := metav1.HasAnnotation(slice.ObjectMeta, api.AnnotationWithheldHostnames)
	for _, endpoint := range slice.Endpoints {
		if endpoints.IsReady(endpoint) {
			isNamed := isHeadless(svc) && (endpoint.Hostname != nil || withheld)
			named, unnamed = named || isNamed, unnamed || !isNamed
		}
	}
	return named, unnamed
}

// replaces reports whether other slices serve every port of a slice, in its IP family.
func replaces(others []*discoveryv1.EndpointSlice, slice *discoveryv1.EndpointSlice) bool {
	var served []string
	anyOfFamily := false
	for _, other := range others {
		if other.AddressType == slice.AddressType {
			anyOfFamily = true
			for _, port := range other.Ports {
				served = append(served, ptr.Deref(port.Name, ""))
			}
		}
	}
	isUnserved := func(port discoveryv1.EndpointPort) bool { return !slices.Contains(served, ptr.Deref(port.Name, "")) }
	return anyOfFamily && !slices.ContainsFunc(slice.Ports, isUnserved)
}
