package webhook

import (
	"bytes"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
)

var (
	web = []byte(`{"apiVersion":"v1","kind":"Service","metadata":{"name":"web","namespace":"shop","labels":{"app":"web"}},` +
		`"spec":{"type":"ClusterIP","selector":{"app":"web"},"ports":[{"name":"http","protocol":"TCP","port":80,"targetPort":8080}]}}`)
	original = map[string]string{"app": "web"}
	rerouted = map[string]string{admiralty.Prefix + "app": "web"}
	ours     = []string{api.FinalizerFollow}
)

func TestCreation(t *testing.T) {
	for _, tc := range []struct {
		name, path, change string
		selector           map[string]string
		finalizers         []string
	}{
		{"reroute", reroutePath, `{}`, rerouted, ours},
		{"follow", followPath, `{}`, original, ours},
		{"not opted in", optOutPath, `{}`, original, nil},
		{"generateName", reroutePath, `{"metadata":{"name":null,"generateName":"web-"}}`, rerouted, ours},
		{"empty annotations", reroutePath, `{"metadata":{"annotations":{}}}`, rerouted, ours},
		{"another's finalizer", reroutePath, `{"metadata":{"finalizers":["x.io/hold"]}}`, rerouted, []string{"x.io/hold", api.FinalizerFollow}},
		{"our finalizer, from a backup", reroutePath, `{"metadata":{"finalizers":["pilotfish.dev/follow"]}}`, rerouted, ours},
		{"exempt", reroutePath, `{"metadata":{"labels":{"pilotfish.dev/mode":"off"}}}`, original, nil},
		{"a copy", reroutePath, `{"metadata":{"labels":{"pilotfish.dev/owner-uid":"uid"}}}`, original, nil},
		{"no selector", reroutePath, `{"spec":{"selector":null}}`, nil, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := decode[corev1.Service](t, admit(t, tc.path, creation(merged(t, web, tc.change))))
			if !maps.Equal(got.Spec.Selector, tc.selector) || !slices.Equal(got.Finalizers, tc.finalizers) {
				t.Errorf("selector %v and finalizers %v, want %v and %v", got.Spec.Selector, got.Finalizers, tc.selector, tc.finalizers)
			}
		})
	}
}

func TestADryRunGetsTheSameAnswer(t *testing.T) {
	dry := creation(web)
	dry.DryRun, dry.Options.Raw = new(true), []byte(`{"dryRun":["All"]}`)
	got, want := ask(t, reroutePath, dry).Patch, ask(t, reroutePath, creation(web)).Patch
	if len(want) == 0 || !bytes.Equal(got, want) {
		t.Errorf("patch %s, want %s", got, want)
	}
}

func TestFieldsNewerThanOurTypesSurvive(t *testing.T) {
	sent := merged(t, web, `{"future":1,"metadata":{"future":[2],"annotations":{"a~b/c":""}},"spec":{"future":{"x":3},"ports":[{"port":80,"future":4}]}}`)
	stored := admit(t, reroutePath, creation(sent))
	if got := decode[corev1.Service](t, stored).Spec.Selector; !maps.Equal(got, rerouted) {
		t.Fatalf("selector %v, want %v", got, rerouted)
	}
	restored := admit(t, optOutPath, update(stored, merged(t, stored, `{"metadata":{"finalizers":null}}`)))
	if !jsonpatch.Equal(restored, sent) {
		t.Errorf("rerouted and restored, the Service is\n%s\nwant\n%s", restored, sent)
	}
}

func TestRemovingTheFinalizerDrawsNoPatch(t *testing.T) {
	for _, path := range []string{reroutePath, followPath} {
		stored := admit(t, path, creation(web))
		response := ask(t, path, update(stored, merged(t, stored, `{"metadata":{"finalizers":null}}`)))
		if !response.Allowed || response.Patch != nil {
			t.Errorf("%s: allowed = %t with patch %s, want it allowed as it is", path, response.Allowed, response.Patch)
		}
	}
}

func TestBadEditsAreRefusedExceptDuringDeletion(t *testing.T) {
	stored := admit(t, reroutePath, creation(web))
	deleting := merged(t, stored, `{"metadata":{"deletionTimestamp":"2030-01-01T00:00:00Z"}}`)
	for change, want := range map[string]string{
		`{"metadata":{"annotations":{"pilotfish.dev/copy-type":"x"}}}`:              "use one of ClusterIP, Same",
		`{"metadata":{"annotations":{"` + admiralty.AnnotationNoPrefix + `":"("}}}`: "regular expression",
		`{"spec":{"selector":{"x.io/app":"other"}}}`:                                `"app" and "x.io/app"`,
	} {
		response := ask(t, reroutePath, update(stored, merged(t, stored, change)))
		if response.Allowed || response.Result.Code != http.StatusForbidden || !strings.Contains(response.Result.Message, want) {
			t.Errorf("%s: allowed = %t with %v, want a refusal with %q", change, response.Allowed, response.Result, want)
		}
		if response := ask(t, reroutePath, update(deleting, merged(t, deleting, change))); !response.Allowed {
			t.Errorf("%s: refused during deletion: %s", change, response.Result.Message)
		}
	}
}

func TestWarningsComeWithEitherVerdict(t *testing.T) {
	for copyType, allowed := range map[string]bool{"Same": true, "bad": false} {
		sent := merged(t, web, `{"metadata":{"annotations":{"pilotfish.dev/cluster":"east","pilotfish.dev/copy-type":"`+copyType+`"}}}`)
		response := ask(t, followPath, creation(sent))
		if response.Allowed != allowed || len(response.Warnings) != 1 || !strings.Contains(response.Warnings[0], api.AnnotationClusters) {
			t.Errorf("copy-type %s: allowed = %t with warnings %q", copyType, response.Allowed, response.Warnings)
		}
	}
}

func TestTheFieldManagerTellsAnUpgradeFromAPatch(t *testing.T) {
	stored := admit(t, reroutePath, byHelm(creation(merged(t, web, `{"spec":{"selector":{"tier":"db"}}}`))))
	sent := merged(t, stored, `{"spec":{"selector":{"app":"new"}}}`)
	for want, request := range map[string]*admissionv1.AdmissionRequest{
		"app=new":         byHelm(update(stored, sent)),
		"app=new,tier=db": update(stored, sent),
	} {
		if got := labels.Set(reroute.AuthorSelector(decode[corev1.Service](t, admit(t, reroutePath, request)))).String(); got != want {
			t.Errorf("the author's selector is %s, want %s", got, want)
		}
	}
}

// FuzzAdmission creates a Service, edits it, and opts it out. The edit must mean the same if the Service is weighted.
func FuzzAdmission(f *testing.F) {
	f.Add("app=web,tier=db", "", "app=new", "note", "~/", false)
	f.Add("app=web,tier=db", "^tier=", "", admiralty.AnnotationNoPrefix, "^app=", true)
	f.Add("name=a,x.io/name=a", "", "name=b", api.AnnotationSelector, "original", true)
	f.Add("app=web", "", admiralty.Prefix+"app=new", admiralty.AnnotationOriginalSelector, "x.io/app=new", false)
	f.Add("app=web", "", "tier=db", api.AnnotationAdded, `{"note":""}`, false)
	f.Add("app=web", "", "tier=db", api.AnnotationMergedKeys, "app,,tier", true)
	f.Add("app=web", "", "tier=db", api.AnnotationClusterSelector, "region in (eu, us),", false)
	f.Add("app=web", "", "tier=db", api.AnnotationHostnames, " qualified", true)
	f.Add("app=web", "", "tier=db", api.AnnotationDeletionPolicy, "Retain", false)
	f.Add("app=web", "", "tier=db", api.AnnotationDrain, "True\r\n", true)
	f.Add("app=web", "", api.SelectorWeighted+"=false", api.AnnotationGateway, "false", false)
	f.Add("app=web,tier=db", "^tier=", "app=new", api.AnnotationWeights, "Home=90%, east=10%,", true)
	f.Fuzz(func(t *testing.T, first, exempt, patched, key, value string, helm bool) {
		// accept checks that a second call, which the API server may make, changes
		// nothing that matters, and that the controller will find nothing to do.
		accept := func(path string, request *admissionv1.AdmissionRequest) []byte {
			if helm {
				byHelm(request)
			}
			response := ask(t, path, request)
			if !response.Allowed {
				if response.Result.Code != http.StatusForbidden {
					t.Fatalf("no verdict: %v", response.Result)
				}
				return nil
			}
			stored := patchedBy(t, response, request.Object.Raw)
			request.Object.Raw = stored
			once, twice := decode[corev1.Service](t, stored), decode[corev1.Service](t, admit(t, path, request))
			if len(once.Spec.Selector) == 0 || !maps.Equal(once.Spec.Selector, twice.Spec.Selector) {
				t.Fatalf("one call gives selector %v, and two give %v", once.Spec.Selector, twice.Spec.Selector)
			}
			if patch := ask(t, path, update(stored, stored)).Patch; patch != nil {
				t.Fatalf("%s is patched at rest: %s", stored, patch)
			}
			return stored
		}

		svc := decode[corev1.Service](t, web)
		author, err := labels.ConvertSelectorToLabelsMap(first)
		added, addedErr := labels.ConvertSelectorToLabelsMap(patched)
		if err != nil || addedErr != nil || len(settings.Unweighted(author)) == 0 {
			return
		}
		svc.Spec.Selector, svc.Annotations = author, map[string]string{admiralty.AnnotationNoPrefix: exempt}
		created := accept(reroutePath, creation(encode(t, svc)))
		if created == nil {
			return
		}

		svc = decode[corev1.Service](t, created)
		maps.Copy(svc.Spec.Selector, added)
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, key, value)
		edited := accept(reroutePath, update(created, encode(t, svc)))
		if edited == nil {
			return
		}

		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, api.AnnotationGateway, "true")
		svc.Spec.Selector[api.SelectorWeighted] = "true"
		atGateway := accept(reroutePath, update(weighted(t, reroutePath, created), encode(t, svc)))
		got, plain := decode[corev1.Service](t, atGateway).Spec.Selector, decode[corev1.Service](t, edited).Spec.Selector
		if !maps.Equal(settings.Unweighted(got), plain) {
			t.Fatalf("the edit gives selector %v at the gateway, and %v without weights", got, plain)
		}

		want := reroute.AuthorSelector(decode[corev1.Service](t, edited))
		if got := decode[corev1.Service](t, admit(t, optOutPath, update(edited, edited))).Spec.Selector; !maps.Equal(got, want) {
			t.Fatalf("opting out leaves selector %v, want %v", got, want)
		}
	})
}

// sample returns a review with the defaults and managedFields that an API server sends. test/bench times the same ones.
func sample(tb testing.TB, name string) []byte {
	tb.Helper()
	body, err := os.ReadFile(filepath.Join("testdata", name+".json"))
	if err != nil {
		tb.Fatal(err)
	}
	return body
}

func TestTheTimedReviewsCreateAServiceAndChangeItsSelector(t *testing.T) {
	create, change := decode[admissionv1.AdmissionReview](t, sample(t, "create")), decode[admissionv1.AdmissionReview](t, sample(t, "update"))
	if stored := admit(t, reroutePath, create.Request); !jsonpatch.Equal(stored, change.Request.OldObject.Raw) {
		t.Errorf("the creation stores\n%s\nbut the update starts from\n%s", stored, change.Request.OldObject.Raw)
	}
	want := map[string]string{admiralty.Prefix + "app": "new"}
	if got := decode[corev1.Service](t, admit(t, reroutePath, change.Request)).Spec.Selector; !maps.Equal(got, want) {
		t.Errorf("the update stores selector %v, want %v", got, want)
	}
}

// BenchmarkAdmission is for profiling a whole review, from its JSON to the answer's.
func BenchmarkAdmission(b *testing.B) {
	for _, name := range []string{"create", "update"} {
		b.Run(name, func(b *testing.B) {
			body := sample(b, name)
			b.ReportAllocs()
			for b.Loop() {
				post(b, reroutePath, body)
			}
		})
	}
}
