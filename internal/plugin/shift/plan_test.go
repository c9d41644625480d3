package shift

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

type change = func(*survey.Survey)

// stateAfter returns a Service with two pods at home and three in east, after the controller has seen each change.
func stateAfter(changes ...change) state {
	s := surveytest.Flat()
	for _, apply := range changes {
		apply(s)
		surveytest.Reconcile(s)
	}
	return state{s, s.TraceName(surveytest.Web)}
}

func annotated(key, text string) change {
	return func(s *survey.Survey) {
		metav1.SetMetaDataAnnotation(&s.Home.Service(surveytest.Web).ObjectMeta, key, text)
	}
}

func weighted(text string) change { return annotated(api.AnnotationWeights, text) }

func failing(cluster string) change {
	return func(s *survey.Survey) {
		s.Gateway.Replicas[0].Report.Failing = map[types.UID][]string{s.Home.Service(surveytest.Web).UID: {cluster}}
	}
}

func namespaceDefault(s *survey.Survey) {
	s.Home.Namespace(surveytest.Web.Namespace).Annotations = map[string]string{api.AnnotationWeights: "home=8, east=2"}
}

func emptyEast(s *survey.Survey) {
	s.Links[0].SupposeSlices(s.Links[0].Service(surveytest.Web), endpoints.ByKubernetes, nil, nil)
}

func emptyHome(s *survey.Survey) {
	for _, svc := range s.Home.Services() {
		s.Home.SupposeSlices(svc, endpoints.ByKubernetes, nil, nil)
	}
}

func unreported(s *survey.Survey)  { s.Home.Service(surveytest.Web).Status.Conditions = nil }
func drainedEast(s *survey.Survey) { s.Links[0].Spec.Drain = true }
func silentEast(s *survey.Survey)  { s.Links[0].LastContact = s.Now.Add(-time.Second) }
func cutEast(s *survey.Survey)     { s.Links[0].Cut = true }
func noGateway(s *survey.Survey)   { s.Gateway.Problem = tunnel.Disabled }
func noReplica(s *survey.Survey)   { s.Gateway.Replicas[0].Serving = false }

func TestPlans(t *testing.T) {
	for name, tc := range map[string]struct {
		request
		changes []change
		want    string
	}{
		"from the spread":          {request{"east", 100, 25}, nil, "[east=85, home=15 east=100, home=0] [east]"},
		"down from the spread":     {request{"east", 10, 0}, nil, "[east=10, home=90] [home east]"},
		"from weights":             {request{"east", 50, 25}, []change{weighted("Home=90%,east=10,")}, "[east=35, home=65 east=50, home=50] [east]"},
		"from a default":           {request{"east", 40, 10}, []change{namespaceDefault}, "[east=30, home=70 east=40, home=60] [east]"},
		"from a declined default":  {request{"east", 70, 10}, []change{namespaceDefault, weighted("none")}, "[east=70, home=30] [east]"},
		"back from all":            {request{"east", 50, 0}, []change{weighted("east=100")}, "[east=50, home=50] [home]"},
		"to a cluster of weight 0": {request{"home", 100, 0}, []change{weighted("east=100")}, "[east=0, home=100] [home]"},
		"to the only cluster":      {request{"east", 100, 10}, []change{emptyHome}, "[east=100, home=0] [east]"},
		"away from an empty one":   {request{"east", 0, 0}, []change{weighted("home=1,east=1"), emptyEast}, "[east=0, home=100] [home]"},
		"away from a failing one":  {request{"home", 100, 0}, []change{weighted("home=1,east=1"), failing("east")}, "[east=0, home=100] [home]"},
		"home without a gateway":   {request{"home", 100, 0}, []change{noGateway}, "[east=0, home=100] [home]"},
	} {
		p, err := planOf(tc.request, stateAfter(tc.changes...))
		if got := fmt.Sprint(written(p.steps), p.watched); err != nil || got != tc.want {
			t.Errorf("%s: got %s and %v, want %s", name, got, err, tc.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	edited := func(edit func(*corev1.Service)) []change {
		return []change{func(s *survey.Survey) { edit(s.Home.Service(surveytest.Web)) }}
	}
	all, tenth := request{"east", 100, 0}, request{"east", 10, 0}
	for want, tc := range map[string]struct {
		request
		changes []change
	}{
		`"eats" is neither a link's name nor this cluster's; choose one of home, east`: {request{"eats", 10, 0}, nil},

		"names hoem, which is neither": {all, []change{weighted("hoem=9, east=1")}},
		"the weight of east":           {all, []change{weighted("east=many")}},
		"east has no ready endpoints":  {tenth, []change{emptyEast}},
		"home has no ready endpoints":  {tenth, []change{weighted("home=1, east=1"), emptyHome}},
		"no cluster but east":          {tenth, []change{emptyHome}},
		"east is drained":              {all, []change{drainedEast}},
		"out of contact with east":     {all, []change{silentEast}},
		"the path to east":             {all, []change{cutEast}},
		"connections to east fail":     {all, []change{weighted("home=1, east=1"), failing("east")}},
		"only --percent 0 or 100":      {tenth, []change{noGateway}},
		"in one step means anything":   {request{"home", 100, 10}, []change{noGateway}},
		"away from the ready pods":     {all, []change{noGateway}},
		"gateway is ready":             {tenth, []change{noReplica}},
		"traffic setting is Failover":  {all, []change{annotated(api.AnnotationTraffic, "failover")}},
		"it is headless":               {all, edited(func(svc *corev1.Service) { svc.Spec.ClusterIP = corev1.ClusterIPNone })},
		"it has no selector":           {all, edited(func(svc *corev1.Service) { svc.Spec.Selector = nil })},
		"neither merged nor followed":  {all, []change{func(s *survey.Survey) { s.Home.Namespace(surveytest.Web.Namespace).Labels = nil }, unreported}},
		"the Service in cluster origin": {all, edited(func(svc *corev1.Service) {
			owner.Installation{ID: "id", Name: "origin"}.Mark(&svc.ObjectMeta, owner.Copy, "uid")
		})},
	} {
		if _, err := planOf(tc.request, stateAfter(tc.changes...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyTheWatchedClustersAndTheGatewayMakeAShiftGoBack(t *testing.T) {
	m := &move{plan: plan{watched: []string{"east"}}, start: stateAfter(weighted("home=1"))}
	for name, tc := range map[string]struct {
		change change
		want   cli.ExitCode
	}{
		"all is well":     {func(*survey.Survey) {}, cli.ExitOK},
		"home fails":      {failing("home"), cli.ExitOK},
		"east fails":      {failing("east"), cli.ExitUnhealthy},
		"east is empty":   {emptyEast, cli.ExitUnhealthy},
		"east is drained": {drainedEast, cli.ExitUnhealthy},
		"east is silent":  {silentEast, cli.ExitUnhealthy},
		"no replica":      {noReplica, cli.ExitFailed},
	} {
		got := cli.ExitOK
		err := m.fault(stateAfter(weighted("home=1, east=1"), tc.change))
		if err != nil {
			got = cli.CodeOf(err)
		}
		if got != tc.want {
			t.Errorf("%s: got %v with code %d, want %d", name, err, got, tc.want)
		}
	}
}

// The gateway may be the cause, as when a NetworkPolicy keeps it from the local pods.
func TestAnyFailureUndoesTheFirstWeights(t *testing.T) {
	m := &move{plan: plan{watched: []string{"east"}}, start: stateAfter()}
	if err := m.fault(stateAfter(weighted("home=1, east=1"), failing("home"))); err == nil || cli.CodeOf(err) != cli.ExitUnhealthy {
		t.Errorf("got %v", err)
	}
}

func TestAStepIsInEffectOnlyWithItsOwnWeights(t *testing.T) {
	for name, more := range map[string]change{"all is well": func(*survey.Survey) {}, "another cluster fails": failing("home")} {
		st := stateAfter(weighted("home=90, east=1"), more)
		if lack := st.lacking(settings.Weights{"home": 90, "east": 1}); lack != "" {
			t.Errorf("%s: %s", name, lack)
		}
		if st.lacking(settings.Weights{"home": 9, "east": 1}) == "" {
			t.Errorf("%s: other weights count as in effect", name)
		}
	}
	toHome := settings.Weights{"home": 100, "east": 0}
	if stateAfter(noGateway).lackingWithoutGateway(toHome) == "" || stateAfter(noGateway, weighted(toHome.String())).lackingWithoutGateway(toHome) != "" {
		t.Error("without a gateway, a step is in effect once east's endpoints are held, and no sooner")
	}
}

func TestAnotherWritersChangeIsNoticed(t *testing.T) {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{UID: "first"}}
	a := &annotation{uid: svc.UID}
	for name, changed := range map[string]*corev1.Service{
		"deleted": nil, "made anew": {ObjectMeta: metav1.ObjectMeta{UID: "second"}}, "given an empty value": value{set: true}.putOn(svc),
	} {
		if err := a.check(changed); !errors.Is(err, errOvertaken) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := a.check(svc); err != nil {
		t.Error(err)
	}
}
