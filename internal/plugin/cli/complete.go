package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/remote"
)

// completionTimeout is as long as a person will wait after pressing Tab.
const completionTimeout = 2 * time.Second

// CompleteFlag sets the completion of a flag, which must exist.
func CompleteFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	utilruntime.Must(cmd.RegisterFlagCompletionFunc(flag, complete))
}

// FirstArg limits a completion to a command's first argument.
func FirstArg(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return offer(nil, prefix)
		}
		return complete(cmd, args, prefix)
	}
}

// CompleteWith completes from the names that list returns. It limits list, and each request that it makes to home, to
// completionTimeout.
func (e *Env) CompleteWith(list func(context.Context) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		*e.Kube.Timeout = completionTimeout.String() // Discovery takes no context.
		return offer(list(ctx), prefix)
	}
}

// CompleteContexts completes the name of a context in the kubeconfig.
func (e *Env) CompleteContexts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	config, err := e.Kube.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return offer(nil, prefix)
	}
	return offer(slices.Sorted(maps.Keys(config.Contexts)), prefix)
}

// CompleteNamespaces completes the name of a namespace at home.
func (e *Env) CompleteNamespaces(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return offer(e.names(cmd.Context(), corev1.SchemeGroupVersion.WithKind("NamespaceList"), ""), prefix)
}

// CompleteLinks completes the name of a RemoteCluster.
func (e *Env) CompleteLinks(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return offer(e.names(cmd.Context(), v1alpha1.GroupVersion.WithKind("RemoteClusterList"), ""), prefix)
}

// CompleteServices completes the name of a Service in the chosen namespace.
func (e *Env) CompleteServices(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	namespace, err := e.Namespace()
	if err != nil {
		return offer(nil, prefix)
	}
	return offer(e.names(cmd.Context(), corev1.SchemeGroupVersion.WithKind("ServiceList"), namespace), prefix)
}

// names lists the names of a kind's objects. It returns none if anything fails, because a completion cannot show an error.
func (e *Env) names(ctx context.Context, kind schema.GroupVersionKind, namespace string) []string {
	config, err := e.Config()
	if err != nil {
		return nil
	}
	config.Timeout = completionTimeout
	c, err := remote.HomeClient(config)
	if err != nil {
		return nil
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind)
	if err := c.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil
	}
	names := make([]string, len(list.Items))
	for i := range list.Items {
		names[i] = Printable(list.Items[i].Name)
	}
	return names
}

func offer(names []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}
