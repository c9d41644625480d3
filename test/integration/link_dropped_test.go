package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/test/internal/apiproxy"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/link"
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

// awaitLeftBehind waits until the link's Events report these namespaces as left behind, and no other.
func (l proxiedLink) awaitLeftBehind(t *testing.T, namespaces ...string) {
	t.Helper()
	eventually(t, "the link's Events", func(context.Context) error {
		var named []string
		for _, event := range awaitEventsIn(t, l.outpost, l.RemoteCluster, problem.LeftBehind) {
			_, rest, _ := strings.Cut(event.Note, "(")
			names, _, _ := strings.Cut(rest, ")")
			named = append(named, names)
		}
		if !sets.New(named...).Equal(sets.New(namespaces...)) {
			return fmt.Errorf("they name %q, want %q", named, namespaces)
		}
		return nil
	})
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

func TestLinkSaysWhatHoldsUpANarrowing(t *testing.T) {
	inside, outside := followedService(t, settings.Follow), followedService(t, settings.Follow)
	admin := relinking(t)
	must(t, link.Remove(t.Context(), home, "east"))
	admin.run(t, linkEast("-n", inside.Namespace, "-n", outside.Namespace)...)
	await(t, home, outside.Namespace, "web", copiedTo("east, west"))
	held, copied := storedToken(t), get[corev1.Service](t, east, outside.Namespace, "web")
	narrow := linkEast("-n", inside.Namespace)
	failsWith := func(mention string) (run pluginRun) {
		eventually(t, "link to fail with "+mention, func(ctx context.Context) (err error) {
			if run, err = admin.try(ctx, append(narrow, "--timeout=4s")...); err == nil && !strings.Contains(run.Stderr, mention) {
				return errors.New(run.String())
			}
			return err
		})
		return run
	}

	t.Log("The link may not delete its copy")
	kubectl(t, east, "-n", outside.Namespace, "delete", "rolebinding", held.Binding.Namespace+"-write")
	awaitAccess(t, held, false, "delete", "services", outside.Namespace)
	failsWith("still cleaning up namespaces that were taken out of it (" + outside.Namespace + ")")
	must(t, east.Delete(t.Context(), copied))
	await(t, home, "", "east", func(stored *v1alpha1.RemoteCluster) error {
		if dropped := topology.DroppedNamespaces(stored); len(dropped) > 0 {
			return fmt.Errorf("it has yet to clean up %v", dropped)
		}
		return nil
	})

	t.Log("A copy is left where the controller no longer looks")
	copied.ResourceVersion, copied.UID, copied.Spec.ClusterIP, copied.Spec.ClusterIPs = "", "", "", nil
	must(t, east.Create(t.Context(), copied))
	_, command, _ := strings.Cut(failsWith("repeat link:").Stderr, "repeat link:")
	kubectl(t, home, append(strings.Fields(command)[1:], "--kubeconfig", admin.kubeconfig)...) // Its current context is home's.
	admin.run(t, narrow...)
	assertAbsent(t, east, outside.Namespace, "web")
	get[corev1.Service](t, east, inside.Namespace, "web")
	admin.run(t, "unlink", "east")
}

// The steps share one installation and run in order.
func TestANamespaceThatIsDroppedUnseenIsCleanedLater(t *testing.T) {
	t.Parallel()
	installed := privateOutpost(t)
	l, spans := linkSpanning(t, installed.Cluster, 7)
	kept, forbiddenWithLink, withLink, forbidden := spans[0], spans[1], spans[2], spans[3]
	whileCut, whileStopped, inContact := spans[4], spans[5], spans[6]
	keptCopy := get[corev1.Service](t, east, kept.Namespace, kept.Name)

	t.Log("Nothing is in the way")
	l.dropLast(t)
	awaitGone[corev1.Service](t, east, inContact.Namespace, inContact.Name)
	l.awaitCleanedUp(t)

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
	l.awaitLeftBehind(t, forbidden.Namespace)
	if get[corev1.Service](t, east, kept.Namespace, kept.Name).UID != keptCopy.UID {
		t.Error("the copy in the namespace that stayed was replaced")
	}

	t.Log("The link is deleted too")
	must(t, installed.Stop(t.Context()))
	l.revoke(t, forbiddenWithLink.Namespace, "services", "endpointslices", "serviceexports")
	l.dropLast(t)
	l.dropLast(t)
	must(t, l.outpost.Delete(t.Context(), l.RemoteCluster))
	must(t, installed.Start(t.Context()))
	awaitGone[v1alpha1.RemoteCluster](t, l.outpost, "", l.Name)
	awaitGone[corev1.Service](t, east, withLink.Namespace, withLink.Name)
	l.awaitLeftBehind(t, forbidden.Namespace, forbiddenWithLink.Namespace)

	t.Log("Pilotfish is uninstalled")
	l, spans = linkSpanning(t, installed.Cluster, 3)
	kept, whileStopped, forbidden = spans[0], spans[1], spans[2]
	must(t, installed.Stop(t.Context()))
	restore := l.revoke(t, forbidden.Namespace, "services", "endpointslices", "serviceexports")
	l.dropLast(t)
	l.dropLast(t)
	admin := pluginAt(t, l.outpost)
	if run := admin.run(t, "uninstall", "--dry-run"); !strings.Contains(run.Stdout, "used to name ("+forbidden.Namespace+")") {
		t.Errorf("the plan does not name the namespace that cannot be cleaned: %s", run)
	}
	if run := admin.exits(t, cli.ExitUnhealthy, "uninstall", "--yes"); !strings.Contains(run.Stderr, forbidden.Namespace) {
		t.Errorf("the namespace that could not be cleaned is not named: %s", run)
	}
	awaitGone[corev1.Service](t, east, kept.Namespace, kept.Name)
	awaitGone[corev1.Service](t, east, whileStopped.Namespace, whileStopped.Name)
	restore()
	eventually(t, "a run that cleans everything", func(ctx context.Context) error {
		run, err := admin.try(ctx, "uninstall", "--yes")
		if err == nil && run.code != cli.ExitOK {
			return errors.New(run.String())
		}
		return err
	})
	awaitGone[corev1.Service](t, east, forbidden.Namespace, forbidden.Name)
}
