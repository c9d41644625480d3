package neighbours

import (
	"slices"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestNeighboursOfAWeightedService(t *testing.T) {
	const toWeb = "{to: [{podSelector: {matchLabels: {app: web}}}]}"
	routed := func(service string) change {
		return func(s *site) {
			s.ingressClasses = parse[[]networkingv1.IngressClass]("[{metadata: {name: nginx}, spec: {controller: k8s.io/ingress-nginx}}]")
			s.ingresses = parse[map[string][]networkingv1.Ingress](
				"{shop: [{spec: {ingressClassName: nginx, defaultBackend: {service: {name: " + service + ", port: {number: 80}}}}}]}")
		}
	}
	bound := func(targetType string) change {
		return func(s *site) {
			s.bindings = parse[map[string][]targetGroupBinding]("{shop: [{spec: {targetType: " + targetType + ", serviceRef: {name: web}}}]}")
		}
	}
	twoPorts := service("{spec: {ports: [{name: http, port: 80, targetPort: 8080}, {name: admin, port: 81, targetPort: 8081}]}}")
	for name, tc := range map[string]struct {
		changes []change
		want    []Reason
	}{
		"nothing":                           {},
		"a policy that admits anyone":       {changes: []change{ingress("{ports: [{port: 8080}]}")}},
		"one that admits only some":         {[]change{ingress("{from: [{ipBlock: {cidr: 10.2.0.0/16}}]}")}, []Reason{WeightedPolicy}},
		"clients that may call only pods":   {[]change{egress(toWeb)}, []Reason{WeightedPolicy}},
		"clients that may call the gateway": {changes: []change{egress(toWeb + ", {to: [{namespaceSelector: {}}]}")}},
		"a load balancer of pods":           {[]change{bound("ip")}, []Reason{WeightedPodTargets}},
		"one of nodes":                      {changes: []change{bound("instance")}},
		"an Ingress":                        {[]change{routed("web")}, []Reason{WeightedIngress}},
		"one with a numeric target":         {[]change{routed("web"), twoPorts}, []Reason{NumericTargetPort, WeightedIngress}},
		"another Service's Ingress":         {changes: []change{routed("api")}},
		"a strict mesh and no other caller": {[]change{linkerd("deny"), func(s *site) { s.callers = nil }}, []Reason{StrictMutualTLS}},
	} {
		s := ordinarySite()
		s.weighted, s.service.Spec.Selector[api.SelectorWeighted] = true, "true"
		for _, apply := range tc.changes {
			apply(&s)
		}
		if got := reasonsAt(t, s); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestAWeightedSiteHasItsCompanionsBackends(t *testing.T) {
	s := surveytest.Flat()
	surveytest.Weigh(s, "home=1, east=1")
	sites := sitesOf(s.TraceName(surveytest.Web), func(*survey.Cluster) *surroundings { return nil })
	if len(sites) != 2 || !sites[0].weighted || sites[1].weighted || survey.CountOf(sites[0].own).Ready != 2 {
		t.Errorf("the sites are %+v", sites)
	}
}
