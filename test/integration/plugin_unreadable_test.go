package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/check"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/install"
)

// appendUnreadableCondition writes a time that a CRD's schema accepts and Go does not.
func appendUnreadableCondition(t *testing.T, c *cluster.Cluster, namespace, object string) {
	t.Helper()
	kubectl(t, c, "-n", namespace, "patch", object, "--subresource=status", "--type=json", "--patch",
		`[{"op": "add", "path": "/status/conditions/-", "value": {
		"type": "Odd", "status": "True", "reason": "Odd", "message": "", "lastTransitionTime": "2026-12-25t20:00:00z"}}]`)
}

func assertSays(t *testing.T, printed string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(printed, phrase) {
			t.Errorf("want %q in %s", phrase, printed)
		}
	}
}

// The controller is stopped before the objects are spoilt, so that it cannot mend them.
func TestPluginAndHookWithUnreadableObjects(t *testing.T) {
	spare := newCluster(t)
	must(t, install.MultiClusterCRDs(t.Context(), spare))
	// Kubernetes 1.37 refuses a number that overflows its format, but still serves one that an older version stored.
	kubectl(t, spare, "patch", "crd/serviceimports.multicluster.x-k8s.io", "--type=json", "--patch",
		`[{"op": "remove", "path": "/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties/sessionAffinityConfig`+
			`/properties/clientIP/properties/timeoutSeconds/format"}]`)
	installed, err := testbed.Install(t.Context(), spare)
	must(t, err)
	cleanup(t, installed.Stop)
	namespace := newNamespace(t, settings.Off, east)
	createNamespace(t, spare, namespace, settings.Follow)
	admin := pluginAt(t, spare, east)
	admin.run(t, linkEast("-n", namespace)...)

	export(t, spare, createService(t, spare, namespace, "web"))
	createService(t, spare, namespace, "bystander")
	must(t, spare.Create(t.Context(), &v1alpha1.ExternalWorkload{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "vm", Labels: appLabel("web")},
		Spec: v1alpha1.ExternalWorkloadSpec{
			WorkloadIPs: []v1alpha1.WorkloadIP{{IP: "192.0.2.10"}}, Ports: []v1alpha1.WorkloadPort{{Name: "http", Port: 8080}}, AssumeReady: true,
		},
	}))
	must(t, spare.Create(t.Context(), &v1alpha1.ServiceSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "db"},
		Spec:       v1alpha1.ServiceSetSpec{Selector: appLabel("db"), Headless: &v1alpha1.Headless{}},
	}))
	derivedOf(t, spare, newService(namespace, "web"))
	objects := []string{"externalworkload/vm", "serviceset/db", "serviceexport/web", "serviceimport/web", "remotecluster/east"}
	kubectl(t, spare, append([]string{"-n", namespace, "wait", "--for=jsonpath={.status.conditions[0].type}"}, objects...)...)
	await(t, spare, namespace, "vm", isPublished)
	await(t, spare, namespace, "bystander", copiedTo("east"))
	must(t, installed.Stop(t.Context()))

	for _, object := range objects {
		appendUnreadableCondition(t, spare, namespace, object)
	}
	kubectl(t, spare, "-n", namespace, "patch", "serviceimport/web", "--type=merge", "--patch",
		`{"spec": {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 99999999999}}}}`)
	theirs := export(t, east, newService(namespace, "theirs"))
	cleanup(t, func(ctx context.Context) error { return east.Delete(ctx, theirs) })
	kubectl(t, east, "-n", namespace, "patch", "serviceexport/theirs", "--subresource=status", "--type=merge", "--patch",
		`{"status": {"conditions": []}}`)
	appendUnreadableCondition(t, east, namespace, "serviceexport/theirs")
	named := []string{"RemoteCluster east"}
	for _, format := range []string{"ExternalWorkload %s/vm", "ServiceSet %s/db", "ServiceExport %s/web", "ServiceImport %s/web"} {
		named = append(named, fmt.Sprintf(format, namespace))
	}
	inEast := "ServiceExport " + namespace + "/theirs in east"

	t.Run("status", func(t *testing.T) {
		printed := strings.Join(strings.Fields(admin.exits(t, cli.ExitUnhealthy, "status").Stdout), " ")
		assertSays(t, printed, named...)
		assertSays(t, printed, inEast, "east Unreadable", "bystander follow 0/0 0/0 ControllerStopped", "web import 1/1 - Unreadable")
	})
	t.Run("explain", func(t *testing.T) {
		bystander := admin.exits(t, cli.ExitUnhealthy, "explain", "-n", namespace, "bystander")
		assertSays(t, bystander.Stdout, "RemoteCluster east")
		assertSays(t, bystander.Stderr, "falls short: ControllerStopped\n")
		assertSays(t, admin.exits(t, cli.ExitUnhealthy, "explain", "-n", namespace, "web").Stdout, "vm", "Unreadable: field status.conditions")
		assertSays(t, admin.exits(t, cli.ExitUnhealthy, "explain", "-n", namespace, "serviceimport/web").Stdout,
			"ServiceImport "+namespace+"/web: field spec.")
	})
	t.Run("check", func(t *testing.T) {
		admin.exits(t, cli.ExitUnhealthy, "check")
		want := []check.Finding{finding(check.Passed, check.Permissions, "east", "", "")}
		for _, object := range append(named, inEast) {
			want = append(want, finding(check.Failed, check.Readable, object, "cannot be read", "correct"))
		}
		admin.awaitFindings(t, "", want...)
	})
	t.Run("link and unlink", func(t *testing.T) {
		run := admin.exits(t, cli.ExitFailed, linkEast("-n", namespace, "--token-lifetime=2h", "--timeout=1s")...)
		assertSays(t, run.Stderr, "RemoteCluster east updated", "RemoteCluster east: field status.conditions")
		run = admin.run(t, "unlink", "east", "--dry-run")
		assertSays(t, run.String(), "east: Service "+namespace+"/bystander", "RemoteCluster east: field status.conditions")
	})
	t.Run("uninstall", func(t *testing.T) {
		assertSays(t, admin.run(t, "uninstall", "--dry-run").Stdout, named[1]+": field status.conditions")
	})
	t.Run("the hook", func(t *testing.T) {
		kubectl(t, spare, "-n", install.Namespace, "annotate", "deployment", install.Name, "meta.helm.sh/release-name="+install.Name)
		log := runHook(t, spare).Stderr
		for _, object := range named {
			assertSays(t, log, object+": field ")
		}
		assertSays(t, log, "Service "+namespace+"/bystander")
		if left := leftBy(t, spare, spare); len(left) > 0 {
			t.Errorf("there are %v", left)
		}
		awaitRole(t, east, namespace, owner.Copy, 0)
		// The workload's other condition is its user's, and stays.
		for object, want := range map[string]string{
			"externalworkload/vm": "Odd", "serviceset/db": "", "serviceexport/web": "", "remotecluster/east": "",
		} {
			left := kubectl(t, spare, "-n", namespace, "get", object, "-o", "jsonpath={.status.conditions[*].type}{.metadata.finalizers}").Stdout
			if left != want {
				t.Errorf("%s has conditions and finalizers %q, want %q and no %s", object, left, want, api.FinalizerLink)
			}
		}
	})
	t.Run("unlink removes an unreadable link", func(t *testing.T) {
		kubectl(t, spare, "patch", "remotecluster/east", "--subresource=status", "--type=merge", "--patch",
			`{"status": {"lastContactTime": "2026-12-25t20:00:00z"}}`)
		admin.run(t, "unlink", "east")
		if left := linkObjects(t, east, spare); left != "" {
			t.Errorf("unlink left\n%s", left)
		}
	})
}
