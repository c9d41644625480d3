package uninstall

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

const (
	// maxPodsWait bounds the wait for Kubernetes to list the pods of the Services that were weighted.
	maxPodsWait = 30 * time.Second
	podsPoll    = time.Second
)

// unlisted is a Service that was weighted, and has yet to list the ready pods that its companion lists.
type unlisted struct{ svc, companion *corev1.Service }

// awaitOwnPods waits until each Service that was weighted lists its own pods again. Until then, the slices that are
// about to be deleted hold its only endpoints. The companions show which Services those are, even to a run that
// follows an interrupted one.
func (u *Uninstaller) awaitOwnPods(ctx context.Context) error {
	deadline := time.Now().Add(maxPodsWait)
	return wait.PollUntilContextCancel(ctx, podsPoll, true, func(ctx context.Context) (done bool, err error) {
		waiting, err := u.findUnlisted(ctx)
		if err == nil && time.Now().After(deadline) {
			return true, whyNotGoOn(waiting)
		}
		return len(waiting) == 0, err
	})
}

// whyNotGoOn returns an error if a Service is certain to have ready pods that it does not list. That is so only if its
// companion has the same selector. One that is rerouted or out of date may list pods that the Service never will.
func whyNotGoOn(waiting []unlisted) error {
	for _, w := range waiting {
		if maps.Equal(w.svc.Spec.Selector, w.companion.Spec.Selector) {
			return fmt.Errorf("%s lists none of its ready pods %s after it got its selector back, and would be left with no endpoint; "+
				"see that kube-controller-manager runs, and run this again, or delete %s to go on without them",
				describe("Service", w.svc), maxPodsWait, describe("Service", w.companion))
		}
	}
	return nil
}

func (u *Uninstaller) findUnlisted(ctx context.Context) ([]unlisted, error) {
	var services corev1.ServiceList
	if err := u.client.List(ctx, &services); err != nil {
		return nil, fmt.Errorf("listing Services: %w", err)
	}
	byKey := make(map[client.ObjectKey]*corev1.Service, len(services.Items))
	for i := range services.Items {
		byKey[client.ObjectKeyFromObject(&services.Items[i])] = &services.Items[i]
	}
	var found []unlisted
	slicesIn := map[string][]discoveryv1.EndpointSlice{}
	for i := range services.Items {
		companion := &services.Items[i]
		if owner.RoleOf(companion) != owner.Companion || !u.identity.Made(companion) {
			continue
		}
		parent := owner.ParentOf(companion)
		svc := byKey[client.ObjectKey{Namespace: companion.Namespace, Name: parent.Name}]
		if svc == nil || svc.UID != parent.UID {
			continue
		}
		if _, read := slicesIn[svc.Namespace]; !read {
			var list discoveryv1.EndpointSliceList
			if err := u.client.List(ctx, &list, client.InNamespace(svc.Namespace)); err != nil {
				return nil, fmt.Errorf("listing EndpointSlices: %w", err)
			}
			slicesIn[svc.Namespace] = list.Items
		}
		if lacksPods(svc, companion, slicesIn[svc.Namespace]) {
			found = append(found, unlisted{svc, companion})
		}
	}
	return found, nil
}

// lacksPods reports whether a companion lists a ready pod in one of a Service's IP families, and Kubernetes lists none
// there for the Service. ExternalWorkloads do not count, because only Pilotfish lists those.
func lacksPods(svc, companion *corev1.Service, all []discoveryv1.EndpointSlice) bool {
	wanted, listed := sets.New[discoveryv1.AddressType](), sets.New[discoveryv1.AddressType]()
	for i := range all {
		switch slice := &all[i]; {
		case !slices.ContainsFunc(slice.Endpoints, endpoints.IsReady) || !endpoints.HasFamily(svc, slice.AddressType):
		case endpoints.IsBuiltIn(slice, svc):
			listed.Insert(slice.AddressType)
		case endpoints.IsBuiltIn(slice, companion),
			owner.RoleOf(slice) == owner.OrdinaryPods && slice.Labels[discoveryv1.LabelServiceName] == companion.Name:
			wanted.Insert(slice.AddressType)
		}
	}
	return !listed.IsSuperset(wanted)
}
