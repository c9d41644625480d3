package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/pki"
	"pilotfish.dev/pilotfish/internal/plan/reach"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/metric"
	"pilotfish.dev/pilotfish/test/internal/process"
)

const (
	// tunnelQuota is the most gateway ports that a namespace of a tunnelEnd may have.
	tunnelQuota = 6
	// ownGatewaySecret is an administrator's Secret for the gateway.
	ownGatewaySecret = "own-gateway-tls"
)

// tunnelEnd is a cluster with Pilotfish, a gateway, and a link to one other such.
//
// Its pods' addresses are not real, so no test may connect to a Service's port on a gateway.
type tunnelEnd struct {
	*cluster.Cluster
	id         string
	controller *install.Pilotfish
	gateway    *install.Gateway
	peer       *tunnelEnd
}

// newTunnelEnd starts one that has no link yet. If secret is nil, the gateway's certificate is self-managed.
func newTunnelEnd(t *testing.T, secret map[string][]byte) *tunnelEnd {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("each gateway needs a loopback address of its own, and only Linux has several")
	}
	e := &tunnelEnd{Cluster: newCluster(t)}
	e.id = identityOf(t, e.Cluster)
	must(t, install.MultiClusterCRDs(t.Context(), e.Cluster))
	// The Services' ports are below those that package host hands out.
	values := fmt.Sprintf("--set=certificate.selfManaged=true,gateway.enabled=true,"+
		"gateway.ports.first=10000,gateway.ports.last=10999,gateway.ports.quota=%d", tunnelQuota)
	if secret == nil {
		applyChart(t, e.Cluster, values)
	} else {
		applyChart(t, e.Cluster, values, "--set=gateway.certificate.existingSecret="+ownGatewaySecret)
		must(t, e.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: install.Namespace, Name: ownGatewaySecret}, Data: secret}))
	}
	var err error
	e.controller, err = testbed.Attach(t.Context(), e.Cluster)
	must(t, err)
	cleanup(t, e.controller.Stop)
	e.startController(t)
	e.gateway = e.addGateway(t)
	return e
}

// startController starts one that takes no Lease, so that it outlasts its API server.
func (e *tunnelEnd) startController(t *testing.T) {
	t.Helper()
	must(t, e.controller.Start(t.Context(), "--leader-elect=false"))
}

// addGateway runs one more replica, and marks its pod as ready once it is.
func (e *tunnelEnd) addGateway(t *testing.T) *install.Gateway {
	t.Helper()
	g, err := e.controller.AddGateway(t.Context())
	must(t, err)
	cleanup(t, func(context.Context) error {
		log, err := g.Log()
		if t.Failed() {
			t.Logf("from %s in %s:\n%s", g.Pod.Name, e.Name, process.Tail(log, 20))
		}
		return err
	})
	must(t, g.Start(t.Context()))
	must(t, e.SetPodReady(t.Context(), g.Pod, true))
	return g
}

// newGatewaySecret returns a certificate from a new CA, as an administrator's own issuer would store it.
func newGatewaySecret(t *testing.T) map[string][]byte {
	t.Helper()
	issuer := pki.Policy{Lifetimes: pki.Lifetimes{CA: 48 * time.Hour, Serving: 24 * time.Hour}, Host: "gateway.example.com", Client: true}
	var (
		ring pki.Keyring
		err  error
	)
	now := time.Now()
	for step, due := issuer.Next(ring, now); !now.Before(due); step, due = issuer.Next(ring, now) {
		ring, err = issuer.Take(step, ring, now)
		must(t, err)
	}
	data, err := ring.Encode()
	must(t, err)
	return map[string][]byte{corev1.TLSCertKey: data[corev1.TLSCertKey], corev1.TLSPrivateKeyKey: data[corev1.TLSPrivateKeyKey], tunnel.BundleKey: ring.Bundle()}
}

func (e *tunnelEnd) setNetwork(t *testing.T, network v1alpha1.Network) {
	t.Helper()
	edit(t, e.Cluster, "", e.peer.Name, func(l *v1alpha1.RemoteCluster) { l.Spec.Network = network })
}

func (e *tunnelEnd) awaitLink(t *testing.T, checks ...func(*v1alpha1.RemoteCluster) error) *v1alpha1.RemoteCluster {
	t.Helper()
	return await(t, e.Cluster, "", e.peer.Name, checks...)
}

// carriedBy passes for a link whose traffic takes a network. waiting says whether that is only until a tunnel works.
func carriedBy(network v1alpha1.Network, waiting bool) func(*v1alpha1.RemoteCluster) error {
	return func(l *v1alpha1.RemoteCluster) error {
		if l.Status.Network != network || (l.Status.PlainTextUntil != nil) != waiting {
			return fmt.Errorf("it has network %q, plainTextUntil %v and conditions %v", l.Status.Network, l.Status.PlainTextUntil, l.Status.Conditions)
		}
		return nil
	}
}

// awaitDecoded returns what one of the gateway's ConfigMaps holds, once that passes a test.
func awaitDecoded[T any](t *testing.T, e *tunnelEnd, name string, decode func(*corev1.ConfigMap) (T, error), what string, passes func(T) bool) (found T) {
	t.Helper()
	await(t, e.Cluster, install.Namespace, name, func(stored *corev1.ConfigMap) (err error) {
		if found, err = decode(stored); err == nil && !passes(found) {
			return fmt.Errorf("it does not show %s: %+v", what, found)
		}
		return err
	})
	return found
}

func (e *tunnelEnd) awaitTable(t *testing.T, what string, passes func(tunnel.Table) bool) tunnel.Table {
	t.Helper()
	return awaitDecoded(t, e, tunnel.TableName, tunnel.TableIn, what, passes)
}

func (e *tunnelEnd) table(t *testing.T) tunnel.Table {
	t.Helper()
	return e.awaitTable(t, "a generation", func(table tunnel.Table) bool { return table.Generation != 0 })
}

func (e *tunnelEnd) awaitCard(t *testing.T, what string, passes func(tunnel.Card) bool) tunnel.Card {
	t.Helper()
	return awaitDecoded(t, e, tunnel.Name, tunnel.CardIn, what, passes)
}

// awaitReport looks at that of the first replica.
func (e *tunnelEnd) awaitReport(t *testing.T, what string, passes func(tunnel.Report) bool) tunnel.Report {
	t.Helper()
	return awaitDecoded(t, e, tunnel.ReportsName, func(stored *corev1.ConfigMap) (report tunnel.Report, err error) {
		err = json.Unmarshal([]byte(stored.Data[e.gateway.Pod.Name]), &report)
		return report, err
	}, what, passes)
}

func (e *tunnelEnd) awaitPath(t *testing.T, works bool) {
	t.Helper()
	e.awaitReport(t, fmt.Sprint("that the path works: ", works), func(r tunnel.Report) bool {
		return r.Paths[e.peer.id].Decided() && (r.Paths[e.peer.id] == reach.Works) == works
	})
}

// awaitPort returns the gateway's port for a Service's port 80, or for that of one of its pods.
func (e *tunnelEnd) awaitPort(t *testing.T, svc *corev1.Service, hostname string) int32 {
	t.Helper()
	uid := await[corev1.Service](t, e.Cluster, svc.Namespace, svc.Name).UID
	carries := func(l tunnel.Listener) bool {
		return l.Receiver == uid && l.Peer == e.peer.id && l.Hostname == hostname && l.Port == 80 && l.Freed == 0
	}
	table := e.awaitTable(t, "a port for "+svc.Name, func(table tunnel.Table) bool { return slices.ContainsFunc(table.Listeners, carries) })
	return table.Listeners[slices.IndexFunc(table.Listeners, carries)].Local
}

// awaitTunnelled waits until a Service leads to its port on the first replica, to some local pods, and to nothing else.
func (e *tunnelEnd) awaitTunnelled(t *testing.T, svc *corev1.Service, local ...*corev1.Pod) {
	t.Helper()
	want := []string{route("http", e.gateway.Pod.Status.PodIP, e.awaitPort(t, svc, ""))}
	for _, pod := range local {
		want = append(want, route("http", pod.Status.PodIP, 8080))
	}
	awaitRoutes(t, e.Cluster, svc, want...)
}

// awaitGrant waits until the peer may reach a Service, or may not.
func (e *tunnelEnd) awaitGrant(t *testing.T, svc *corev1.Service, granted bool) {
	t.Helper()
	uid := await[corev1.Service](t, e.Cluster, svc.Namespace, svc.Name).UID
	e.awaitTable(t, fmt.Sprintf("that %s is shared: %t", svc.Name, granted), func(table tunnel.Table) bool {
		return granted == slices.ContainsFunc(table.Grants, func(g tunnel.Grant) bool { return g.UID == uid && slices.Contains(g.Peers, e.peer.id) })
	})
}

// awaitRest waits until the controller has asked for the peer's card twice more, and then has nothing to do.
func (e *tunnelEnd) awaitRest(t *testing.T) {
	t.Helper()
	first := -1.0
	eventually(t, "the controller in "+e.Name+" to rest", func(ctx context.Context) error {
		page, err := e.controller.Metrics(ctx)
		if err != nil {
			return err
		}
		asked := metric.Sum(page, "controller_runtime_reconcile_total{", fmt.Sprintf(`controller="tunnel/%s"`, e.peer.Name))
		if first < 0 {
			first = asked
		}
		if busy := metric.Sum(page, "workqueue_depth{") + metric.Sum(page, "controller_runtime_active_workers{"); busy > 0 || asked < first+2 {
			return fmt.Errorf("it has %v keys to work on, and has asked for the card %v times", busy, asked-first)
		}
		return nil
	})
}

// awaitLogged waits until a replica has printed a text more often than some number of times.
func awaitLogged(t *testing.T, g *install.Gateway, text string, earlier int) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s to log %q", g.Pod.Name, text), func(context.Context) error {
		if timesLogged(t, g, text) <= earlier {
			return errors.New("it has not")
		}
		return nil
	})
}

func timesLogged(t *testing.T, g *install.Gateway, text string) int {
	t.Helper()
	log, err := g.Log()
	must(t, err)
	return strings.Count(log, text)
}
