package neighbours

import (
	"slices"
	"testing"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestPoliciesAroundATunnel(t *testing.T) {
	const toWeb = "{to: [{podSelector: {matchLabels: {app: web}}}]}"
	for name, tc := range map[string]struct {
		change change
		want   []Reason
	}{
		"no policy":                             {func(*site) {}, nil},
		"one that admits anyone":                {ingress("{ports: [{port: 8080}]}"), nil},
		"one that admits nobody":                {ingress(""), []Reason{PolicyBehindGateway}},
		"one for the peer's pods":               {ingress("{from: [{ipBlock: {cidr: 10.2.0.0/16}}]}"), []Reason{PolicyBehindGateway}},
		"clients that may call only local pods": {egress(toWeb), []Reason{NetworkPolicy}},
		"clients that may call the gateway": {
			egress(toWeb + ", {to: [{namespaceSelector: {}, podSelector: {matchLabels: {app.kubernetes.io/name: pilotfish-gateway}}}]}"), nil,
		},
	} {
		s := ordinarySite()
		s.callers[0].tunnelled, s.entersTunnel, s.imported[0].Labels = true, true, map[string]string{api.LabelViaGateway: "true"}
		tc.change(&s)
		if got := reasonsAt(t, s); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestBothEndsOfATunnelAreCalledByTheirGateway(t *testing.T) {
	for network, want := range map[v1alpha1.Network]bool{v1alpha1.NetworkTunnel: true, v1alpha1.NetworkFlat: false} {
		sites := sitesOf(surveytest.Pair(network, false).TraceName(surveytest.Web), func(*survey.Cluster) *surroundings { return nil })
		isWrong := func(s site) bool {
			return len(s.callers) != 1 || s.callers[0].tunnelled != want || s.entersTunnel != want
		}
		if len(sites) != 2 || slices.ContainsFunc(sites, isWrong) {
			t.Errorf("%s: the sites are %+v", network, sites)
		}
	}
}

// reasonsAt returns the reason of each warning for a site.
func reasonsAt(t *testing.T, s site) (reasons []Reason) {
	t.Helper()
	for _, warning := range judged(t, s).For(s.key) {
		reasons = append(reasons, warning.Reason)
	}
	return reasons
}
