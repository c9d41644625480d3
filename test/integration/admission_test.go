package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/test/internal/cluster"
)

func expectRefusal(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("accepted, want a refusal with %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("the refusal lacks %q: %v", phrase, err)
		}
	}
}

func TestAdmissionOfTheSameManifestChangesNothing(t *testing.T) {
	t.Parallel()
	for _, tool := range manifestTools {
		t.Run(string(tool), func(t *testing.T) {
			t.Parallel()
			const author = "app=web,tier=db"
			svc := authored(t, newNamespace(t, settings.Reroute, east, west), author, nil)
			must(t, storedRerouted(tool.store(t, svc), author))
			first := await(t, home, svc.Namespace, svc.Name, isFollowed)
			tool.expectNoDrift(t, home, svc, first)
		})
	}
}

// expectNoDrift applies a manifest again, and checks that the Service stays as it was first stored.
func (tool authorTool) expectNoDrift(t *testing.T, c *cluster.Cluster, manifest, first *corev1.Service) {
	t.Helper()
	// Times in managedFields count seconds, and would hide a write in the same one.
	settled := time.Now().Unix()
	eventually(t, "the next second", func(context.Context) error {
		if time.Now().Unix() == settled {
			return errors.New("it has not begun")
		}
		return nil
	})

	// This covers the resourceVersion, so not even a write took place.
	if diff := cmp.Diff(first, tool.storeIn(t, c, manifest)); diff != "" {
		t.Errorf("the second apply changed the Service (-first +second):\n%s", diff)
	}
	if tool != clientSideApply && tool != serverSideApply {
		return
	}
	file := manifestFileOf(t, t.TempDir(), manifest)
	if out, err := c.Kubectl(t.Context(), "diff", "--filename", file, fmt.Sprint("--server-side=", tool.isServerSide())); err != nil || out.Stdout != "" {
		t.Errorf("kubectl diff: %v\n%s", err, out.Stdout)
	}
}

func TestAdmissionLetsEachSelectorChangeTakeEffect(t *testing.T) {
	t.Parallel()
	for _, tool := range manifestTools {
		t.Run(string(tool), func(t *testing.T) {
			t.Parallel()
			namespace := newNamespace(t, settings.Reroute, east, west)
			for _, author := range []string{"app=v1,tier=db", "app=v2,tier=db", "app=v2", "name=a", "app.kubernetes.io/name=b"} {
				must(t, storedRerouted(tool.store(t, authored(t, namespace, author, nil)), author))
			}
		})
	}
}

func TestAdmissionRefusesWithTheCure(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name        string
		mode        settings.Mode
		selector    string
		annotations map[string]string
		want        []string
	}{
		{"colliding keys", settings.Reroute, "name=a,app.kubernetes.io/name=b", nil, []string{`"name"`, `"app.kubernetes.io/name"`, "pilotfish.dev/mode=off"}},
		{"regexp", settings.Reroute, "app=web", map[string]string{admiralty.AnnotationNoPrefix: "tier=("}, []string{admiralty.AnnotationNoPrefix, "missing closing )"}},
		{"copy type", settings.Reroute, "app=web", map[string]string{api.AnnotationCopyType: "NodePort"}, []string{`"NodePort"`, "ClusterIP, Same"}},
		{"form", settings.Reroute, "app=web", map[string]string{api.AnnotationSelector: "app=web"}, []string{"Rerouted, Original"}},
		{"clusters", settings.Follow, "app=web", map[string]string{api.AnnotationClusters: "east west"}, []string{`"east west"`, "commas"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			namespace := newNamespace(t, tc.mode, east, west)
			bad := authored(t, namespace, tc.selector, tc.annotations)
			expectRefusal(t, home.Create(t.Context(), bad.DeepCopy()), tc.want...)

			createService(t, home, namespace, bad.Name)
			_, err := kubectlReplace.write(t, bad)
			expectRefusal(t, err, tc.want...)
		})
	}
}

func TestAdmissionSavesTheWholeOriginalUnderARegexp(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t, settings.Reroute, east, west)
	const author = "app=web,tier=db"
	for _, exempt := range []string{"tier", "app"} {
		svc := authored(t, namespace, author, map[string]string{admiralty.AnnotationNoPrefix: "^" + exempt + "="})
		must(t, storedRerouted(clientSideApply.store(t, svc), author, exempt))
	}
	must(t, storedRerouted(edit(t, home, namespace, "web", func(svc *corev1.Service) {
		delete(svc.Annotations, admiralty.AnnotationNoPrefix)
	}), author))
}

func TestAdmissionWarnsOfTheNearestSpelling(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t, settings.Follow, east, west)
	created, err := clientSideApply.write(t, authored(t, namespace, "app=web", map[string]string{"pilotfish.dev/cluster": "east"}))
	must(t, err)
	labelled := kubectl(t, home, "label", "--overwrite", "namespace", namespace, api.LabelMode+"=rerouted")
	for want, got := range map[string]string{"did you mean annotation pilotfish.dev/clusters?": created.Stderr, `did you mean "reroute"?`: labelled.Stderr} {
		if strings.Count(got, want) != 1 {
			t.Errorf("kubectl printed %q, want one warning with %q", got, want)
		}
	}
}

func TestAdmissionOfADryRunStoresNothing(t *testing.T) {
	t.Parallel()
	svc := newService(newNamespace(t, settings.Reroute), "web")
	must(t, home.Create(t.Context(), svc, client.DryRunAll))
	must(t, storedRerouted(svc, "app=web"))
	if err := home.Get(t.Context(), client.ObjectKeyFromObject(svc), svc); !apierrors.IsNotFound(err) {
		t.Errorf("after a dry run, reading the Service gives %v, want NotFound", err)
	}
}

func TestAdmissionOfAGeneratedName(t *testing.T) {
	t.Parallel()
	svc := createService(t, home, newNamespace(t, settings.Reroute, east, west), "web", func(svc *corev1.Service) {
		svc.Name, svc.GenerateName = "", "web-"
	})
	must(t, storedRerouted(svc, "app=web"))
	await(t, east, svc.Namespace, svc.Name, hasSelector(svc.Spec.Selector))
}

func TestAdmissionOfABackupKeepsTheAuthorsKeys(t *testing.T) {
	t.Parallel()
	const author = "app.kubernetes.io/name=web"
	backup := clientSideApply.store(t, authored(t, newNamespace(t, settings.Reroute, east, west), author, nil))
	restoreInto := func(mode settings.Mode) *corev1.Service {
		return createService(t, home, newNamespace(t, mode, east, west), backup.Name, func(svc *corev1.Service) {
			svc.Annotations, svc.Finalizers = maps.Clone(backup.Annotations), slices.Clone(backup.Finalizers)
			svc.Spec.Selector = maps.Clone(backup.Spec.Selector)
		})
	}

	restored := restoreInto(settings.Reroute)
	must(t, storedRerouted(restored, author))
	if !maps.Equal(restored.Annotations, backup.Annotations) || !slices.Equal(restored.Finalizers, []string{api.FinalizerFollow}) {
		t.Errorf("restored with annotations %v and finalizers %v, want those of the backup", restored.Annotations, restored.Finalizers)
	}
	for mode, want := range map[settings.Mode][]string{
		settings.Follow: {corev1.LastAppliedConfigAnnotation, admiralty.AnnotationIsDelegate, api.AnnotationAdded},
		settings.Off:    {corev1.LastAppliedConfigAnnotation},
	} {
		restored := restoreInto(mode)
		must(t, hasSelector(map[string]string{"app.kubernetes.io/name": "web"})(restored))
		if got := slices.Sorted(maps.Keys(restored.Annotations)); !slices.Equal(got, want) {
			t.Errorf("restored in mode %s with annotations %q, want %q", mode, got, want)
		}
	}
}

func TestAdmissionReadsAModeInAnyCase(t *testing.T) {
	t.Parallel()
	for _, typed := range []settings.Mode{"Reroute", "REROUTE", "reRoute"} {
		namespace := newNamespace(t, typed, east, west)
		must(t, storedRerouted(createService(t, home, namespace, "web"), "app=web"))
		await(t, home, namespace, "web", isFollowed)

		exempt := createService(t, home, namespace, "db", func(svc *corev1.Service) { svc.Labels = map[string]string{api.LabelMode: "oFF"} })
		must(t, hasSelector(map[string]string{"app": "db"})(exempt))
	}
}

func TestAdmissionAddsTheAdministratorsAnnotations(t *testing.T) {
	stopController(t)
	must(t, pilotfish.Start(t.Context(), "--service-annotations=example.com/team=platform", "--service-annotations=example.com/tiers=a,b"))
	for _, mode := range []settings.Mode{settings.Reroute, settings.Follow} {
		own := map[string]string{"example.com/team": "shop"}
		svc := serverSideApply.store(t, authored(t, newNamespace(t, mode, east, west), "app=web", own))
		if svc.Annotations["example.com/team"] != "shop" || svc.Annotations["example.com/tiers"] != "a,b" {
			t.Errorf("in mode %s the annotations are %v, want the author's team and the administrator's tiers", mode, svc.Annotations)
		}
		svc = edit(t, home, svc.Namespace, svc.Name, func(svc *corev1.Service) { metav1.SetMetaDataLabel(&svc.ObjectMeta, api.LabelMode, "off") })
		if !maps.Equal(svc.Annotations, own) {
			t.Errorf("after leaving mode %s the annotations are %v, want %v", mode, svc.Annotations, own)
		}
	}
}

// The tests below check that the documented limits are real, and that their cures work.

func TestAdmissionLimitAKeyIsRemovedByItsStoredName(t *testing.T) {
	t.Parallel()
	svc := authored(t, newNamespace(t, settings.Reroute, east, west), "app=web,tier=db", nil)
	must(t, home.Create(t.Context(), svc))
	for _, tc := range []struct{ key, want string }{{"tier", "app=web,tier=db"}, {admiralty.Prefix + "tier", "app=web"}} {
		patched := newService(svc.Namespace, svc.Name)
		patched.Spec.Selector = nil
		must(t, home.Patch(t.Context(), patched, mergePatch(fmt.Sprintf(`{"spec":{"selector":{%q:null}}}`, tc.key))))
		must(t, storedRerouted(patched, tc.want))
	}
}

func TestAdmissionLimitANewManagerForcesOnce(t *testing.T) {
	t.Parallel()
	for first, manager := range map[authorTool]string{clientSideApply: "kubectl", serverSideApply: "second"} {
		t.Run(string(first), func(t *testing.T) {
			t.Parallel()
			svc := authored(t, newNamespace(t, settings.Reroute, east, west), "app=web", nil)
			first.store(t, svc)
			_, err := serverSideApply.write(t, svc, "--field-manager", manager)
			expectRefusal(t, err, "conflict", ".spec.selector")
			serverSideApply.store(t, svc, "--field-manager", manager, "--force-conflicts")
			must(t, storedRerouted(serverSideApply.store(t, svc, "--field-manager", manager), "app=web"))
		})
	}
}

func TestAdmissionLimitHelmDropsItsLastReroutedKeyOnlyServerSide(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t, settings.Reroute, east, west)
	exemptTier := map[string]string{admiralty.AnnotationNoPrefix: "^tier="}
	clientSideHelm.store(t, authored(t, namespace, "app=web,tier=db", exemptTier))
	svc := authored(t, namespace, "tier=db", exemptTier)
	must(t, storedRerouted(clientSideHelm.store(t, svc), "app=web,tier=db", "tier"))
	must(t, storedRerouted(serverSideHelm.store(t, svc), "tier=db", "tier"))
}

func TestAdmissionLimitHelmDropsAKeyItNeverSentOnlyServerSide(t *testing.T) {
	t.Parallel()
	pair := newTwins(t, false)
	pair.write(clientSideHelm, "app=web")
	pair.move(toOriginal)
	pair.write(kubectlPatch, "tier=db")
	pair.write(clientSideHelm, "app=web,tier=db")
	pair.move(toRerouted)
	must(t, storedRerouted(clientSideHelm.store(t, authored(t, pair.optedIn, "app=web", nil)), "app=web,tier=db"))
	pair.write(serverSideHelm, "app=web")
}
