package survey_test

import (
	"fmt"
	"testing"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func weighted() *survey.Survey {
	s := surveytest.Flat()
	surveytest.Weigh(s, "home=90, east=10")
	return s
}

func drainEast(s *survey.Survey) {
	s.Links[0].Spec.Drain = true
	surveytest.Reconcile(s)
}

func TestShares(t *testing.T) {
	const (
		asAsked = "true [10% asked, 10% in effect 90% asked, 90% in effect]"
		drained = "true [10% asked, 0% in effect; it passes its share on, because it is drained 90% asked, 100% in effect]"
	)
	for name, tc := range map[string]struct {
		change func(*survey.Survey)
		want   string
		lags   bool
	}{
		"in effect":                        {change: func(*survey.Survey) {}, want: asAsked},
		"the gateway is hidden":            {change: func(s *survey.Survey) { s.Gateway = nil }, want: asAsked},
		"east is not read":                 {change: func(s *survey.Survey) { s.Links[0].Contents, s.Links[0].Objects = nil, nil }, want: asAsked},
		"east is drained":                  {change: drainEast, want: drained},
		"drained, with no gateway to read": {change: func(s *survey.Survey) { drainEast(s); s.Gateway = nil }, want: drained},
		"the gateway has older weights": {
			change: func(s *survey.Survey) {
				s.Home.Service(surveytest.Web).Annotations[api.AnnotationWeights] = "home=2, east=1"
			},
			want: "false [33.3% asked 66.7% asked]", lags: true,
		},
	} {
		s := weighted()
		tc.change(s)
		trace := s.TraceName(surveytest.Web)
		if shares := trace.Shares(); fmt.Sprint(shares.InEffect, shares.Clusters) != tc.want {
			t.Errorf("%s: got %v, want %s", name, shares, tc.want)
		}
		if lags := s.Lags(trace); (len(lags) > 0) != tc.lags {
			t.Errorf("%s: the lags are %v", name, lags)
		}
	}
}

func TestWithoutAGatewayTheEndpointsDecideTheShares(t *testing.T) {
	s := surveytest.Flat()
	if shares := s.TraceName(surveytest.Web).Shares(); shares != nil {
		t.Errorf("a Service without weights has %v", shares)
	}
	s.Gateway.Problem = tunnel.Disabled
	surveytest.Weigh(s, "home=90, east=10")
	shares := s.TraceName(surveytest.Web).Shares()
	if got := fmt.Sprint(shares.InEffect, shares.Clusters); got != "false [10% asked, 60% in effect 90% asked, 40% in effect]" {
		t.Error(got)
	}
}

func TestRemovedWeightsAreALagUntilTheSelectorIsBack(t *testing.T) {
	s := weighted()
	delete(s.Home.Service(surveytest.Web).Annotations, api.AnnotationWeights)
	s.Home.SupposeSlices(s.Home.Service(surveytest.Web), endpoints.IsImported, nil, nil)
	s.Links[0].SupposeSlices(s.Links[0].Service(surveytest.Web), endpoints.ByKubernetes, nil, nil)
	if lags := s.Lags(s.TraceName(surveytest.Web)); len(lags) != 1 {
		t.Errorf("the lags are %v", lags)
	}
}

// The gateway's replicas stay ready whatever becomes of the pods behind them.
func TestAWeightedServiceIsJudgedByItsBackends(t *testing.T) {
	s := weighted()
	svc := s.Home.Service(surveytest.Web)
	expect := func(want problem.Reason) {
		t.Helper()
		surveytest.Reconcile(s)
		if got := s.TraceName(surveytest.Web).Health()[0]; got.Reason != want {
			t.Errorf("got %s (%s), want %s", got.Reason, got, want)
		}
	}
	expect(problem.Available)
	s.Links[0].SupposeSlices(s.Links[0].Service(surveytest.Web), endpoints.ByKubernetes, nil, nil)
	expect(problem.Available)
	for _, slice := range s.Home.Own(svc) {
		for i := range slice.Endpoints {
			slice.Endpoints[i].Conditions.Ready = new(false)
		}
	}
	expect(problem.NoneReady)
	s.Home.SupposeSlices(topology.CompanionOf(s.Home.Contents, svc), endpoints.ByKubernetes, nil, nil)
	expect(problem.NoPods)
}

func TestACompanionIsNoServiceOfTheUsers(t *testing.T) {
	s := weighted()
	for _, key := range s.Names() {
		if trace := s.TraceName(key); key != surveytest.Web && (trace.Kind != survey.Derived || trace.Crosses()) {
			t.Errorf("%s is of kind %s", key, trace.Kind)
		}
	}
	if len(s.Names()) != 2 {
		t.Errorf("the Services are %v", s.Names())
	}
}
