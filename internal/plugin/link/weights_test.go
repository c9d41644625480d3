package link

import (
	"strings"
	"testing"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestAChangeToALinkKeepsACompanion(t *testing.T) {
	s := surveytest.Flat()
	surveytest.Weigh(s, "home=9, east=1")
	changes := changeTo(s.Links[0].Link, east, request{network: v1alpha1.NetworkNone, allNamespaces: true}, nil)
	if doomed, notices := doomedBy(s, changes), weightNotices(s, changes); len(changes) != 1 || len(doomed)+len(notices) > 0 {
		t.Errorf("%d changes delete %v, with the notices %q", len(changes), doomed, notices)
	}
	notices := weightNotices(s, []change{{link: "east", removes: true}})
	if len(notices) != 1 || !strings.Contains(notices[0], "shop/web has weights that name east") {
		t.Errorf("unlinking gives the notices %q", notices)
	}
}
