// Package preview implements kubectl pilotfish preview.
//
// It reads the clusters through package survey, changes a namespace's label in what it has read, and then takes the
// controller's steps in memory: selectors, copies, exposures and endpoints. Each step is decided by the planner that
// the controller calls. What Kubernetes would do in between, such as listing a new copy's pods, is imitated.
package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/remote"
)

type command struct {
	env      *cli.Env
	survey   survey.Options
	format   cli.Format
	mode     modeFlag
	contexts []string
}

// NewCommand returns the preview command.
func NewCommand(env *cli.Env) *cobra.Command {
	c := &command{env: env}
	cmd := &cobra.Command{
		Use:   "preview NAMESPACE --mode MODE",
		Short: "Show what a namespace's mode label would do, and change nothing",
		Long: "Show what labelling a namespace in this cluster would do: the copies, selectors and exposures\n" +
			"that would change, the conflicts, and the endpoints that each cluster would gain and lose.\n\n" +
			"A link may not read pods. To count those that a new copy would select, name a context of\n" +
			"yours for that cluster with --remote-context.\n\n" +
			"The exit code is 3 if a Service would fall short, or a linked cluster could not be read.",
		Example: "  kubectl pilotfish preview shop --mode merge\n" +
			"  kubectl pilotfish preview shop --mode follow --remote-context east,west -o yaml",
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) != 1:
				return errors.New("name one namespace, as an argument and not with -n: kubectl pilotfish preview NAMESPACE --mode MODE")
			case validation.IsDNS1123Label(args[0]) != nil:
				return fmt.Errorf("%.80q is not a namespace's name", args[0])
			case c.mode == "":
				return errors.New("set --mode to one of " + strings.Join(modeNames(), ", "))
			}
			return nil
		},
		ValidArgsFunction: cli.FirstArg(env.CompleteNamespaces),
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	c.survey.Bind(cmd)
	c.format.Bind(cmd)
	cmd.Flags().Var(&c.mode, "mode", "The label's value: "+strings.Join(modeNames(), ", "))
	cmd.Flags().StringSliceVar(&c.contexts, "remote-context", nil, "Contexts with which to read linked clusters, and their pods")
	cli.CompleteFlag(cmd, "mode", cobra.FixedCompletions(modeNames(), cobra.ShellCompDirectiveNoFileComp))
	cli.CompleteFlag(cmd, "remote-context", env.CompleteContexts)
	return cmd
}

func (c *command) run(ctx context.Context, name string) error {
	if settings.Reserved(name, c.env.PilotfishNamespace) {
		return fmt.Errorf("namespace %s is reserved, so no label opts it in; put the Services in another", name)
	}
	s, err := survey.Open(ctx, c.env, c.survey)
	if err != nil {
		return err
	}
	if s.Unlisted != nil {
		return fmt.Errorf("%w; run this as an administrator, with the --context of a cluster that runs Pilotfish", s.Unlisted)
	}
	namespace := &corev1.Namespace{}
	switch err := s.Client.Get(ctx, client.ObjectKey{Name: name}, namespace); {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("this cluster has no namespace %s; check the name and --context", name)
	case err != nil:
		return fmt.Errorf("reading namespace %s: %w", name, err)
	}
	found, err := c.read(ctx, s, name)
	if err != nil {
		return err
	}

	result := simulate(s, namespace, settings.Mode(c.mode), found)
	if err := cli.Show(c.env.Out, c.format, result, result.text); err != nil {
		return err
	}
	return cli.WithCode(cli.ExitUnhealthy, result.shortfall())
}

// read reads a namespace in every cluster, and returns its pods in those that the user has a context for.
func (c *command) read(ctx context.Context, s *survey.Survey, namespace string) (map[*survey.Cluster][]*pods.Pod, error) {
	readers := map[*survey.Cluster]client.Reader{s.Home: s.Client}
	for _, name := range c.contexts {
		link, err := c.useContext(ctx, s, name)
		if err != nil {
			return nil, fmt.Errorf("--remote-context: %w", err)
		}
		readers[link] = link.Admin
	}
	scope := survey.Scope{Namespace: namespace, Nodes: true}
	if err := s.ReadHome(ctx, scope); err != nil {
		return nil, err
	}
	s.ReadLinks(ctx, scope)

	found := map[*survey.Cluster][]*pods.Pod{}
	for cluster, reader := range readers {
		var list corev1.PodList
		if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil {
			return nil, fmt.Errorf("listing the pods in %s: %w", cluster.Name, err)
		}
		found[cluster] = make([]*pods.Pod, len(list.Items))
		for i := range list.Items {
			found[cluster][i] = pods.Of(&list.Items[i])
		}
	}
	return found, ctx.Err()
}

// useContext finds the link to a context's cluster, and has the survey read that cluster through the context.
func (c *command) useContext(ctx context.Context, s *survey.Survey, name string) (*survey.Cluster, error) {
	admin, err := c.env.ContextClient(name)
	if err != nil {
		return nil, err
	}
	id, err := remote.ClusterID(ctx, admin)
	if err != nil {
		return nil, fmt.Errorf("reading the identity of context %q: %w", name, err)
	}
	link := s.LinkTo(id)
	if link == nil {
		return nil, fmt.Errorf("no link leads to the cluster of context %q; kubectl pilotfish status lists the links", name)
	}
	link.Admin = admin
	return link, nil
}

// modeFlag is the value of --mode.
type modeFlag settings.Mode

// Set implements pflag.Value.
func (m *modeFlag) Set(value string) error {
	if value = strings.ToLower(value); !slices.Contains(modeNames(), value) {
		return errors.New("use one of " + strings.Join(modeNames(), ", "))
	}
	*m = modeFlag(value)
	return nil
}

// String implements pflag.Value.
func (m *modeFlag) String() string { return string(*m) }

// Type implements pflag.Value.
func (*modeFlag) Type() string { return "mode" }

func modeNames() (names []string) {
	for _, mode := range settings.Modes() {
		names = append(names, string(mode))
	}
	return names
}
