package survey_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestAFlagsValueMayBeTheNextArgument(t *testing.T) {
	for _, args := range []string{
		"--cluster-name=east --self-managed-certificate --former-cluster-ids=a,b --former-cluster-ids=c --service-annotations=k=v",
		"--cluster-name east --self-managed-certificate --former-cluster-ids a,b --former-cluster-ids c --service-annotations k=v",
	} {
		s, err := (&survey.Survey{Client: &surveytest.Installed{Args: strings.Fields(args)}}).Reopen(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if s.Home.Name != "east" || !slices.Equal(s.FormerIDs(), []string{"a", "b", "c"}) ||
			!maps.Equal(s.ServiceAnnotations(), map[string]string{"k": "v"}) {
			t.Errorf("%s: the name is %s, the former IDs %v and the annotations %v", args, s.Home.Name, s.FormerIDs(), s.ServiceAnnotations())
		}
	}
}
