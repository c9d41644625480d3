package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
)

const contextsAddress, podsAddress = "https://public.example", "https://internal.example"

// newTestEdge returns a link of a mesh that does not exist yet.
func newTestEdge(from, to string) *edge {
	e := &edge{linker: linker{
		title: "the link from " + from + " to " + to, ofMesh: true, home: testMember(from).cluster, remote: testMember(to).remoteCluster,
		link: &v1alpha1.RemoteCluster{}, secret: &corev1.Secret{}, to: address{server: contextsAddress},
	}}
	e.network, e.remote.config = v1alpha1.NetworkExposed, &rest.Config{Host: contextsAddress}
	return e
}

// established makes it a link that has connected at the pods' address, and now has a reason in its Ready condition.
func established(e *edge, reason problem.Reason) *edge {
	e.stored, e.to = &rest.Config{Host: podsAddress}, address{server: podsAddress}
	e.link.Status.ClusterID = e.remote.id
	e.link.Status.Conditions = []metav1.Condition{{Type: api.ConditionReady, Reason: string(reason)}}
	return e
}

func TestMeshKeepsAnAddressThroughAnOutage(t *testing.T) {
	to, err := established(newTestEdge("home", "west"), problem.Unreachable).chooseAddress()
	if err != nil || to.server != podsAddress {
		t.Errorf("the address is %q, and the error %v", to.server, err)
	}
}

func TestANewLinkTakesAnAddressThatWorks(t *testing.T) {
	toWest, toEast := newTestEdge("north", "west"), newTestEdge("north", "east")
	shareAddresses([]*edge{
		established(newTestEdge("home", "west"), problem.Connected), established(newTestEdge("home", "east"), problem.Unreachable), toWest, toEast,
	})
	if toWest.to.server != podsAddress || toEast.to.server != contextsAddress {
		t.Errorf("the new links dial %s and %s", toWest.to.server, toEast.to.server)
	}
}

func TestMeshWarnsThatALinkBackLacksRestrictions(t *testing.T) {
	out, back := newTestEdge("home", "east"), newTestEdge("east", "home")
	edges := []*edge{out, back, newTestEdge("home", "west"), newTestEdge("west", "home")}
	out.link.Spec.Exposure.SourceRanges = []v1alpha1.CIDR{"192.0.2.0/24"}
	if warnings := unrestricted(edges); len(warnings) != 1 || !strings.Contains(warnings[0], "the link from east to home has none") {
		t.Errorf("the warnings are %q", warnings)
	}
	back.link.Spec.Exposure.Annotations = map[string]string{"example.com/internal": "true"}
	if warnings := unrestricted(edges); len(warnings) > 0 {
		t.Errorf("both links are restricted, and the warnings are %q", warnings)
	}
}

func TestAMeshListsAFewFaultsOnceEach(t *testing.T) {
	var faults []error
	for i := range 100 {
		faults = append(faults, nil, fmt.Errorf("fault %d", i/2))
	}
	lines := strings.Split(joinFew(faults).Error(), "\n")
	if len(lines) != maxListed+1 || lines[1] != "fault 1" || lines[maxListed] != "and 30 more" || joinFew(faults[:1]) != nil {
		t.Errorf("the lines are %q", lines)
	}
}

// silentHome is a cluster whose controller reports on no link.
type silentHome struct{ client.Client }

func (silentHome) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return nil
}

func TestTheTunnelsOfALargeMeshShareOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &mesher{env: cli.NewEnv(genericiooptions.IOStreams{ErrOut: io.Discard})}
		for from := range 10 {
			for to := range 10 {
				if e := newTestEdge(fmt.Sprint(from), fmt.Sprint(to)); from != to {
					e.env, e.timeout, e.home.Client = m.env, time.Second, silentHome{}
					m.edges = append(m.edges, e)
				}
			}
		}
		began := time.Now()
		m.awaitTunnels(t.Context())
		last := m.edges[len(m.edges)-1].failure
		if time.Since(began) != time.Second || !errors.Is(last, cli.ErrGaveUp) || !strings.Contains(last.Error(), "has not reported") {
			t.Errorf("it waited for %s, and the last link failed with %v", time.Since(began), last)
		}
	})
}
