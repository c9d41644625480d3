package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
)

// servedWatch checks, after each change of a cluster's slices, that the Services whose pods are always ready still
// lead to them. It is the store of a reflector, because an informer turns a new list into events with the deletions
// first, and so shows states that the cluster never had.
type servedWatch struct {
	guard   *guard
	cluster string
	slices  map[types.UID]*discoveryv1.EndpointSlice
	imports sets.Set[canaryImport]
}

// canaryImport is a canary Service, and another cluster whose healthy pod it leads to.
type canaryImport struct {
	at   id
	from string
}

func (g *guard) watchServed(ctx context.Context, cluster string) {
	source := toolscache.NewListWatchFromClient(g.rig.clusters[cluster].Clientset.DiscoveryV1().RESTClient(), "endpointslices", "",
		fields.OneTermNotEqualSelector("metadata.namespace", hostile))
	go toolscache.NewReflector(source, &discoveryv1.EndpointSlice{}, &servedWatch{guard: g, cluster: cluster}, 0).RunWithContext(ctx)
}

// Add records a new slice.
func (w *servedWatch) Add(object any) error { return w.Update(object) }

// Update records a slice's new state.
func (w *servedWatch) Update(object any) error {
	if slice, ok := object.(*discoveryv1.EndpointSlice); ok {
		w.slices[slice.UID] = slice
		w.check("the write of "+describe(slice), slice.ResourceVersion)
	}
	return nil
}

// Delete forgets a slice.
func (w *servedWatch) Delete(object any) error {
	if slice, ok := object.(*discoveryv1.EndpointSlice); ok {
		delete(w.slices, slice.UID)
		w.check("the deletion of "+describe(slice), slice.ResourceVersion)
	}
	return nil
}

// Replace takes a whole list at once.
func (w *servedWatch) Replace(objects []any, version string) error {
	w.slices = map[types.UID]*discoveryv1.EndpointSlice{}
	for _, object := range objects {
		if slice, ok := object.(*discoveryv1.EndpointSlice); ok {
			w.slices[slice.UID] = slice
		}
	}
	w.check("a gap in the watch", version)
	return nil
}

// Resync is never called, because the reflector has no resync period.
func (w *servedWatch) Resync() error { return nil }

func (w *servedWatch) check(after, version string) {
	w.checkAnchors(after)
	if w.cluster != east {
		w.checkImports(after, version)
	}
}

// checkImports fails if a canary has lost a healthy pod. The pod may move between slices, as when one that cannot be
// updated is replaced, or the network changes.
func (w *servedWatch) checkImports(after, version string) {
	imports := sets.New[canaryImport]()
	for _, slice := range w.slices {
		// A slice of role gateway may repeat the local pods, and goes once Kubernetes lists them again.
		if slice.Namespace != canary || slice.Labels[discoveryv1.LabelManagedBy] != "pilotfish.dev" || slice.Labels[roleKey] == "gateway" {
			continue
		}
		at := id{w.cluster, slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]}
		if from := healthySourceOf(at, slice); from != "" {
			imports.Insert(canaryImport{at, from})
		}
	}
	for lost := range w.imports.Difference(imports) {
		if w.guard.applies(steady, w.cluster, version) {
			w.guard.fail("the healthy endpoint in %s was withdrawn from %s, after %s", lost.from, lost.at, after)
		}
	}
	w.imports = imports
}

// healthySourceOf returns the cluster whose healthy canary pod a slice leads to, directly or through the tunnel, or "".
func healthySourceOf(at id, slice *discoveryv1.EndpointSlice) string {
	inUse := append(readyIn(slice, nil), heldIn(slice, nil)...)
	if isTunnelled(slice) && len(inUse) > 0 && !slices.Contains(drillNames, at.name) {
		return slice.Labels[sourceKey]
	}
	for pod, address := range canaryPods {
		if slices.Contains(inUse, address) {
			return pod.cluster
		}
	}
	return ""
}

// checkAnchors fails unless every anchored Service and the merged canary list their pod or the gateway as ready.
func (w *servedWatch) checkAnchors(after string) {
	unserved := maps.Clone(anchorPods)
	for _, cluster := range gatewayClusters {
		unserved[mergedCanary.in(cluster)] = canaryPods[mergedCanary.in(cluster)]
	}
	replicas := []string{gatewayAddress(gatewayID(w.cluster, 0)), gatewayAddress(gatewayID(w.cluster, 1))}
	for _, slice := range w.slices {
		at := id{w.cluster, slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]}
		// An imported slice that lists the gateway leads to another cluster.
		if pod, isAnchored := unserved[at]; isAnchored && slice.Labels[roleKey] != "imported" && sets.New(readyIn(slice, nil)...).HasAny(replicas[0], replicas[1], pod) {
			delete(unserved, at)
		}
	}
	for at := range unserved {
		if at.cluster == w.cluster {
			w.guard.fail("%s listed neither its pod nor the gateway as ready, after %s", at, after)
		}
	}
}

func describe(slice *discoveryv1.EndpointSlice) string {
	return fmt.Sprintf("slice %s of role %q at resource version %s", slice.Name, slice.Labels[roleKey], slice.ResourceVersion)
}
