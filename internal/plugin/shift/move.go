package shift

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
)

// pollInterval is longer than other commands', because each poll lists the namespace's Services and slices.
const pollInterval = 500 * time.Millisecond

// move is a shift that has been planned.
type move struct {
	*command
	plan
	start state
	// original is the annotation as it was before the first step.
	original   value
	annotation annotation
}

// rehearse lists the steps. It sends the last to the API server as a dry run, which shows a missing permission too.
func (m *move) rehearse(ctx context.Context) error {
	if err := m.annotation.write(ctx, valueOf(m.last().weights), client.DryRunAll); err != nil {
		return err
	}
	lines := []string{m.describeStart()}
	for i := range m.steps {
		lines = append(lines, m.describeStep(i))
	}
	return m.print(append(lines, "Nothing was changed.")...)
}

func (m *move) run(ctx context.Context) error {
	m.env.Progressf("%s", m.describeStart())
	for i, step := range m.steps {
		m.env.Progressf("%s", m.describeStep(i))
		if err := m.take(ctx, step); err != nil {
			return m.end(ctx, err)
		}
	}
	last := m.last()
	lines := []string{fmt.Sprintf("%s gets %d%% of the new connections to %s: it has %s", m.to, last.percent, m.start.Key, m.annotation.stored)}
	if m.annotation.stored != m.original {
		lines = append(lines, "To go back: "+m.undoCommand())
	}
	return m.print(lines...)
}

// take writes a step, waits until it is in effect, and watches it.
func (m *move) take(ctx context.Context, s step) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := m.annotation.write(ctx, valueOf(s.weights)); err != nil {
		return err
	}
	lacking := func(st state) string { return st.lacking(s.weights) }
	if m.noGateway != "" {
		lacking = func(st state) string { return st.lackingWithoutGateway(s.weights) }
	}
	if err := m.await(ctx, "the weights to come into effect", m.timeout, m.fault, lacking); err != nil || m.interval == 0 {
		return err
	}
	end := time.Now().Add(m.interval)
	return m.await(ctx, m.interval.String()+" to pass", m.interval+m.timeout, m.fault, func(st state) string {
		if lack := lacking(st); lack != "" || !time.Now().Before(end) {
			return lack
		}
		return "the weights are in effect, and all is well in " + problem.Abridge(m.watched, maxNamed)
	})
}

// await reads the Service until nothing is lacking. A failed read is tried again, so that a long shift outlasts a
// restart of the API server. A fault must show twice in a row, because a reading takes several requests, and may catch
// the local backends as they move to the companion.
func (m *move) await(ctx context.Context, what string, timeout time.Duration, fault func(state) error, lacking func(state) string) error {
	suspect := false
	return m.env.WaitEvery(ctx, pollInterval, what, timeout, func(ctx context.Context) (string, error) {
		st, err := read(ctx, m.start.survey, m.start.Key)
		if err != nil {
			return err.Error(), ctx.Err()
		}
		if err := m.annotation.check(st.Service); err != nil {
			return "", err
		}
		err = fault(st)
		if suspect = err != nil && !suspect; suspect {
			return err.Error(), nil
		}
		return lacking(st), err
	})
}

// fault returns the reason to go back, if there is one.
func (m *move) fault(st state) error {
	for _, cluster := range m.watched {
		if why := st.whyUnfit(cluster); why != "" {
			return cli.WithCode(cli.ExitUnhealthy, errors.New(why))
		}
	}
	switch reported := st.reported(); {
	case reported.Reason == problem.ConnectionsFail && m.start.Settings.Weights == nil:
		// The gateway itself may be the cause, as when a NetworkPolicy keeps it from the local pods.
		return cli.WithCode(cli.ExitUnhealthy, errors.New(reported.Message))
	case reported.None() || reported.Reason == problem.AwaitingEndpoints || reported.Reason == problem.ConnectionsFail:
		return nil
	case reported.Reason == problem.GatewayMissing && m.noGateway != "":
		return nil
	default:
		return fmt.Errorf("the weights cannot take effect (%s): %s", reported.Reason, reported.Message)
	}
}

// end leaves the Service as the cause of an early end calls for, and says how that is.
func (m *move) end(ctx context.Context, cause error) error {
	switch {
	case errors.Is(cause, errOvertaken):
		return cause
	case ctx.Err() != nil:
		return errors.Join(cause, m.printInterrupted())
	case m.annotation.stored == m.original:
		return fmt.Errorf("%w\nNothing was changed", cause)
	}
	m.env.Progressf("Going back, because %v", cause)
	if err := m.annotation.write(ctx, m.original); errors.Is(err, errOvertaken) {
		return fmt.Errorf("%w\nThen %w", cause, err)
	} else if err != nil {
		// The cause's exit code would say that the shift has gone back.
		return cli.WithCode(cli.ExitFailed, fmt.Errorf("%w\nGoing back failed: %w\nService %s was last seen with %s. To go back: %s",
			cause, err, m.start.Key, m.annotation.stored, m.undoCommand()))
	}
	outcome := fmt.Sprintf("The shift has gone back: Service %s has %s again", m.start.Key, m.original)
	err := m.await(ctx, "the earlier state to come into effect", m.timeout, func(state) error { return nil }, m.lackingOriginal)
	if ctx.Err() != nil {
		return errors.Join(cause, m.print(outcome))
	}
	if err != nil {
		outcome += fmt.Sprintf(", but %v. Run kubectl pilotfish check", err)
	}
	return fmt.Errorf("%w\n%s", cause, outcome)
}

// lackingOriginal says what remains until the Service is as it was at the start. A fault that the condition reports
// will not pass by waiting.
func (m *move) lackingOriginal(st state) string {
	switch weights, reported := m.start.Settings.Weights, st.reported(); {
	case weights == nil:
		return st.lackingUnweighted()
	case m.noGateway != "":
		return st.lackingWithoutGateway(weights)
	case !reported.None() && reported.Reason != problem.AwaitingEndpoints && (reported.Reason != problem.ConnectionsFail || st.survey.Gateway == nil):
		return ""
	default:
		return st.lacking(weights)
	}
}

func (m *move) printInterrupted() error {
	if m.annotation.stored == m.original {
		return m.print("Nothing was changed.")
	}
	again := fmt.Sprintf("%s --to %s --percent %d", m.commandLine("pilotfish shift"), m.to, m.percent)
	if m.step > 0 {
		again += fmt.Sprintf(" --step %d", m.step)
	}
	if m.interval > 0 || m.step > 0 {
		again += " --interval " + m.interval.String()
	}
	return m.print(
		fmt.Sprintf("Service %s is left with %s. Pilotfish keeps to those weights, but nothing watches them now.", m.start.Key, m.annotation.stored),
		"To go on: "+again, "To go back: "+m.undoCommand())
}

func (m *move) undoCommand() string {
	return m.commandLine("annotate service") + " " + m.original.argument()
}

// commandLine returns a kubectl command for the Service, with the flags by which the user chose its cluster.
func (m *move) commandLine(verb string) string {
	return fmt.Sprintf("kubectl %s -n %s %s%s", verb, m.start.Key.Namespace, m.start.Key.Name, m.env.KubectlFlags())
}

func (m *move) describeStart() string {
	switch key := m.start.Key; {
	case m.start.Settings.Weights == nil:
		return fmt.Sprintf("Service %s has no weights, and its ready endpoints give %s", key, describe(m.from))
	case m.original.set:
		return fmt.Sprintf("Service %s has weights that give %s", key, describe(m.from))
	default:
		return fmt.Sprintf("Service %s has its namespace's weights, which give %s", key, describe(m.from))
	}
}

func (m *move) describeStep(i int) string {
	return fmt.Sprintf("Step %d of %d: %d%% to %s (%s)", i+1, len(m.steps), m.steps[i].percent, m.to, m.steps[i].weights)
}

func (m *move) print(lines ...string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(m.env.Out, cli.Printable(line)); err != nil {
			return err
		}
	}
	return nil
}
