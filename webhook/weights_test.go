package webhook

import (
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

func byController(request *admissionv1.AdmissionRequest) *admissionv1.AdmissionRequest {
	request.Options.Raw = []byte(`{"fieldManager":"pilotfish"}`)
	return request
}

// weighted returns a stored Service after the controller has asked for the gateway.
func weighted(t *testing.T, path string, stored []byte) []byte {
	t.Helper()
	return admit(t, path, byController(update(stored, annotated(t, stored, api.AnnotationGateway, "true"))))
}

func TestAWeightedServiceIsPatchedOnlyWhenItMoves(t *testing.T) {
	for _, way := range append([]struct{ path, patch string }{{followPath, `{}`}, {reroutePath, `{}`}}, waysToMerge...) {
		plain := admit(t, way.path, creation(annotated(t, merged(t, web, way.patch), api.AnnotationWeights, "east=1")))
		stored := weighted(t, way.path, plain)
		if !settings.IsWeighted(decode[corev1.Service](t, stored)) {
			t.Fatalf("%v: the controller's request leaves %s", way, stored)
		}
		shifted := annotated(t, stored, api.AnnotationWeights, "home=1")
		for _, request := range []*admissionv1.AdmissionRequest{update(stored, shifted), byController(update(stored, stored))} {
			if response := ask(t, way.path, request); !response.Allowed || response.Patch != nil || len(response.Warnings) > 0 {
				t.Errorf("%v: allowed = %t with patch %s and warnings %q", way, response.Allowed, response.Patch, response.Warnings)
			}
		}
		withdrawn := merged(t, stored, `{"metadata":{"annotations":{"pilotfish.dev/gateway":null}}}`)
		if got := admit(t, way.path, byController(update(stored, withdrawn))); !jsonpatch.Equal(got, plain) {
			t.Errorf("%v: the Service ends as\n%s\nwant\n%s", way, got, plain)
		}
	}
}

func TestAMistypedModeKeepsAServiceAtTheGateway(t *testing.T) {
	plain := merged(t, web, `{"status":{"conditions":[{"type":"Merged","status":"True"}]}}`)
	stored := weighted(t, mergePath, plain)
	if got := admit(t, unknownPath, update(stored, plain)); !jsonpatch.Equal(got, stored) {
		t.Errorf("a replace leaves\n%s\nwant\n%s", got, stored)
	}
}

func TestBadWeightsAreRefusedWithAnExample(t *testing.T) {
	for _, bad := range []string{"", "east", "home=90 east=10", "home: 90", "home=0.9, east=0.1", "east=-1", "east=1001", "east=0", "east=1, East=2"} {
		for path, object := range map[string][]byte{namespacePath: shop, mergePath: web, followPath: web, reroutePath: web} {
			checkSetting(t, path, object, api.AnnotationWeights, " Home = 90%, east=10%,\r\n", bad)
			if message := ask(t, path, creation(annotated(t, object, api.AnnotationWeights, bad))).Result.Message; !strings.Contains(message, "home=90, east=10") {
				t.Errorf("the refusal of %q has no example: %s", bad, message)
			}
		}
	}
}

func TestANamespacesWeightsMayConflictWithItsOtherDefaults(t *testing.T) {
	admit(t, namespacePath, creation(annotated(t, annotated(t, shop, api.AnnotationTraffic, "Failover"), api.AnnotationWeights, "east=1")))
}
