package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/test/internal/bed"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/link"
	"pilotfish.dev/pilotfish/test/internal/metric"
)

const (
	namedNamespaces = 200
	// unsharedPerShared is how many unshared Services each remote has for each one at home.
	unsharedPerShared    = 10
	unsharedPerNamespace = 100
)

// namespacedResources are those that a link lists in each namespace that it names.
var namespacedResources = []string{"services", "endpointslices", "serviceexports"}

// measureUnshared is the memory of measureSize, with links to two stand-ins that are full of other Services.
func measureUnshared(ctx context.Context, s *stage) ([]figure, error) {
	if err := s.startWith(ctx, bed.Options{Alone: true}); err != nil {
		return nil, err
	}
	unshared := *services * unsharedPerShared
	for number, name := range []string{"east", "west"} {
		server := startStandIn(name, sized)
		s.standIns = append(s.standIns, server)
		for n := range unshared {
			svc := storedService(number, fmt.Sprint("team-", n/unsharedPerNamespace), n)
			if n%unsharedPerNamespace == 0 {
				server.put("namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: svc.Namespace}})
			}
			server.put("services", svc)
			server.put("endpointslices", builtInSlice(svc, number, n, peerEndpoints))
		}
		if err := errors.Join(link.Create(ctx, s.Home, link.New(name), server.kubeconfig()), link.AwaitReady(ctx, s.Home, name)); err != nil {
			return nil, err
		}
	}
	if err := s.namespace(ctx, sized, "reroute"); err != nil {
		return nil, err
	}
	if err := s.populate(ctx, sized, 0, *services); err != nil {
		return nil, err
	}
	if err := s.awaitImported(ctx, 2**services*podsPerService); err != nil {
		return nil, err
	}
	return s.restAndRestart(ctx, "unshared", fmt.Sprintf("%d Services and %d unshared in each remote", *services, unshared), unsharedMiB)
}

// measureNamespaces has one link, to a real cluster, that names empty namespaces.
func measureNamespaces(ctx context.Context, s *stage) ([]figure, error) {
	if err := s.startWith(ctx, bed.Options{Alone: true}); err != nil {
		return nil, err
	}
	east, err := s.AddCluster(ctx, "east")
	if err != nil {
		return nil, err
	}
	s.added = append(s.added, east)
	names := make([]string, namedNamespaces+1)
	if err := errors.Join(install.MultiClusterCRDs(ctx, east), inParallel(0, len(names), func(n int) error {
		names[n] = fmt.Sprint("team-", n)
		return s.namespace(ctx, names[n], "")
	})); err != nil {
		return nil, err
	}
	if err := link.Connect(ctx, s.Home, east, func(spec *v1alpha1.RemoteClusterSpec) { spec.Namespaces = names[:namedNamespaces] }); err != nil {
		return nil, err
	}
	figures, err := s.restAndRestart(ctx, "namespaces", fmt.Sprint(namedNamespaces, " named namespaces"), namespacesMiB)
	if err != nil {
		return nil, err
	}

	before, err := countLists(ctx, east)
	if err != nil {
		return nil, err
	}
	wider := link.New(east.Name)
	patch := client.MergeFrom(wider.DeepCopy())
	wider.Spec.Namespaces = names
	if err := errors.Join(s.Home.Patch(ctx, wider, patch), link.AwaitReady(ctx, s.Home, east.Name), s.idle(ctx), sleep(ctx, *restFor/4)); err != nil {
		return nil, err
	}
	after, err := countLists(ctx, east)
	u, again := s.used()
	inOne, inAll := after.inOne-before.inOne, after.inAll-before.inAll
	return append(figures, figure{
		what: "Lists of other namespaces on naming one more", value: max(0, inOne-float64(len(namespacedResources))) + inAll, limit: listsOfOthers,
		detail: fmt.Sprintf("%v lists of one namespace, of which the new one needs %d, and %v of all", inOne, len(namespacedResources), inAll),
	}, figure{
		what: "Resident memory after naming one more (MiB)", value: u.residentMiB, limit: namespacesMiB, detail: fmt.Sprintf("%.0f MiB at the peak", u.peakMiB),
	}), errors.Join(err, again)
}

// lists counts the lists of namespacedResources in one namespace, and in all at once.
type lists struct{ inOne, inAll float64 }

// countLists reads the API server's metrics. Its own controllers list only when they start.
func countLists(ctx context.Context, c *cluster.Cluster) (l lists, err error) {
	page, err := c.Clientset.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	for _, resource := range namespacedResources {
		sum := func(scope string) float64 {
			return metric.Sum(string(page), "apiserver_request_total", `verb="LIST"`, `,resource="`+resource+`"`, `scope="`+scope+`"`)
		}
		l.inOne, l.inAll = l.inOne+sum("namespace"), l.inAll+sum("cluster")
	}
	return l, err
}
