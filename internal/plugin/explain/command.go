// Package explain implements kubectl pilotfish explain.
//
// It reads the clusters through package survey, and passes what it finds to the same functions in internal/plan that
// the controllers use. So it can say why an endpoint is withheld, and can tell when a controller has fallen behind.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/neighbours"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

type command struct {
	env        *cli.Env
	survey     survey.Options
	format     cli.Format
	neighbours neighbours.Reader
}

// NewCommand returns the explain command.
func NewCommand(env *cli.Env) *cobra.Command {
	c := &command{env: env}
	cmd := &cobra.Command{
		Use:   "explain SERVICE",
		Short: "Show how a Service crosses clusters, and what is withheld and why",
		Long: "Show a Service's selector as written and as stored, the pods that match, its settings and\n" +
			"where each came from, its copies or the Services that it is merged with, the endpoints in each\n" +
			"cluster and who writes them, and what is withheld and why. SERVICE may be merged in linked\n" +
			"clusters only, or be a mirror or a ServiceImport; write serviceimport/NAME if a Service\n" +
			"has the same name.\n\n" +
			"The exit code is 3 if something falls short, if requests to the Service cannot arrive, or if\n" +
			"what it shows is out of date. A Service with no pod anywhere is no fault, and nor is a drain.",
		Example: "  kubectl pilotfish explain -n shop web\n  kubectl pilotfish explain -n shop serviceimport/db -o yaml",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one Service, not %d; kubectl pilotfish status lists them", len(args))
			}
			return nil
		},
		ValidArgsFunction: cli.FirstArg(env.CompleteServices),
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	c.survey.Bind(cmd)
	c.format.Bind(cmd)
	c.neighbours.Bind(cmd)
	return cmd
}

func (c *command) run(ctx context.Context, argument string) error {
	wanted, err := parseTarget(argument)
	if err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	s, err := survey.Open(ctx, c.env, c.survey)
	if err != nil {
		return err
	}
	namespace, err := c.env.Namespace()
	if err != nil {
		return err
	}
	controller := s.Controller(ctx)
	var explanation Explanation
	var t survey.Trace
	lasting, err := survey.LastingLags(ctx, func() (lags []survey.Lag, err error) {
		if s, err = s.Reopen(ctx); err != nil {
			return nil, err
		}
		if t, explanation, err = look(ctx, s, wanted, namespace, controller); err == nil && t.Crosses() && len(explanation.reasons()) == 0 {
			lags = s.Lags(t)
		}
		return lags, err
	})
	if err != nil {
		return err
	}
	explanation.addProblem(survey.LagProblems(lasting)[t.Key])
	around, err := c.neighbours.Read(ctx, c.env, s, []survey.Trace{t})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	explanation.Neighbours, explanation.Unchecked = around.For(t.Key), around.Unchecked

	err = cli.Show(c.env.Out, c.format, explanation, func(p cli.Palette) string { return explanation.tree().text(p) })
	if reasons := explanation.reasons(); err == nil && len(reasons) > 0 {
		return cli.WithCode(cli.ExitUnhealthy, fmt.Errorf("%s falls short: %s", argument, strings.Join(reasons, ", ")))
	}
	return err
}

// look reads the clusters once, and explains the wanted Service.
func look(
	ctx context.Context, s *survey.Survey, wanted target, namespace string, controller survey.Controller,
) (t survey.Trace, e Explanation, err error) {
	scope := survey.Scope{Namespace: namespace, Nodes: true, Pending: true}
	if err := s.ReadHome(ctx, scope); err != nil {
		return t, e, err
	}
	s.ReadLinks(ctx, scope) // Even a Service that is not shared here may be merged among the linked clusters.
	if err := ctx.Err(); err != nil {
		return t, e, err
	}
	key := wanted.keyIn(s.Home, namespace)
	found, err := readBackends(ctx, s.Client, s.Home.Service(key))
	if err != nil {
		return t, e, err
	}
	exists := false
	failure := survey.Contain(func() {
		t = s.TraceName(key)
		if exists = t.Service != nil || t.IsShared(); exists {
			e = explain(s, t, found, controller)
		}
	})
	switch {
	case !failure.None():
		return t, e, fmt.Errorf("cannot explain Service %s: %s", key, failure.Message)
	case !exists:
		return t, e, wanted.notFound(namespace)
	default:
		return t, e, nil
	}
}
