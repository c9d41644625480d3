package apply

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

var (
	longName     = strings.Repeat("x", 54)
	releasedName = longName[:52] + "-0123456789"
	wholeName    = longName + "-0123456789"
)

// renameOnce makes one pass over a long-named Service that should have one slice, and returns the last one written.
func renameOnce(t *testing.T, server *apiServer, address string) (written *discoveryv1.EndpointSlice, err error) {
	t.Helper()
	wanted := []endpoints.Slice{sliceContent(wholeName, address)}
	_, err = Slices(t.Context(), server.cluster(t), forWeb.Key, longNamedService(), owner.Imported, wanted, Because(forWeb.Reason))
	if len(server.sent) > 0 {
		written, _ = server.sent[len(server.sent)-1].(*discoveryv1.EndpointSlice)
	}
	return written, err
}

func longNamedService() *corev1.Service {
	svc := defaultedService()
	svc.Name = longName
	return svc
}

func releasedSlice(address string) *discoveryv1.EndpointSlice {
	return templateFor(longNamedService(), owner.Imported, thisHome).merge(nil, sliceContent(releasedName, address))
}

// Each pass has a new cache, as after a restart.
func TestARenamedSliceIsStoredFirstAndWrittenAgainLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		released := releasedSlice("192.0.2.1")
		var renamed *discoveryv1.EndpointSlice
		pass := func(server *apiServer, writes ...string) {
			t.Helper()
			written, err := renameOnce(t, server, "192.0.2.1")
			if err != nil {
				t.Fatal(err)
			}
			server.expectWrites(t, writes...)
			if written != nil {
				renamed = written
			}
		}
		pass(withSlices(released), "POST "+wholeName, "DELETE "+releasedName)
		pass(withSlices(released, renamed), "DELETE "+releasedName)
		pass(withSlices(renamed), "PUT "+wholeName)
		pass(withSlices(renamed))
	})
}

func TestASliceThatCannotBeRenamedIsKeptCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		overQuota := func(stored client.Object) *apiServer {
			server := withSlices(stored)
			server.refuses = func(object client.Object) *apierrors.StatusError {
				if object.GetName() != releasedName {
					return apierrors.NewForbidden(schema.GroupResource{}, object.GetName(), errors.New("exceeded quota"))
				}
				return nil
			}
			return server
		}
		server := overQuota(releasedSlice("192.0.2.1"))
		updated, err := renameOnce(t, server, "192.0.2.2")
		server.expectWrites(t, "POST "+wholeName, "PUT "+releasedName)
		if !apierrors.IsForbidden(err) || !sameSlice(updated, releasedSlice("192.0.2.2")) {
			t.Errorf("got %v and %v", updated, err)
		}

		server = overQuota(updated)
		if _, err := renameOnce(t, server, "192.0.2.2"); !apierrors.IsForbidden(err) {
			t.Errorf("the refusal is no longer reported: %v", err)
		}
		server.expectWrites(t, "POST "+wholeName)
	})
}
