package drain

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestAServiceOfManyClustersHasOneLine(t *testing.T) {
	db := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	var receivers []receiver
	for i, cluster := range surveytest.Fleet(20, true).Clusters() {
		if i < 2 {
			receivers = append(receivers, receiver{cluster: cluster, service: db})
		}
		receivers = append(receivers, receiver{cluster: cluster, service: cluster.Service(surveytest.Web)})
	}
	want := []string{"shop/db in home", "shop/web in home, prod-001, prod-002, prod-003, prod-004 and 15 more", "shop/db in prod-001"}
	if got := namesOf(receivers); !slices.Equal(got, want) {
		t.Errorf("the lines are %q", got)
	}
}
