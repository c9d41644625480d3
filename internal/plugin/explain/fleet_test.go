package explain

import (
	"fmt"
	"strings"
	"testing"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestTheTextOfAFleetKeepsWhatNeedsAttention(t *testing.T) {
	const size = 40
	s := surveytest.Fleet(size, false)
	receiver, source := s.Links[29], s.Links[34]
	source.Among(receiver.Imported(receiver.Service(surveytest.Web)))[0].Endpoints = nil

	e := explain(s, s.TraceName(surveytest.Web), backends{}, survey.Controller{})
	if len(e.Clusters) != size || len(e.Clusters[size-1].Receives) != size-1 {
		t.Errorf("the data has %d clusters, and the last has %d sources", len(e.Clusters), len(e.Clusters[size-1].Receives))
	}
	text := e.tree().text(cli.Palette{})
	if lines := strings.Count(text, "\n"); lines > 5*size {
		t.Fatalf("the text has %d lines", lines)
	}
	for _, want := range []string{"from prod-035: none", "out of date", "and 31 more sources", "cluster prod-039 (Flat): merged"} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in\n%s", want, text)
		}
	}
}

// BenchmarkFleet explains a merged Service whose slices home writes in every cluster.
func BenchmarkFleet(b *testing.B) {
	for _, size := range []int{25, 255} {
		b.Run(fmt.Sprintf("clusters=%d", size), func(b *testing.B) {
			s := surveytest.Fleet(size, false)
			for b.Loop() {
				explain(s, s.TraceName(surveytest.Web), backends{}, survey.Controller{})
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size*size), "ns/slice")
		})
	}
}
