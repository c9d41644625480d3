package integration

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/test/internal/apiproxy"
	"pilotfish.dev/pilotfish/test/internal/cluster"
)

// dropLast takes the last name out of the link's namespaces.
func (l proxiedLink) dropLast(t *testing.T) {
	t.Helper()
	l.Spec.Namespaces = l.Spec.Namespaces[:len(l.Spec.Namespaces)-1]
	edit(t, l.outpost, "", l.Name, func(stored *v1alpha1.RemoteCluster) { stored.Spec.Namespaces = l.Spec.Namespaces })
}

// awaitCleanedUp waits until the link is ready, and has no namespace left to clean.
func (l proxiedLink) awaitCleanedUp(t *testing.T) {
	t.Helper()
	await(t, l.outpost, "", l.Name, func(stored *v1alpha1.RemoteCluster) error {
		if used := stored.Status.UsedNamespaces; !slices.Equal(used, slices.Sorted(slices.Values(l.Spec.Namespaces))) {
			return fmt.Errorf("status.usedNamespaces is %v", used)
		}
		return nil
	})
	l.awaitReady(t)
}

// linkSpanning links an outpost to that many namespaces of east, each with a role and a followed Service.
func linkSpanning(t *testing.T, outpost *cluster.Cluster, namespaces int) (l proxiedLink, spans []spanningService) {
	t.Helper()
	l = newProxiedLink(t, outpost, east)
	for range namespaces {
		l.Spec.Namespaces = append(l.Spec.Namespaces, outpostNamespace(t, outpost, east))
	}
	l.connectWithRoles(t)
	for _, namespace := range l.Spec.Namespaces {
		spans = append(spans, l.span(t, namespace))
	}
	return l, spans
}

// The steps share one installation and run in order.
func TestANamespaceThatIsDroppedUnseenIsCleanedLater(t *testing.T) {
	t.Parallel()
	installed := privateOutpost(t)
	l, spans := linkSpanning(t, installed.Cluster, 5)
	kept, withLink, forbidden, whileCut, whileStopped := spans[0], spans[1], spans[2], spans[3], spans[4]
	keptCopy := get[corev1.Service](t, east, kept.Namespace, kept.Name)

	t.Log("The controller is down")
	must(t, installed.Stop(t.Context()))
	l.dropLast(t)
	must(t, installed.Start(t.Context()))
	awaitGone[corev1.Service](t, east, whileStopped.Namespace, whileStopped.Name)
	l.awaitCleanedUp(t)

	t.Log("The cluster is out of contact")
	watches := apiproxy.Match{Verb: apiproxy.Watch}
	lift := l.impose(t, apiproxy.Rule{Match: watches, Status: http.StatusInternalServerError})
	l.proxy.Cut(watches)
	await(t, l.outpost, "", l.Name, func(stored *v1alpha1.RemoteCluster) error {
		if stored.Status.LastContactTime == nil {
			return errors.New("the link is still in contact")
		}
		return nil
	})
	l.dropLast(t)
	await(t, l.outpost, "", l.Name, func(stored *v1alpha1.RemoteCluster) error {
		if ready := meta.FindStatusCondition(stored.Status.Conditions, api.ConditionReady); ready.ObservedGeneration != stored.Generation {
			return errors.New("the controller has not seen the edit")
		}
		return nil
	})
	lift()
	awaitGone[corev1.Service](t, east, whileCut.Namespace, whileCut.Name)
	l.awaitCleanedUp(t)

	t.Log("The link has lost its role there too")
	must(t, installed.Stop(t.Context()))
	l.revoke(t, forbidden.Namespace, "services", "endpointslices", "serviceexports")
	l.dropLast(t)
	must(t, installed.Start(t.Context()))
	l.awaitCleanedUp(t)
	get[corev1.Service](t, east, forbidden.Namespace, forbidden.Name)
	if get[corev1.Service](t, east, kept.Namespace, kept.Name).UID != keptCopy.UID {
		t.Error("the copy in the namespace that stayed was replaced")
	}

	t.Log("The link is deleted too")
	must(t, installed.Stop(t.Context()))
	l.dropLast(t)
	must(t, l.outpost.Delete(t.Context(), l.RemoteCluster))
	must(t, installed.Start(t.Context()))
	awaitGone[v1alpha1.RemoteCluster](t, l.outpost, "", l.Name)
	awaitGone[corev1.Service](t, east, withLink.Namespace, withLink.Name)

	t.Log("Pilotfish is uninstalled")
	l, spans = linkSpanning(t, installed.Cluster, 2)
	must(t, installed.Stop(t.Context()))
	l.dropLast(t)
	pluginAt(t, l.outpost).run(t, "uninstall", "--yes")
	awaitGone[corev1.Service](t, east, spans[1].Namespace, spans[1].Name)
}
