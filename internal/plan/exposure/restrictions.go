package exposure

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netutils "k8s.io/utils/net"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// restrictions are what keeps a load balancer from being open to anyone. The two kinds are inherited separately, so
// that a link's source ranges do not make an internal load balancer public.
type restrictions struct {
	// ranges and clients say who is let in. clients are annotations.
	ranges  []string
	clients map[string]string
	// internal are the annotations that make it internal.
	internal map[string]string
}

func (r restrictions) none() bool { return len(r.ranges)+len(r.clients)+len(r.internal) == 0 }

// restrictionsOf reads those of a Service, whatever its type. If they are for use in another cluster, abroad is true.
//
// That cluster may be on another cloud, and has other subnets and security groups. So it gets the annotation of every
// cloud that we know, and an internal load balancer in place of a restriction that it could not apply.
func restrictionsOf(svc *corev1.Service, abroad bool) restrictions {
	r := restrictions{clients: map[string]string{}, internal: map[string]string{}}
	var readable bool
	r.ranges, readable = sourceRanges(svc)
	hasAllowList := hasAny(svc.Annotations, allowLists)
	if !abroad && (hasAllowList || len(r.ranges) > 0) {
		pick(r.clients, svc.Annotations, slices.Concat(allowLists, allowListOptions))
	}
	if !isInternal(svc) && readable && (!abroad || !hasAllowList) {
		return r
	}
	if !abroad {
		for _, s := range schemes {
			if s.isInternal(svc.Annotations[s.key]) {
				r.internal[s.key] = svc.Annotations[s.key]
			}
		}
	}
	if len(r.internal) == 0 {
		for _, s := range schemes {
			if s.internal != "" {
				r.internal[s.key] = s.internal
			}
		}
	}
	if !abroad {
		pick(r.internal, svc.Annotations, placements)
	}
	return r
}

// sourceRanges returns the ranges that a Service lets in, or none if they let anyone in or one of them is not readable.
func sourceRanges(svc *corev1.Service) (cidrs []string, readable bool) {
	listed := svc.Spec.LoadBalancerSourceRanges
	for _, key := range rangeLists {
		if len(listed) == 0 {
			listed = strings.Fields(strings.ReplaceAll(svc.Annotations[key], ",", " "))
		}
	}
	var ranges endpoints.Ranges
	for _, text := range listed {
		// The API server has long allowed spaces around these, and leading zeros.
		_, network, err := netutils.ParseCIDRSloppy(strings.TrimSpace(text))
		if err != nil {
			return nil, false
		}
		prefix, err := netip.ParsePrefix(network.String())
		if err != nil {
			return nil, false
		}
		ranges = append(ranges, prefix)
	}
	isOpen := map[bool]bool{} // By whether the family is IPv4.
	for _, prefix := range ranges {
		isOpen[prefix.Addr().Is4()] = isOpen[prefix.Addr().Is4()] || prefix.Bits() == 0
	}
	if !slices.Contains(slices.Collect(maps.Values(isOpen)), false) {
		return nil, true
	}
	return ranges.Strings(), true
}

func hasAny(annotations map[string]string, keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return annotations[key] != "" })
}

func pick(into, from map[string]string, keys []string) {
	for _, key := range keys {
		if value, found := from[key]; found {
			into[key] = value
		}
	}
}

// Inherits reports whether an exposure takes on the restrictions of its Service's own load balancer.
func Inherits(svc *corev1.Service) bool {
	return svc != nil && metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationInheritsRestrictions)
}

// inherited returns the restrictions that the user has put on the Service. current is its stored exposure, or nil.
func (in Input) inherited(current *corev1.Service) restrictions {
	source := in.Service
	if in.IsCopy {
		source = in.Original
	}
	switch {
	case source != nil && source.Spec.Type == corev1.ServiceTypeLoadBalancer:
		return restrictionsOf(source, in.IsCopy)
	case Inherits(current):
		// Closing the Service's own load balancer, or losing sight of it, must not open the exposure's.
		return restrictionsOf(current, false)
	case source == nil:
		return restrictionsOf(in.Service, true) // A copy has its source's annotations.
	default:
		return restrictions{}
	}
}

// unless drops each kind of restriction that the links have a setting of their own for. One cloud's annotation for an
// internal load balancer, or for its clients, drops nothing, because the exposure may be on a cloud that ignores it.
func (r restrictions) unless(links Request) restrictions {
	if len(links.SourceRanges) > 0 || links.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey] != "" {
		r.ranges, r.clients = nil, nil
	}
	if asksForPublic(links.Annotations) {
		r.internal = nil
	}
	return r
}

// restrict returns the request for one exposure, with the restrictions that it inherits.
//
// An exposure that was opened without them is reported and stays as it is, since clusters may depend on an address
// that they would be shut out of.
func (in Input) restrict(current *corev1.Service) (Request, problem.Problem) {
	request, all := in.Request, in.inherited(current)
	// An exposure that is opened with no sight of the copy's source is marked, so that it inherits once that is seen.
	awaitsSource := in.IsCopy && in.Original == nil && (current == nil || Inherits(current))
	if all.none() && !awaitsSource || !request.MayBalance() {
		return request, problem.Problem{}
	}
	request.NoFallback = !all.none()
	r := all.unless(request)

	const cure = "delete Service %[1]s, and a restricted load balancer takes its place"
	switch {
	case request.hasFallenBack(current) && !all.none():
		return request, problem.Newf(problem.Unrestricted,
			"the Service's own load balancer is restricted, but its exposure %[1]s has fallen back to node ports, which are not; "+
				cure+", or set annotation %[2]s to NodePort to accept that", current.Name, api.AnnotationExpose)
	case current == nil || current.Spec.Type != corev1.ServiceTypeLoadBalancer || Inherits(current),
		!request.restricts() && in.wasRestrictedByLinks(current):
		request.Annotations = map[string]string{api.AnnotationInheritsRestrictions: "true"}
		for _, annotations := range []map[string]string{r.clients, r.internal, in.Request.Annotations} {
			maps.Copy(request.Annotations, annotations)
		}
		for _, s := range schemes {
			if value, inherited := r.internal[s.key]; inherited && !s.isInternal(request.Annotations[s.key]) {
				request.Annotations[s.key] = value // The link's value is mistyped, and the cloud would take it for public.
			}
		}
		if len(r.ranges) > 0 {
			request.SourceRanges = r.ranges
		}
	case !request.restricts() && restrictionsOf(current, false).none():
		return request, problem.Newf(problem.Unrestricted,
			"the Service's own load balancer is restricted, but that of its exposure %[1]s is open to anyone; "+
				cure+", or set the link's exposure.sourceRanges", current.Name)
	}
	return request, problem.Problem{}
}

// wasRestrictedByLinks reports whether a stored exposure has restrictions that we wrote, and so would remove once no
// link asks for them. Those of a user, or of another Pilotfish, stay by themselves.
func (in Input) wasRestrictedByLinks(current *corev1.Service) bool {
	if current.Labels[api.LabelOwnerClusterID] != in.Installation.ID {
		return false
	}
	written := owner.RecordOf(current.ObjectMeta)
	ours := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{}}}
	pick(ours.Annotations, current.Annotations, written.Annotations)
	if slices.Contains(written.Fields, "loadBalancerSourceRanges") {
		ours.Spec.LoadBalancerSourceRanges = current.Spec.LoadBalancerSourceRanges
	}
	return !restrictionsOf(ours, false).none()
}

// restricts reports whether the links' own settings restrict a load balancer, or say in so many words that anyone may
// connect.
func (r Request) restricts() bool {
	return len(r.SourceRanges) > 0 || hasAny(r.Annotations, slices.Concat(rangeLists, allowLists)) || namesScheme(r.Annotations, "")
}
