package topology_test

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

func TestWhatWeightsComeTo(t *testing.T) {
	const (
		atGateway = "gw-0 gw-1"
		spread    = "east-0 home-0 west-0"
		bothLegs  = "east:east-0 west:west-0"
	)
	for name, c := range map[string]struct {
		// change is made once the weights home=60, east=30, west=10 are in effect.
		change             func(*weightsWorld)
		ready, legs, given string
		reason             problem.Reason
	}{
		"as asked": {func(*weightsWorld) {}, atGateway, bothLegs, "east=30 home=60 west=10", ""},
		"the number of pods does not count": {
			func(w *weightsWorld) { w.run(w.east) }, atGateway, "east:east-0,east-1 west:west-0", "east=30 home=60 west=10", "",
		},
		"a cluster has no ready pod": {func(w *weightsWorld) { w.east.setReady(false) }, atGateway, "west:west-0", "east=0 home=86 west=14", ""},
		"a cluster is drained": {
			func(w *weightsWorld) { w.east.Spec.Drain = true }, atGateway, "east:east-0/drained west:west-0", "east=0 home=86 west=14", "",
		},
		"a cluster is silent": {func(w *weightsWorld) { w.silence(w.east, time.Second) }, atGateway, bothLegs, "east=30 home=60 west=10", ""},
		"a cluster is lost": {
			func(w *weightsWorld) { w.silence(w.east, time.Hour) }, atGateway, "east:east-0/lost west:west-0", "east=0 home=86 west=14", "",
		},
		"weight 0 is the last resort": {
			func(w *weightsWorld) { w.setWeights("east=1"); w.east.setReady(false) }, atGateway, "west:west-0", "east=0 home=50 west=50", "",
		},
		"an unknown name has no share": {
			func(w *weightsWorld) { w.setWeights("home=1, eats=0") }, atGateway, bothLegs, "east=0 home=100 west=0", problem.UnknownCluster,
		},
		"a silent cluster's slice is edited": {
			func(w *weightsWorld) {
				w.silence(w.east, time.Second)
				for _, slice := range topology.OurSlices(installation, w.home.stored, web, owner.Imported) {
					slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{w.allocate("elsewhere", "")}})
				}
			},
			atGateway, bothLegs, "east=30 home=60 west=10", "",
		},
		"Cilium carries what a link does not": {
			func(w *weightsWorld) {
				annotated(admiralty.AnnotationCiliumGlobal, "true")(w.home.web())
				w.setNetwork(w.west, v1alpha1.NetworkNone)
			},
			"east-0 home-0", "", "", problem.WeightsUnsupported,
		},
		"an unknown name has a share": {
			func(w *weightsWorld) { w.setWeights("hom=90, east=10") }, atGateway, bothLegs, "east=30 home=60 west=10", problem.UnknownCluster,
		},
		"the value cannot be read": {
			func(w *weightsWorld) { w.setWeights("home:1") }, atGateway, bothLegs, "east=30 home=60 west=10", problem.InvalidSettings,
		},
		"the annotation is removed": {func(w *weightsWorld) { w.setWeights("") }, spread, "", "", ""},
		"the Service gains a conflict": {
			func(w *weightsWorld) {
				w.home.web().Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
			},
			spread, "", "", problem.WeightsUnsupported,
		},
		"the gateway lacks one of its families": {
			func(w *weightsWorld) {
				w.home.web().Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
			},
			spread, "", "", problem.WeightsUnsupported,
		},
		"every replica is stopping": {
			func(w *weightsWorld) {
				w.setWeights("home=1, east=9")
				w.replicas[0].Terminating, w.replicas[1].Terminating = true, true
			},
			"east-0 home-0", bothLegs, "east=50 home=50 west=0", problem.GatewayMissing,
		},
		"one replica is stopping": {func(w *weightsWorld) { w.replicas[0].Terminating = true }, "gw-1", bothLegs, "east=30 home=60 west=10", ""},
		"connections fail": {
			func(w *weightsWorld) {
				w.replicas[1].Report.Failing = map[types.UID][]string{w.home.web().UID: {"east"}}
			},
			atGateway, bothLegs, "east=30 home=60 west=10", problem.ConnectionsFail,
		},
		"a cluster lists our gateway as its pod": {
			func(w *weightsWorld) {
				w.east.stored.SlicesOf(web)[0].Endpoints[0].Addresses[0] = w.replicas[0].Addresses[0].String()
			},
			atGateway, "west:west-0", "east=0 home=86 west=14", "",
		},
		"a cluster has too many endpoints": {
			func(w *weightsWorld) {
				w.setWeights("home=1")
				slice, address := w.east.stored.SlicesOf(web)[0], netip.MustParseAddr("10.9.0.0")
				for range tunnel.MaxAddresses {
					address = address.Next()
					slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address.String()}})
				}
			},
			"home-0", "", "east=0 home=100 west=0", problem.PortsExhausted,
		},
		"someone else's slice goes round the gateway": {
			func(w *weightsWorld) {
				w.home.stored.list(w.home.web(), nil, endpoints.Slice{
					Name: "by-hand", Family: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{w.allocate("vm", "home")}}},
				})
			},
			atGateway + " vm", bothLegs, "east=30 home=60 west=10", problem.Contested,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWeightsWorld(t, v1alpha1.NetworkFlat, annotated(api.AnnotationWeights, "home=60, east=30, west=10"))
			equal(t, "in effect at first", w.settleWeights().Weighing.InEffect, true)
			c.change(w)
			plan := w.settleWeights()
			equal(t, "ready", w.ready(), c.ready)
			equal(t, "legs", w.legs(), c.legs)
			equal(t, "shares", given(plan), c.given)
			equal(t, "reason", plan.Weighing.Problem.Reason, c.reason)
			equal(t, "has a companion", w.companion() != nil, c.legs != "")
		})
	}
}

func TestALegTakesTheTunnel(t *testing.T) {
	w := newWeightsWorld(t, tunnelled, annotated(api.AnnotationWeights, "east=1"))
	w.settleWeights()
	equal(t, "legs", w.legs(), "east:tunnel to east-id:80 west:west-0")
	w.silence(w.east, time.Second)
	w.settleWeights()
	equal(t, "legs while east is silent", w.legs(), "east:tunnel to east-id:80 west:west-0")
}

func TestACopySpreadsOverTheClustersOfPositiveWeight(t *testing.T) {
	w := newWeightsWorld(t, v1alpha1.NetworkFlat, annotated(api.AnnotationWeights, "home=9, east=1"))
	w.settleWeights()
	w.expect(w.sync(w.east, w.east.web()), "home-0 (west-0)", problem.GatewayMissing)

	// Unreadable weights change nothing, although there is no gateway to remember them.
	w.setWeights("home")
	w.expect(w.sync(w.east, w.east.web()), "home-0 (west-0)")

	w.setWeights("home=9, east=1")
	w.east.setReady(false)
	w.home.setReady(false)
	w.expect(w.sync(w.east, w.east.web()), "(home-0) west-0", problem.GatewayMissing)
}

func TestOnlyWeightsThatApplyLeaveOutHandWrittenSlices(t *testing.T) {
	w := newWeightsWorld(t, v1alpha1.NetworkFlat, annotated(api.AnnotationWeights, "nowhere=1"))
	w.east.stored.SlicesOf(web)[0].Labels[discoveryv1.LabelManagedBy] = "someone"
	w.expect(w.settleWeights(), "east-0 west-0", problem.UnknownCluster)
	w.setWeights("east=1")
	w.expect(w.settleWeights(), "(west-0)", problem.NotShared)
}

func TestWeightsLeaveProxyPodsThatNoLinkReplaces(t *testing.T) {
	w := newWeightsWorld(t, v1alpha1.NetworkNone, annotated(api.AnnotationWeights, "east=1"))
	w.pods[0].Endpoints[0].NodeName = new("admiralty-east")
	w.expect(w.settleWeights(), "west-0", problem.WeightsUnsupported)
	equal(t, "ready", w.ready(), "home-0 west-0")
}

func TestWeightsDoNotStartWhileASilentClustersEndpointsAreInUse(t *testing.T) {
	w := newWeightsWorld(t, v1alpha1.NetworkFlat)
	w.settleWeights()
	w.silence(w.east, time.Second)
	w.setWeights("east=1, west=1")
	mentions(t, "the wait", w.settleWeights().Weighing.Problem.Message, "east to say where")
	equal(t, "ready", w.ready(), "east-0 home-0 west-0")
	w.silence(w.east, time.Hour)
	equal(t, "in effect once it is lost", w.settleWeights().Weighing.InEffect, true)
}

func TestAServiceWithNoCompanionLeavesTheGateway(t *testing.T) {
	w := newWeightsWorld(t, v1alpha1.NetworkFlat, annotated(api.AnnotationWeights, "home=1"))
	w.settleWeights()
	for _, weighted := range []bool{true, false} {
		w.home.stored.remove(w.companion())
		w.now = w.now.Add(w.reconcile(always).Again)
		equal(t, "weighted", settings.IsWeighted(w.home.web()), weighted)
	}
}

func TestDeadReplicasLeaveBeforeThePodsAreListed(t *testing.T) {
	w := newWeightsWorld(t, v1alpha1.NetworkFlat, annotated(api.AnnotationWeights, "home=1"))
	w.settleWeights()
	w.replicas = nil
	w.store()
	w.reconcile(always)
	equal(t, "ready", w.ready(), "home-0")
}

func TestAWaitIsReportedOnlyOnceItIsOverdue(t *testing.T) {
	w := newWeightsWorld(t, v1alpha1.NetworkFlat, annotated(api.AnnotationWeights, "home=1"))
	withoutKubernetes := func() (plan topology.Plan) {
		for range 4 {
			w.store()
			w.load()
			plan = w.reconcile(always)
		}
		return plan
	}
	plan := withoutKubernetes()
	if set, drop := plan.Weighing.Conditions(); len(set) > 0 || drop || plan.Again == 0 {
		t.Fatalf("a short wait gives the conditions %v, drops them: %t, and looks again in %v", set, drop, plan.Again)
	}
	w.now = w.now.Add(plan.Again)
	plan = withoutKubernetes()
	w.expect(plan, "(east-0) (west-0)", problem.AwaitingEndpoints)
	mentions(t, "the problem", plan.Weighing.Problem.Message, "kube-controller-manager")
	equal(t, "weighted", settings.IsWeighted(w.home.web()), false)
}

func TestATableThatCannotBeWrittenEndsTheDiversion(t *testing.T) {
	w := newWeightsWorld(t, v1alpha1.NetworkFlat, annotated(api.AnnotationWeights, "home=1, east=1"))
	w.settleWeights()
	w.view.Gateway.Problem = problem.Newf(problem.Forbidden, "refused")
	equal(t, "in effect while the table is current", w.reconcile(always).Weighing.InEffect, true)

	w.run(w.east)
	w.now = w.now.Add(w.reconcile(always).Again)
	equal(t, "ready within the patience", w.ready(), "gw-0 gw-1")
	w.reconcile(always)
	equal(t, "reason", w.reconcile(always).Weighing.Problem.Reason, problem.Forbidden)
	equal(t, "ready after it", w.ready(), "east-0 east-1 home-0")
}

func TestANewPortLeadsToThePodsUntilTheGatewayOpensIt(t *testing.T) {
	w := newWeightsWorld(t, v1alpha1.NetworkFlat, annotated(api.AnnotationWeights, "home=1"))
	w.settleWeights()
	w.home.web().Spec.Ports[0].Port = 81
	w.reconcile(always)
	mentions(t, "ready", w.ready(), "home-0")
	equal(t, "weighted", settings.IsWeighted(w.home.web()), true)
	w.settleWeights()
	equal(t, "ready", w.ready(), "gw-0 gw-1")
}

// Every actor takes its steps in a random order, a third of the writes are refused, and the controller restarts.
func TestNoOrderOfStepsLeavesAWeightedServiceEmpty(t *testing.T) {
	inEffect := 0
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWeightsWorld(t, v1alpha1.NetworkFlat)
		pod := w.pods[0].Endpoints[0].Addresses[0]
		reconcile := func() {
			if w.reconcile(func() bool { return random.IntN(3) > 0 }).Weighing.InEffect {
				inEffect++
			}
		}
		usual := []func(){reconcile, reconcile, w.store, w.load, func() { w.listPods(w.home.web()) }, func() { w.listPods(w.companion()) }}
		rare := []func(){
			func() { w.setWeights([]string{"", "home=1", "east=3, west=1", "nowhere=1"}[random.IntN(4)]) },
			func() { w.setWeights("home=1, east=1") },
			func() { w.view.Gateway, w.request = nil, nil; clear(w.memories) },
			func() { w.home.web().Spec.Selector = settings.Unweighted(w.home.web().Spec.Selector) }, // An edit that the webhook missed.
			func() {
				w.replicas[0].Terminating = random.IntN(3) == 0
				w.replicas[1].Terminating = w.replicas[0].Terminating
			},
		}
		for step := range 300 {
			actors := usual
			if random.IntN(12) == 0 {
				actors = rare
			}
			w.now = w.now.Add(100 * time.Millisecond)
			actors[random.IntN(len(actors))]()

			leadsOn := func(slice *discoveryv1.EndpointSlice) bool {
				if owner.RoleOf(slice) == owner.Gateway && traffic.IsTunnelled(slice) {
					return w.loaded.RouteAt(*slice.Ports[0].Port).IsWeighted() && len(w.loaded.Splits) > 0
				}
				return isReadyAt(slice, pod)
			}
			if !slices.ContainsFunc(w.home.stored.SlicesOf(web), leadsOn) {
				t.Fatalf("seed %d, step %d: web leads neither to its pod nor to a gateway that knows it, but to %q", seed, step, w.ready())
			}
			if offered := endpoints.Addresses(topology.OwnSlices(w.home.stored, w.home.web())); offered.Len() != 1 || !offered.Has(pod) {
				t.Fatalf("seed %d, step %d: web offers %v, and not just its pod", seed, step, offered)
			}
		}
		w.setWeights("")
		w.settleWeights()
		if w.ready() != "east-0 home-0 west-0" || w.view.IsDiverted(w.home.web()) || w.legs() != "" {
			t.Fatalf("seed %d: without weights, web leads to %q and has the legs %q", seed, w.ready(), w.legs())
		}
	}
	if inEffect == 0 {
		t.Error("the weights were never in effect")
	}
}
