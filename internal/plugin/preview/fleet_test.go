package preview

import (
	"fmt"
	"testing"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestEveryClusterOfAFleetGainsFromEveryOther(t *testing.T) {
	const size = 5
	for _, peers := range []bool{false, true} {
		s := surveytest.Fleet(size, peers)
		var want []Flow
		for _, to := range s.Clusters() {
			to.SupposeSlices(to.Service(surveytest.Web), survey.InRole(owner.Imported), nil, nil)
			for i, from := range s.Clusters() {
				if from != to {
					want = append(want, Flow{To: to.Name, From: from.Name, Gained: []string{fmt.Sprintf("10.1.%d.1", i), fmt.Sprintf("10.1.%d.2", i)}})
				}
			}
		}
		if got := previewOf(t, s, settings.Off, settings.Merge).Endpoints; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("peers %t: got %v, want %v", peers, got, want)
		}
	}
}

// Each cluster has a slice from every other, so it is the time for each pair of clusters that should stay level.
func BenchmarkFleet(b *testing.B) {
	for _, size := range []int{25, 255} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := surveytest.Fleet(size, true)
			namespace := s.Home.Namespace(surveytest.Web.Namespace)
			namespace.Labels[api.LabelMode] = string(settings.Off)
			for b.Loop() {
				simulate(s, namespace, settings.Merge, nil)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*size*(size-1)), "ns/pair")
		})
	}
}
