package apply

import (
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

func sliceContent(name, address string) endpoints.Slice {
	return endpoints.Slice{Name: name, Family: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{address}}}}
}

// importedSlice returns a slice of defaultedService as we have written it.
func importedSlice(name, address string) *discoveryv1.EndpointSlice {
	return templateFor(defaultedService(), owner.Imported, thisHome).merge(nil, sliceContent(name, address))
}

func withSlices(stored ...client.Object) *apiServer {
	return &apiServer{objects: map[string][]client.Object{"endpointslices": stored}}
}

func (s *apiServer) applySlices(t *testing.T, svc *corev1.Service, wanted ...endpoints.Slice) error {
	t.Helper()
	writes, err := Slices(t.Context(), s.cluster(t), forWeb.Key, svc, owner.Imported, wanted, Because(forWeb.Reason))
	if writes != len(s.writes) {
		t.Errorf("%d writes are counted, and the server had %q", writes, s.writes)
	}
	return err
}

func TestANewSliceHasItsServicesLabelsAndOurMarks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, svc := withSlices(), defaultedService()
		svc.Spec.ClusterIP, svc.Labels[api.LabelExport] = corev1.ClusterIPNone, "true"
		if err := server.applySlices(t, svc, sliceContent("web-a", "192.0.2.1")); err != nil {
			t.Fatal(err)
		}
		server.expectWrites(t, "POST web-a")
		want := map[string]string{
			"theirs": "1", corev1.IsHeadlessService: "", discoveryv1.LabelServiceName: "web", discoveryv1.LabelManagedBy: api.ManagedBy,
			api.LabelOwnerClusterID: thisHome.ID, api.LabelRole: "imported", "velero.io/exclude-from-backup": "true",
		}
		if diff := cmp.Diff(want, server.sent[0].GetLabels()); diff != "" {
			t.Errorf("the labels differ (-want +got):\n%s", diff)
		}
		if !metav1.IsControlledBy(server.sent[0], svc) {
			t.Errorf("the owners are %v", server.sent[0].GetOwnerReferences())
		}
	})
}

func TestSlicesThatAreRightOrNotOursAreNotWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		right := importedSlice("web-a", "192.0.2.1")
		right.Labels["added"], right.Annotations["added"] = "1", "1"
		builtIn := importedSlice("web-b", "192.0.2.2")
		builtIn.Labels[discoveryv1.LabelManagedBy] = "endpointslice-controller.k8s.io"
		otherRole := importedSlice("web-c", "192.0.2.3")
		otherRole.Labels[api.LabelRole] = string(owner.Workloads)
		otherHome := importedSlice("web-d", "192.0.2.4")
		otherHome.Labels[api.LabelOwnerClusterID], otherHome.OwnerReferences[0].UID = "another-id", "an-earlier-service"

		server := withSlices(right, builtIn, otherRole, otherHome)
		if err := server.applySlices(t, defaultedService(), sliceContent("web-a", "192.0.2.1")); err != nil {
			t.Error(err)
		}
		server.expectWrites(t)
	})
}

func TestAnEarlierWritersSlicesAreTakenOverInPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wanted, unwanted := importedSlice("web-a", "192.0.2.1"), importedSlice("web-b", "192.0.2.2")
		wanted.Labels[api.LabelOwnerClusterID], unwanted.Labels[api.LabelOwnerClusterID] = "another-id", "another-id"
		server := withSlices(wanted, unwanted)
		if err := server.applySlices(t, defaultedService(), sliceContent("web-a", "192.0.2.1")); err != nil {
			t.Error(err)
		}
		server.expectWrites(t, "PUT web-a", "DELETE web-b")
		if got := server.sent[0].GetLabels()[api.LabelOwnerClusterID]; got != thisHome.ID {
			t.Errorf("the slice's owner is %s", got)
		}
	})
}

func TestEndpointsAreAddedBeforeAnyIsWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := withSlices(importedSlice("web-a", "192.0.2.1"), importedSlice("web-b", "192.0.2.2"))
		if err := server.applySlices(t, defaultedService(), sliceContent("web-b", "192.0.2.3"), sliceContent("web-c", "192.0.2.4")); err != nil {
			t.Error(err)
		}
		server.expectWrites(t, "POST web-c", "PUT web-b", "DELETE web-a")
	})
}

func TestASliceThatWasEditedOrRestoredIsRepaired(t *testing.T) {
	for name, damage := range map[string]func(*discoveryv1.EndpointSlice){
		"it has lost its labels": func(slice *discoveryv1.EndpointSlice) { slice.Labels = nil },
		"it was restored from another cluster's backup": func(slice *discoveryv1.EndpointSlice) {
			slice.OwnerReferences, slice.Labels[api.LabelOwnerClusterID] = nil, "another-id"
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			damaged, want := importedSlice("web-a", "192.0.2.1"), importedSlice("web-a", "192.0.2.1")
			damage(damaged)
			server := withSlices(damaged)
			if err := server.applySlices(t, defaultedService(), sliceContent("web-a", "192.0.2.1")); err != nil {
				t.Errorf("%s: %v", name, err)
			}
			server.expectWrites(t, "PUT web-a")
			if got, ok := server.sent[0].(*discoveryv1.EndpointSlice); !ok || !sameSlice(got, want) {
				t.Errorf("%s: got %v, want %v", name, got, want)
			}
		})
	}
}

func TestAStrangersSliceUnderOurNameHoldsUpNoOtherWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stranger := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-a"}}
		server := withSlices(stranger, importedSlice("web-dead", "192.0.2.9"), importedSlice("web-live", "192.0.2.1"))
		err := server.applySlices(t, defaultedService(), sliceContent("web-a", "192.0.2.1"), sliceContent("web-b", "192.0.2.2"))
		if status.WriteFailure(err).Reason != problem.NameConflict {
			t.Errorf("got %v", err)
		}
		server.expectWrites(t, "POST web-b", "DELETE web-dead") // web-live keeps the endpoint that cannot move to web-a.
	})
}
