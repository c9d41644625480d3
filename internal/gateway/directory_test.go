package gateway

import (
	"errors"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

func TestDirectoryFindsOnlyTheServicesOwnBackends(t *testing.T) {
	g := newGateway(t, "")
	fill(t, g)
	assertLookup(t, g, web, "first", allBackends)
	assertLookup(t, g, web, "another", "unknown")
	for _, tc := range []struct {
		change func(*tunnel.Target)
		want   string
	}{
		{func(to *tunnel.Target) { to.Hostname = "web-1" }, "[198.51.100.2:8080]"},
		{func(to *tunnel.Target) { to.Hostname = "web-2" }, "[]"},
		{func(to *tunnel.Target) { to.Hostname = "198.51.100.1" }, "[]"},
		{func(to *tunnel.Target) { to.Port = 8080 }, "unknown"},
		{func(to *tunnel.Target) { to.Protocol = corev1.ProtocolUDP }, "unknown"},
		{func(to *tunnel.Target) { to.Service = "db" }, "unknown"},
	} {
		target := web
		tc.change(&target)
		assertLookup(t, g, target, "first", tc.want)
	}
	if n := len(g.backends.knownIn(web.Namespace).ports); n != 1 {
		t.Errorf("asking for what does not exist left %d entries in the cache", n)
	}
}

func TestDirectoryFollowsEachKindOfChange(t *testing.T) {
	g := newGateway(t, "")
	fill(t, g)
	assertLookup(t, g, web, "first", allBackends)
	must(t, g.cluster.workloads.Delete(newWorkload("vm", "192.0.2.1")))
	assertLookup(t, g, web, "first", "[198.51.100.1:8080 198.51.100.2:8080]")
	unready := newPod("shop", "web-0", "198.51.100.1")
	unready.Status.Conditions = nil
	must(t, g.cluster.pods.Update(unready))
	assertLookup(t, g, web, "first", "[198.51.100.2:8080]")
	must(t, g.cluster.pods.Replace([]any{newPod("shop", "web-5", "198.51.100.5")}, "2"))
	assertLookup(t, g, web, "first", "[198.51.100.5:8080]")

	// A Service that is made again under the same name does not inherit the grant.
	must(t, g.cluster.services.Update(newService("second")))
	assertLookup(t, g, web, "first", "unknown")
	assertLookup(t, g, web, "second", "[198.51.100.5:8080]")
}

func TestDirectoryFindsAWeightedServicesBackends(t *testing.T) {
	g := newGateway(t, "")
	fill(t, g)
	weighted := newService("first")
	weighted.Spec.Selector[api.SelectorWeighted] = "true"
	must(t, g.cluster.services.Update(weighted))
	assertLookup(t, g, web, "first", allBackends)

	stopping := newPod("shop", "web-0", "198.51.100.1")
	stopping.DeletionTimestamp = new(metav1.Now())
	must(t, g.cluster.pods.Replace([]any{stopping}, "2"))
	if found, _ := g.backends.Lookup(web, "first"); found.Standing != tunnel.Live {
		t.Errorf("with a ready workload, got %+v", found)
	}
	must(t, g.cluster.workloads.Replace(nil, "2"))
	assertLookup(t, g, web, "first", "[198.51.100.1:8080]")
	if found, _ := g.backends.Lookup(web, "first"); found.Standing != tunnel.Leaving {
		t.Errorf("with only a stopping pod, got %+v", found)
	}
}

func TestDirectoryKnowsTheGatewaysReplicas(t *testing.T) {
	g := newGateway(t, "")
	fill(t, g)
	replica, lookalike := newPod(g.options.Namespace, "gateway-1", "198.51.100.10"), newPod("shop", "gateway", "198.51.100.11")
	replica.Labels, lookalike.Labels = tunnel.PodLabels(), tunnel.PodLabels()
	must(t, errors.Join(g.cluster.pods.Add(replica), g.cluster.pods.Add(lookalike)))
	isGateway := func(pod *corev1.Pod) bool { return g.backends.IsGateway(netip.MustParseAddr(pod.Status.PodIPs[0].IP)) }
	if !isGateway(replica) || isGateway(lookalike) {
		t.Errorf("the replicas are %v", g.backends.replicas.Load())
	}
	if must(t, g.cluster.pods.Delete(replica)); isGateway(replica) {
		t.Error("a deleted replica's address still counts, and may be a backend's next")
	}
}
