package main

import (
	"context"
	"fmt"
	"maps"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
)

// anchorWatch checks, after each change of a cluster's slices, that every anchored Service and the merged canary
// list their pod or the gateway as ready. It is the store of a reflector, because an informer turns a new list into
// events in no particular order, and so shows states that the cluster never had.
type anchorWatch struct {
	guard   *guard
	cluster string
	slices  map[types.UID]*discoveryv1.EndpointSlice
}

func (g *guard) watchAnchors(ctx context.Context, cluster string) {
	source := toolscache.NewListWatchFromClient(g.rig.clusters[cluster].Clientset.DiscoveryV1().RESTClient(), "endpointslices", "",
		fields.OneTermNotEqualSelector("metadata.namespace", hostile))
	go toolscache.NewReflector(source, &discoveryv1.EndpointSlice{}, &anchorWatch{guard: g, cluster: cluster}, 0).RunWithContext(ctx)
}

// Add records a new slice.
func (a *anchorWatch) Add(object any) error { return a.Update(object) }

// Update records a slice's new state.
func (a *anchorWatch) Update(object any) error {
	if slice, ok := object.(*discoveryv1.EndpointSlice); ok {
		a.slices[slice.UID] = slice
		a.check("the write of " + describe(slice))
	}
	return nil
}

// Delete forgets a slice.
func (a *anchorWatch) Delete(object any) error {
	if slice, ok := object.(*discoveryv1.EndpointSlice); ok {
		delete(a.slices, slice.UID)
		a.check("the deletion of " + describe(slice))
	}
	return nil
}

// Replace takes a whole list at once.
func (a *anchorWatch) Replace(objects []any, _ string) error {
	a.slices = map[types.UID]*discoveryv1.EndpointSlice{}
	for _, object := range objects {
		if slice, ok := object.(*discoveryv1.EndpointSlice); ok {
			a.slices[slice.UID] = slice
		}
	}
	a.check("a gap in the watch")
	return nil
}

// Resync is never called, because the reflector has no resync period.
func (a *anchorWatch) Resync() error { return nil }

func (a *anchorWatch) check(after string) {
	unserved := maps.Clone(anchorPods)
	for _, cluster := range gatewayClusters {
		unserved[mergedCanary.in(cluster)] = canaryPods[mergedCanary.in(cluster)]
	}
	replicas := []string{gatewayAddress(gatewayID(a.cluster, 0)), gatewayAddress(gatewayID(a.cluster, 1))}
	for _, slice := range a.slices {
		at := id{a.cluster, slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]}
		// An imported slice that lists the gateway leads to another cluster.
		if pod, isAnchored := unserved[at]; isAnchored && slice.Labels[roleKey] != "imported" && sets.New(readyIn(slice, nil)...).HasAny(replicas[0], replicas[1], pod) {
			delete(unserved, at)
		}
	}
	for at := range unserved {
		if at.cluster == a.cluster {
			a.guard.fail("%s listed neither its pod nor the gateway as ready, after %s", at, after)
		}
	}
}

func describe(slice *discoveryv1.EndpointSlice) string {
	return fmt.Sprintf("slice %s of role %q at resource version %s", slice.Name, slice.Labels[roleKey], slice.ResourceVersion)
}
