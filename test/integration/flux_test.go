package integration

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/test/internal/checkout"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/process"
)

// fluxController reconciles Services with the engine of one of Flux's controllers; see test/flux.
type fluxController struct {
	cluster       *cluster.Cluster
	program, name string
}

func buildFlux(t *testing.T, c *cluster.Cluster) []fluxController {
	t.Helper()
	program := filepath.Join(t.TempDir(), "flux")
	build := exec.CommandContext(t.Context(), "go", "build", "-C", checkout.Path("test/flux"), "-ldflags=-s -w", "-o", program)
	build.Env = append(build.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	_, err := process.Run(build)
	must(t, err)
	return []fluxController{{c, program, "kustomize-controller"}, {c, program, "helm-controller"}}
}

// expect reconciles a manifest, checks what the engine found, and returns the stored Service.
func (f fluxController) expect(t *testing.T, want string, manifest *corev1.Service, when string) *corev1.Service {
	t.Helper()
	out, err := process.Run(exec.CommandContext(t.Context(), f.program, f.cluster.KubeconfigFile(), manifestFileOf(t, t.TempDir(), manifest), f.name))
	must(t, err)
	if got := strings.TrimSpace(out.Stdout); got != want {
		t.Fatalf("%s the Service is %s, want %s", when, got, want)
	}
	return get[corev1.Service](t, f.cluster, manifest.Namespace, manifest.Name)
}

// expectRealChanges changes the selector in the cluster and then in the manifest, and puts it back.
func (f fluxController) expectRealChanges(t *testing.T, manifest *corev1.Service) {
	t.Helper()
	stored := get[corev1.Service](t, f.cluster, manifest.Namespace, manifest.Name).Spec.Selector
	for _, key := range []string{"app", "tier", "zone"} {
		must(t, f.cluster.Patch(t.Context(), manifest.DeepCopy(), mergePatch(`{"spec":{"selector":{"`+key+`":"other"}}}`)))
		must(t, hasSelector(stored)(f.expect(t, "configured", manifest, "after an edit of "+key)))
	}

	shorter := manifest.DeepCopy()
	delete(shorter.Spec.Selector, "tier")
	if got := f.expect(t, "configured", shorter, "with a key dropped from Git").Spec.Selector; len(got) != len(stored)-1 {
		t.Fatalf("the selector is %v, want one key fewer than in %v", got, stored)
	}
	must(t, hasSelector(stored)(f.expect(t, "configured", manifest, "with the key back in Git")))
	f.expect(t, "unchanged", manifest, "after those changes")
}

func TestFluxSeesOnlyRealDrift(t *testing.T) {
	t.Parallel()
	for _, flux := range buildFlux(t, home) {
		t.Run(flux.name+"/every mode", func(t *testing.T) {
			t.Parallel()
			manifest := authored(t, newNamespace(t, settings.Follow, east, west), tieredSelector, nil)
			flux.expect(t, "created", manifest, "at first")
			for _, step := range []struct {
				mode    settings.Mode
				settled func(*corev1.Service) error
			}{
				{settings.Follow, isFollowed}, {settings.Merge, holds(api.ConditionMerged, "")}, {settings.Off, unmarked},
			} {
				relabelNamespace(t, manifest.Namespace, step.mode)
				await(t, home, manifest.Namespace, "web", step.settled)
				flux.expect(t, "unchanged", manifest, "in mode "+string(step.mode))
			}
			flux.expectRealChanges(t, manifest)
		})
		for name, annotations := range map[string]map[string]string{"reroute": nil, "reroute with a regexp": {admiralty.AnnotationNoPrefix: exemptTier}} {
			t.Run(flux.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				namespace := newNamespace(t, settings.Reroute, east, west)
				manifest := authored(t, namespace, tieredSelector, annotations)
				flux.expect(t, "created", manifest, "at first")
				await(t, home, namespace, "web", isFollowed, inForm(settings.Rerouted))
				flux.expect(t, "unchanged", manifest, "with no pod")
				flux.expectRealChanges(t, manifest)

				must(t, home.CreatePod(t.Context(), cluster.NewPod(namespace, "ordinary", manifest.Spec.Selector)))
				await(t, home, namespace, "web", hasSelector(manifest.Spec.Selector))
				flux.expect(t, "unchanged", manifest, "once it is restored")

				must(t, home.CreatePod(t.Context(), proxyPod(namespace, "proxy", manifest.Spec.Selector)))
				await(t, home, namespace, "web", inForm(settings.Rerouted))
				flux.expect(t, "unchanged", manifest, "once it is rerouted again")

				relabelNamespace(t, namespace, settings.Off)
				await(t, home, namespace, "web", hasSelector(manifest.Spec.Selector), is("let go", func(svc *corev1.Service) bool {
					return len(svc.Finalizers)+len(svc.Status.Conditions) == 0
				}))
				flux.expect(t, "unchanged", manifest, "after opting out")
			})
		}
	}
}
