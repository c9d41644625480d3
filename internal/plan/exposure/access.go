package exposure

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

const (
	// DefaultPatience is how long Auto waits for a load balancer when nothing shows that one is coming.
	DefaultPatience = time.Minute
	// CloudPatience takes its place while a cloud is at work. That wait ends too, because a cloud that has run out of
	// addresses or quota looks no different.
	CloudPatience = 15 * time.Minute
)

// Access is how a Service is opened to traffic from outside its cluster. Exposures and ServiceSets both use it.
type Access struct {
	Type     settings.Access
	Patience time.Duration
	// SourceRanges apply while the Service is a load balancer.
	SourceRanges []string
	// HasCloud says that something in the cluster makes load balancers, though it may not have begun on this one.
	HasCloud bool
	// NoFallback makes Auto wait for its load balancer however long that takes.
	NoFallback bool
}

// MayBalance reports whether the access asks for a load balancer.
func (a Access) MayBalance() bool { return a.Type == settings.Auto || a.Type == settings.LoadBalancer }

func (a Access) hasFallenBack(current *corev1.Service) bool {
	return a.Type == settings.Auto && current != nil && current.Annotations[api.AnnotationAuto] == string(corev1.ServiceTypeNodePort)
}

// Apply sets the type of wanted, and returns how long until that may change with no event, or zero. current is the
// Service as stored, or nil.
//
// Auto keeps its state in an annotation, so that a restart neither begins the wait again nor undoes a fallback to
// NodePort. It decides once: a load balancer that has had an address is kept even if it loses the address.
func (a Access) Apply(wanted, current *corev1.Service, now time.Time) (again time.Duration) {
	wanted.Spec.Type = corev1.ServiceType(a.Type)
	if a.Type == settings.Auto {
		var state string
		state, again = a.auto(current, now)
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, api.AnnotationAuto, state)
		wanted.Spec.Type = corev1.ServiceTypeLoadBalancer
		if state == string(corev1.ServiceTypeNodePort) {
			wanted.Spec.Type = corev1.ServiceTypeNodePort
		}
	}
	if wanted.Spec.Type == corev1.ServiceTypeLoadBalancer {
		wanted.Spec.LoadBalancerSourceRanges = a.SourceRanges
	} else {
		delete(wanted.Annotations, corev1.AnnotationLoadBalancerSourceRangesKey) // The API server refuses it on other types.
	}
	return again
}

func (a Access) auto(current *corev1.Service, now time.Time) (state string, again time.Duration) {
	if current != nil {
		state = current.Annotations[api.AnnotationAuto]
	}
	switch {
	case state == string(corev1.ServiceTypeLoadBalancer), state == string(corev1.ServiceTypeNodePort):
		return state, 0
	case a.NoFallback, current != nil && HasLoadBalancer(current):
		return string(corev1.ServiceTypeLoadBalancer), 0
	}
	patience := a.Patience
	// A wait other than the default is the user's own choice, so only the default grows while a cloud is at work. The API
	// server stores a ServiceSet's default in its spec, so a minute that the user wrote looks the same.
	if patience == DefaultPatience && (a.HasCloud || current != nil && isTakenUp(current)) {
		patience = CloudPatience
	}
	state, left := delay.Countdown(state, patience, now)
	if left == 0 {
		return string(corev1.ServiceTypeNodePort), 0
	}
	return state, left
}

// HasLoadBalancer reports whether a Service's load balancer has an address.
func HasLoadBalancer(svc *corev1.Service) bool {
	hasAddress := func(in corev1.LoadBalancerIngress) bool { return in.IP != "" || in.Hostname != "" }
	return svc.Spec.Type == corev1.ServiceTypeLoadBalancer && slices.ContainsFunc(svc.Status.LoadBalancer.Ingress, hasAddress)
}

// AsNodePort returns a copy of an Auto Service that has given up on its load balancer and become a NodePort.
func AsNodePort(svc *corev1.Service) *corev1.Service {
	fallen := svc.DeepCopy()
	fallen.Spec.Type = corev1.ServiceTypeNodePort
	fallen.Spec.LoadBalancerSourceRanges, fallen.Spec.LoadBalancerIP = nil, ""
	fallen.Annotations[api.AnnotationAuto] = string(corev1.ServiceTypeNodePort)
	delete(fallen.Annotations, corev1.AnnotationLoadBalancerSourceRangesKey)
	return fallen
}

// AccessOf returns the expose setting that a stored exposure was made with.
func AccessOf(svc *corev1.Service) settings.Access {
	if _, auto := svc.Annotations[api.AnnotationAuto]; auto {
		return settings.Auto
	}
	return settings.Access(svc.Spec.Type)
}

// MayFallBack reports whether a Service is Auto, and still waiting for a load balancer.
func MayFallBack(svc *corev1.Service) bool {
	_, err := time.Parse(time.RFC3339Nano, svc.Annotations[api.AnnotationAuto])
	return err == nil
}
