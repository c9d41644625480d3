package status

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// reading is a report, with what it was made from.
type reading struct {
	Report
	survey *survey.Survey
	traces []survey.Trace
}

// read reports on a namespace, or on all of them. It looks again if the controller owes a Service a write, to tell a
// moment's delay from a lasting one.
func read(ctx context.Context, installation *survey.Survey, namespace string) (latest reading, err error) {
	if installation, err = installation.Reopen(ctx); err != nil { // The Deployment may have changed during a watch.
		return latest, err
	}
	controller := installation.Controller(ctx)
	lasting, err := survey.LastingLags(ctx, func() (lags []survey.Lag, err error) {
		latest, err = readOnce(ctx, installation, namespace, controller)
		for _, svc := range latest.Services {
			lags = append(lags, svc.lags...)
		}
		return lags, err
	})
	problems := survey.LagProblems(lasting)
	for i := range latest.Services {
		if svc := &latest.Services[i]; svc.lags != nil {
			svc.setProblem(problems[svc.key])
		}
	}
	return latest, err
}

// readAllowed reports on all namespaces, or on the context's if the user may not read them all.
func readAllowed(ctx context.Context, env *cli.Env, installation *survey.Survey) (reading, error) {
	found, err := read(ctx, installation, metav1.NamespaceAll)
	if !apierrors.IsForbidden(err) {
		return found, err
	}
	namespace, err := env.Namespace()
	if err != nil {
		return reading{}, err
	}
	return read(ctx, installation, namespace)
}

func readOnce(ctx context.Context, installation *survey.Survey, namespace string, controller survey.Controller) (reading, error) {
	s, err := installation.Reopen(ctx)
	if err != nil {
		return reading{}, err
	}
	scope := survey.Scope{Namespace: namespace, Flaws: true, Pending: true}
	if err := s.ReadHome(ctx, scope); err != nil {
		return reading{}, err
	}
	flaws, err := s.FlawsAtHome(ctx, namespace)
	if err != nil {
		return reading{}, err
	}
	s.ReadLinks(ctx, scope)
	if err := ctx.Err(); err != nil {
		return reading{}, err
	}
	report, traces := reportOn(s, namespace, controller, flaws)
	return reading{Report: report, survey: s, traces: traces}, nil
}
