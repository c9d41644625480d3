package survey

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

func TestOnlyALagThatLastsCounts(t *testing.T) {
	stuck := Lag{Cluster: "east", versions: "1"}
	for name, tc := range map[string]struct {
		lagsAt func(time.Duration) []Lag
		want   []Lag
		reads  int
	}{
		"none":        {func(time.Duration) []Lag { return nil }, nil, 1},
		"never ended": {func(time.Duration) []Lag { return []Lag{stuck} }, []Lag{stuck}, len(lagPauses) + 1},
		"a rollout that is always a write ahead": {
			func(at time.Duration) []Lag { return []Lag{{Cluster: "east", versions: at.String()}} }, nil, 2,
		},
		"the wait before failing back": {
			func(at time.Duration) []Lag {
				if at > traffic.FailBackAfter+time.Second {
					return nil
				}
				return []Lag{stuck}
			}, nil, len(lagPauses) + 1,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, reads := time.Now(), 0
			got, err := LastingLags(t.Context(), func() ([]Lag, error) {
				reads++
				return tc.lagsAt(time.Since(start)), nil
			})
			if err != nil || !slices.Equal(got, tc.want) || reads != tc.reads {
				t.Errorf("%s: got %v and error %v after %d reads", name, got, err, reads)
			}
		})
	}
}

// The plan wants west's endpoints, and none is stored. Under Failover that is right if east has enough pods.
func TestFailoverIsNotBehindWhileASourceIsUnseen(t *testing.T) {
	west := Part{Cluster: &Cluster{Cluster: topology.Cluster{Name: "west", ID: "west-id"}}}
	for _, tc := range []struct {
		policy settings.Traffic
		east   traffic.Contact
		behind bool
	}{
		{settings.Failover, traffic.Connecting, false},
		{settings.Failover, traffic.Current, true},
		{settings.Spread, traffic.Connecting, true},
	} {
		plan := topology.Plan{
			Sources: []topology.Source{
				{Source: traffic.Source{Name: "east", Contact: tc.east}, Path: topology.Exposed},
				{Source: traffic.Source{Name: "west", ID: "west-id", Contact: traffic.Current}, Path: topology.Direct},
			},
			Slices: []endpoints.Slice{{
				Labels:    map[string]string{api.LabelSourceCluster: "west", api.LabelSourceClusterID: "west-id"},
				Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.1"}}},
			}},
		}
		chosen := settings.Settings{Policy: settings.Policy{Traffic: tc.policy}}
		atHome := Trace{Settings: chosen}.Audit(plan, Part{Standing: Here}).IsBehind(west, nil)
		inCopy := Trace{}.Audit(plan, Part{Standing: Copy, Party: topology.Party{Settings: chosen}}).IsBehind(west, nil)
		if atHome != tc.behind || inCopy != tc.behind {
			t.Errorf("%+v: home is behind: %t, and a copy: %t", tc, atHome, inCopy)
		}
	}
}
