package webhook

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"pilotfish.dev/pilotfish/api"
)

const (
	reroutePath   = "/services/reroute"
	followPath    = "/services/follow"
	mergePath     = "/services/merge"
	noModePath    = "/services/no-mode"
	unknownPath   = "/services/unknown-mode"
	optOutPath    = "/services/opt-out"
	namespacePath = "/namespaces"
)

// handlers answers as the running server does, less TLS.
var handlers = func() http.Handler {
	server := webhook.NewServer(webhook.Options{})
	Register(server, Options{Namespace: "pilotfish-system", MergingManagers: []string{"helm"}})
	return server.WebhookMux()
}()

func creation(object []byte) *admissionv1.AdmissionRequest {
	return &admissionv1.AdmissionRequest{UID: "request", Operation: admissionv1.Create, Object: runtime.RawExtension{Raw: object}}
}

func update(old, object []byte) *admissionv1.AdmissionRequest {
	request := creation(object)
	request.Operation, request.OldObject.Raw = admissionv1.Update, old
	return request
}

func byHelm(request *admissionv1.AdmissionRequest) *admissionv1.AdmissionRequest {
	request.Options.Raw = []byte(`{"fieldManager":"helm"}`)
	return request
}

func encode[T *corev1.Service | *corev1.Namespace | *admissionv1.AdmissionReview](tb testing.TB, object T) []byte {
	tb.Helper()
	raw, err := json.Marshal(object)
	if err != nil {
		tb.Fatal(err)
	}
	return raw
}

func decode[T corev1.Service | corev1.Namespace | admissionv1.AdmissionReview](tb testing.TB, raw []byte) *T {
	tb.Helper()
	var object T
	if err := utiljson.Unmarshal(raw, &object); err != nil {
		tb.Fatalf("decoding %s: %v", raw, err)
	}
	return &object
}

func review(tb testing.TB, request *admissionv1.AdmissionRequest) []byte {
	tb.Helper()
	return encode(tb, &admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request:  request,
	})
}

func post(tb testing.TB, path string, body []byte) []byte {
	tb.Helper()
	request, err := http.NewRequestWithContext(tb.Context(), http.MethodPost, path, bytes.NewReader(body))
	if err != nil {
		tb.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	recorder := httptest.NewRecorder()
	handlers.ServeHTTP(recorder, request)
	return recorder.Body.Bytes()
}

func ask(tb testing.TB, path string, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	tb.Helper()
	return decode[admissionv1.AdmissionReview](tb, post(tb, path, review(tb, request))).Response
}

// admit returns the object that the API server would go on with.
func admit(tb testing.TB, path string, request *admissionv1.AdmissionRequest) []byte {
	tb.Helper()
	response := ask(tb, path, request)
	if !response.Allowed {
		tb.Fatalf("refused: %s", response.Result.Message)
	}
	return patchedBy(tb, response, request.Object.Raw)
}

func patchedBy(tb testing.TB, response *admissionv1.AdmissionResponse, object []byte) []byte {
	tb.Helper()
	if response.Patch == nil {
		return object
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err != nil {
		tb.Fatal(err)
	}
	patched, err := patch.Apply(object)
	if err != nil {
		tb.Fatalf("applying %s to %s: %v", response.Patch, object, err)
	}
	return patched
}

// merged returns object after a client's merge patch.
func merged(tb testing.TB, object []byte, patch string) []byte {
	tb.Helper()
	result, err := jsonpatch.MergePatch(object, []byte(patch))
	if err != nil {
		tb.Fatal(err)
	}
	return result
}

func TestEveryAnswerIsOneThatAnAPIServerAccepts(t *testing.T) {
	for name, tc := range map[string]struct {
		path             string
		object           []byte
		allowed, patched bool
	}{
		"patched":   {reroutePath, web, true, true},
		"unchanged": {optOutPath, web, true, false},
		"refused":   {followPath, annotated(t, web, api.AnnotationTraffic, "nearest"), false, false},
		"malformed": {followPath, nil, false, false},
	} {
		request := creation(tc.object)
		answer := decode[admissionv1.AdmissionReview](t, post(t, tc.path, review(t, request)))
		if answer.GroupVersionKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview") || answer.Response.UID != request.UID {
			t.Errorf("%s: the answer is a %v for request %q", name, answer.GroupVersionKind(), answer.Response.UID)
		}
		got := answer.Response
		if got.Allowed != tc.allowed || (got.Patch != nil) != tc.patched || (got.PatchType != nil) != tc.patched {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestMalformedRequestsAreBadRequests(t *testing.T) {
	badOptions := creation(web)
	badOptions.Options.Raw = []byte(`{"fieldManager":1}`)
	for _, tc := range []struct {
		name, path string
		request    *admissionv1.AdmissionRequest
	}{
		{"no object", reroutePath, creation(nil)},
		{"a list for a selector", followPath, creation([]byte(`{"spec":{"selector":[]}}`))},
		{"no old object", optOutPath, update(nil, web)},
		{"bad options", reroutePath, badOptions},
		{"no namespace", namespacePath, creation(nil)},
	} {
		if response := ask(t, tc.path, tc.request); response.Allowed || response.Result.Code != http.StatusBadRequest {
			t.Errorf("%s: allowed = %t with %v, want a bad request", tc.name, response.Allowed, response.Result)
		}
	}
}

func TestOversizedBodyIsRefused(t *testing.T) {
	huge := merged(t, web, `{"metadata":{"annotations":{"big":"`+strings.Repeat("x", 7<<20)+`"}}}`)
	if response := ask(t, reroutePath, creation(huge)); response.Allowed || response.Result.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("allowed = %t with %v, want it refused for its size", response.Allowed, response.Result)
	}
}
