// Package check implements kubectl pilotfish check. It reads the installation through package survey.
//
// Each check returns findings and never an error. What a check cannot read is itself a finding, so that the other checks still run.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/neighbours"
	"pilotfish.dev/pilotfish/internal/plugin/status"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

type command struct {
	env        *cli.Env
	survey     survey.Options
	neighbours neighbours.Reader
	format     cli.Format
	stuckAfter time.Duration
}

// NewCommand returns the check command.
func NewCommand(env *cli.Env) *cobra.Command {
	c := &command{env: env}
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the installation and its links, and give the cure for each fault",
		Long: "Check the CRDs, the controller and its permissions, the webhook and its certificate, each link's reach\n" +
			"and permissions, pod ranges, the gateway, peers and their names for each other, former IDs, drains, the\n" +
			"labels and settings of namespaces, finalizers, that every object can be read, and that no Service falls short.\n" +
			"Warn of neighbours, such as a NetworkPolicy, that will defeat a Service. It changes nothing.\n\n" +
			"The exit code is 3 if a check fails, as one does whenever status exits with 3. Warnings and skipped\n" +
			"checks do not count.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	c.survey.Bind(cmd)
	c.neighbours.Bind(cmd)
	c.format.Bind(cmd)
	cmd.Flags().DurationVar(&c.stuckAfter, "stuck-after", 0,
		"How long a deletion may take (default: a little longer than Pilotfish itself waits)")
	return cmd
}

func (c *command) run(ctx context.Context) error {
	if c.stuckAfter < 0 {
		return cli.WithCode(cli.ExitUsage, errors.New("--stuck-after cannot be negative; give a duration such as 2m"))
	}
	s, err := survey.Open(ctx, c.env, c.survey)
	if err != nil {
		return err
	}
	fork, err := c.neighbours.Prepare(c.env, s)
	if err != nil {
		return err
	}
	config, err := c.env.Config()
	if err != nil {
		return err
	}
	report := checker{Survey: s, env: c.env, sharing: sharing{fork, c.env, &c.neighbours}, config: config, stuckAfter: c.stuckAfter}.run(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}

	err = cli.Show(c.env.Out, c.format, report, report.text)
	if failed := report.count(Failed); err == nil && failed > 0 {
		return cli.WithCode(cli.ExitUnhealthy, fmt.Errorf("%d of %d checks failed", failed, len(report.Findings)))
	}
	return err
}

type checker struct {
	*survey.Survey
	env     *cli.Env
	sharing sharing
	// config is the user's configuration for the home cluster.
	config     *rest.Config
	stuckAfter time.Duration
}

// run runs the checks concurrently, because the webhook and each link may take a timeout to fail.
func (c checker) run(ctx context.Context) Report {
	var v verdict
	statusAndSharing := func(ctx context.Context) []Finding {
		v.faults, v.read, v.namespace, v.err = status.Faults(ctx, c.env, c.Survey)
		return c.sharing.run(ctx, v)
	}
	checks := []func(context.Context) []Finding{
		c.definitions, c.controller, c.deployment, c.admission, c.links, statusAndSharing,
		c.namespaceLabels, c.finalizers,
	}
	findings := make([][]Finding, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { findings[i] = check(ctx) })
	}
	running.Wait()
	// readable runs last, because it also reports the unreadable objects that links found in the linked clusters.
	all := v.complete(append(slices.Concat(findings...), c.readable(ctx)...))
	return Report{Findings: append(all, v.services(all)...)}
}
