// Package cli holds what the plugin's commands share: clients (from internal/remote), output, progress, shell
// completion and exit codes. It is the plugin's lowest package.
//
// Results go to standard output, and everything else to standard error. Any text that came from a cluster must
// pass through Printable first, so that it cannot control the user's terminal.
package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/remote"
)

// requestTimeout applies if --request-timeout is not given. Discovery takes no context, so without a timeout an
// API server that does not answer would hang a command for ever.
const requestTimeout = 30 * time.Second

// Env is a command's streams and global flags. The flags have their values by the time that RunE is called.
type Env struct {
	genericiooptions.IOStreams
	// Kube holds kubectl's usual flags, which choose the home cluster.
	Kube *genericclioptions.ConfigFlags
	// PilotfishNamespace is where Pilotfish is installed at home.
	PilotfishNamespace string
}

// NewEnv returns an Env with the default settings.
func NewEnv(streams genericiooptions.IOStreams) *Env {
	return &Env{IOStreams: streams, Kube: genericclioptions.NewConfigFlags(false), PilotfishNamespace: "pilotfish-system"}
}

// Bind adds the flags that every command takes.
func (e *Env) Bind(root *cobra.Command) {
	flags := root.PersistentFlags()
	e.Kube.AddFlags(flags)
	flags.StringVar(&e.PilotfishNamespace, "pilotfish-namespace", e.PilotfishNamespace, "The namespace that Pilotfish is installed in")
	CompleteFlag(root, "context", e.CompleteContexts)
	CompleteFlag(root, "namespace", e.CompleteNamespaces)
	CompleteFlag(root, "pilotfish-namespace", e.CompleteNamespaces)
}

// Namespace returns the namespace of --namespace, or else that of the context.
func (e *Env) Namespace() (string, error) {
	namespace, _, err := e.Kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// Config returns the client configuration for the home cluster.
func (e *Env) Config() (*rest.Config, error) {
	config, err := e.Kube.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	return e.prepare(config), nil
}

// Client returns a client of the home cluster.
func (e *Env) Client() (client.Client, error) {
	config, err := e.Config()
	if err != nil {
		return nil, err
	}
	return remote.HomeClient(config)
}

func (e *Env) prepare(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.UserAgent = "kubectl-pilotfish"
	if config.Timeout == 0 {
		config.Timeout = requestTimeout
	}
	if config.WarningHandler == nil && config.WarningHandlerWithContext == nil {
		// Warnings need no Printable, because client-go drops one that holds a control character.
		config.WarningHandler = rest.NewWarningWriter(e.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	}
	return config
}
