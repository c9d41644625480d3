package status

import (
	"strings"
	"testing"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestSharesHaveATable(t *testing.T) {
	s := surveytest.Flat()
	s.Links[0].Spec.Drain = true
	surveytest.Weigh(s, "home=9, east=1")
	report, _ := reportOn(s, "", survey.Controller{}, nil)
	text := strings.Join(strings.Fields(report.text(cli.Palette{}, layout{})), " ")
	for _, want := range []string{"shop web merge 2/2 3/3 drained OK", "shop/web east 10% 0% it is drained shop/web home 90% 100%"} {
		if !strings.Contains(text, want) || len(report.Services) != 1 {
			t.Errorf("want %q, and one Service, in %s", want, text)
		}
	}
}
