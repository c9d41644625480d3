//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"maps"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/test/internal/echo"
)

// These come in the order of a link's life, from Exposed to Tunnel. The last two replace and kill the gateways.
func TestWeightsThroughATunnel(t *testing.T) {
	cleanup(t, switchOffGateways)
	f := meshGateways(t)
	u, fromEast := f.deployUnevenly(t), f.startCaller(t, f.East)
	var clients *app
	runInOrder(t, []step{
		{"DivideConnectionsOnAnExposedLink", u.testShares},
		{"MakeNoLoopOnAnExposedLink", func(t *testing.T) { u.testOppositeWeights(t, fromEast) }},
		{"SurviveTheSwitchToATunnel", func(t *testing.T) {
			defer u.fromHome.sendSteadily(t, "http://web")()
			f.mesh(t, "Tunnel")
			clients = u.deployClients(t) // They start while the exposures wait to close.
			f.awaitExposures(t, false)
			must(t, f.raiseFirewall(t))
		}},
		{"MakeNoLoop", func(t *testing.T) { u.testOppositeWeights(t, fromEast) }},
		{"InParallel", func(t *testing.T) {
			t.Run("DivideConnections", func(t *testing.T) {
				t.Parallel()
				u.testShares(t)
			})
			t.Run("KeepEachClientWithOnePod", func(t *testing.T) {
				t.Parallel()
				u.testAffinity(t, clients)
			})
			t.Run("ReturnTheShareOfEast", func(t *testing.T) {
				t.Parallel()
				tn := newTenant(t, f.Fleet, "merge")
				tn.createServiceEverywhere(t)
				testReturningTheShare(t, tn, appLabel)
			})
		}},
		{"MoveAnApplication", func(t *testing.T) { testMovingAnApplication(t, newTenant(t, f.Fleet, "merge")) }},
		{"GiveWayWhenTheGatewayIsGone", u.testLosingTheGateway},
	})
}

// testOppositeWeights has each cluster send everything to the other. If what arrives were weighed again, it would
// circle, or come back to the caller's own cluster.
func (u *uneven) testOppositeWeights(t *testing.T, fromEast *caller) {
	const url = "http://web"
	u.sendAllEast(t, u.fromHome, "web", u.inEast)
	u.weigh(t, u.East, "web", "home=100")
	fromEast.awaitAnswers(t, url, u.atHome)
	for _, r := range []route{{u.fromHome, u.inEast}, {fromEast, u.atHome}} {
		for _, url := range []string{url, fmt.Sprint("udp://web:", echo.StreamPort)} {
			for pod, calls := range r.from.tally(t, url, 5*sampleSize) {
				if pod.Cluster != r.to.member.Name {
					t.Errorf("%s answered %d calls to %s from its own cluster", pod, calls, url)
				}
			}
		}
	}
}

const (
	affinityClients = 20

	// serviceOfWeb takes the name of a Service that selects the app web.
	serviceOfWeb = `
apiVersion: v1
kind: Service
metadata: {name: %s}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http}]
`
)

// deployClients makes the callers of testAffinity, and does not wait for them.
func (u *uneven) deployClients(t *testing.T) *app {
	t.Helper()
	pod := echoPod(u.Home)
	pod.Containers[0].StartupProbe, pod.Containers[0].ReadinessProbe = pod.Containers[0].ReadinessProbe, nil
	return u.deployPods(t, u.Home, appLabel, "client", affinityClients, pod)
}

func (u *uneven) testAffinity(t *testing.T, clients *app) {
	const url = "http://sticky"
	for _, m := range u.Members() {
		u.apply(t, m, fmt.Sprintf(serviceOfWeb, "sticky"))
	}
	u.fromHome.awaitAnswers(t, url, u.atHome, u.inEast)
	// With affinity a caller sees only one pod, which may be east's anyway. So weights come first, and affinity after.
	u.sendAllEast(t, u.fromHome, "sticky", u.inEast)
	for _, m := range u.Members() {
		u.kubectl(t, m, "patch", "service", "sticky", `--patch={"spec":{"sessionAffinity":"ClientIP"}}`)
	}

	// kube-proxy keeps a client with one replica, so each also calls every replica by its address.
	replicas, err := u.replicaURLs(t.Context(), "sticky")
	must(t, err)
	if len(replicas) != 2 {
		t.Fatalf("the Service lists the replicas %v", replicas)
	}
	// The condition speaks only for home's weights, and not for what either gateway knows of the affinity.
	eventually(t, "both gateways to honour the affinity", func(ctx context.Context) error {
		answered, err := u.fromHome.answering(ctx, replicas...)
		if answered.Len() > 1 {
			return fmt.Errorf("%v answered one client", answered.UnsortedList())
		}
		return err
	})
	u.weigh(t, u.Home, "sticky", "home=50, east=50")

	pods := clients.settled(t)
	choose := func() map[string]echo.Identity {
		chosen := map[string]echo.Identity{}
		for _, pod := range pods {
			from, answered := &caller{member: u.Home, namespace: u.namespace, name: pod.Name}, sets.New[echo.Identity]()
			for _, url := range append(replicas, url) {
				answered = answered.Union(sets.KeySet(from.tally(t, url, 10)))
			}
			if answered.Len() != 1 {
				t.Errorf("%s was answered by %v", pod.Name, answered.UnsortedList())
			}
			chosen[pod.Name], _ = answered.PopAny()
		}
		return chosen
	}

	first := choose()
	used := map[echo.Identity]int{}
	for _, pod := range first {
		used[pod]++
	}
	t.Logf("the number of clients that each pod has: %v", used)
	if used[identities(t, u.atHome)[0]] == 0 || len(used) < 3 {
		t.Error("the clients should use home's pod, and several of east's")
	}

	t.Log("No client moves while its cluster has some weight")
	u.weigh(t, u.Home, "sticky", "home=99, east=1")
	if second := choose(); !maps.Equal(first, second) {
		t.Errorf("the clients had %v, and now have %v", first, second)
	}

	t.Log("East's clients move when it has none")
	u.weigh(t, u.Home, "sticky", "home=100")
	for name, pod := range choose() {
		if pod.Cluster != u.Home.Name {
			t.Errorf("%s is still with %s", name, pod)
		}
	}
	clients.scale(t, 0)
}
