//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"math"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/test/internal/echo"
)

// A fair draw of a tenth misses by more than shareTolerance points about once in 100,000 tries.
const (
	shareCalls     = 2000
	shareTolerance = 3
)

func TestWeightsDivideConnectionsOnAFlatLink(t *testing.T) {
	tn := newTenant(t, flat(t), "merge")
	t.Parallel()
	tn.deployUnevenly(t).testShares(t)
}

func TestWeightsReturnTheShareOfDelegatePodsOnAFlatLink(t *testing.T) {
	tn := newTenant(t, flat(t), "reroute")
	t.Parallel()
	tn.createService(t, "web", nil)
	// Without a proxy pod beside the ordinary one, the selector would not be rerouted.
	proxy := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: tn.namespace, Name: "proxy", Labels: map[string]string{appLabel: "web"}},
		Spec:       echoPod(tn.Home),
	}
	proxy.Spec.SchedulerName = "admiralty-proxy"
	eventually(t, "a proxy pod to be admitted", func(ctx context.Context) error { return tn.Home.Create(ctx, proxy) })
	testReturningTheShare(t, tn, delegateLabel)
}

// uneven is the merged Service web, with one pod at home and five in east. Without weights, home would get a sixth.
type uneven struct {
	*tenant
	atHome, inEast *app
	fromHome       *caller
}

func (tn *tenant) deployUnevenly(t *testing.T) *uneven {
	t.Helper()
	u := &uneven{tenant: tn, atHome: tn.deploy(t, tn.Home, appLabel, "web", 1), inEast: tn.deploy(t, tn.East, appLabel, "web", 5)}
	for _, m := range tn.Members() {
		tn.apply(t, m, fmt.Sprintf(streamingService, "web"))
	}
	u.fromHome = tn.startCaller(t, tn.Home)
	u.fromHome.awaitAnswers(t, "http://web", u.atHome, u.inEast)
	return u
}

func (u *uneven) testShares(t *testing.T) {
	u.sendAllEast(t, u.fromHome, "web", u.inEast)
	u.weigh(t, u.Home, "web", "home=90, east=10")
	pods := identities(t, u.atHome, u.inEast)
	for _, url := range []string{"http://web", fmt.Sprint("udp://web:", echo.StreamPort)} {
		answers := u.fromHome.tally(t, url, shareCalls)
		byCluster := map[string]int{}
		for _, pod := range pods {
			if answers[pod] == 0 {
				t.Errorf("%s got none of the calls to %s", pod, url)
			}
			byCluster[pod.Cluster] += answers[pod]
		}
		for cluster, asked := range map[string]float64{u.Home.Name: 90, u.East.Name: 10} {
			if share := 100 * float64(byCluster[cluster]) / shareCalls; math.Abs(share-asked) > shareTolerance {
				t.Errorf("%s got %.1f%% of the calls to %s, and its weight is %.0f", cluster, share, url, asked)
			}
		}
		t.Logf("of %d calls to %s, home got %d and east %d: %v", shareCalls, url, byCluster[u.Home.Name], byCluster[u.East.Name], answers)
	}
}

// testReturningTheShare needs the Service web. East's pods get the given label.
func testReturningTheShare(t *testing.T, tn *tenant, label string) {
	const url, passed = "http://web", "east passes its share on"
	atHome, inEast := tn.deploy(t, tn.Home, appLabel, "web", 1), tn.deploy(t, tn.East, label, "web", 1)
	from := tn.startCaller(t, tn.Home)
	from.awaitAnswers(t, url, atHome, inEast)
	defer from.sendSteadily(t, url)()
	tn.sendAllEast(t, from, "web", inEast)
	tn.weigh(t, tn.Home, "web", "home=50, east=50")
	from.awaitAnswers(t, url, atHome, inEast)

	t.Log("East is drained, and then undrained")
	tn.kubectl(t, tn.East, "annotate", "namespace", tn.namespace, "pilotfish.dev/drain=true")
	tn.awaitWeighted(t, tn.Home, "web", metav1.ConditionTrue, passed)
	from.awaitAnswers(t, url, atHome)
	tn.kubectl(t, tn.East, "annotate", "namespace", tn.namespace, "pilotfish.dev/drain-")
	from.awaitAnswers(t, url, atHome, inEast)

	t.Log("It loses its pod, and gets another")
	inEast.scale(t, 0)
	inEast.settled(t)
	tn.awaitWeighted(t, tn.Home, "web", metav1.ConditionTrue, passed)
	from.checkAnswersStay(t, url, atHome)
	inEast.scale(t, 1)
	from.awaitAnswers(t, url, atHome, inEast)
}
