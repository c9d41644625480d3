package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/remote"
)

// maxContexts is how many contexts a message offers.
const maxContexts = 20

// Context is one of the user's own contexts, for another cluster than home. kubectl's flags for credentials, such as
// --token and --as, are for home alone, and never apply to it.
type Context struct {
	Name string
	// File is the kubeconfig that has it, or empty for the default ones.
	File   string
	Config *rest.Config
}

// LoadContext loads a context. An empty name means the current one, and an empty file the kubeconfig that has home's.
func (e *Env) LoadContext(name, file string) (Context, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = cmp.Or(file, *e.Kube.KubeConfig)
	loaded, err := rules.Load()
	if err != nil {
		return Context{}, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	if name = cmp.Or(name, loaded.CurrentContext); loaded.Contexts[name] == nil {
		names := slices.Sorted(maps.Keys(loaded.Contexts))
		if len(names) > maxContexts {
			return Context{}, fmt.Errorf("the kubeconfig has no context %q; kubectl config get-contexts lists its %d", name, len(names))
		}
		return Context{}, fmt.Errorf("the kubeconfig has no context %q; choose one of %q", name, names)
	}
	overrides := &clientcmd.ConfigOverrides{Timeout: *e.Kube.Timeout}
	config, err := clientcmd.NewNonInteractiveClientConfig(*loaded, name, overrides, rules).ClientConfig()
	if err != nil {
		return Context{}, fmt.Errorf("loading context %q: %w", name, err)
	}
	return Context{Name: name, File: rules.ExplicitPath, Config: e.prepare(config)}, nil
}

// ContextClient returns a client for a context in the kubeconfig that has home's. It sends no request yet.
func (e *Env) ContextClient(name string) (client.Client, error) {
	if name == "" {
		return nil, errors.New("the context's name is empty; kubectl config get-contexts lists the names")
	}
	loaded, err := e.LoadContext(name, "")
	if err != nil {
		return nil, err
	}
	return remote.AdminClient(loaded.Config)
}

// KubectlFlags returns the flags that choose the context in a command that a message suggests. Each follows a space.
func (c Context) KubectlFlags() (flags string) {
	if c.Name != "" {
		flags += " --context " + remote.ShellWord(c.Name)
	}
	if c.File != "" {
		flags += " --kubeconfig " + remote.ShellWord(c.File)
	}
	return flags
}

// KubectlFlags returns those by which the user chose home, as Context.KubectlFlags does.
func (e *Env) KubectlFlags() string {
	return Context{Name: *e.Kube.Context, File: *e.Kube.KubeConfig}.KubectlFlags()
}
