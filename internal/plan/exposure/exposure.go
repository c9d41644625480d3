// Package exposure plans exposures: the Services that other clusters connect to when they cannot reach pods
// directly. It also turns an exposure's addresses into endpoints, and plans the stand-ins for per-pod exposures. It
// is in the decision layer (internal/plan), does no I/O, and is called mainly by package topology.
//
// An exposure lists only its own cluster's backends. The exposed Service also lists imported endpoints, so if other
// clusters connected to that, a request could loop between them.
package exposure

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// MaxPerService limits the exposures of a headless Service, because each may be a load balancer that costs money.
const MaxPerService = 64

// Request is what a Service and its links ask for.
type Request struct {
	Access
	Annotations map[string]string
}

// Input is a Service to expose, with what exists for it in its cluster.
type Input struct {
	Installation owner.Installation
	Service      *corev1.Service
	// Own are the slices of the Service's local backends, and Existing its stored exposures.
	Own      []*discoveryv1.EndpointSlice
	Existing []*corev1.Service
	Request  Request
	// IsCopy says that the Service is a copy of Original, which is nil if it cannot be seen.
	IsCopy   bool
	Original *corev1.Service
	// Nodes are needed only while an exposure may fall back.
	Nodes []*corev1.Node
	// Retention is how long a pod's exposure outlives the pod.
	Retention time.Duration
	Now       time.Time
}

// Exposure is a Service that should exist, with the slices that we keep for it.
type Exposure struct {
	Service *corev1.Service
	Slices  []endpoints.Slice
}

// Plan is all of a Service's exposures.
type Plan struct {
	Exposures []Exposure
	Problem   problem.Problem
	// Disagreement reports that the links which share the exposures ask for conflicting source ranges, or that an
	// exposure is more open than the Service's own load balancer.
	Disagreement problem.Problem
	// Again is how long until the plan changes with no event, or zero.
	Again time.Duration
}

// Decide returns one exposure for a Service with a cluster IP. A headless one gets an exposure for each named pod,
// and one for all the pods without a name.
func Decide(in Input) Plan {
	in.Request.HasCloud = in.hasCloud()
	if in.Service.Spec.ClusterIP == corev1.ClusterIPNone {
		return decidePerPod(in)
	}
	var plan Plan
	in.Request, plan.Disagreement = in.restrict(in.current(""))
	svc := plan.newExposure(in, "", in.Service.Spec.Ports)
	svc.Spec.Selector = settings.Unweighted(in.Service.Spec.Selector)
	// A class names a controller in one cluster, so a copy's exposure takes none from its source.
	if svc.Spec.Type == corev1.ServiceTypeLoadBalancer && !in.IsCopy && !asksForPublic(in.Request.Annotations) {
		svc.Spec.LoadBalancerClass = in.Service.Spec.LoadBalancerClass
	}
	// The exposure has the Service's selector, so Kubernetes lists those pods itself, even while Pilotfish is down.
	// Only the other backends, such as ExternalWorkloads, need slices from us.
	companion := names.Companion(in.Service.Name, in.Service.UID)
	others := slices.DeleteFunc(slices.Clone(in.Own), func(slice *discoveryv1.EndpointSlice) bool {
		ofCompanion := endpoints.ByKubernetes(slice) && slice.Labels[discoveryv1.LabelServiceName] == companion
		return len(svc.Spec.Selector) > 0 && (endpoints.IsBuiltIn(slice, in.Service) || ofCompanion)
	})
	plan.Exposures = []Exposure{{svc, backends(svc, others, func(discoveryv1.Endpoint) bool { return true })}}
	return plan
}

func decidePerPod(in Input) (plan Plan) {
	if len(in.Service.Spec.Ports) == 0 {
		plan.Problem = problem.Newf(problem.NoPorts, "a Service with no ports cannot be exposed; list the ports that its clients use")
		return plan
	}
	ports := PortsByHostname(in.Own)

	// Plan the existing exposures first, so that at the limit a new pod never displaces one that has an exposure.
	for _, current := range in.Existing {
		hostname := current.Annotations[api.AnnotationHostname]
		if current.Name != names.Exposure(in.Service.Name, in.Service.UID, hostname) {
			continue
		}
		if listening, found := ports[hostname]; found {
			plan.addPod(in, hostname, listening)
			delete(ports, hostname)
		} else if since, left := delay.Countdown(current.Annotations[api.AnnotationAbsentSince], in.Retention, in.Now); left > 0 {
			plan.addPod(in, hostname, Ports(current)).Annotations[api.AnnotationAbsentSince] = since
			plan.Again = delay.Sooner(plan.Again, left)
		}
	}
	for _, hostname := range slices.Sorted(maps.Keys(ports)) {
		if len(plan.Exposures) >= MaxPerService {
			plan.Problem = TooManyPods
			break
		}
		plan.addPod(in, hostname, ports[hostname])
	}
	return plan
}

// TooManyPods is the problem of a headless Service that has more pods than MaxPerService.
var TooManyPods = problem.Newf(problem.TooManyPods,
	"only %d pods of a headless Service are exposed; split the Service, or use a Flat link", MaxPerService)

// Overflow returns a problem if the limit leaves some pods of a headless Service with no exposure. It lets a
// receiving cluster report what the source's cluster does.
func Overflow(own []*discoveryv1.EndpointSlice, exposures int) problem.Problem {
	if max(hostnamesIn(own).Len(), exposures) > MaxPerService {
		return TooManyPods
	}
	return problem.Problem{}
}

func hostnamesIn(own []*discoveryv1.EndpointSlice) sets.Set[string] {
	hostnames := sets.New[string]()
	for _, slice := range own {
		for _, endpoint := range slice.Endpoints {
			hostnames.Insert(hostnameOf(endpoint))
		}
	}
	return hostnames
}

func (p *Plan) addPod(in Input, hostname string, ports []corev1.ServicePort) *corev1.Service {
	svc := p.newExposure(in, hostname, ports)
	ofPod := func(e discoveryv1.Endpoint) bool { return hostnameOf(e) == hostname }
	p.Exposures = append(p.Exposures, Exposure{svc, backends(svc, in.Own, ofPod)})
	return svc
}

// newExposure returns an exposure without a selector. It takes none of the Service's labels, because a tool that
// finds Services by label would then see the same pods twice.
func (p *Plan) newExposure(in Input, hostname string, ports []corev1.ServicePort) *corev1.Service {
	from := in.Service
	name := names.Exposure(from.Name, from.UID, hostname)
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: from.Namespace, Name: name, Annotations: maps.Clone(in.Request.Annotations)},
		Spec: corev1.ServiceSpec{
			Ports:                    slices.Clone(ports),
			PublishNotReadyAddresses: from.Spec.PublishNotReadyAddresses,
			SessionAffinity:          from.Spec.SessionAffinity,
			SessionAffinityConfig:    from.Spec.SessionAffinityConfig,
		},
	}
	endpoints.SetFamilies(svc, from.Spec.IPFamilies)
	in.Installation.Attach(&svc.ObjectMeta, owner.Exposure, from)
	if hostname != "" {
		svc.Annotations[api.AnnotationHostname] = hostname
	}
	// An exposure with a selector may select proxy pods, and Admiralty would then reroute it and copy it to other clusters.
	if value, skipped := from.Annotations[admiralty.AnnotationIsDelegate]; skipped || from.Spec.ClusterIP != corev1.ClusterIPNone {
		svc.Annotations[admiralty.AnnotationIsDelegate] = value
	}
	p.Again = delay.Sooner(p.Again, in.Request.Apply(svc, in.current(hostname), in.Now))
	for i := range svc.Spec.Ports {
		svc.Spec.Ports[i].NodePort = 0
		if svc.Spec.Type == corev1.ServiceTypeLoadBalancer {
			// Given "http" or "https", Azure probes the path /, and sends nothing to an application that has no page there.
			svc.Spec.Ports[i].AppProtocol = nil
		}
	}
	return svc
}

// current returns the stored exposure for a pod's hostname, or for the empty one. It is nil if there is none.
func (in Input) current(hostname string) *corev1.Service {
	name := names.Exposure(in.Service.Name, in.Service.UID, hostname)
	if i := slices.IndexFunc(in.Existing, func(s *corev1.Service) bool { return s.Name == name }); i >= 0 {
		return in.Existing[i]
	}
	return nil
}

func hostnameOf(endpoint discoveryv1.Endpoint) string { return ptr.Deref(endpoint.Hostname, "") }

// Ports returns a copy of a Service's ports for a Service with no selector. They have no node port, and each
// targets its own number.
func Ports(svc *corev1.Service) []corev1.ServicePort {
	ports := slices.Clone(svc.Spec.Ports)
	for i := range ports {
		ports[i].NodePort, ports[i].TargetPort = 0, intstr.FromInt32(ports[i].Port)
	}
	return ports
}

// backends copies the wanted endpoints of a Service to slices for its exposure, one for each original slice.
func backends(svc *corev1.Service, own []*discoveryv1.EndpointSlice, wanted func(discoveryv1.Endpoint) bool) []endpoints.Slice {
	var repeated []endpoints.Slice
	for _, slice := range own {
		name := names.Slice([]string{svc.Name}, slice.Name, string(slice.AddressType))
		next := endpoints.Slice{Name: name, Family: slice.AddressType, Ports: slice.Ports}
		for _, endpoint := range slice.Endpoints {
			if wanted(endpoint) {
				endpoint.Hints, endpoint.DeprecatedTopology = nil, nil
				next.Endpoints = append(next.Endpoints, endpoint)
			}
		}
		if len(next.Endpoints) > 0 {
			repeated = append(repeated, next)
		}
	}
	return repeated
}
