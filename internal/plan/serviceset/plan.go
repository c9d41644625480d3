// Package serviceset decides which Services a ServiceSet has. It is in the decision layer (internal/plan), and does
// no I/O. The serviceset controller calls it, and it uses package exposure for external access.
package serviceset

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/portable"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/exposure"
)

// These are the parts of a set, as they appear in its status and in the part label of its Services.
const (
	PartMember   = "member"
	PartHeadless = "headless"
	PartClient   = "client"
	PartMetrics  = "metrics"
	PartExternal = "external"
	PartManaged  = "managed"
)

// Input is a set that passes Check.
type Input struct {
	Set *v1alpha1.ServiceSet
	// Pods match the set's selector, and Owned are its stored Services, orphans included.
	Pods  []*pods.Pod
	Owned []*corev1.Service
	// Policy says which of the set's labels are copied to its Services.
	Policy portable.Policy
	Now    time.Time
}

// Plan is the Services that a set should own. Their selectors are in the original form, and the webhook may reroute
// them.
type Plan struct {
	Services []*corev1.Service
	Problems []problem.Problem
	// Ignored are the annotations that the set asks for, and that only Pilotfish may set.
	Ignored []string
	// Again is how long until the plan changes with no event, or zero.
	Again time.Duration
}

// Decide plans a set's Services.
func Decide(in Input) Plan {
	var plan Plan
	set, spec := in.Set, in.Set.Spec
	if spec.Headless != nil {
		svc := plan.add(in, PartHeadless, names.Join(set.Name, PartHeadless), spec.Selector, portsOf(spec.Ports))
		// Members discover each other through this Service, so it must list them before they are ready.
		svc.Spec.PublishNotReadyAddresses = true
		svc.Spec.ClusterIP = corev1.ClusterIPNone
	}
	if spec.Client != nil {
		plan.add(in, PartClient, set.Name, ClientSelector(set), portsOf(spec.Ports))
	}
	if spec.Metrics != nil {
		plan.add(in, PartMetrics, names.Join(set.Name, PartMetrics), spec.Selector, portsOf(spec.Metrics.Ports))
	}
	if external := spec.ExternalAccess; external != nil && external.Type != v1alpha1.AccessNone && external.Type != v1alpha1.AccessManaged {
		plan.addExternal(in, external)
	}
	if spec.Members != nil {
		plan.addMembers(in, spec.Members)
	}
	for _, svc := range plan.Services {
		if leavesOutWeights(svc) {
			delete(svc.Annotations, api.AnnotationWeights)
		}
	}
	return plan
}

// leavesOutWeights reports whether a Service must do without the weights that it inherited from its set. The client
// and external Services always keep them, so that a conflict there is reported.
func leavesOutWeights(svc *corev1.Service) bool {
	parsed, _ := settings.Parse(svc.Annotations) // Admission reports an invalid value.
	switch part := svc.Labels[api.LabelPart]; {
	case parsed.Weights == nil, part == PartClient, part == PartExternal:
		return false
	case part == PartMetrics:
		return true // A scraper reads the slices, and would find the gateway there in place of the pods.
	default:
		return settings.WhyUnweighable(svc, parsed.Policy.Traffic) != ""
	}
}

// ClientSelector returns the selector of the client and external Services.
func ClientSelector(set *v1alpha1.ServiceSet) map[string]string {
	return labels.Merge(set.Spec.Selector, ptr.Deref(set.Spec.Client, v1alpha1.Client{}).Selector)
}

// Managed returns the names of the user's Services whose selector a set maintains.
func Managed(set *v1alpha1.ServiceSet) []string {
	if external := set.Spec.ExternalAccess; external != nil && external.Type == v1alpha1.AccessManaged {
		return external.ManagedServiceNames
	}
	return nil
}

func (p *Plan) addExternal(in Input, external *v1alpha1.ExternalAccess) {
	svc := p.add(in, PartExternal, names.Join(in.Set.Name, PartExternal), ClientSelector(in.Set), portsOf(in.Set.Spec.Ports))
	for _, key := range slices.Sorted(maps.Keys(external.Annotations)) {
		if settings.IsBookkeeping(key) {
			p.Ignored = append(p.Ignored, key)
		} else {
			svc.Annotations[key] = external.Annotations[key]
		}
	}
	svc.Spec.Ports[0].NodePort = external.NodePort
	ranges, _ := endpoints.ParseRanges(external.LoadBalancerSourceRanges) // Check reports invalid ranges.
	request := exposure.Access{
		Type:         settings.Access(external.Type),
		Patience:     ptr.Deref(external.FallbackAfter, metav1.Duration{Duration: exposure.DefaultPatience}).Duration,
		SourceRanges: ranges.Strings(),
	}
	p.Again = delay.Sooner(p.Again, request.Apply(svc, in.owned(svc.Name), in.Now))
	if svc.Spec.Type == corev1.ServiceTypeLoadBalancer {
		svc.Spec.LoadBalancerIP = external.LoadBalancerIP
	}
}

// add plans one Service. It inherits the set's labels and Pilotfish settings, because users cannot put those on a
// generated Service in their manifests.
func (p *Plan) add(in Input, part, name string, selector map[string]string, ports []corev1.ServicePort) *corev1.Service {
	set := in.Set
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: name,
			Labels:      labels.Merge(in.Policy.Portable(set.Labels), labels.Set{api.LabelServiceSet: set.Name, api.LabelPart: part}),
			Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: Kind, Name: set.Name, UID: set.UID, Controller: new(true),
			}},
		},
		Spec: corev1.ServiceSpec{Selector: selector, Ports: ports},
	}
	settings.Inherit(&svc.ObjectMeta, set.ObjectMeta)
	p.Services = append(p.Services, svc)
	return svc
}

// Kind is the kind in an owner reference to a ServiceSet.
const Kind = "ServiceSet"

// OwnerOf returns the set that controls a Service, or nil.
func OwnerOf(svc *corev1.Service) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(svc); owner != nil && owner.Kind == Kind && owner.APIVersion == v1alpha1.GroupVersion.String() {
		return owner
	}
	return nil
}

// IsOrphanOf reports whether a Service has the labels of one of a set's, and no controller. That is how a backup
// restores it, and the set takes it back if it wants a Service of that name.
func IsOrphanOf(svc *corev1.Service, set *v1alpha1.ServiceSet) bool {
	return svc.Labels[api.LabelServiceSet] == set.Name && metav1.HasLabel(svc.ObjectMeta, api.LabelPart) &&
		metav1.GetControllerOfNoCopy(svc) == nil && !settings.IsDerived(svc)
}

func (in Input) owned(name string) *corev1.Service {
	if i := slices.IndexFunc(in.Owned, func(svc *corev1.Service) bool { return svc.Name == name }); i >= 0 {
		return in.Owned[i]
	}
	return nil
}

func portsOf(ports v1alpha1.SetPorts) []corev1.ServicePort {
	var converted []corev1.ServicePort
	for _, port := range ports {
		target := ptr.Deref(port.TargetPort, intstr.IntOrString{})
		if target.IntVal == 0 && target.StrVal == "" {
			target = intstr.FromInt32(port.Port)
		}
		converted = append(converted, corev1.ServicePort{
			Name: port.Name, Protocol: port.Protocol, AppProtocol: port.AppProtocol, Port: port.Port, TargetPort: target,
		})
	}
	return converted
}
