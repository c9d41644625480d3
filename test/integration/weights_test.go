package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/test/internal/admiralty"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/link"
	"pilotfish.dev/pilotfish/test/internal/policy"
)

// weightsBed is a cluster with a gateway, and a Flat link to one that has no Pilotfish.
type weightsBed struct {
	here  *tunnelEnd
	there *cluster.Cluster
}

// weights returns the annotation's value that gives here and there these weights.
func (b weightsBed) weights(here, there int) string {
	return fmt.Sprintf("%s=%d, %s=%d", b.here.Name, here, b.there.Name, there)
}

func (b weightsBed) both() []*cluster.Cluster { return []*cluster.Cluster{b.here.Cluster, b.there} }

// merge deploys a Service with a pod in each cluster, and waits until each uses both.
func (b weightsBed) merge(t *testing.T, namespace string, changes ...func(*corev1.Service)) deployment {
	t.Helper()
	for _, c := range b.both() {
		createNamespace(t, c, namespace, settings.Merge)
	}
	d := deploy(t, namespace, b.both(), changes...)
	for _, c := range b.both() {
		d.awaitUses(t, c, b.both()...)
	}
	return d
}

// weigh gives the Service here some weights, and waits until it leads only to the gateway.
func (b weightsBed) weigh(t *testing.T, d deployment, here, there int) {
	t.Helper()
	d.edit(t, b.here.Cluster, weighs(b.weights(here, there)))
	d.await(t, b.here.Cluster, weighedAs(b.weights(here, there)))
	awaitReady(t, b.here.Cluster, d.svc, ipv4Of(b.here.gateway.Pod)...)
}

// staysServed runs a change. It fails if at any moment the Service here led neither to the gateway nor to its own pod,
// or the one there lacked a pod or led to the gateway.
func (b weightsBed) staysServed(t *testing.T, d deployment, change func()) {
	t.Helper()
	here, there := recordEndpoints(t, b.here.Cluster, d.svc), recordEndpoints(t, b.there, d.svc)
	change()
	here.replay(t, func(ready sets.Set[string], after string) {
		if !ready.HasAny(ipv4Of(b.here.gateway.Pod, d.pods[b.here.Cluster])...) {
			t.Errorf("after %s the Service led only to %v", after, sets.List(ready))
		}
	})
	there.replay(t, func(ready sets.Set[string], after string) {
		if !ready.HasAll(d.addressesIn(b.both()...)...) || ready.HasAny(ipv4Of(b.here.gateway.Pod)...) {
			t.Errorf("after %s the other cluster's Service led to %v", after, sets.List(ready))
		}
	})
}

// These test what the controller stores, and send no traffic; the tests in test/e2e do that.
func TestWeights(t *testing.T) {
	t.Parallel()
	b := weightsBed{here: newTunnelEnd(t, nil), there: newCluster(t)}
	must(t, link.Connect(t.Context(), b.here.Cluster, b.there))
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"weights go on, change and go off", b.testLife},
		{"the legs follow the other cluster", b.testLegs},
		{"a mistyped name moves no traffic", b.testMistyped},
		{"a namespace's default spares what cannot be weighted", b.testDefault},
		{"a copy keeps its selector", b.testCopy},
		{"a rerouted Service keeps its delegates and its ordinary pods", b.testRerouted},
		{"workloads move to the companion", b.testWorkloads},
		{"a refused write takes no endpoint away", b.testRefused},
		{"a namespace cannot take more ports than its quota", b.testQuota},
		{"the pods serve while no replica does", b.testNoReplica},
		{"a restart of the controller writes nothing", b.testRestart},
		{"an Exposed link leads to the exposure", b.testExposed},
		{"unlinking restores the Service, and says so", b.testUnlinked},
	} {
		t.Run(step.name, step.run)
	}
}

func (b weightsBed) testLife(t *testing.T) {
	d, here := b.merge(t, "life"), b.here.Cluster
	b.staysServed(t, d, func() {
		b.weigh(t, d, 90, 10)
		b.here.awaitSplit(t, d.svc, b.weights(90, 10), d.addressesIn(b.there)...)
		awaitReady(t, here, b.here.companionOf(t, d.svc), d.addressesIn(here)...)

		ofSlices := cluster.Write{Resource: "endpointslices", Namespace: d.svc.Namespace}
		before := len(writes(t, here, ofSlices))
		b.weigh(t, d, 0, 100)
		b.weigh(t, d, 100, 0)
		if since := writes(t, here, ofSlices)[before:]; len(since) > 0 {
			t.Errorf("a change of weights wrote slices: %+v", since)
		}

		d.edit(t, here, weighs(""))
		b.here.awaitUndiverted(t, d.svc)
		d.awaitUses(t, here, b.both()...)
		d.await(t, here, is("without the condition", func(svc *corev1.Service) bool {
			return meta.FindStatusCondition(svc.Status.Conditions, api.ConditionWeighted) == nil
		}))
		b.weigh(t, d, 1, 1)
	})

	history := recordEndpoints(t, here, d.svc)
	d.edit(t, here, labelled(api.LabelMode, string(settings.Off)))
	b.here.awaitUndiverted(t, d.svc)
	d.await(t, here, is("without conditions", func(svc *corev1.Service) bool { return len(svc.Status.Conditions) == 0 }))
	awaitNoSlices(t, here, d.svc)
	d.awaitUses(t, here, here)
	assertNeverEmpty(t, history)
}

func (b weightsBed) testLegs(t *testing.T) {
	d, weights := b.merge(t, "legs"), b.weights(1, 1)
	b.weigh(t, d, 1, 1)
	second := backend(t, b.there, d.svc, "second")
	b.here.awaitSplit(t, d.svc, weights, ipv4Of(d.pods[b.there], second)...)

	handWritten := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: d.svc.Namespace, Name: "by-hand", Labels: map[string]string{discoveryv1.LabelServiceName: d.svc.Name}},
		AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.9"}}},
		Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
	}
	must(t, b.there.Create(t.Context(), handWritten))
	d.await(t, b.here.Cluster, withholds(problem.NotShared, "hand-written"))
	deletePod(t, b.there, second)
	b.here.awaitSplit(t, d.svc, weights, d.addressesIn(b.there)...)
	must(t, b.there.Delete(t.Context(), handWritten))

	d.edit(t, b.there, annotated(api.AnnotationDrain, "true"))
	d.await(t, b.here.Cluster, weighedAs(weights, b.there.Name+" passes its share on, because it is drained"))
	must(t, b.there.SetPodReady(t.Context(), d.pods[b.there], false))
	d.await(t, b.here.Cluster, weighedAs(weights, "no ready endpoint"))
	b.here.awaitSplit(t, d.svc, weights)

	// The companion is made again, and the other cluster gets the local pod back.
	must(t, b.here.Delete(t.Context(), b.here.companionOf(t, d.svc)))
	added := backend(t, b.here.Cluster, d.svc, "added")
	awaitReady(t, b.there, d.svc, ipv4Of(d.pods[b.here.Cluster], added)...)
}

func (b weightsBed) testMistyped(t *testing.T) {
	d, here := b.merge(t, "mistyped"), b.here.Cluster
	d.edit(t, here, weighs("nowhere=100"))
	d.await(t, here, weightsFallShort(problem.UnknownCluster, "nowhere"), withholds(problem.UnknownCluster), keepsItsSelector)
	d.awaitUses(t, here, b.both()...)

	b.weigh(t, d, 30, 70)
	d.edit(t, here, weighs("elsewhere=90, "+b.there.Name+"=10"))
	d.await(t, here, weightsFallShort(problem.UnknownCluster, "elsewhere"))
	b.here.awaitSplit(t, d.svc, b.weights(30, 70), d.addressesIn(b.there)...)
	awaitReady(t, here, d.svc, ipv4Of(b.here.gateway.Pod)...)
}

func (b weightsBed) testDefault(t *testing.T) {
	d, here := b.merge(t, "default-weights"), b.here.Cluster
	namespace, weights := d.svc.Namespace, b.weights(1, 0)
	createService(t, here, namespace, "named", headless)
	createService(t, here, namespace, "declines", weighs(settings.NoWeights))
	for _, c := range b.both() {
		createService(t, c, namespace, "standby", annotated(api.AnnotationTraffic, string(settings.Failover)))
	}
	standby := newService(namespace, "standby")
	remote := backend(t, b.there, standby, "standby")
	setOnNamespace(t, here, namespace, api.AnnotationWeights, weights)

	d.await(t, here, weighedAs(weights))
	await(t, here, namespace, "named", weightsFallShort(problem.WeightsUnsupported, "headless"), keepsItsSelector)
	await(t, here, namespace, "standby", weightsFallShort(problem.WeightsUnsupported, "Failover"), keepsItsSelector)
	awaitReady(t, here, standby, ipv4Of(remote)...)
	b.here.awaitUndiverted(t, newService(namespace, "declines"))

	setOnNamespace(t, here, namespace, api.AnnotationWeights, "")
	b.here.awaitUndiverted(t, d.svc)
}

func (b weightsBed) testCopy(t *testing.T) {
	here := b.here.Cluster
	createNamespace(t, here, "copied", settings.Follow)
	createNamespace(t, b.there, "copied", settings.Off)
	d := deploy(t, "copied", b.both()[:1], weighs(b.weights(0, 100)))
	d.await(t, here, weighedAs(b.weights(0, 100), "no ready endpoint"), withholds(problem.GatewayMissing, b.there.Name+": "))
	d.await(t, b.there, hasSelector(appLabel(d.svc.Name)))
	d.awaitUses(t, b.there, here) // A cluster of weight 0 is the last resort.

	d.pods[b.there] = backend(t, b.there, d.svc, "web-there")
	d.awaitUses(t, b.there, b.there)
	b.here.awaitSplit(t, d.svc, b.weights(0, 100), d.addressesIn(b.there)...)
	b.weigh(t, d, 1, 99)
	d.awaitUses(t, b.there, b.both()...)

	companion := b.here.companionOf(t, d.svc)
	must(t, here.Delete(t.Context(), d.svc, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	awaitGone[corev1.Service](t, here, companion.Namespace, companion.Name)
}

func (b weightsBed) testRerouted(t *testing.T) {
	here := b.here.Cluster
	createNamespace(t, here, "rerouted", settings.Reroute)
	createNamespace(t, b.there, "rerouted", settings.Off)
	d := deploy(t, "rerouted", b.both()[:1])
	_, delegate, err := admiralty.Agent{Source: here, Target: b.there}.Run(t.Context(), d.svc.Namespace, "scheduled", appLabel(d.svc.Name), "")
	must(t, err)
	d.pods[b.there] = delegate
	rerouted := is("rerouted", reroute.IsRerouted)
	d.await(t, here, rerouted)
	for _, c := range b.both() {
		d.awaitUses(t, c, b.both()...)
	}
	b.staysServed(t, d, func() {
		b.weigh(t, d, 1, 1)
		b.here.awaitSplit(t, d.svc, b.weights(1, 1), d.addressesIn(b.there)...)
		awaitReady(t, here, b.here.companionOf(t, d.svc), d.addressesIn(here)...)
		d.edit(t, here, weighs(""))
		b.here.awaitUndiverted(t, d.svc)
		d.await(t, here, rerouted)
		d.awaitUses(t, here, b.both()...)
	})
}

func (b weightsBed) testWorkloads(t *testing.T) {
	const machine = "192.0.2.77"
	d, here := b.merge(t, "machines"), b.here.Cluster
	must(t, here.Create(t.Context(), &v1alpha1.ExternalWorkload{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.svc.Namespace, Name: "vm", Labels: appLabel(d.svc.Name)},
		Spec: v1alpha1.ExternalWorkloadSpec{
			WorkloadIPs: []v1alpha1.WorkloadIP{{IP: machine}}, Ports: []v1alpha1.WorkloadPort{{Name: "http", Port: 8080}}, AssumeReady: true,
		},
	}))
	all := append(d.addressesIn(b.both()...), machine)
	awaitReady(t, b.there, d.svc, all...)
	history := recordEndpoints(t, b.there, d.svc)

	b.weigh(t, d, 1, 1)
	awaitReady(t, here, b.here.companionOf(t, d.svc), append(d.addressesIn(here), machine)...)
	d.edit(t, here, weighs(""))
	b.here.awaitUndiverted(t, d.svc)
	awaitReady(t, here, d.svc, all...)
	history.assertAlwaysReady(t, all...)
}

func (b weightsBed) testRefused(t *testing.T) {
	d, here := b.merge(t, "refused"), b.here.Cluster
	b.staysServed(t, d, func() {
		for _, resource := range []string{"services", "endpointslices"} {
			lift := forbidWrites(t, here, d.svc.Namespace, resource, policy.Create)
			d.edit(t, here, weighs(b.weights(1, 1)))
			d.await(t, here, weightsFallShort(problem.Forbidden), keepsItsSelector)
			d.awaitUses(t, here, b.both()...)
			lift()
			d.await(t, here, weighedAs(b.weights(1, 1)))

			// Going back must not wait for a write that is refused, either.
			lift = forbidWrites(t, here, d.svc.Namespace, resource, policy.Create)
			d.edit(t, here, weighs(""))
			b.here.awaitUndiverted(t, d.svc)
			lift()
		}
	})
}

func (b weightsBed) testQuota(t *testing.T) {
	d := b.merge(t, "many-ports", func(svc *corev1.Service) {
		for port := range int32(tunnelQuota) {
			svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("port-", port), Port: 81 + port})
		}
	})
	d.edit(t, b.here.Cluster, weighs(b.weights(1, 1)))
	d.await(t, b.here.Cluster, weightsFallShort(problem.PortsExhausted, "quota"), keepsItsSelector)
	d.awaitUses(t, b.here.Cluster, b.both()...)
}

func (b weightsBed) testNoReplica(t *testing.T) {
	d, here := b.merge(t, "no-replica"), b.here.Cluster
	b.weigh(t, d, 1, 0)
	b.staysServed(t, d, func() {
		lift := forbidWrites(t, here, d.svc.Namespace, "services", policy.Update)
		must(t, here.SetPodReady(t.Context(), b.here.gateway.Pod, false))
		d.awaitUses(t, here, here) // Pilotfish lists the pod itself, since the selector cannot be restored.
		d.await(t, here, is("weighted", settings.IsWeighted), weightsFallShort(problem.Forbidden))
		lift()
		d.await(t, here, keepsItsSelector, weightsFallShort(problem.GatewayMissing, "no pod of this cluster's gateway is ready"))
		d.awaitUses(t, here, here)

		must(t, here.SetPodReady(t.Context(), b.here.gateway.Pod, true))
		b.weigh(t, d, 1, 0)
	})
}

func (b weightsBed) testRestart(t *testing.T) {
	d, marker := b.merge(t, "restart"), b.merge(t, "restart-marker")
	b.weigh(t, d, 3, 1)
	b.weigh(t, marker, 1, 1)
	split := b.here.awaitSplit(t, d.svc, b.weights(3, 1), d.addressesIn(b.there)...)
	must(t, b.here.controller.Stop(t.Context()))
	inNamespace := cluster.Write{Namespace: d.svc.Namespace}
	before := len(writes(t, b.here.Cluster, inNamespace))
	b.here.startController(t)

	// The marker's leg follows its pods only once the controller knows the link and the gateway.
	b.here.awaitSplit(t, marker.svc, b.weights(1, 1), ipv4Of(marker.pods[b.there], backend(t, b.there, marker.svc, "second"))...)
	b.weigh(t, marker, 2, 1)
	if since := writes(t, b.here.Cluster, inNamespace)[before:]; len(since) > 0 {
		t.Errorf("the restart wrote %+v", since)
	}
	if now := b.here.awaitSplit(t, d.svc, b.weights(3, 1), d.addressesIn(b.there)...); now.Since != split.Since {
		t.Errorf("the split went from %+v to %+v", split, now)
	}
}

func (b weightsBed) testExposed(t *testing.T) {
	d, here := b.merge(t, "exposed", annotated(api.AnnotationExpose, "ClusterIP")), b.here.Cluster
	b.weigh(t, d, 1, 1)
	edit(t, here, "", b.there.Name, func(l *v1alpha1.RemoteCluster) { l.Spec.Network = v1alpha1.NetworkExposed })
	b.here.awaitSplit(t, d.svc, b.weights(1, 1), awaitExposure(t, b.there, d.svc.Namespace, corev1.ServiceTypeClusterIP).Spec.ClusterIP)

	// What crosses to this cluster is served here, and is not weighed again.
	own := awaitExposure(t, here, d.svc.Namespace, corev1.ServiceTypeClusterIP)
	awaitReady(t, here, own, d.addressesIn(here)...)
	awaitReady(t, b.there, d.svc, append(d.addressesIn(b.there), own.Spec.ClusterIP)...)
}

func (b weightsBed) testUnlinked(t *testing.T) {
	svc := newService("exposed", "web")
	must(t, link.Remove(t.Context(), b.here.Cluster, b.there.Name))
	b.here.awaitUndiverted(t, svc)
	await(t, b.here.Cluster, svc.Namespace, svc.Name, weightsFallShort(problem.NoLinks))
}

// The shared clusters have no gateway.
func TestWeightsWithoutAGatewayChooseClusters(t *testing.T) {
	t.Parallel()
	d := deploy(t, mergeNamespace(t, everyCluster()...), everyCluster())
	d.awaitAllUseAll(t)
	d.edit(t, home, weighs(" Home = 90%, EAST=10,"))
	d.await(t, home, weightsFallShort(problem.GatewayMissing, "gateway.enabled=true"), hasSelector(appLabel(d.svc.Name)))
	d.awaitUses(t, home, home, east)
	d.awaitUses(t, east, everyCluster()...)

	for _, c := range []*cluster.Cluster{home, east} {
		must(t, c.SetPodReady(t.Context(), d.pods[c], false))
	}
	d.awaitUses(t, home, west)

	d.edit(t, west, func(svc *corev1.Service) { svc.Spec.Selector[api.SelectorWeighted] = "true" })
	d.await(t, home, mergeFallsShort(problem.InvalidSettings, "west: ", "kubectl patch"))
}

// testWeights is a step of TestTunnel.
func (p *tunnelPair) testWeights(t *testing.T) {
	d := deploy(t, p.namespace(t, "weighted", settings.Merge), p.clusters())
	opposite := map[*tunnelEnd]string{p.near: p.far.Name + "=100", p.far: p.near.Name + "=100"}
	for e, weights := range opposite {
		d.edit(t, e.Cluster, weighs(weights))
	}
	for e, weights := range opposite {
		d.await(t, e.Cluster, weighedAs(weights))
		if leg := e.awaitSplit(t, d.svc, weights, e.peer.id).Legs[0]; leg.PeerPort != 80 || leg.Standing != tunnel.Live {
			t.Errorf("%s has the leg %+v", e.Name, leg)
		}
		e.awaitGrant(t, d.svc, true)
	}
	must(t, p.far.SetPodReady(t.Context(), d.pods[p.far.Cluster], false))
	p.near.awaitSplit(t, d.svc, opposite[p.near])

	for _, e := range p.ends() {
		companion := e.companionOf(t, d.svc)
		must(t, e.Delete(t.Context(), d.svc))
		awaitGone[corev1.Service](t, e.Cluster, companion.Namespace, companion.Name)
	}
}
