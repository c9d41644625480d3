//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/test/internal/fleet"
	"pilotfish.dev/pilotfish/test/internal/link"
)

// After a cut, the first Service's traffic must have moved by firstMoved, and that of all by allMoved.
const (
	cutServices = 100
	firstMoved  = 5 * time.Second
	allMoved    = 8 * time.Second
)

// apiPorts returns the ports of the clusters' API servers.
func apiPorts(t *testing.T, f *fleet.Fleet) (ports []string) {
	t.Helper()
	for _, m := range f.Members() {
		server, err := url.Parse(m.Config.Host)
		must(t, err)
		ports = append(ports, server.Port())
	}
	return sets.List(sets.New(ports...))
}

// testCuttingThePath leaves only some ports open between home and east, and later calls mend. The tenant must merge.
func testCuttingThePath(t *testing.T, tn *tenant, open []string, mend func() error) {
	atHome, inEast := tn.deployPods(t, tn.Home, appLabel, "web", 1, echoPod(tn.Home)), tn.deployPods(t, tn.East, appLabel, "web", 1, echoPod(tn.East))
	from := tn.startCaller(t, tn.Home)
	var names []string
	for i := range cutServices {
		names = append(names, fmt.Sprint("web-", i))
		for _, m := range tn.Members() {
			must(t, m.Create(t.Context(), &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: tn.namespace, Name: names[i]},
				Spec: corev1.ServiceSpec{
					Selector: atHome.labels, Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("http")}},
				},
			}))
		}
	}
	awaitAll := func() {
		tn.awaitImports(t, endpoints.IsReady, names...)
		awaitLink(t, tn.Home, tn.East, "Reachable=True")
		from.awaitAnswers(t, "http://"+names[cutServices-1], atHome, inEast)
	}
	awaitAll()
	from.awaitProxy(t) // One Service's answers do not show that it has the others' slices.

	t.Log("The path is cut, while both API servers answer")
	nextMoved := tn.watchImports(t)
	must(t, tn.East.Machine.AdmitOnly(t.Context(), open...))
	cut := time.Now()
	first := nextMoved()
	if took := time.Since(cut); took > firstMoved {
		t.Errorf("the first slice changed after %s", took)
	}
	t.Logf("the first slice changed after %s", time.Since(cut).Round(100*time.Millisecond))

	// A request that still goes to east is lost. At least half of them would, so these numbers leave no doubt.
	var requests sync.WaitGroup
	defer requests.Wait()
	sendAt := func(after time.Duration, each int, services ...string) {
		for _, name := range slices.Repeat(services, each) {
			requests.Go(func() {
				time.Sleep(time.Until(cut.Add(after)))
				if pod, err := from.get(t.Context(), "http://"+name); err != nil || pod.Cluster != tn.Home.Name {
					t.Errorf("%s after the cut, %s led to %q: %v", after, name, pod, err)
				}
			})
		}
	}
	sendAt(firstMoved, 10, first)
	sendAt(allMoved, 1, names...)
	for moved := sets.New(first); moved.Len() < cutServices; {
		moved.Insert(nextMoved())
	}
	t.Logf("the last slice changed after %s", time.Since(cut).Round(100*time.Millisecond))
	requests.Wait()
	awaitLink(t, tn.Home, tn.East, "Reachable=False")
	awaitLink(t, tn.Home, tn.East, "Ready=True")

	t.Log("It is mended")
	must(t, mend())
	awaitAll()
	for _, m := range tn.Members() { // A namespace is slow to go, and these would burden the next test.
		must(t, m.DeleteAllOf(t.Context(), &corev1.Service{}, client.InNamespace(tn.namespace)))
	}
}

// imports selects the slices at home that hold east's endpoints.
func (tn *tenant) imports() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: "pilotfish.dev/source-cluster=" + tn.East.Name}
}

// importing returns the Services at home that have an endpoint from east which passes a test.
func (tn *tenant) importing(ctx context.Context, passes func(discoveryv1.Endpoint) bool) (sets.Set[string], error) {
	list, err := tn.Home.Clientset.DiscoveryV1().EndpointSlices(tn.namespace).List(ctx, tn.imports())
	if err != nil {
		return nil, err
	}
	services := sets.New[string]()
	for _, slice := range list.Items {
		if slices.ContainsFunc(slice.Endpoints, passes) {
			services.Insert(slice.Labels[discoveryv1.LabelServiceName])
		}
	}
	return services, nil
}

// awaitImports waits until some Services at home, and no others, have an endpoint from east that passes a test.
func (tn *tenant) awaitImports(t *testing.T, passes func(discoveryv1.Endpoint) bool, services ...string) {
	t.Helper()
	eventually(t, "every Service to have a slice from east", func(ctx context.Context) error {
		importing, err := tn.importing(ctx, passes)
		if err == nil && !importing.Equal(sets.New(services...)) {
			return fmt.Errorf("%d of %d have an endpoint from there", importing.Len(), len(services))
		}
		return err
	})
}

// watchImports returns a function that waits for the next slice from east to lose its ready endpoints, and names its Service.
func (tn *tenant) watchImports(t *testing.T) (next func() string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	changes, err := tn.Home.Clientset.DiscoveryV1().EndpointSlices(tn.namespace).Watch(ctx, tn.imports())
	must(t, err)
	return func() string {
		t.Helper()
		for change := range changes.ResultChan() {
			slice, isSlice := change.Object.(*discoveryv1.EndpointSlice)
			if isSlice && (change.Type == watch.Deleted || !slices.ContainsFunc(slice.Endpoints, endpoints.IsReady)) {
				return slice.Labels[discoveryv1.LabelServiceName]
			}
		}
		t.Fatal("some slice from east has kept a ready endpoint")
		return ""
	}
}

// awaitLink waits for a condition of one cluster's link to another, given as in kubectl wait.
func awaitLink(t *testing.T, from, to *fleet.Member, condition string) {
	t.Helper()
	conditionType, status, _ := strings.Cut(condition, "=")
	eventually(t, fmt.Sprintf("the link from %s to %s to have %s", from.Name, to.Name, condition), func(ctx context.Context) error {
		object := link.New(to.Name)
		if err := from.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		if found := meta.FindStatusCondition(object.Status.Conditions, conditionType); found == nil || string(found.Status) != status {
			return fmt.Errorf("it has %v", found)
		}
		return nil
	})
}
