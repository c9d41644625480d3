package integration

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/check"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/explain"
	"pilotfish.dev/pilotfish/internal/plugin/neighbours"
	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/link"
)

// shiftBed is a weightsBed with an administrator of the cluster that has the gateway.
type shiftBed struct {
	weightsBed
	admin pluginUser
}

// These send no traffic; the tests in test/e2e do that.
func TestPluginWeights(t *testing.T) {
	t.Parallel()
	b := shiftBed{weightsBed: weightsBed{here: newTunnelEnd(t, nil), there: newCluster(t)}}
	nameSite(t, b.here.Cluster, b.here.Name)
	must(t, b.here.controller.Stop(t.Context()))
	must(t, b.here.controller.Start(t.Context(), "--cluster-name="+b.here.Name)) // It takes the Lease, which the plugin looks for.
	must(t, link.Connect(t.Context(), b.here.Cluster, b.there))
	b.admin = pluginAt(t, b.here.Cluster, b.there)

	// These change the gateway or the link, so they run before the others.
	t.Run("a shift goes back if connections fail, or a replica lags", b.testReplicaReports)
	t.Run("every command knows a weighted Service", b.testCommands)
	for name, test := range map[string]func(shiftBed, *testing.T){
		"a refusal writes nothing":                   shiftBed.testRefusals,
		"a shift goes back if the target is emptied": shiftBed.testEmptied,
		"a shift goes back if the target is drained": shiftBed.testDrained,
		"an interrupted shift can go on or back":     shiftBed.testInterrupted,
		"a shift yields to another writer":           shiftBed.testOvertaken,
		"a tenant can shift":                         shiftBed.testTenant,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(b, t)
		})
	}
}

// shift returns the command that shifts a deployment to the other cluster.
func (b shiftBed) shift(d deployment, flags ...string) []string {
	return append([]string{"shift", "-n", d.svc.Namespace, d.svc.Name, "--to", b.there.Name}, flags...)
}

func (b shiftBed) stored(t *testing.T, d deployment) *corev1.Service {
	t.Helper()
	return get[corev1.Service](t, b.here.Cluster, d.svc.Namespace, d.svc.Name)
}

// during runs a shift that watches its first step for an hour, calls act once it does, and returns how it ended.
func (b shiftBed) during(t *testing.T, d deployment, want cli.ExitCode, act func(*os.Process)) pluginRun {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, b.admin.program, b.shift(d, "--step=10", "--interval=1h")...)
	var stdout, stderr strings.Builder
	cmd.Env, cmd.Stdout = append(cmd.Environ(), "KUBECONFIG="+b.admin.kubeconfig), &stdout
	progress, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	acted := false
	for lines := bufio.NewScanner(io.TeeReader(progress, &stderr)); lines.Scan(); {
		if !acted && strings.Contains(lines.Text(), "the weights are in effect") {
			acted = true
			act(cmd.Process)
		}
	}
	err = cmd.Wait()
	run := pluginRun{code: cli.ExitCode(cmd.ProcessState.ExitCode())}
	if run.Stdout, run.Stderr = stdout.String(), stderr.String(); !acted || run.code != want {
		t.Fatalf("want a step in effect and then exit code %d, got %v: %s", want, err, run)
	}
	t.Log(run)
	return run
}

func (b shiftBed) testCommands(t *testing.T) {
	d := b.merge(t, "commands")
	here, there := b.here.Name, b.there.Name
	run := b.admin.run(t, "shift", "-n", "commands", "svc/web", "--to", strings.ToUpper(there), "--percent", "10%", "--step=25", "--interval=0")
	t.Log(run)
	assertSays(t, run.Stderr, "has no weights", here+" 50%", "Step 1 of 2: 25% to "+there, "Step 2 of 2: 10% to "+there)
	assertSays(t, run.Stdout, there+" gets 10%", "To go back: kubectl annotate service -n commands web "+api.AnnotationWeights+"-")
	must(t, weighedAs(b.weights(90, 10))(b.stored(t, d)))

	status := b.admin.awaitSays(t, cli.ExitOK, "status -n commands", "commands web merge 1/1 1/1 OK", here+" 90% 90%", there+" 10% 10%")
	companion := b.here.companionOf(t, d.svc).Name
	if strings.Contains(status.Stdout, companion) {
		t.Errorf("the companion has a row: %s", status)
	}
	t.Log(b.admin.awaitSays(t, cli.ExitOK, "explain -n commands web", there+": 10% asked, 10% in effect", "as stored: app=web,"+api.SelectorWeighted,
		"companion "+companion, "("+b.here.gateway.Pod.Name+")", "Pod "+d.pods[b.here.Cluster].Name+": ready"))
	shares := printedJSON[explain.Explanation](t, b.admin.run(t, "explain", "-n", "commands", "web", "-o", "json")).Shares
	if shares == nil || !shares.InEffect || shares.Weights[there] != 10 || len(shares.Clusters) != 2 {
		t.Errorf("the shares are %+v", shares)
	}
	b.admin.awaitSays(t, cli.ExitOK, "explain -n commands "+companion, "Pilotfish's companion for Service web")
	t.Log(b.admin.awaitSays(t, cli.ExitOK, "preview commands --mode=off", "the selector is restored", here+" loses 1 endpoint from "+there))
	b.admin.awaitSays(t, cli.ExitOK, "preview commands --mode=merge", "No Service would change")

	kubectl(t, b.here.Cluster, "-n", "commands", "create", "ingress", "front", "--rule=/=web:80")
	b.admin.awaitFindings(t, "",
		finding(check.Warning, check.Weights, "", "commands/web", "describe pods"), // No controller here runs Deployments.
		finding(check.Warning, check.Neighbours, string(neighbours.WeightedIngress), "Ingress front", ""),
		finding(check.Passed, check.Services, "", "", ""))

	assertSays(t, b.admin.run(t, "drain", there, "--settle=0").Stdout, "it gets no new connections")
	b.admin.awaitSays(t, cli.ExitOK, "status -n commands", there+" 10% 0% it is drained", here+" 90% 100%")
	must(t, b.here.SetPodReady(t.Context(), d.pods[b.here.Cluster], false))
	b.admin.awaitSays(t, cli.ExitOK, "drain --dry-run "+there, "nowhere else to go", "commands/web in "+here)
	b.admin.run(t, "undrain", there)
	must(t, b.there.SetPodReady(t.Context(), d.pods[b.there], false))
	b.admin.awaitSays(t, cli.ExitUnhealthy, "status -n commands", "NoneReady")
}

// A second replica, which does not run, reports what the test needs it to.
func (b shiftBed) testReplicaReports(t *testing.T) {
	d := b.merge(t, "reports")
	original := fmt.Sprintf("%s = 90%%, %s=10,", strings.ToUpper(b.here.Name), b.there.Name)
	d.edit(t, b.here.Cluster, weighs(original))
	uid := d.await(t, b.here.Cluster, weighedAs(original)).UID
	replica, err := b.here.controller.AddGateway(t.Context())
	must(t, err)
	report := func(r tunnel.Report) {
		encoded, err := json.Marshal(r)
		must(t, err)
		edit(t, b.here.Cluster, install.Namespace, tunnel.ReportsName, func(reports *corev1.ConfigMap) { reports.Data[replica.Pod.Name] = string(encoded) })
	}
	must(t, b.here.SetPodReady(t.Context(), replica.Pod, true))
	cleanup(t, func(ctx context.Context) error { return b.here.SetPodReady(ctx, replica.Pod, false) })

	report(tunnel.Report{Generation: b.here.table(t).Generation})
	run := b.admin.exits(t, cli.ExitFailed, b.shift(d, "--timeout=1s")...)
	assertSays(t, run.Stderr, "gave up waiting for the weights", "The shift has gone back")
	must(t, equal(b.stored(t, d).Annotations[api.AnnotationWeights], original))

	report(tunnel.Report{Generation: math.MaxInt64})
	run = b.during(t, d, cli.ExitUnhealthy, func(*os.Process) {
		report(tunnel.Report{Generation: math.MaxInt64, Failing: map[types.UID][]string{uid: {b.there.Name}}})
	})
	assertSays(t, run.Stderr, "connections to "+b.there.Name+" fail", "The shift has gone back")
	must(t, equal(b.stored(t, d).Annotations[api.AnnotationWeights], original))

	// The failure goes on, and must not keep anyone from moving away.
	b.admin.run(t, b.shift(d, "--percent=0", "--step=5", "--interval=0")...)
	b.here.awaitSplit(t, d.svc, b.weights(100, 0), ipv4Of(d.pods[b.there])...)
}

func (b shiftBed) testRefusals(t *testing.T) {
	d := b.merge(t, "refusals")
	createService(t, b.here.Cluster, "refusals", "empty")
	createService(t, b.here.Cluster, "refusals", "failover", func(svc *corev1.Service) {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, api.AnnotationTraffic, string(settings.Failover))
	})
	to := " --to " + b.there.Name
	for command, want := range map[string]struct {
		code   cli.ExitCode
		phrase string
	}{
		"web":                          {cli.ExitUsage, "name a cluster with --to"},
		"web " + b.there.Name:          {cli.ExitUsage, "name one Service"},
		"deploy/web" + to:              {cli.ExitUsage, "cannot shift"},
		"web --percent 101" + to:       {cli.ExitUsage, "from 0 to 100"},
		"web --percent 0.5" + to:       {cli.ExitUsage, "whole number"},
		"web --step 0" + to:            {cli.ExitUsage, "from 1 to 100"},
		"web --interval -1s" + to:      {cli.ExitUsage, "cannot be negative"},
		"web --timeout 0" + to:         {cli.ExitUsage, "more than zero"},
		"web --to nowhere":             {cli.ExitFailed, "choose one of " + b.here.Name + ", " + b.there.Name},
		"absent" + to:                  {cli.ExitFailed, "has no Service absent"},
		"empty" + to:                   {cli.ExitFailed, "has no ready endpoints"},
		"failover" + to:                {cli.ExitFailed, "its traffic setting is Failover"},
		"web --dry-run --step 25" + to: {cli.ExitOK, "Step 2 of 2: 100%"},
	} {
		assertSays(t, b.admin.exits(t, want.code, strings.Fields("shift -n refusals "+command)...).String(), want.phrase)
	}
	if all := kubectl(t, b.here.Cluster, "-n", d.svc.Namespace, "get", "services", "-o", "yaml").Stdout; strings.Contains(all, api.AnnotationWeights) {
		t.Errorf("a Service has weights: %s", all)
	}
}

func (b shiftBed) testEmptied(t *testing.T) {
	d := b.merge(t, "emptied")
	run := b.during(t, d, cli.ExitUnhealthy, func(*os.Process) { must(t, b.there.SetPodReady(t.Context(), d.pods[b.there], false)) })
	assertSays(t, run.Stderr, b.there.Name+" has no ready endpoints", "has no annotation "+api.AnnotationWeights+" again")
	if svc := b.stored(t, d); metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationWeights) || settings.IsWeighted(svc) {
		t.Errorf("it has the annotations %v and the selector %v", svc.Annotations, svc.Spec.Selector)
	}
}

func (b shiftBed) testDrained(t *testing.T) {
	d := b.merge(t, "drained")
	setOnNamespace(t, b.here.Cluster, "drained", api.AnnotationWeights, b.weights(4, 1))
	run := b.during(t, d, cli.ExitUnhealthy, func(*os.Process) { setOnNamespace(t, b.there, "drained", api.AnnotationDrain, "true") })
	assertSays(t, run.Stderr, "its namespace's weights", "Step 1 of 8: 30%", b.there.Name+" is drained")
	must(t, weighedAs(b.weights(4, 1))(b.stored(t, d)))
}

func (b shiftBed) testInterrupted(t *testing.T) {
	d := b.merge(t, "interrupted")
	run := b.during(t, d, cli.ExitInterrupted, func(plugin *os.Process) { must(t, plugin.Signal(os.Interrupt)) })
	stored := b.stored(t, d)
	must(t, weighedAs(b.weights(40, 60))(stored))
	assertSays(t, run.Stdout, fmt.Sprintf("is left with %s=%q", api.AnnotationWeights, stored.Annotations[api.AnnotationWeights]))
	offered := func(prefix string) []string {
		_, rest, _ := strings.Cut(run.Stdout, prefix)
		line, _, _ := strings.Cut(rest, "\n")
		return strings.Fields(line)
	}
	assertSays(t, b.admin.run(t, append(offered("To go on: kubectl pilotfish "), "--interval=0")...).Stderr, "Step 1 of 4: 70%")
	must(t, weighedAs(b.weights(0, 100))(b.stored(t, d)))
	kubectl(t, b.here.Cluster, offered("To go back: kubectl ")...)
	b.here.awaitUndiverted(t, d.svc)
}

func (b shiftBed) testOvertaken(t *testing.T) {
	d := b.merge(t, "overtaken")
	kubectl(t, b.here.Cluster, "-n", "overtaken", "annotate", "service", "web", "--field-manager=helm", api.AnnotationWeights+"="+b.weights(9, 1))
	run := b.during(t, d, cli.ExitFailed, func(*os.Process) { d.edit(t, b.here.Cluster, weighs(b.weights(7, 3))) })
	assertSays(t, run.Stderr, "warning: Helm owns annotation "+api.AnnotationWeights, "somebody else has changed the weights")
	must(t, equal(b.stored(t, d).Annotations[api.AnnotationWeights], b.weights(7, 3)))
}

// A tenant reads neither the links, the gateway, nor the cluster's name.
func (b shiftBed) testTenant(t *testing.T) {
	d := b.merge(t, "tenant")
	d.await(t, b.here.Cluster, is("reported on", func(svc *corev1.Service) bool { return len(svc.Status.Conditions) > 0 }))
	tenantWith := func(verbs ...string) pluginUser {
		account, err := link.NewAccount(t.Context(), b.here.Cluster, link.Grant{Namespace: "tenant", Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{"", "discovery.k8s.io"}, Resources: []string{"services", "endpointslices"}, Verbs: verbs},
		}})
		must(t, err)
		tenant := pluginAt(t, b.here.Cluster)
		must(t, clientcmd.WriteToFile(*account.Kubeconfig, tenant.kubeconfig))
		return tenant
	}
	reader := tenantWith("get", "list")
	assertSays(t, reader.exits(t, cli.ExitFailed, b.shift(d)...).Stderr, "cannot patch", "Nothing was changed")
	tenantWith("get", "list", "patch").run(t, b.shift(d, "--percent=80")...)
	must(t, weighedAs(b.weights(20, 80))(b.stored(t, d)))
	reader.awaitSays(t, cli.ExitOK, "status -n tenant", "1/1 1/1? OK", b.here.Name+" 20% 20%", b.there.Name+" 80% 80%")
	reader.awaitSays(t, cli.ExitOK, "explain -n tenant web", b.there.Name+": 80% asked, 80% in effect")
}

// Home has no gateway, so a shift can only take a linked cluster out of use.
func TestPluginShiftWithoutAGateway(t *testing.T) {
	t.Parallel()
	admin, d := pluginAt(t, home, east), followEverywhere(t)
	d.awaitAllUseAll(t)
	shift := func(flags string) []string { return strings.Fields("shift web -n " + d.svc.Namespace + " " + flags) }
	assertSays(t, admin.exits(t, cli.ExitFailed, shift("--to east --percent 10")...).Stderr, "gateway.enabled=true", "--percent 0 or 100")
	assertSays(t, admin.exits(t, cli.ExitFailed, shift("--to east")...).Stderr, "away from the ready pods in home")
	assertSays(t, admin.exits(t, cli.ExitFailed, shift("--to west --context east")...).Stderr, "it is a copy", "in cluster home")
	assertSays(t, admin.run(t, shift("--to east --percent 0")...).Stderr, "warning: connections will be spread")
	admin.awaitSays(t, cli.ExitUnhealthy, "status -n "+d.svc.Namespace, "GatewayMissing", "east 0% 0%", "home 50% 50%", "west 50% 50%")
}
