package integration

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/check"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/install"
)

// One story takes two clusters with real gateways through every command that knows of tunnels.
func TestPluginTunnel(t *testing.T) {
	t.Parallel()
	const namespace = "shop"
	near, far := newTunnelEnd(t, nil), newTunnelEnd(t, nil)
	near.peer, far.peer = far, near
	for _, e := range []*tunnelEnd{near, far} {
		nameSite(t, e.Cluster, e.Name)
		must(t, e.controller.Stop(t.Context()))
		must(t, e.controller.Start(t.Context(), "--cluster-name="+e.Name)) // It takes the Lease, which status looks for.
	}
	createNamespace(t, near.Cluster, namespace, settings.Off)
	createNamespace(t, far.Cluster, namespace, settings.Merge)
	svc := createService(t, near.Cluster, namespace, "web")
	pod := backend(t, near.Cluster, svc, "web")
	backend(t, far.Cluster, createService(t, far.Cluster, namespace, "web"), "web")
	admin := pluginAt(t, near.Cluster, far.Cluster)

	linkFar := []string{"link", far.Name, "--remote-context", far.Name, "--network=tunnel", "-A"}
	assertSays(t, admin.run(t, append(linkFar, "--gateway-address", far.gateway.Addr.String())...).Stderr, "The tunnel carries nothing yet")
	admin.awaitSays(t, cli.ExitUnhealthy, "status", "Encrypted=False", "give both the same")

	// The link from near keeps the address that it has.
	mesh := meshCommand([]*cluster.Cluster{near.Cluster, far.Cluster}, "--network=Tunnel", "--gateway-address", near.Name+"="+near.gateway.Addr.String())
	assertSays(t, admin.run(t, mesh...).Stderr, far.Name+": Encrypted and Reachable", near.Name+": Encrypted and Reachable")
	must(t, equal(get[v1alpha1.RemoteCluster](t, near.Cluster, "", far.Name).Spec.GatewayAddress, far.gateway.Addr.String()))
	assertSays(t, admin.run(t, linkFar...).Stderr, "takes the tunnel")

	awaitClaimedBy(t, far.Cluster, svc, far.Cluster)
	admin.awaitSays(t, cli.ExitOK, "preview shop --mode=merge",
		near.Name+" gains 1 pod from "+far.Name+", through its gateway", far.Name+" gains 1 pod from "+near.Name+", through its gateway")
	kubectl(t, near.Cluster, "label", "--overwrite", "namespace", namespace, api.LabelMode+"=merge")
	near.awaitTunnelled(t, svc, pod)
	admin.awaitSays(t, cli.ExitOK, "status", far.Name+" Connected Tunnel", "shop web merge 1/1 1/1 OK")
	admin.awaitSays(t, cli.ExitOK, "explain -n shop web", "through the gateway", fmt.Sprintf("gateway ports: %d/TCP", near.awaitPort(t, svc, "")),
		"("+near.gateway.Pod.Name+")", "pods behind the tunnel: 1 of 1 ready")

	// No controller here runs Deployments or load balancers.
	admin.awaitFindings(t, "",
		finding(check.Failed, check.Gateway, "", "0 of its 2 replicas", "describe pods"),
		finding(check.Passed, check.Gateway, "certificate", "valid until", ""),
		finding(check.Warning, check.Gateway, "address", "spec.gatewayAddress", "gateway.service.type"),
		finding(check.Warning, check.Gateway, "service", "open to anyone", "sourceRanges"),
		finding(check.Warning, check.Gateway, far.Name, "may write", "--read-only"),
		finding(check.Passed, check.Permissions, far.Name, "", ""),
		finding(check.Passed, check.Encryption, "", far.Name, ""))
	for role := range strings.FieldsSeq(kubectl(t, far.Cluster, "get", "clusterroles", "-l", api.LabelLink, "-o", "name").Stdout) {
		if strings.HasSuffix(role, "-gateway") {
			kubectl(t, far.Cluster, "delete", role)
		}
	}
	admin.awaitFindings(t, "",
		finding(check.Failed, check.Permissions, far.Name, "get configmaps "+tunnel.Name, "--network Tunnel"),
		finding(check.Failed, check.Link, far.Name, "Encrypted is False (Forbidden)", ""))

	must(t, near.controller.Stop(t.Context()))
	admin.run(t, "uninstall", "--yes")
	must(t, equal(fmt.Sprint(*get[appsv1.Deployment](t, near.Cluster, install.Namespace, tunnel.Name).Spec.Replicas), "0"))
}
