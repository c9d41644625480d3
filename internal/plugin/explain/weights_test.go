package explain

import (
	"strings"
	"testing"

	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestAWeightedServiceIsExplained(t *testing.T) {
	s := surveytest.Flat()
	surveytest.Weigh(s, "home=9, east=1")
	text := explained(s)
	for _, want := range []string{
		"weights: east=1, home=9\n", "east: 10% asked, 10% in effect\n", "as written: app=web\n", "own endpoints: 10.1.0.1 (home-1), 10.1.0.2 (home-2)\n",
		"companion web-local-", "connections go to: 10.1.9.9 (gateway-0), port 20000/TCP\n", "from east: 10.2.0.1, 10.2.0.2, 10.2.0.3; the weights",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in\n%s", want, text)
		}
	}
	for _, unwanted := range []string{"withheld", "out of date", "terminating", "warning"} {
		if strings.Contains(text, unwanted) {
			t.Errorf("nothing is amiss, and %q is in\n%s", unwanted, text)
		}
	}
}
