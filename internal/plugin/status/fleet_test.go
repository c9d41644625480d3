package status

import (
	"fmt"
	"testing"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestADrainByManyPeersNamesAFew(t *testing.T) {
	s := surveytest.Fleet(20, true)
	for _, peer := range s.Links[1:] {
		for _, slice := range s.Links[0].Among(peer.Imported(peer.Service(surveytest.Web))) {
			slice.Annotations = map[string]string{api.AnnotationDrained: "true"}
		}
	}
	report, _ := reportOn(s, "", survey.Controller{}, nil)
	assertShows(t, report.text(cli.Palette{}, layout{}), "prod-001 is drained for prod-002, prod-003, prod-004 and 15 more, by spec.drain")
}

// BenchmarkFleet reports on one merged Service. Each cluster has a slice from each other, so the time for a slice
// should not grow with the fleet.
func BenchmarkFleet(b *testing.B) {
	for _, peers := range []bool{true, false} {
		for _, size := range []int{25, 255} {
			b.Run(fmt.Sprintf("peers=%t/clusters=%d", peers, size), func(b *testing.B) {
				s := surveytest.Fleet(size, peers)
				for b.Loop() {
					if report, _ := reportOn(s, "", survey.Controller{}, nil); report.Services[0].Reason != "" || report.Services[0].lags != nil {
						b.Fatalf("the Service falls short, or lags: %s", report.Services[0].Message)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size*size), "ns/slice")
			})
		}
	}
}
