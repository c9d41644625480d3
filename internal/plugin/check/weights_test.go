package check

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
)

func TestWeightsNeedASpareReplica(t *testing.T) {
	for _, tc := range []struct {
		wanted, ready int32
		want          Result
	}{{1, 1, Warning}, {2, 1, Warning}, {2, 2, Passed}, {3, 2, Passed}} {
		deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &tc.wanted}, Status: appsv1.DeploymentStatus{ReadyReplicas: tc.ready}}
		if got := checkSpareReplica(deployment, []string{"shop/web"}); got.Result != tc.want {
			t.Errorf("%+v: got %+v", tc, got)
		}
	}
}
