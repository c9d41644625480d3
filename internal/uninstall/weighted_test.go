package uninstall

import (
	"context"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// restoring is a cluster with a Service that has just got its selector back. Kubernetes lists its pod from listedAt on.
type restoring struct {
	client.Client
	svc, companion *corev1.Service
	ofCompanion    *discoveryv1.EndpointSlice
	listedAt       time.Time
}

func newRestoring(lag time.Duration) *restoring {
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "web-uid"},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": "web"}, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}},
	}
	companion := svc.DeepCopy()
	companion.Name, companion.UID = names.Companion(svc.Name, svc.UID), "companion-uid"
	companion.Labels = map[string]string{api.LabelOwnerClusterID: "home-id", api.LabelOwnerUID: string(svc.UID), api.LabelRole: string(owner.Companion)}
	companion.Annotations = map[string]string{api.AnnotationSourceService: "shop/web"}
	return &restoring{svc: svc, companion: companion, ofCompanion: builtInSlice(companion), listedAt: time.Now().Add(lag)}
}

func builtInSlice(svc *corev1.Service) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: svc.Namespace, OwnerReferences: []metav1.OwnerReference{owner.ControlledBy(svc)},
			Labels: map[string]string{discoveryv1.LabelServiceName: svc.Name, discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"10.0.0.1"}}},
	}
}

func (c *restoring) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	switch list := into.(type) {
	case *corev1.ServiceList:
		list.Items = []corev1.Service{*c.svc, *c.companion}
	case *discoveryv1.EndpointSliceList:
		own := builtInSlice(c.svc)
		if time.Now().Before(c.listedAt) {
			own.Endpoints = nil
		}
		list.Items = []discoveryv1.EndpointSlice{*own, *c.ofCompanion}
	}
	return nil
}

func TestRemovalWaitsForAWeightedServicesOwnPods(t *testing.T) {
	const soon, never, limit = 5 * time.Second, time.Hour, maxPodsWait + podsPoll
	inRole := func(role owner.Role) func(*restoring) {
		return func(c *restoring) {
			c.ofCompanion.Labels[discoveryv1.LabelManagedBy], c.ofCompanion.Labels[api.LabelRole] = api.ManagedBy, string(role)
		}
	}
	for _, tc := range []struct {
		name        string
		change      func(*restoring)
		lag, waited time.Duration
		fails       bool
	}{
		{"they are listed", func(*restoring) {}, 0, 0, false},
		{"Kubernetes is slow", func(*restoring) {}, soon, soon, false},
		{"Kubernetes never lists them", func(*restoring) {}, never, limit, true},
		{"only our slice lists them", inRole(owner.OrdinaryPods), soon, soon, false},
		{"the companion has another selector", func(c *restoring) { c.companion.Spec.Selector["app"] = "old" }, never, limit, false},
		{"no pod is ready", func(c *restoring) { c.ofCompanion.Endpoints[0].Conditions.Ready = new(false) }, never, 0, false},
		{"there are only ExternalWorkloads", inRole(owner.Workloads), never, 0, false},
		{"the Service lacks the family", func(c *restoring) { c.ofCompanion.AddressType = discoveryv1.AddressTypeIPv6 }, never, 0, false},
		{"the Service was made again", func(c *restoring) { c.svc.UID = "new-uid" }, never, 0, false},
		{"the companion is another's", func(c *restoring) { c.companion.Labels[api.LabelOwnerClusterID] = "other-id" }, never, 0, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, start := newRestoring(tc.lag), time.Now()
				tc.change(cluster)
				err := (&Uninstaller{client: cluster, identity: owner.Installation{ID: "home-id"}}).awaitOwnPods(t.Context())
				if time.Since(start) != tc.waited || (err != nil) != tc.fails || tc.fails && !strings.Contains(err.Error(), cluster.companion.Name) {
					t.Errorf("it waited %s and returned %v; want %s, and a failure: %t", time.Since(start), err, tc.waited, tc.fails)
				}
			})
		})
	}
}

func TestAWeightedServiceIsRestoredAsItsAuthorWroteIt(t *testing.T) {
	written := newRestoring(0).svc
	written.Annotations = map[string]string{api.AnnotationWeights: "home=90, east=10"}
	stored := written.DeepCopy()
	stored.Spec.Selector[api.SelectorWeighted], stored.Annotations[api.AnnotationGateway] = "true", "true"
	stored.Status.Conditions = []metav1.Condition{{Type: api.ConditionWeighted}}
	got := restoredFrom(stored)
	if !maps.Equal(got.Spec.Selector, written.Spec.Selector) || !maps.Equal(got.Annotations, written.Annotations) || len(got.Status.Conditions) > 0 {
		t.Errorf("it has selector %v, annotations %v and conditions %v", got.Spec.Selector, got.Annotations, got.Status.Conditions)
	}
}
