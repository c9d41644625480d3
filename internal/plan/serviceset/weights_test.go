package serviceset

import (
	"slices"
	"testing"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
)

func TestWhichServicesInheritWeights(t *testing.T) {
	every := []string{"db-headless", "db", "db-metrics", "db-0"}
	for _, tc := range []struct {
		name, weights, traffic string
		headlessMembers        bool
		want                   []string
	}{
		{"headless members", "east=1", "Spread", true, []string{"db"}},
		{"members with cluster IPs", "east=1", "Spread", false, []string{"db", "db-0"}},
		{"a conflict, which the client Service reports", "east=1", "Failover", false, []string{"db"}},
		{"declining the namespace's default", "None", "Spread", true, every},
	} {
		in := setWith("0")
		in.Set.Annotations = map[string]string{api.AnnotationWeights: tc.weights, api.AnnotationTraffic: tc.traffic}
		in.Set.Spec.Client, in.Set.Spec.Metrics, in.Set.Spec.Members.Headless = &v1alpha1.Client{}, &v1alpha1.Metrics{}, tc.headlessMembers
		var got []string
		for _, svc := range Decide(in).Services {
			if svc.Annotations[api.AnnotationWeights] == tc.weights {
				got = append(got, svc.Name)
			}
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s: %v have the weights, want %v", tc.name, got, tc.want)
		}
	}
}
