package shift

import (
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestAShellExpandsNothingInASuggestedCommand(t *testing.T) {
	m := &move{command: &command{env: cli.NewEnv(genericiooptions.IOStreams{})}}
	m.start.Key, *m.env.Kube.Context = surveytest.Web, "team$east"
	if got, want := m.commandLine("pilotfish shift"), "kubectl pilotfish shift -n shop web --context 'team$east'"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
