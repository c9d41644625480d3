package cli

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestEveryRequestToHomeHasATimeout(t *testing.T) {
	const kubeconfig = `{"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}],
		"clusters": [{"name": "a", "cluster": {"server": "https://home.example"}}]}`
	env := NewEnv(genericiooptions.NewTestIOStreamsDiscard())
	*env.Kube.KubeConfig, *env.Kube.BearerToken = filepath.Join(t.TempDir(), "config"), "unused"
	if err := os.WriteFile(*env.Kube.KubeConfig, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := env.Config()
	if err != nil {
		t.Fatal(err)
	}
	if config.Timeout != requestTimeout {
		t.Errorf("the timeout is %s", config.Timeout)
	}
}

func TestASuggestedCommandNamesItsCluster(t *testing.T) {
	if got, want := (Context{Name: "home", File: "my config"}).KubectlFlags(), " --context home --kubeconfig 'my config'"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
