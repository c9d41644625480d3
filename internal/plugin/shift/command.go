// Package shift implements kubectl pilotfish shift.
//
// It writes one annotation, the Service's weights, and every value that it writes is valid by itself. So it keeps no
// record, and may be stopped at any moment. It reads only home: the Service's Weighted condition says when a step is
// in effect, and its stored slices say which clusters can take connections.
package shift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

const (
	defaultTimeout  = 2 * time.Minute
	defaultInterval = 30 * time.Second
)

type command struct {
	env *cli.Env
	request
	interval, timeout time.Duration
	dryRun            bool
}

// request is the move that the user has asked for.
type request struct {
	to string
	// step is zero for a move in one step.
	percent, step percentage
}

// NewCommand returns the shift command.
func NewCommand(env *cli.Env) *cobra.Command {
	c := &command{env: env, request: request{percent: whole}}
	cmd := &cobra.Command{
		Use:   "shift SERVICE --to CLUSTER",
		Short: "Move a share of a Service's new connections to a cluster",
		Long: "Give a cluster a share of the new connections that this cluster's clients make to a Service, by\n" +
			"setting its annotation " + api.AnnotationWeights + ". The other clusters divide the rest in the proportions\n" +
			"that they have now. Open connections stay where they are.\n\n" +
			"It waits until each step is in effect, and then watches it for --interval. If the cluster that gains\n" +
			"loses its ready endpoints, is drained or lost, or its connections fail, the annotation is put back as\n" +
			"it was, and the exit code is 3. It is also put back, with 1, if a step does not come into effect.\n" +
			"An interrupted shift stays at its last step.",
		Example: "  kubectl pilotfish shift -n shop web --to east --percent 10\n" +
			"  kubectl pilotfish shift -n shop web --to east --step 20 --interval 1m",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one Service, not %d, and the cluster with --to; kubectl pilotfish status lists both", len(args))
			}
			return nil
		},
		ValidArgsFunction: cli.FirstArg(env.CompleteServices),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := parseService(args[0])
			if err := cmp.Or(err, c.checkFlags(cmd.Flags().Changed)); err != nil {
				return cli.WithCode(cli.ExitUsage, err)
			}
			return c.run(cmd.Context(), name)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.to, "to", "", "The cluster whose share is set: a link's name, or this cluster's own")
	flags.Var(&c.percent, "percent", "The share that it has in the end, from 0 to 100")
	flags.Var(&c.step, "step", "The most percentage points to move at once (default: all)")
	flags.DurationVar(&c.interval, "interval", 0,
		"How long to watch each step, the last included (default "+defaultInterval.String()+" with --step, and otherwise 0)")
	flags.DurationVar(&c.timeout, "timeout", defaultTimeout, "How long to wait for each step to come into effect")
	flags.BoolVar(&c.dryRun, "dry-run", false, "Change nothing, and list the steps")
	cli.CompleteFlag(cmd, "to", env.CompleteLinks)
	return cmd
}

// checkFlags also fills in the default of --interval, which depends on --step.
func (c *command) checkFlags(given func(flag string) bool) error {
	if c.step > 0 && !given("interval") {
		c.interval = defaultInterval
	}
	switch c.to = strings.ToLower(strings.TrimSpace(c.to)); {
	case c.to == "":
		return errors.New("name a cluster with --to, as in --to east; kubectl pilotfish status lists them")
	case c.step == 0 && given("step"):
		return errors.New("--step must be from 1 to 100; leave it out to move in one step")
	case c.interval < 0:
		return errors.New("--interval cannot be negative; give a duration such as 30s")
	case c.timeout <= 0:
		return errors.New("--timeout must be more than zero, such as 2m")
	default:
		return nil
	}
}

func parseService(argument string) (string, error) {
	name := strings.ToLower(argument)
	if kind, rest, found := strings.Cut(name, "/"); found {
		if name = rest; kind != "service" && kind != "services" && kind != "svc" {
			return "", fmt.Errorf("cannot shift a %.80q; give NAME or service/NAME, and the namespace with --namespace", kind)
		}
	}
	if validation.IsDNS1123Label(name) != nil {
		return "", fmt.Errorf("%.80q is not a Service's name; give the name alone, and the namespace with --namespace", name)
	}
	return name, nil
}

func (c *command) run(ctx context.Context, name string) error {
	namespace, err := c.env.Namespace()
	if err != nil {
		return err
	}
	s, err := survey.OpenHome(ctx, c.env)
	if err != nil {
		return err
	}
	m, err := c.prepare(ctx, s, client.ObjectKey{Namespace: namespace, Name: name})
	if err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	if c.dryRun {
		return m.rehearse(ctx)
	}
	return m.run(ctx)
}

// percentage is the value of a flag, which may be typed with a percent sign.
type percentage int

const whole percentage = 100

// Set implements pflag.Value.
func (p *percentage) Set(value string) error {
	number, err := strconv.Atoi(strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(value), "%")))
	if err != nil || number < 0 || number > int(whole) {
		return errors.New("give a whole number from 0 to 100, such as 10 or 10%")
	}
	*p = percentage(number)
	return nil
}

// String implements pflag.Value.
func (p *percentage) String() string { return strconv.Itoa(int(*p)) }

// Type implements pflag.Value.
func (*percentage) Type() string { return "percent" }
