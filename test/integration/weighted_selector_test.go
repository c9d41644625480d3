package integration

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/link"
)

// selectorBed is a cluster with a gateway, in which users edit their weighted Services.
type selectorBed struct {
	*tunnelEnd
	// linked has no pods. It is there because weights need a link that shares the Service.
	linked *cluster.Cluster
}

// TestWeightedSelector checks that rerouting to the gateway keeps the promises of rerouting to delegate pods.
func TestWeightedSelector(t *testing.T) {
	t.Parallel()
	b := selectorBed{newTunnelEnd(t, nil), newCluster(t)}
	must(t, link.Connect(t.Context(), b.Cluster, b.linked))
	t.Run("with the webhook", func(t *testing.T) {
		for name, run := range map[string]func(*testing.T){
			"differential":      b.testDifferential,
			"the same manifest": b.testSameManifest,
			"Flux":              b.testFlux,
			"a saved Service":   b.testSaved,
			"ServiceSet":        b.testServiceSet,
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); run(t) })
		}
	})
	t.Run("without the webhook", b.testOutage)
	t.Run("uninstall", b.testUninstall)
}

// leadsToGateway checks that a Service has both the selector key and the annotation that asks for it, or neither.
func leadsToGateway(want bool) func(*corev1.Service) error {
	return func(svc *corev1.Service) error {
		if (svc.Spec.Selector[api.SelectorWeighted] == "true") != want || metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationGateway) != want {
			return fmt.Errorf("it has selector %v, annotations %v and conditions %v, and should lead to the gateway: %t",
				svc.Spec.Selector, svc.Annotations, svc.Status.Conditions, want)
		}
		return nil
	}
}

// allHere returns weights that keep every connection in this cluster.
func (b selectorBed) allHere() string { return b.Name + "=100" }

func (b selectorBed) namespace(t *testing.T, mode settings.Mode) string {
	t.Helper()
	name := string(mode) + "-" + rand.String(5)
	showLogOnFailure(t, name)
	createNamespace(t, b.linked, name, settings.Off)
	createNamespace(t, b.Cluster, name, mode)
	return name
}

// manifest returns a Service with weights, in a new namespace. If that has no mode, the Service merges by its label.
func (b selectorBed) manifest(t *testing.T, mode settings.Mode, selector string) *corev1.Service {
	t.Helper()
	svc := authored(t, b.namespace(t, mode), selector, map[string]string{api.AnnotationWeights: b.allHere()})
	if mode == settings.Off {
		inMergeMode(svc)
	}
	return svc
}

// awaitWeighted returns a Service once the controller has nothing more to write on it.
func (b selectorBed) awaitWeighted(t *testing.T, svc *corev1.Service) *corev1.Service {
	t.Helper()
	return await(t, b.Cluster, svc.Namespace, svc.Name, leadsToGateway(true), holds(api.ConditionWeighted, ""))
}

// serve deploys a manifest and a pod for it, and records the Service's endpoints from the moment that it is weighted.
func (b selectorBed) serve(t *testing.T, tool authorTool, manifest *corev1.Service) (*corev1.Pod, *endpointHistory) {
	t.Helper()
	pod := runPod(t, b.Cluster, cluster.NewPod(manifest.Namespace, "web", map[string]string{"app": "web", "tier": "db"}))
	b.awaitWeighted(t, tool.storeIn(t, b.Cluster, manifest))
	awaitReady(t, b.Cluster, manifest, b.gateway.Pod.Status.PodIP)
	return pod, recordEndpoints(t, b.Cluster, manifest)
}

func expectNeverEmpty(t *testing.T, history *endpointHistory) {
	t.Helper()
	history.replay(t, func(ready sets.Set[string], after string) {
		if ready.Len() == 0 {
			t.Errorf("after %s, Service %s/%s had no ready endpoint", after, history.svc.Namespace, history.svc.Name)
		}
	})
}

func (b selectorBed) testDifferential(t *testing.T) {
	outsideReroute := differentialKind{"merge and follow", everyTool, func(p *twins) []selectorMove {
		if p.form != "" {
			return []selectorMove{toMerge}
		}
		return []selectorMove{toMerge, toFollow, reweigh, reweigh, optOut}
	}}
	runDifferential(t, append(slices.Clone(differentialKinds), outsideReroute), func(t *testing.T, withRegexp bool) *twins {
		pair := twinsIn(t, b.Cluster, b.namespace(t, settings.Reroute), b.namespace(t, settings.Off), withRegexp)
		pair.weights = b.allHere()
		setOnNamespace(t, b.Cluster, pair.optedIn, api.AnnotationWeights, pair.weights)
		return pair
	})
}

func (b selectorBed) testSameManifest(t *testing.T) {
	for _, mode := range []settings.Mode{settings.Off, settings.Follow, settings.Reroute} {
		for _, tool := range manifestTools {
			t.Run(fmt.Sprintf("%s/%s", mode, tool), func(t *testing.T) {
				t.Parallel()
				manifest := b.manifest(t, mode, "app=web,tier=db")
				pod, history := b.serve(t, tool, manifest)
				tool.expectNoDrift(t, b.Cluster, manifest, b.awaitWeighted(t, manifest))

				// Neither change needs force, because the selector still belongs to the tool.
				manifest.Spec.Selector = appLabel("web")
				must(t, hasSelector(labels.Set{"app": "web", api.SelectorWeighted: "true"})(tool.storeIn(t, b.Cluster, manifest)))
				manifest.Annotations = nil
				tool.storeIn(t, b.Cluster, manifest)
				await(t, b.Cluster, manifest.Namespace, manifest.Name, leadsToGateway(false), hasSelector(manifest.Spec.Selector))
				awaitReady(t, b.Cluster, manifest, pod.Status.PodIP)
				expectNeverEmpty(t, history)
			})
		}
	}
}

func (b selectorBed) testFlux(t *testing.T) {
	for _, flux := range buildFlux(t, b.Cluster) {
		for _, mode := range []settings.Mode{settings.Merge, settings.Reroute} {
			t.Run(fmt.Sprintf("%s/%s", flux.name, mode), func(t *testing.T) {
				t.Parallel()
				manifest := b.manifest(t, mode, tieredSelector)
				b.awaitWeighted(t, flux.expect(t, "created", manifest, "at first"))
				flux.expect(t, "unchanged", manifest, "at the gateway")
				flux.expectRealChanges(t, manifest)

				manifest.Annotations[api.AnnotationWeights] = b.Name + "=1"
				must(t, leadsToGateway(true)(flux.expect(t, "configured", manifest, "with new weights")))
				setMode(t, b.Cluster, manifest.Namespace, settings.Off)
				await(t, b.Cluster, manifest.Namespace, manifest.Name, leadsToGateway(false), is("let go", func(svc *corev1.Service) bool {
					return len(svc.Finalizers)+len(svc.Status.Conditions) == 0
				}))
				must(t, hasSelector(manifest.Spec.Selector)(flux.expect(t, "unchanged", manifest, "after opting out")))
			})
		}
	}
}

// testSaved restores a weighted Service in namespaces where nothing lists the gateway for it yet.
func (b selectorBed) testSaved(t *testing.T) {
	manifest := b.manifest(t, settings.Merge, "app=web")
	saved := b.awaitWeighted(t, clientSideApply.storeIn(t, b.Cluster, manifest))
	for _, mode := range []settings.Mode{settings.Off, settings.Merge, settings.Follow, settings.Reroute} {
		restored := newService(b.namespace(t, mode), saved.Name)
		restored.Spec.Selector, restored.Annotations = maps.Clone(saved.Spec.Selector), maps.Clone(saved.Annotations)
		must(t, b.Create(t.Context(), restored))
		must(t, leadsToGateway(false)(restored))
	}

	// To save it, edit it and put it back is what kubectl edit and kubectl replace do.
	edited := edit(t, b.Cluster, saved.Namespace, saved.Name, func(svc *corev1.Service) {
		svc.Spec.Selector = appLabel("other")
		delete(svc.Annotations, api.AnnotationGateway)
	})
	must(t, hasSelector(labels.Set{"app": "other", api.SelectorWeighted: "true"})(edited))
	b.awaitCompanion(t, edited, appLabel("other"))

	local := mergePatch(`{"spec":{"internalTrafficPolicy":"Local"}}`)
	expectRefusal(t, b.Patch(t.Context(), edited, local), api.AnnotationWeights, "set that to Cluster")
}

func (b selectorBed) awaitCompanion(t *testing.T, svc *corev1.Service, selector map[string]string) {
	t.Helper()
	await(t, b.Cluster, svc.Namespace, b.companionOf(t, svc).Name, hasSelector(selector))
}

func (b selectorBed) testServiceSet(t *testing.T) {
	namespace := b.namespace(t, settings.Merge)
	managed := createService(t, b.Cluster, namespace, "managed", annotated(api.AnnotationWeights, b.allHere()))
	must(t, b.Create(t.Context(), &v1alpha1.ServiceSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "db", Annotations: map[string]string{api.AnnotationWeights: b.allHere()}},
		Spec: v1alpha1.ServiceSetSpec{
			Selector: appLabel("db"), Ports: v1alpha1.SetPorts{{Name: "sql", Port: 5432}}, Headless: &v1alpha1.Headless{}, Client: &v1alpha1.Client{},
			ExternalAccess: &v1alpha1.ExternalAccess{Type: v1alpha1.AccessManaged, ManagedServiceNames: []string{managed.Name}},
		},
	}))
	await(t, b.Cluster, namespace, "db-headless", leadsToGateway(false))
	for _, app := range []string{"db", "new"} {
		edit(t, b.Cluster, namespace, "db", func(set *v1alpha1.ServiceSet) { set.Spec.Selector = appLabel(app) })
		for _, name := range []string{"db", managed.Name} {
			b.awaitWeighted(t, await(t, b.Cluster, namespace, name, hasSelector(labels.Set{"app": app, api.SelectorWeighted: "true"})))
		}
		// A set that fought the webhook over the key would report that.
		await(t, b.Cluster, namespace, "db", setIsReady)
	}
}

// testOutage edits weighted Services with every tool while Pilotfish is down. Some tools drop the key, and the others
// keep it beside a new selector.
func (b selectorBed) testOutage(t *testing.T) {
	type edited struct {
		tool     authorTool
		manifest *corev1.Service
		pod      *corev1.Pod
		history  *endpointHistory
	}
	deployed := func(mode settings.Mode, tool authorTool) edited {
		e := edited{tool: tool, manifest: b.manifest(t, mode, "app=web")}
		if !slices.Contains(manifestTools, tool) {
			tool = clientSideApply
		}
		e.pod, e.history = b.serve(t, tool, e.manifest)
		return e
	}
	var all []edited
	for i, tool := range everyTool {
		all = append(all, deployed([]settings.Mode{settings.Merge, settings.Follow, settings.Off}[i%3], tool))
	}
	leaving, rerouted := deployed(settings.Follow, serverSideApply), deployed(settings.Reroute, serverSideApply)
	must(t, b.controller.Stop(t.Context()))

	for _, e := range all {
		e.manifest.Spec.Selector["tier"] = "db"
		if stored := e.tool.storeIn(t, b.Cluster, e.manifest); !settings.IsWeighted(stored) {
			awaitReady(t, b.Cluster, e.manifest, b.gateway.Pod.Status.PodIP, e.pod.Status.PodIP)
		}
	}
	edit(t, b.Cluster, leaving.manifest.Namespace, "web", labelled(api.LabelMode, string(settings.Off)))
	for patch, blocked := range map[string]bool{`{"metadata":{"labels":{"team":"a"}}}`: false, `{"spec":{"selector":{"tier":"db"}}}`: true} {
		expectBlocked(t, b.Patch(t.Context(), rerouted.manifest.DeepCopy(), mergePatch(patch), client.DryRunAll), blocked)
	}

	b.startController(t)
	for _, e := range all {
		await(t, b.Cluster, e.manifest.Namespace, "web", leadsToGateway(true), hasSelector(labels.Set{"app": "web", "tier": "db", api.SelectorWeighted: "true"}))
		b.awaitCompanion(t, e.manifest, e.manifest.Spec.Selector)
		awaitReady(t, b.Cluster, e.manifest, b.gateway.Pod.Status.PodIP)
		expectNeverEmpty(t, e.history)
	}
	await(t, b.Cluster, leaving.manifest.Namespace, "web", leadsToGateway(false), hasSelector(appLabel("web")))
	awaitReady(t, b.Cluster, leaving.manifest, leaving.pod.Status.PodIP)
	expectNeverEmpty(t, leaving.history)
}

func (b selectorBed) testUninstall(t *testing.T) {
	merged, rerouted := b.manifest(t, settings.Merge, "app=web"), b.manifest(t, settings.Reroute, "app=web")
	runPod(t, b.Cluster, proxyPod(rerouted.Namespace, "proxy", appLabel("web")))
	histories := map[*corev1.Service]*endpointHistory{}
	for _, manifest := range []*corev1.Service{merged, rerouted} {
		_, histories[manifest] = b.serve(t, serverSideApply, manifest)
	}
	await(t, b.Cluster, rerouted.Namespace, "web", hasSelector(labels.Set{admiralty.Prefix + "app": "web", api.SelectorWeighted: "true"}))

	runHook(t, b.Cluster)
	for manifest, history := range histories {
		restored := get[corev1.Service](t, b.Cluster, manifest.Namespace, manifest.Name)
		must(t, hasSelector(manifest.Spec.Selector)(restored))
		if !maps.Equal(restored.Annotations, manifest.Annotations) || len(restored.Finalizers)+len(restored.Status.Conditions) > 0 {
			t.Errorf("it has annotations %v, finalizers %v and conditions %v", restored.Annotations, restored.Finalizers, restored.Status.Conditions)
		}
		expectNeverEmpty(t, history)
		manifest.Spec.Selector = appLabel("changed") // The selector still belongs to its author.
		serverSideApply.storeIn(t, b.Cluster, manifest)
	}
	if left := leftBy(t, b.Cluster, b.Cluster); len(left) > 0 {
		t.Errorf("there are %v", left)
	}
}
