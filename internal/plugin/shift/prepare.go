package shift

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/plugin/neighbours"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// prepare reads the Service, plans the move, and prints its warnings. It writes nothing.
func (c *command) prepare(ctx context.Context, s *survey.Survey, key client.ObjectKey) (*move, error) {
	st, err := read(ctx, s, key)
	if err != nil {
		return nil, err
	}
	p, err := planOf(c.request, st)
	if err != nil {
		return nil, err
	}
	if stopped := s.Controller(ctx).ProblemFor(st.Trace); !stopped.None() {
		return nil, errors.New(stopped.Message)
	}
	warnings, err := c.neighboursOf(ctx, st, p.last())
	if err != nil {
		return nil, err
	}
	warnings = append(warnings, toolWarning(st.Service))
	if p.noGateway != "" {
		warnings = append(warnings, "connections will be spread over the endpoints of the clusters of positive weight, because "+p.noGateway)
	}
	for _, warning := range slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" }) {
		c.env.Progressf("warning: %s", warning)
	}
	original := valueOn(st.Service)
	return &move{
		command: c, plan: p, start: st, original: original,
		annotation: annotation{client: s.Client, key: key, uid: st.Service.UID, stored: original},
	}, nil
}

// neighboursOf returns the warnings that weights bring a Service at home. It refuses one whose load balancer would be
// left with no target, which the controller cannot see.
func (c *command) neighboursOf(ctx context.Context, st state, last step) (warnings []string, err error) {
	st.survey.Home.SupposeService(valueOf(last.weights).putOn(st.Service))
	defer st.survey.Home.SupposeService(st.Service)
	report, err := new(neighbours.Reader).Read(ctx, c.env, st.survey, []survey.Trace{st.survey.TraceName(st.Key)})
	for _, warning := range report.For(st.Key) {
		switch warning.Reason {
		case neighbours.WeightedPodTargets:
			if st.Settings.Weights == nil {
				return nil, fmt.Errorf("cannot shift Service %s: %s; %s", st.Key, warning.Cause, warning.Cure)
			}
			fallthrough
		case neighbours.WeightedPolicy, neighbours.WeightedIngress, neighbours.NumericTargetPort:
			warnings = append(warnings, warning.Cause+"; "+warning.Cure)
		default:
		}
	}
	return warnings, errors.Join(err, ctx.Err())
}
