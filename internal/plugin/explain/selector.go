package explain

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/salvage"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

func selectorOf(t survey.Trace, found backends) *Selector {
	svc := t.Service
	if svc == nil || len(svc.Spec.Selector) == 0 {
		return nil
	}
	plan := reroute.PlanFor(svc, t.Mode, found.pods)
	s := &Selector{
		Author: reroute.AuthorSelector(svc), Stored: svc.Spec.Selector, Form: reroute.StoredForm(svc), Matches: []Backend{},
		PodsHidden: found.podsHidden, Why: whyForm(t, plan.Pods, found.podsHidden), Problem: problemOf(selectorFault(t, plan)),
	}
	if settings.IsWeighted(svc) {
		s.Why += ". No pod has the key " + api.SelectorWeighted + ", so every connection goes to the gateway"
	}
	for _, pod := range plan.Ordinary {
		backend := Backend{Name: pod.Name, Kind: Pod, Ready: pod.Ready()}
		if t.Mode == settings.Reroute && reroute.IsRerouted(svc) && slices.Contains(plan.Stranded, pod) {
			backend.Note = "the stored selector misses it, so Pilotfish lists it in a slice"
		}
		s.Matches = append(s.Matches, backend)
	}
	for _, pod := range plan.Proxies {
		s.Matches = append(s.Matches, Backend{Name: pod.Name, Kind: ProxyPod, Ready: pod.Ready(), Note: "its delegate takes the requests"})
	}
	for _, w := range found.workloads {
		s.Matches = append(s.Matches, workloadOf(w))
	}
	return s
}

func whyForm(t survey.Trace, pods reroute.Pods, hidden bool) string {
	switch {
	case t.Kind == survey.Derived, t.Kind == survey.PeerCopy:
		return "it is taken from the Service that this one was made from"
	case t.Mode != settings.Reroute && reroute.IsRerouted(t.Service):
		return "Admiralty rerouted it, or Pilotfish has yet to restore it"
	case t.Mode != settings.Reroute && settings.IsWeighted(t.Service):
		return "its weights add one key, and only mode reroute rewrites the others"
	case t.Mode != settings.Reroute:
		return "only mode reroute rewrites a selector"
	case hidden:
		return "the pods that match decide the form"
	case pods.Form(reroute.StoredForm(t.Service)) != reroute.StoredForm(t.Service):
		return "it has yet to catch up with the pods"
	case len(pods.Proxies) > 0 && len(pods.Ordinary) > 0:
		return "both proxy pods and ordinary pods match"
	case len(pods.Proxies) > 0:
		return "only Admiralty's proxy pods match"
	case len(pods.Ordinary) > 0:
		return "only ordinary pods match"
	default:
		return "no pod matches here, so it keeps its last form; a new Service starts rerouted"
	}
}

// selectorFault reports a selector that cannot be rerouted, or that admission would store in another form.
func selectorFault(t survey.Trace, plan reroute.Plan) problem.Problem {
	if t.Mode != settings.Reroute || !plan.Problem.None() {
		return plan.Problem
	}
	// Ask for the form that the pods need, by annotation, as the controller does.
	svc, form := t.Service, plan.Form
	asked := svc.DeepCopy()
	metav1.SetMetaDataAnnotation(&asked.ObjectMeta, api.AnnotationSelector, string(form))
	wanted, err := reroute.Policy{}.Decide(reroute.Write{Old: svc, New: asked, Namespace: t.NamespaceMode})
	if err == nil && !maps.Equal(wanted.Selector, svc.Spec.Selector) {
		return problem.Newf(survey.NotWritten, "the selector should be stored in the form %s; if this lasts, run kubectl pilotfish check", form)
	}
	return problem.Problem{}
}

// workloadOf describes an ExternalWorkload from its conditions, because only the controller knows what its probes found.
func workloadOf(w *v1alpha1.ExternalWorkload) Backend {
	backend := Backend{Name: w.Name, Kind: Workload, Problem: problemOf(salvage.FlawOf(w).Problem())}
	switch ready := meta.FindStatusCondition(w.Status.Conditions, api.ConditionReady); {
	case ready == nil && backend.Problem != nil: // The status does not decode, so the condition may exist after all.
	case ready == nil:
		backend.Note = "nothing has written its Ready condition"
	case ready.Status == metav1.ConditionTrue:
		backend.Ready = true
	case ready.Reason != string(problem.AddressNotAllowed): // The Published condition, below, reports that reason.
		backend.Note = ready.Message
	}
	published := meta.FindStatusCondition(w.Status.Conditions, api.ConditionPublished)
	if backend.Problem == nil && published != nil && published.Status == metav1.ConditionFalse {
		backend.Problem = &Problem{Reason: problem.Reason(published.Reason), Message: published.Message}
	}
	return backend
}
