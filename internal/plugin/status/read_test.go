package status

import (
	"testing"

	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestEachReadingSeesTheDeploymentAnew(t *testing.T) {
	cluster := &surveytest.Installed{Replicas: 1, Args: []string{"--leader-elect=false"}}
	installation, err := (&survey.Survey{Client: cluster}).Reopen(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	cluster.Replicas = 0
	if found, err := read(t.Context(), installation, ""); err != nil || found.Controller.State != survey.Stopped {
		t.Errorf("the controller is %+v, and the error %v", found.Controller, err)
	}
}
