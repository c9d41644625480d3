package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/informers"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/metric"
	"pilotfish.dev/pilotfish/test/internal/wait"
)

// spareGoroutines allows for short-lived goroutines, such as a scrape's. A lane is the smallest thing that could
// leak, and has more goroutines than this.
const spareGoroutines = 16

// guard watches, event by event, for what must never happen.
type guard struct {
	rig *rig

	mu    sync.Mutex
	first error
	// since has, for each rule that is in force, the resource version in each cluster after which it holds.
	since map[rule]map[string]string

	// The baselines are set by the first check.
	goroutines float64
	watches    map[string]float64
}

// rule is one that does not hold all the time. It concerns home and west.
type rule int

const (
	// steady means that no healthy endpoint of a canary is withdrawn. It holds unless a fault breaks the tunnel.
	steady rule = iota
	// encrypted means that neither cluster writes a plain path between the two. It holds once they have switched to the tunnel.
	encrypted
)

func newGuard(r *rig) *guard {
	return &guard{rig: r, since: map[rule]map[string]string{}, watches: map[string]float64{}}
}

// enforce puts a rule in force for the writes from now on. The events of earlier ones may still be on their way.
func (g *guard) enforce(ctx context.Context, which rule) error {
	versions := map[string]string{}
	for _, cluster := range gatewayClusters {
		var list discoveryv1.EndpointSliceList
		if err := g.rig.clusters[cluster].List(ctx, &list, client.Limit(1)); err != nil {
			return err
		}
		versions[cluster] = list.ResourceVersion
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.since[which] = versions
	return nil
}

func (g *guard) suspend(which rule) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.since, which)
}

// applies reports whether a rule is in force at one resource version of a cluster.
func (g *guard) applies(which rule, cluster, version string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	order, err := resourceversion.CompareResourceVersion(version, g.since[which][cluster])
	return err == nil && order > 0
}

// start makes the stranger's Service, and begins to watch once the clusters match the model.
func (g *guard) start(ctx context.Context) error {
	r := g.rig
	theirs := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: stranger.namespace, Name: stranger.name},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": "stranger"}, Ports: []corev1.ServicePort{{Port: 80}}},
	}
	if err := r.clusters[stranger.cluster].Create(ctx, theirs); err != nil {
		return err
	}
	if err := wait.Until(ctx, "the canaries", r.compare); err != nil {
		return err
	}
	for name, c := range r.clusters {
		factory := informers.NewSharedInformerFactory(c.Clientset, 0)
		err := errors.Join(
			on(factory.Core().V1().Services().Informer(), func(svc *corev1.Service, gone bool) { g.checkService(name, svc, gone, theirs) }),
			on(factory.Discovery().V1().EndpointSlices().Informer(), func(slice *discoveryv1.EndpointSlice, gone bool) { g.checkSlice(name, slice, gone) }),
		)
		if err != nil {
			return err
		}
		factory.Start(ctx.Done())
		g.watchServed(ctx, name)
	}
	return g.enforce(ctx, steady)
}

func on[T metav1.Object](informer toolscache.SharedIndexInformer, check func(object T, gone bool)) error {
	tell := func(object any, gone bool) {
		if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if typed, ok := object.(T); ok && isOurs(typed.GetNamespace()) {
			check(typed, gone)
		}
	}
	_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { tell(object, false) },
		UpdateFunc: func(_, object any) { tell(object, false) },
		DeleteFunc: func(object any) { tell(object, true) },
	})
	return err
}

func (g *guard) checkService(cluster string, svc *corev1.Service, gone bool, theirs *corev1.Service) {
	at := id{cluster, svc.Namespace, svc.Name}
	if at == stranger && (gone || svc.ResourceVersion != theirs.ResourceVersion) {
		g.fail("the stranger's Service %s was changed", at)
	}
	if at.namespace == canary && cluster != east && gone && svc.Labels[roleKey] != "companion" {
		g.fail("the canary %s was deleted", at)
	}
	rerouted, original := 0, 0
	for key := range svc.Spec.Selector {
		switch role := svc.Labels[roleKey]; {
		case key == weightedKey && role != "":
			g.fail("the %s %s had the selector of a weighted Service", role, at)
		case strings.HasPrefix(key, delegatePrefix):
			rerouted++
		case key != weightedKey:
			original++
		}
	}
	if rerouted > 0 && original > 0 {
		g.fail("the selector of %s was a mixture: %v", at, svc.Spec.Selector)
	}
}

func (g *guard) checkSlice(cluster string, slice *discoveryv1.EndpointSlice, gone bool) {
	at := id{cluster, slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]}
	if slice.Labels[discoveryv1.LabelManagedBy] != "pilotfish.dev" {
		return
	}
	if at == stranger {
		g.fail("the stranger's Service %s was given endpoints", at)
	}
	if !gone && g.rig.isPlainText(cluster, slice) && g.applies(encrypted, cluster, slice.ResourceVersion) {
		g.fail("%s was given a path in plain text, by %s", at, describe(slice))
	}
}

func (g *guard) fail(format string, args ...any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.first == nil {
		g.first = fmt.Errorf(format, args...)
	}
}

func (g *guard) violation() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.first
}

// checkLeaks compares the leader and its watches with how they were at the start.
func (g *guard) checkLeaks(ctx context.Context) error {
	leader, err := g.rig.leader(ctx)
	if err != nil {
		return err
	}
	page, err := leader.Metrics(ctx)
	if err != nil {
		return err
	}
	goroutines := metric.Sum(page, "go_goroutines ")
	if g.goroutines == 0 {
		g.goroutines = goroutines
	}
	if goroutines > g.goroutines+spareGoroutines {
		return fmt.Errorf("the leader has %v goroutines, and began with %v", goroutines, g.goroutines)
	}
	for name, relay := range g.rig.relays {
		page, err := g.rig.clusters[name].Clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		if err != nil {
			return err
		}
		// The controller manager has one too, from its start.
		watches := metric.Sum(string(page), "apiserver_longrunning_requests{", `resource="nodes"`)
		if g.watches[name] == 0 {
			g.watches[name] = watches
		}
		if watches > g.watches[name] || relay.connections() > 1 {
			return fmt.Errorf("%s has %d connections and %v watches of nodes, and began with %v", name, relay.connections(), watches, g.watches[name])
		}
	}
	return nil
}

// leader waits for a replica that leads and is connected to west.
func (r *rig) leader(ctx context.Context) (leader *install.Replica, err error) {
	err = wait.Until(ctx, "a leader", func(ctx context.Context) error {
		if err := r.restartReplicas(ctx); err != nil {
			return err
		}
		for _, leader = range r.replicas {
			if page, err := leader.Metrics(ctx); err == nil && metric.Sum(page, `pilotfish_link_connected{cluster="west"}`) == 1 {
				return nil
			}
		}
		return errors.New("none is connected")
	})
	return leader, err
}
