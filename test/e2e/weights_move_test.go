//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
)

// testMovingAnApplication follows docs/guides/moving-an-application.md under steady requests, with an upgrade of the
// application and one of Pilotfish halfway. It needs gatewayFleet.
func testMovingAnApplication(t *testing.T, tn *tenant) {
	const url = "http://web"
	for _, m := range tn.Members() {
		tn.kubectl(t, m, "create", "configmap", "cluster", "--from-literal=name="+m.Name)
	}
	atHome, from := tn.installChart(t, tn.Home), tn.startCaller(t, tn.Home)
	from.awaitAnswers(t, url, atHome)
	defer from.sendSteadily(t, url)()
	streams := openStreams{from: from}
	streams.add(t, "tcp", 1)

	t.Log("Weights keep the traffic at home while east gets the application")
	tn.weigh(t, tn.Home, "web", "home=100")
	inEast := tn.installChart(t, tn.East)
	inEast.settled(t)
	tn.awaitImports(t, endpoints.IsServing, "web") // Until then, shift refuses east.
	from.checkAnswersStay(t, url, atHome)
	streams.add(t, "tcp", 2)
	streams.add(t, "udp", 2)

	t.Log("Half of it moves")
	tn.shift(t, tn.Home, "web", tn.East, 50)
	from.awaitAnswers(t, url, atHome, inEast)
	streams.end(t) // The upgrade stops the pods at their other ends.

	t.Log("The application is upgraded in both clusters")
	for _, m := range tn.Members() {
		tn.upgradeChart(t, m, "build=second")
	}
	from.awaitAnswers(t, url, atHome, inEast)

	t.Log("Pilotfish is upgraded in both, which replaces the controllers and the gateways")
	streams.add(t, "tcp", 10)
	old, err := tn.replicaURLs(t.Context(), "web")
	must(t, err)
	upgradeGateways(t, tn.Fleet, "second")
	eventually(t, "the Service to list only new replicas", func(ctx context.Context) error {
		now, err := tn.replicaURLs(ctx, "web")
		if err == nil && (len(now) != 2 || sets.New(old...).HasAny(now...)) {
			return fmt.Errorf("it listed %v, and now lists %v", old, now)
		}
		return err
	})
	from.checkAnswersStay(t, url, atHome, inEast)
	streams.add(t, "tcp", 10)

	t.Log("The rest moves")
	tn.shift(t, tn.Home, "web", tn.East, 100)
	from.checkAnswersStay(t, url, inEast)
	streams.add(t, "tcp", 2)

	t.Log("The weights are removed")
	tn.kubectl(t, tn.Home, "annotate", "service", "web", "pilotfish.dev/weights-")
	from.awaitAnswers(t, url, atHome, inEast)
	tn.awaitUnweighted(t, atHome)
	from.checkAnswersStay(t, url, atHome, inEast)
	if ends := streams.end(t); ends[tn.Home.Name] == 0 || ends[tn.East.Name] == 0 {
		t.Error("there should have been streams to both clusters")
	}
}

// awaitUnweighted waits until an app's Service is as its author wrote it, and nothing that weights needed is left.
func (tn *tenant) awaitUnweighted(t *testing.T, a *app) {
	t.Helper()
	eventually(t, "nothing to be left of the weights", func(ctx context.Context) error {
		var svc corev1.Service
		if err := a.member.Get(ctx, tn.key(a.name), &svc); err != nil {
			return err
		}
		isOurs := func(key string) bool { return strings.HasPrefix(key, "pilotfish.dev/") }
		if !maps.Equal(svc.Spec.Selector, a.labels) || slices.ContainsFunc(slices.Collect(maps.Keys(svc.Annotations)), isOurs) {
			return fmt.Errorf("the Service has the selector %v and the annotations %v", svc.Spec.Selector, svc.Annotations)
		}
		left, err := a.member.Kubectl(ctx, "get", "services,endpointslices", "--namespace", tn.namespace, "--output=name",
			"--selector=pilotfish.dev/role in (companion,gateway)")
		if left.Stdout != "" {
			return fmt.Errorf("there is %s", left.Stdout)
		}
		return err
	})
}

// openStreams are a caller's conversations with the Service web.
type openStreams struct {
	from *caller
	open []conversation
}

func (s *openStreams) add(t *testing.T, network string, n int) {
	t.Helper()
	for range n {
		s.open = append(s.open, s.from.converse(t, network, "web"))
	}
}

// end checks that none has lost a message, and returns how many were with each cluster.
func (s *openStreams) end(t *testing.T) map[string]int {
	t.Helper()
	ends := map[string]int{}
	for _, stream := range s.open {
		if result := stream.end(t); result.Failure != "" {
			t.Errorf("conversation %d, over %s, broke at %s", stream.number, stream.network, result.Failure)
		} else {
			ends[result.Cluster]++
		}
	}
	s.open = nil
	t.Logf("streams that lasted, by cluster: %v", ends)
	return ends
}
