// Package drain implements kubectl pilotfish drain and undrain.
//
// Each sets one field or annotation, and then reads the clusters through package survey until their stored slices
// agree with it. They go by the slices and not by any condition, because proxies act on the slices, and because those
// also show what other installations have written.
package drain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

const (
	defaultTimeout = 2 * time.Minute
	// defaultSettle is twice kube-proxy's default minSyncPeriod.
	defaultSettle = 2 * time.Second
)

type command struct {
	env             *cli.Env
	survey          survey.Options
	timeout, settle time.Duration
	dryRun          bool
}

// Commands returns drain and undrain.
func Commands(env *cli.Env) []*cobra.Command {
	draining, undraining := &command{env: env}, &command{env: env}
	drain := draining.bind(draining.drain, &cobra.Command{
		Use:   "drain NAME",
		Short: "Stop other clusters from sending new connections to a cluster",
		Long: "Stop other clusters from sending new connections to a cluster, and wait until their\n" +
			"EndpointSlices say so. Nothing is deleted, and the cluster's own clients keep its pods.\n\n" +
			"NAME is a link's, which drains that cluster in the slices that this Pilotfish writes, or this\n" +
			"cluster's own, which drains it for all that link it. If both have one name, write link/NAME\n" +
			"or cluster/NAME.\n\n" +
			"It lists the Services that have nowhere else to go, and those that keep named pods there. Read\n" +
			"those lists before you stop any pod, because they do not change the exit code. That is 3 if a\n" +
			"cluster could not be read, and 1 if the wait times out or a peer still sends there. The drain\n" +
			"then stays set.",
		Example: "  kubectl pilotfish drain east --dry-run\n  kubectl pilotfish drain east",
	})
	drain.Flags().DurationVar(&draining.settle, "settle", defaultSettle,
		"How long the slices must have agreed, so that proxies and DNS caches can follow them")
	undrain := undraining.bind(undraining.undrain, &cobra.Command{
		Use:   "undrain NAME",
		Short: "Let other clusters send connections to a drained cluster again",
		Long: "Undo drain, and wait until the other clusters' EndpointSlices say so. NAME is as for drain.\n\n" +
			"The exit code is 3 if something else still drains the cluster or some of its Services, or a\n" +
			"cluster could not be read. It is 1 if the wait times out.",
		Example: "  kubectl pilotfish undrain east",
	})
	return []*cobra.Command{drain, undrain}
}

// bind gives a command the argument and the flags that both take.
func (c *command) bind(run func(context.Context, *survey.Survey, target) error, cmd *cobra.Command) *cobra.Command {
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("name one cluster, not %d; kubectl pilotfish status lists them", len(args))
		}
		return nil
	}
	cmd.ValidArgsFunction = cli.FirstArg(c.env.CompleteWith(c.names))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := c.checkFlags(); err != nil {
			return cli.WithCode(cli.ExitUsage, err)
		}
		s, err := survey.Open(cmd.Context(), c.env, c.survey)
		if err != nil {
			return err
		}
		named, err := resolve(s, args[0])
		if err != nil {
			return err
		}
		if err := s.ReadHome(cmd.Context(), c.scope()); err != nil {
			return fmt.Errorf("%w; nothing was changed. The command must read the Services and EndpointSlices of all namespaces", err)
		}
		return run(cmd.Context(), s, named)
	}
	c.survey.Bind(cmd)
	cmd.Flags().DurationVar(&c.timeout, "timeout", defaultTimeout, "How long to wait for the slices to agree")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "Change nothing, and say what the outcome would be")
	return cmd
}

func (c *command) checkFlags() error {
	switch {
	case c.timeout <= 0:
		return errors.New("--timeout must be more than zero, such as 2m")
	case c.settle < 0:
		return errors.New("--settle cannot be negative")
	case c.settle >= c.timeout:
		return fmt.Errorf("--timeout must be longer than --settle, which is %s", c.settle)
	default:
		return nil
	}
}

// scope covers all namespaces. Only a dry run calls the planner, which needs the nodes.
func (c *command) scope() survey.Scope { return survey.Scope{Nodes: c.dryRun} }

// names returns the arguments to complete. It returns none if anything fails, because a completion cannot show an error.
func (c *command) names(ctx context.Context) []string {
	s, err := survey.Open(ctx, c.env, c.survey)
	if err != nil {
		return nil
	}
	return choices(s)
}
