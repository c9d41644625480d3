package gateway

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

const (
	listedInterval = time.Second
	// proxyLag is the least time that the nodes' proxies get to follow a change of the slices.
	proxyLag = 3 * time.Second
	// listedPage is how many slices are read at a time.
	listedPage = 500
)

// awaitUnlisted returns a little after the last slice has stopped sending connections to this pod, or when ctx ends.
// While the API server does not answer, the pod counts as listed.
func (g *Gateway) awaitUnlisted(ctx context.Context) {
	pod := g.pod.Load()
	if !g.reporter.done.Load() { // It was never ready, so nothing lists it.
		return
	}
	for pod != nil && g.isListed(ctx, pod) && sleep(ctx, listedInterval) {
		continue
	}
	awaitQuiet(ctx, g.proxy.Arrivals)
}

// awaitQuiet returns once a count of arrivals has stood still for proxyLag, or when ctx ends. A busy node's proxy can lag
// for longer than that, and the connections that it still sends here are the only sign of it.
func awaitQuiet(ctx context.Context, arrivals func() uint64) {
	for seen := arrivals(); sleep(ctx, proxyLag) && arrivals() != seen; {
		seen = arrivals()
	}
}

// sleep waits for a time, and reports whether ctx outlasted it.
func sleep(ctx context.Context, wait time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait):
		return true
	}
}

// isListed reports whether a pod is a ready endpoint of the gateway's Service, which peers dial, or any endpoint of a
// Service that leads through the gateway.
func (g *Gateway) isListed(ctx context.Context, pod *pods.Pod) bool {
	isPod := func(e discoveryv1.Endpoint) bool {
		return slices.ContainsFunc(pod.IPs, func(ip corev1.PodIP) bool { return slices.Contains(e.Addresses, ip.IP) })
	}
	isReadyPod := func(e discoveryv1.Endpoint) bool { return isPod(e) && endpoints.IsReady(e) }
	return g.cluster.lists(ctx, g.options.Namespace, labels.Set{discoveryv1.LabelServiceName: tunnel.Name}, isReadyPod) ||
		g.cluster.lists(ctx, metav1.NamespaceAll, labels.Set{api.LabelViaGateway: "true"}, isPod)
}

// lists reports whether a slice with some labels has an endpoint that passes a test, or may have.
func (c *cluster) lists(ctx context.Context, namespace string, with labels.Set, passes func(discoveryv1.Endpoint) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for options := (metav1.ListOptions{LabelSelector: with.String(), Limit: listedPage}); ; {
		var page discoveryv1.EndpointSliceList
		err := c.discovery.Get().Namespace(namespace).Resource("endpointslices").VersionedParams(&options, metav1.ParameterCodec).Do(ctx).Into(&page)
		if err != nil || slices.ContainsFunc(page.Items, func(s discoveryv1.EndpointSlice) bool { return slices.ContainsFunc(s.Endpoints, passes) }) {
			return true
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return false
		}
	}
}
