package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/test/internal/cluster"
)

// Checks for await.

func fallsShort(reason problem.Reason, mentions ...string) func(*corev1.Service) error {
	return func(svc *corev1.Service) error {
		return isFalseBecause(meta.FindStatusCondition(svc.Status.Conditions, api.ConditionFollowed), reason, mentions)
	}
}

func withholds(reason problem.Reason, mentions ...string) func(*corev1.Service) error {
	return func(svc *corev1.Service) error {
		return isFalseBecause(meta.FindStatusCondition(svc.Status.Conditions, api.ConditionEndpointsSynced), reason, mentions)
	}
}

func isClosed(reason problem.Reason, mentions ...string) func(*corev1.Service) error {
	return func(svc *corev1.Service) error {
		return isFalseBecause(meta.FindStatusCondition(svc.Status.Conditions, api.ConditionExposed), reason, mentions)
	}
}

// holds passes when a condition is true, and its message has these words.
func holds(conditionType, mention string) func(*corev1.Service) error {
	return func(svc *corev1.Service) error { return isTrue(svc.Status.Conditions, conditionType, mention) }
}

func linkFails(reason problem.Reason, mentions ...string) func(*v1alpha1.RemoteCluster) error {
	return func(l *v1alpha1.RemoteCluster) error {
		return isFalseBecause(meta.FindStatusCondition(l.Status.Conditions, api.ConditionReady), reason, mentions)
	}
}

func linkSkips(conditionType string, reason problem.Reason, mentions ...string) func(*v1alpha1.RemoteCluster) error {
	return func(l *v1alpha1.RemoteCluster) error {
		return isFalseBecause(meta.FindStatusCondition(l.Status.Conditions, conditionType), reason, mentions)
	}
}

func linkHolds(conditionType, mention string) func(*v1alpha1.RemoteCluster) error {
	return func(l *v1alpha1.RemoteCluster) error { return isTrue(l.Status.Conditions, conditionType, mention) }
}

func isTrue(conditions []metav1.Condition, conditionType, mention string) error {
	condition := meta.FindStatusCondition(conditions, conditionType)
	if condition == nil || condition.Status != metav1.ConditionTrue || !strings.Contains(condition.Message, mention) {
		return fmt.Errorf("the condition is %v, not true with %q", condition, mention)
	}
	return nil
}

func isFalseBecause(condition *metav1.Condition, reason problem.Reason, mentions []string) error {
	if condition == nil || condition.Status != metav1.ConditionFalse || condition.Reason != string(reason) ||
		slices.ContainsFunc(mentions, func(text string) bool { return !strings.Contains(condition.Message, text) }) {
		return fmt.Errorf("the condition is %v, not %s with %q", condition, reason, mentions)
	}
	return nil
}

// copiedTo passes when Followed is true and names exactly these clusters.
func copiedTo(clusters string) func(*corev1.Service) error {
	return func(svc *corev1.Service) error {
		if err := isFollowed(svc); err != nil {
			return err
		}
		if got := meta.FindStatusCondition(svc.Status.Conditions, api.ConditionFollowed).Message; got != "copied to "+clusters {
			return fmt.Errorf("the message is %q", got)
		}
		return nil
	}
}

func is(what string, passes func(*corev1.Service) bool) func(*corev1.Service) error {
	return func(svc *corev1.Service) error {
		if !passes(svc) {
			return fmt.Errorf("not %s: labels %v, annotations %v, finalizers %v, spec %v", what, svc.Labels, svc.Annotations, svc.Finalizers, &svc.Spec)
		}
		return nil
	}
}

func ownedBy(source *corev1.Service) func(*corev1.Service) error {
	return is("owned by "+string(source.UID), func(svc *corev1.Service) bool { return svc.Labels[api.LabelOwnerUID] == string(source.UID) })
}

// unmarked passes when nothing of Pilotfish's is on a Service.
func unmarked(svc *corev1.Service) error {
	var left []error
	for _, metadata := range []map[string]string{svc.Labels, svc.Annotations} {
		for key := range metadata {
			if key != api.LabelMode && (strings.HasPrefix(key, api.Prefix) || strings.Contains(key, "admiralty") || strings.Contains(key, "cilium")) {
				left = append(left, fmt.Errorf("it has %s", key))
			}
		}
	}
	if len(svc.Finalizers)+len(svc.Status.Conditions) > 0 {
		left = append(left, fmt.Errorf("it has finalizers %v and conditions %v", svc.Finalizers, svc.Status.Conditions))
	}
	return errors.Join(left...)
}

// Changes for createService and edit.

func annotated(key, value string) func(*corev1.Service) {
	return func(svc *corev1.Service) { metav1.SetMetaDataAnnotation(&svc.ObjectMeta, key, value) }
}

func labelled(key, value string) func(*corev1.Service) {
	return func(svc *corev1.Service) { metav1.SetMetaDataLabel(&svc.ObjectMeta, key, value) }
}

// Steps that many tests share.

// followedService makes a namespace everywhere, and in it a Service that has its copies.
func followedService(t *testing.T, mode settings.Mode, changes ...func(*corev1.Service)) *corev1.Service {
	t.Helper()
	namespace := newNamespace(t, mode, east, west)
	createService(t, home, namespace, "web", changes...)
	return await(t, home, namespace, "web", isFollowed)
}

// catchUp returns when the controller has handled a Service that was made after
// all that the test has done, so that what it has not done by then can be checked.
func catchUp(t *testing.T, clusters ...*cluster.Cluster) {
	t.Helper()
	namespace := "catch-up-" + rand.String(8)
	var names []string
	for _, c := range clusters {
		createNamespace(t, c, namespace, settings.Off)
		names = append(names, c.Name)
	}
	createNamespace(t, home, namespace, settings.Follow)
	svc := createService(t, home, namespace, "marker", annotated(api.AnnotationClusters, strings.Join(names, ",")))
	await(t, home, namespace, svc.Name, isFollowed)
	must(t, home.Delete(t.Context(), svc))
	awaitGone[corev1.Service](t, home, namespace, svc.Name)
}

func relabelNamespace(t *testing.T, namespace string, mode settings.Mode) {
	t.Helper()
	edit(t, home, "", namespace, func(ns *corev1.Namespace) {
		if ns.Labels[api.LabelMode] = string(mode); mode == settings.Off {
			delete(ns.Labels, api.LabelMode)
		}
	})
}

func assertAbsent(t *testing.T, c *cluster.Cluster, namespace, name string) {
	t.Helper()
	if err := c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &corev1.Service{}); !apierrors.IsNotFound(err) {
		t.Fatalf("Service %s in %s: got %v, want it absent", name, c.Name, err)
	}
}

func assertUntouched(t *testing.T, c *cluster.Cluster, svc *corev1.Service) {
	t.Helper()
	if now := get[corev1.Service](t, c, svc.Namespace, svc.Name); now.ResourceVersion != svc.ResourceVersion {
		t.Fatalf("Service %s in %s changed from\n%v\nto\n%v", svc.Name, c.Name, svc, now)
	}
}

// awaitEvents returns the Events with a reason about an object, once there is one.
func awaitEvents(t *testing.T, about client.Object, reason problem.Reason) []eventsv1.Event {
	t.Helper()
	return awaitEventsIn(t, home, about, reason)
}

func awaitEventsIn(t *testing.T, c *cluster.Cluster, about client.Object, reason problem.Reason) []eventsv1.Event {
	t.Helper()
	var list eventsv1.EventList
	eventually(t, "an Event with reason "+string(reason), func(ctx context.Context) error {
		err := c.List(ctx, &list, client.MatchingFields{"regarding.uid": string(about.GetUID()), "reason": string(reason)})
		if err == nil && len(list.Items) == 0 {
			return errors.New("there is none")
		}
		return err
	})
	return list.Items
}

// ourSlices returns the slices that a Pilotfish made for a Service, with further labels.
func ourSlices(ctx context.Context, c *cluster.Cluster, svc *corev1.Service, labels client.MatchingLabels) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := c.List(ctx, &list, client.InNamespace(svc.Namespace), labels,
		client.MatchingLabels{discoveryv1.LabelServiceName: svc.Name, discoveryv1.LabelManagedBy: api.ManagedBy})
	return list.Items, err
}
