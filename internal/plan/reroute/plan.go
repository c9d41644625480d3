package reroute

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// Pods are the unfinished pods that match an author's selector: Admiralty's proxy pods, and all others.
type Pods struct {
	Proxies, Ordinary []*pods.Pod
}

// Classify returns the candidates that match the author's selector and have not finished.
func Classify(author map[string]string, candidates []*pods.Pod) Pods {
	var found Pods
	for _, pod := range candidates {
		switch {
		case pod.Finished, !Matches(author, pod.Labels):
		case pod.Proxy:
			found.Proxies = append(found.Proxies, pod)
		default:
			found.Ordinary = append(found.Ordinary, pod)
		}
	}
	return found
}

// Form returns the form of selector that these pods need, or current if there are no pods. With both kinds it
// returns Rerouted, and the caller must first list the ordinary pods in an EndpointSlice of their own.
func (p Pods) Form(current settings.Form) settings.Form {
	switch {
	case len(p.Proxies) > 0:
		return settings.Rerouted
	case len(p.Ordinary) > 0:
		return settings.Original
	default:
		return current
	}
}

// Plan is what a Service's pods need of its selector.
type Plan struct {
	Pods
	// Form is the one that the controller asks the webhook for.
	Form settings.Form
	// Stranded are the ordinary pods, as opposed to Admiralty's, that a rerouted selector does not match.
	Stranded []*pods.Pod
	// Problem is why the selector cannot be rerouted.
	Problem problem.Problem

	// completed is the author's selector, if the saved original is truncated and the rest has been found.
	completed map[string]string
}

// PlanFor plans the selector of a Service in a mode. candidates are the pods with the labels that its author selects.
// If the Service IsTruncated, pass all the pods of its namespace, and the Services of its name in linked clusters.
func PlanFor(svc *corev1.Service, mode settings.Mode, candidates []*pods.Pod, copies ...*corev1.Service) Plan {
	svc = withoutGateway(svc)
	author, plan := AuthorSelector(svc), Plan{Form: settings.Original}
	if mode == settings.Reroute && IsTruncated(svc) {
		whole, lost := completed(svc, copies, candidates)
		if lost.Len() > 0 {
			return Plan{Form: settings.Rerouted, Problem: truncation(lost)}
		}
		author, plan.completed = whole, whole
	}
	plan.Pods = Classify(author, candidates)
	rerouted, err := Rewrite(author, svc.Annotations)
	if mode == settings.Reroute {
		plan.Form = plan.Pods.Form(StoredForm(svc))
		if err != nil {
			plan.Problem = problem.Problem{Reason: problem.SelectorCollision, Message: err.Error()}
			if plan.Form == settings.Rerouted {
				plan.Form = StoredForm(svc)
			}
		}
	}
	if err != nil && IsRerouted(svc) {
		rerouted = svc.Spec.Selector // Admiralty rerouted it in spite of colliding keys, so go by what is stored.
	}
	plan.Stranded = slices.DeleteFunc(slices.Clone(plan.Ordinary), func(pod *pods.Pod) bool { return Matches(rerouted, pod.Labels) })
	return plan
}

// Ask annotates a Service in mode reroute so that admission carries out the plan.
func (p Plan) Ask(svc *corev1.Service) {
	if p.Form != StoredForm(svc) {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, api.AnnotationSelector, string(p.Form))
	}
	if p.completed != nil {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, admiralty.AnnotationOriginalSelector, labels.Set(p.completed).String())
	}
	// Admiralty copies the Ingresses of a global Service, and does not remove them when the annotation goes. So wait for
	// a proxy pod, as its own controller does. Admission then keeps the annotation while the selector is rerouted.
	if p.Form == settings.Rerouted && len(p.Proxies) > 0 && p.Problem.None() && !metav1.HasAnnotation(svc.ObjectMeta, admiralty.AnnotationGlobal) {
		add(svc.Annotations, map[string]string{admiralty.AnnotationGlobal: "true"})
	}
}

// Matches reports whether a non-empty selector selects an object with these labels.
func Matches(selector, objectLabels map[string]string) bool {
	for key, want := range selector {
		if got, ok := objectLabels[key]; !ok || got != want {
			return false
		}
	}
	return len(selector) > 0
}
