package integration

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/status"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/test/internal/policy"
)

// TestStatusTellsTheTruth is not parallel, because the exit code of status depends on every link.
func TestStatusTellsTheTruth(t *testing.T) {
	admin := pluginAt(t, home)

	t.Run("no pods and a drain are no faults", func(t *testing.T) {
		svc := followedService(t, settings.Follow)
		command, explain := "status -n "+svc.Namespace, "explain web -n "+svc.Namespace
		admin.awaitSays(t, cli.ExitOK, command, "web follow 0/0 0/0 0/0 NoPods")
		admin.awaitSays(t, cli.ExitOK, explain, "NoPods: for clients in home, east, west")
		admin.awaitSays(t, cli.ExitOK, command+" --problems", "Nothing falls short")

		must(t, home.SetPodReady(t.Context(), backend(t, home, svc, "h"), false))
		admin.awaitSays(t, cli.ExitUnhealthy, command+" --problems", "web follow 0/1 0/0 0/0 NoneReady", "readiness probes")
		tenantOf(t, svc.Namespace).awaitSays(t, cli.ExitUnhealthy, "status", "NoneReady", "it is not known whether the controller runs")

		edit(t, home, svc.Namespace, "web", annotated(api.AnnotationDrain, "true"))
		admin.awaitSays(t, cli.ExitOK, command, "web follow 0/1 drained 0/0 0/0 Drained")
		admin.awaitSays(t, cli.ExitOK, explain, "Drained: for clients in home")
	})

	t.Run("a mistyped namespace is not healthy", func(t *testing.T) {
		assertSays(t, admin.exits(t, cli.ExitFailed, "status", "-n", "shpo").Stderr, "has no namespace shpo")
		assertSays(t, admin.exits(t, cli.ExitUsage, "status", "-n", "shop,tour").Stderr, "give one name")
	})

	t.Run("a mirror with no ready pod", func(t *testing.T) {
		namespace := newNamespace(t, settings.Off, east)
		deleteServicesAfterwards(t, namespace)
		pod := backend(t, east, createService(t, east, namespace, "db", labelled(api.LabelExport, "true")), "db-0")
		admin.awaitVerdict(t, namespace, "")
		must(t, east.SetPodReady(t.Context(), pod, false))
		admin.awaitSays(t, cli.ExitUnhealthy, "status -n "+namespace, "NoneReady")
		admin.awaitSays(t, cli.ExitUnhealthy, "explain db-east -n "+namespace, "NoneReady")
	})

	t.Run("misplaced settings", func(t *testing.T) {
		namespace := newNamespace(t, settings.Merge, east)
		deleteServicesAfterwards(t, namespace)
		svc := createService(t, home, namespace, "web", annotated(api.Prefix+"network", "Flat"))
		createService(t, east, namespace, "web", annotated(api.LabelMode, "merge"))
		backend(t, home, svc, "h", func(pod *corev1.Pod) { pod.Labels[api.LabelExport] = "true" })
		both := []string{"set spec.network of the RemoteCluster", `in east, annotation "pilotfish.dev/mode" has no effect: did you mean label`}
		admin.awaitSays(t, cli.ExitOK, "status -n "+namespace, both...)
		admin.awaitSays(t, cli.ExitOK, "explain web -n "+namespace, append(both, "on a Pod: put label pilotfish.dev/export on the Service")...)
	})

	t.Run("a neighbour's warning is no fault", func(t *testing.T) {
		svc := followedService(t, settings.Follow)
		backend(t, home, svc, "h")
		must(t, home.Create(t.Context(), &networkingv1.NetworkPolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: svc.Namespace, Name: "only-local"},
			Spec: networkingv1.NetworkPolicySpec{Ingress: []networkingv1.NetworkPolicyIngressRule{{
				From: []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{}}},
			}}},
		}))
		admin.awaitSays(t, cli.ExitOK, "status -n "+svc.Namespace, "0/0 OK", "warning for "+svc.Namespace+"/web: in home", "only-local")
		admin.awaitSays(t, cli.ExitOK, "explain web -n "+svc.Namespace, "warning: NetworkPolicy in home", "only-local")
	})

	t.Run("a Service that waits for a Pilotfish that is not installed", func(t *testing.T) {
		namespace := newNamespace(t, settings.Off, east)
		deleteServicesAfterwards(t, namespace)
		setMode(t, east, namespace, settings.Follow)
		createService(t, east, namespace, "web")
		for _, command := range []string{"status", "explain web"} {
			pluginAt(t, east).awaitSays(t, cli.ExitUnhealthy, command+" -n "+namespace, "ControllerStopped", "install Pilotfish")
		}
	})

	t.Run("a write that no condition reports", func(t *testing.T) {
		svc := followedService(t, settings.Follow)
		backend(t, home, svc, "h")
		admin.awaitVerdict(t, svc.Namespace, "")
		liftStatus := forbidWrites(t, home, svc.Namespace, "services/status", policy.Update)
		liftSlices := forbidWrites(t, home, svc.Namespace, "endpointslices", policy.Create)
		backend(t, east, svc, "e")
		admin.awaitVerdict(t, svc.Namespace, survey.OutOfDate)
		admin.awaitSays(t, cli.ExitUnhealthy, "explain web -n "+svc.Namespace, "out of date:", "OutOfDate: Pilotfish has a change to write in home")
		liftSlices()
		liftStatus()
		admin.awaitSays(t, cli.ExitOK, "status -n "+svc.Namespace, "web follow 1/1 1/1 0/0 OK")
	})

	t.Run("a link that is out of contact, within its grace period", func(t *testing.T) {
		svc := followedService(t, settings.Follow)
		awaitReady(t, home, svc, backend(t, west, svc, "w").Status.PodIP)
		restoreLink(t, west)
		editLink(t, west.Name, withGrace(10*time.Minute))
		restoreAPIServer(t, west)
		must(t, west.APIServer.Freeze())
		admin.awaitSays(t, cli.ExitUnhealthy, "explain web --remote-timeout=1s -n "+svc.Namespace, "LinkNotReady: Pilotfish has been out of contact with west")
	})

	t.Run("a controller that has crashed", func(t *testing.T) {
		svc := followedService(t, settings.Follow)
		restoreController(t)
		must(t, pilotfish.Kill())
		admin.awaitSays(t, cli.ExitUnhealthy, "status -n "+svc.Namespace, "east Connected?", "0/0 ControllerStopped", "has stopped renewing Lease")
	})
}

func TestStatusWatches(t *testing.T) {
	t.Parallel()
	admin, svc := pluginAt(t, home), followedService(t, settings.Follow)
	deleteServicesAfterwards(t, svc.Namespace)
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	args := patiently([]string{"status", "--watch", "--interval=200ms", "-n", svc.Namespace, "-o", "json"})
	cmd := exec.CommandContext(ctx, admin.program, args...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+admin.kubeconfig)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())

	stream := json.NewDecoder(out)
	var last json.RawMessage
	awaitHealth := func(want problem.Reason) {
		t.Helper()
		for {
			var document json.RawMessage
			if err := stream.Decode(&document); err != nil {
				t.Fatalf("waiting for %s: %v; the last report was %s", want, err, last)
			}
			if slices.Equal(document, last) {
				t.Errorf("the same report was printed twice: %s", document)
			}
			last = document
			var report status.Report
			must(t, json.Unmarshal(document, &report))
			if len(report.Services) == 1 && report.Services[0].Health == want {
				return
			}
		}
	}
	awaitHealth(problem.NoPods)
	pod := backend(t, east, svc, "e")
	awaitHealth(problem.Available)
	must(t, east.SetPodReady(t.Context(), pod, false))
	awaitHealth(problem.NoneReady)

	must(t, cmd.Process.Signal(os.Interrupt))
	_, err = io.Copy(io.Discard, out)
	must(t, err)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != int(cli.ExitInterrupted) {
		t.Errorf("after an interrupt it ended with %v", err)
	}
}
