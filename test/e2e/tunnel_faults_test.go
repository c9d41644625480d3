//go:build e2e && linux

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/test/internal/fleet"
	"pilotfish.dev/pilotfish/test/internal/install"
)

// recovery is how soon after a replica is killed every new connection must succeed again.
const recovery = 5 * time.Second

func ownKey(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: install.Namespace, Name: name}
}

func inOwnNamespace(t *testing.T, m *fleet.Member, args ...string) {
	t.Helper()
	_, err := m.Kubectl(t.Context(), append(args, "--namespace", install.Namespace)...)
	must(t, err)
}

func gatewayPods(ctx context.Context, m *fleet.Member) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := m.List(ctx, &list, client.InNamespace(install.Namespace), client.MatchingLabels(tunnel.PodLabels()))
	return list.Items, err
}

// awaitCertificate waits until a Secret has another certificate than an earlier one, which may be nil, every replica
// presents it, and the card has no CA but the Secret's.
func awaitCertificate(t *testing.T, m *fleet.Member, secretName string, earlier *tunnel.Identity) (id *tunnel.Identity) {
	t.Helper()
	eventually(t, "the gateway in "+m.Name+" to present a new certificate", func(ctx context.Context) error {
		var (
			secret        corev1.Secret
			card, reports corev1.ConfigMap
		)
		replicas, err := gatewayPods(ctx, m)
		err = errors.Join(err, m.Get(ctx, ownKey(secretName), &secret), m.Get(ctx, ownKey(tunnel.Name), &card), m.Get(ctx, ownKey(tunnel.ReportsName), &reports))
		if err != nil {
			return err
		}
		if id, err = tunnel.IdentityIn(secret.Data, time.Now()); err != nil {
			return err
		}
		switch isBehind := func(pod corev1.Pod) bool { return !strings.Contains(reports.Data[pod.Name], id.Serial()) }; {
		case earlier != nil && id.Serial() == earlier.Serial():
			return errors.New("the Secret has the earlier one")
		case len(replicas) == 0 || slices.ContainsFunc(replicas, isBehind):
			return fmt.Errorf("the reports are %v", reports.Data)
		case !slices.Equal(tunnel.Fingerprints(card.Data[tunnel.BundleKey]), tunnel.Fingerprints(id.Bundle)):
			return errors.New("the card has other CAs than the Secret")
		}
		return nil
	})
	return id
}

// awaitTrust waits until every replica in one cluster trusts exactly the CAs of another's certificate.
func awaitTrust(t *testing.T, m *fleet.Member, other *tunnel.Identity) {
	t.Helper()
	eventually(t, m.Name+" to trust only the new CA", func(ctx context.Context) error {
		var stored corev1.ConfigMap
		if err := m.Get(ctx, ownKey(tunnel.Name), &stored); err != nil {
			return err
		}
		card, err := tunnel.CardIn(&stored)
		for _, stance := range card.Links {
			if slices.Equal(stance.Trusts, tunnel.Fingerprints(other.Bundle)) {
				return nil
			}
		}
		return errors.Join(fmt.Errorf("its links are %v", card.Links), err)
	})
}

func (f *tunnels) testNewCertificates(t *testing.T) {
	defer f.load(t, "tcp", "udp")()
	f.rotateCertificates(t)
	f.awaitRoutes(t)
}

// rotateCertificates renews a certificate, and then replaces both gateways' CAs.
func (f *tunnels) rotateCertificates(t *testing.T) {
	const issued, selfManaged, authority = "pilotfish-gateway-tls", "pilotfish-gateway-self-managed-tls", "pilotfish-gateway-ca"
	atHome, inEast := awaitCertificate(t, f.Home, issued, nil), awaitCertificate(t, f.East, selfManaged, nil)

	t.Log("cert-manager renews home's certificate")
	inOwnNamespace(t, f.Home, "delete", "secret", issued)
	renewed := awaitCertificate(t, f.Home, issued, atHome)

	t.Log("Both CAs get a new key")
	inOwnNamespace(t, f.East, "patch", "secret", selfManaged, "--type=merge", `--patch={"data":null}`)
	inOwnNamespace(t, f.Home, "delete", "secret", authority)
	inOwnNamespace(t, f.Home, "wait", "--for=create", "secret/"+authority, "--timeout="+patience.String())
	inOwnNamespace(t, f.Home, "delete", "secret", issued)
	newAtHome, newInEast := awaitCertificate(t, f.Home, issued, renewed), awaitCertificate(t, f.East, selfManaged, inEast)
	if slices.Equal(tunnel.Fingerprints(newAtHome.Bundle), tunnel.Fingerprints(atHome.Bundle)) ||
		slices.Equal(tunnel.Fingerprints(newInEast.Bundle), tunnel.Fingerprints(inEast.Bundle)) {
		t.Fatal("a CA has kept its key")
	}
	awaitTrust(t, f.East, newAtHome)
	awaitTrust(t, f.Home, newInEast)
}

func (f *tunnels) testStoppingTheController(t *testing.T) {
	defer f.load(t, "tcp", "udp")()
	scale := func(replicas string) {
		for _, m := range f.Members() {
			inOwnNamespace(t, m, "scale", "deployment", install.Name, "--replicas="+replicas)
		}
	}
	scale("0")
	for _, m := range f.Members() {
		inOwnNamespace(t, m, "wait", "--for=delete", "pods", "--selector=app.kubernetes.io/name=pilotfish", "--timeout="+patience.String())
	}

	t.Log("The gateway finds a new pod by itself")
	f.routes[0].to.scale(t, 2)
	f.awaitRoutes(t)

	scale("1")
	for _, m := range f.Members() {
		inOwnNamespace(t, m, "rollout", "status", "deployment", install.Name, "--timeout="+patience.String())
	}
}

// awaitReplicas waits until a cluster has two ready replicas that are not among some earlier ones, and the slices of
// the routes' Services list just those. It returns them.
func (f *tunnels) awaitReplicas(t *testing.T, m *fleet.Member, earlier ...corev1.Pod) (replicas []corev1.Pod) {
	t.Helper()
	eventually(t, "the slices in "+m.Name+" to list the new replicas", func(ctx context.Context) error {
		var list discoveryv1.EndpointSliceList
		all, err := gatewayPods(ctx, m)
		if err = errors.Join(err, m.List(ctx, &list, client.InNamespace(f.namespace), client.HasLabels{"pilotfish.dev/via-gateway"})); err != nil {
			return err
		}
		listed := sets.New[string]()
		for _, slice := range list.Items {
			if slices.ContainsFunc(f.routes, func(r route) bool { return r.to.name == slice.Labels[discoveryv1.LabelServiceName] }) {
				maps.Copy(listed, endpoints.Passing(&slice, endpoints.IsReady))
			}
		}
		replicas = slices.DeleteFunc(all, func(pod corev1.Pod) bool {
			return !listed.Has(pod.Status.PodIP) || slices.ContainsFunc(earlier, func(old corev1.Pod) bool { return old.UID == pod.UID })
		})
		if len(replicas) != 2 || listed.Len() != 2 {
			return fmt.Errorf("they list %v, of which %d are new", sets.List(listed), len(replicas))
		}
		return nil
	})
	return replicas
}

func (f *tunnels) testRollout(t *testing.T) {
	old := map[*fleet.Member][]corev1.Pod{f.Home: f.awaitReplicas(t, f.Home), f.East: f.awaitReplicas(t, f.East)}
	defer f.load(t)()
	var streams []conversation
	for _, r := range slices.Repeat(f.routes, 4) {
		streams = append(streams, r.from.converse(t, "tcp", r.to.name))
	}
	for _, m := range f.Members() {
		inOwnNamespace(t, m, "rollout", "restart", "deployment", tunnel.Name)
	}
	for _, m := range f.Members() {
		f.awaitReplicas(t, m, old[m]...)
	}
	for _, r := range f.routes {
		r.from.awaitProxy(t)
	}
	for _, r := range f.routes { // The old replicas now get no new connections, and carry only the streams.
		r.from.checkAnswersStay(t, r.url(), r.to)
		r.from.converse(t, "udp", r.to.name).checkEnds(t, r.to.member)
	}
	for _, stream := range streams {
		stream.checkEnds(t, f.Others(stream.from.member)[0])
	}
	for m, replicas := range old {
		awaitGone(t, m, replicas)
	}
}

// awaitGone waits until some pods no longer exist.
func awaitGone(t *testing.T, m *fleet.Member, pods []corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		eventually(t, pod.Name+" in "+m.Name+" to be gone", func(ctx context.Context) error {
			if err := m.Get(ctx, client.ObjectKeyFromObject(&pod), &corev1.Pod{}); err != nil {
				return client.IgnoreNotFound(err)
			}
			return errors.New("it still exists")
		})
	}
}

// openConnections returns how many of peers' TCP connections each replica in a cluster is serving, by pod.
func openConnections(ctx context.Context, m *fleet.Member) (map[string]int, error) {
	replicas, err := gatewayPods(ctx, m)
	series := regexp.MustCompile(`(?m)^pilotfish_gateway_open_connections\{direction="inbound",peer="\w+",protocol="TCP"\} (\d+)$`)
	open := map[string]int{}
	for _, pod := range replicas {
		metrics, err := m.Clientset.CoreV1().Pods(install.Namespace).ProxyGet("http", pod.Name, "8080", "/metrics", nil).DoRaw(ctx)
		found := series.FindSubmatch(metrics)
		if found == nil {
			return nil, errors.Join(fmt.Errorf("%s has no such metric", pod.Name), err)
		}
		open[pod.Name], _ = strconv.Atoi(string(found[1])) // The pattern admits only digits.
	}
	return open, err
}

// awaitOpenConnections waits until a cluster's replicas serve that many in all, and returns each one's number.
func awaitOpenConnections(t *testing.T, m *fleet.Member, want int) (open map[string]int) {
	t.Helper()
	eventually(t, fmt.Sprintf("the gateway in %s to serve %d connections", m.Name, want), func(ctx context.Context) (err error) {
		open, err = openConnections(ctx, m)
		total := 0
		for _, n := range open {
			total += n
		}
		if err == nil && (total != want || len(open) == 0) {
			return fmt.Errorf("it serves %v", open)
		}
		return err
	})
	return open
}

func (f *tunnels) testKillingAReplica(t *testing.T) {
	r, replicas := f.routes[0], f.awaitReplicas(t, f.East)
	var (
		streams []conversation
		open    map[string]int
	)
	for open[replicas[0].Name] == 0 || open[replicas[1].Name] == 0 {
		if len(streams) == sampleSize {
			t.Fatalf("one replica has all the streams: %v", open)
		}
		streams = append(streams, r.from.converse(t, "tcp", r.to.name))
		open = awaitOpenConnections(t, f.East, len(streams))
	}

	victim := replicas[0]
	must(t, killContainerOf(victim.Name))
	time.Sleep(recovery)
	for _, r := range f.routes {
		must(t, r.from.sample(t.Context(), r.url(), identities(t, r.to)))
	}
	broken := 0
	for _, stream := range streams {
		if stream.end(t).Failure != "" {
			broken++
		}
	}
	if broken != open[victim.Name] {
		t.Errorf("%d streams broke, and the replicas had %v", broken, open)
	}

	// A restarted container counts as a crash in every later test.
	inOwnNamespace(t, f.East, "delete", "pod", victim.Name, "--timeout="+patience.String())
	f.awaitReplicas(t, f.East, victim)
}

// killContainerOf ends the process of a gateway or an echo pod as a crash would. The sandbox shows only the
// processes that it started.
func killContainerOf(pod string) error {
	commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range commands {
		if command, _ := os.ReadFile(name); bytes.Contains(command, []byte("\x00--pod="+pod+"\x00")) { // A process may end meanwhile.
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name))) // The pattern begins with a digit.
			return syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return errors.Join(fmt.Errorf("no process belongs to %s", pod), err)
}
