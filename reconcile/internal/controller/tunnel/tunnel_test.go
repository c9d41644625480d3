package tunnel

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

func TestAServicesStatusCausesAPassOnlyIfItShowsAnotherMode(t *testing.T) {
	with := func(condition string, status metav1.ConditionStatus) *corev1.Service {
		return &corev1.Service{Status: corev1.ServiceStatus{Conditions: []metav1.Condition{{Type: condition, Status: status}}}}
	}
	plain, merged := &corev1.Service{}, with(api.ConditionMerged, metav1.ConditionTrue)
	for name, tc := range map[string]struct {
		before, after *corev1.Service
		want          bool
	}{
		"created":              {nil, plain, true},
		"deleted":              {plain, nil, true},
		"a new port":           {plain, &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}, true},
		"now merged":           {plain, merged, true},
		"no longer merged":     {merged, plain, true},
		"merged, now followed": {merged, with(api.ConditionFollowed, metav1.ConditionTrue), true},
		"merged, with a fault": {merged, with(api.ConditionMerged, metav1.ConditionFalse), false},
		"another condition":    {plain, with(api.ConditionEndpointsSynced, metav1.ConditionTrue), false},
	} {
		if got := concernsTable(cache.Change[*corev1.Service]{Old: tc.before, New: tc.after}); got != tc.want {
			t.Errorf("%s: causes a pass is %t", name, got)
		}
	}
}
