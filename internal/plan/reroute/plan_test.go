package reroute

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

func TestPodsChooseTheForm(t *testing.T) {
	pod := func(app, scheduler string, phase corev1.PodPhase) *pods.Pod {
		return pods.Of(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: pairs{"app": app, "hash": "1"}},
			Spec:       corev1.PodSpec{SchedulerName: scheduler},
			Status:     corev1.PodStatus{Phase: phase},
		})
	}
	proxy, ordinary := pod("web", admiralty.ProxyScheduler, corev1.PodPending), pod("web", "", corev1.PodRunning)
	const current settings.Form = "as it is"
	for _, tc := range []struct {
		name string
		pods []*pods.Pod
		want settings.Form
	}{
		{"none", nil, current},
		{"another application's", []*pods.Pod{pod("db", "", corev1.PodRunning)}, current},
		{"finished", []*pods.Pod{pod("web", "", corev1.PodSucceeded), pod("web", admiralty.ProxyScheduler, corev1.PodFailed)}, current},
		{"proxies", []*pods.Pod{proxy}, settings.Rerouted},
		{"ordinary", []*pods.Pod{ordinary}, settings.Original},
		{"both", []*pods.Pod{ordinary, proxy}, settings.Rerouted},
	} {
		if got := Classify(pairs{"app": "web"}, tc.pods).Form(current); got != tc.want {
			t.Errorf("%s: form %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestMatchesNeedsTheKey(t *testing.T) {
	if Matches(nil, pairs{"app": "web"}) {
		t.Error("an empty selector selects something")
	}
	if Matches(pairs{"canary": ""}, pairs{"app": "web"}) {
		t.Error("an empty value selects an object without the label")
	}
}
