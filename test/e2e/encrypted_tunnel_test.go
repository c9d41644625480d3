//go:build e2e && linux

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/test/internal/echo"
	"pilotfish.dev/pilotfish/test/internal/fleet"
	"pilotfish.dev/pilotfish/test/internal/install"
)

const gatewayNodePort = "30443"

// These share a fleet, and come in the order of a link's life. From the second to the last but one, a firewall between
// the clusters admits only the gateways' port and the API servers'.
func TestTunnel(t *testing.T) {
	f := startTunnels(t)
	runInOrder(t, []step{
		{"ReplacesExposed", f.testReplacingExposed},
		{"CarriesEachKindOfTrafficEncrypted", f.testEachKindOfTraffic},
		{"SurvivesNewCertificatesAndCAs", f.testNewCertificates},
		{"SurvivesAStopOfTheController", f.testStoppingTheController},
		{"SurvivesARollout", f.testRollout},
		{"SurvivesAKilledReplica", f.testKillingAReplica},
		{"MovesTrafficOffACutPath", func(t *testing.T) {
			testCuttingThePath(t, newTenant(t, f.Fleet, "merge"), apiPorts(t, f.Fleet), func() error { return f.raiseFirewall(t) })
		}},
		{"EndsWhatIsNoLongerShared", f.testUnsharing},
		{"GivesWayToExposed", f.testReturningToExposed},
	})
}

// step is a subtest that builds on those before it.
type step struct {
	name string
	test func(*testing.T)
}

// runInOrder stops at the first step that fails.
func runInOrder(t *testing.T, steps []step) {
	for _, s := range steps {
		if !t.Run(s.name, s.test) {
			return
		}
	}
}

// tunnels is two peers with the same pod range, and a gateway each. Home's certificates come from cert-manager, and
// east manages its own.
type tunnels struct {
	*tenant
	// routes has one for each direction.
	routes []route
	plugin func(t *testing.T, args ...string)
}

const (
	streamingService = `
apiVersion: v1
kind: Service
metadata: {name: %[1]s, annotations: {pilotfish.dev/expose: NodePort}}
spec:
  selector: {app: %[1]s}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: stream, port: 9000}
    - {name: datagrams, port: 9000, protocol: UDP}
`
	headlessService = `
apiVersion: v1
kind: Service
metadata: {name: db, annotations: {pilotfish.dev/expose: NodePort, pilotfish.dev/hostnames: Qualified}}
spec:
  clusterIP: None
  selector: {app: db}
  ports: [{name: http, port: 80, targetPort: http}]
`
)

// gatewayFleet is the fleet that TestTunnel hands on to TestWeightsThroughATunnel, which switches it off.
var gatewayFleet *fleet.Fleet

func switchOffGateways(ctx context.Context) error {
	if gatewayFleet == nil {
		return nil
	}
	return gatewayFleet.SwitchOff(ctx)
}

// meshGateways returns a new tenant in gatewayFleet, with the link Exposed. It starts that fleet if it does not run.
func meshGateways(t *testing.T) *tunnels {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	isNew := gatewayFleet == nil || gatewayFleet.Home.IsOff()
	if isNew {
		var err error
		gatewayFleet, err = startBare(ctx, fleet.Options{Name: "tunnel-" + rand.String(5), Topology: fleet.Overlapping})
		must(t, err)
	}
	cleanup(t, func(ctx context.Context) error {
		if t.Failed() { // A step that failed may have left the fleet in any state.
			return gatewayFleet.SwitchOff(ctx)
		}
		return nil
	})
	if isNew {
		installGateways(t, gatewayFleet)
	}

	f := &tunnels{tenant: newTenant(t, gatewayFleet, "merge")}
	f.plugin = func(t *testing.T, args ...string) {
		t.Helper()
		pluginFor(t, f.Members()...)(args...)
	}
	f.mesh(t, "Exposed")
	return f
}

// installGateways installs or upgrades Pilotfish in both clusters at once. The flags are Helm's.
func installGateways(t *testing.T, f *fleet.Fleet, flags ...string) {
	t.Helper()
	values := append([]string{
		"--set=replicas=1,metrics.secure=false,gateway.enabled=true,gateway.service.type=NodePort,gateway.service.nodePort=" + gatewayNodePort,
		fmt.Sprintf("--set=externalCIDRs={%s}", f.LAN.Guests),
	}, flags...)
	var installs errgroup.Group
	installs.Go(func() error { return f.Home.Install(t.Context(), values...) })
	installs.Go(func() error {
		return f.East.Install(t.Context(), append(slices.Clone(values), fleet.SelfManagedCertificate)...)
	})
	if err := installs.Wait(); err != nil {
		t.Fatalf("%v\n%s%s", err, describe(f.Home, install.Namespace), describe(f.East, install.Namespace))
	}
}

// upgradeGateways replaces the controllers and the gateways, through Helm. It does not wait for the old pods to go.
func upgradeGateways(t *testing.T, f *fleet.Fleet, build string) {
	t.Helper()
	installGateways(t, f, fmt.Sprintf("--set=podAnnotations.build=%s,gateway.podAnnotations.build=%[1]s", build))
}

func startTunnels(t *testing.T) *tunnels {
	t.Helper()
	f := meshGateways(t)
	var apps []*app
	for _, m := range f.Members() {
		apps = append(apps, f.deployPods(t, m, appLabel, "in-"+m.Name, 1, echoPod(m)))
		f.apply(t, m, fmt.Sprintf(streamingService, "in-home")+"---"+fmt.Sprintf(streamingService, "in-east")+"---"+headlessService)
		f.deployDatabase(t, m, "db")
	}
	f.routes = []route{{f.startCaller(t, f.Home), apps[1]}, {f.startCaller(t, f.East), apps[0]}}
	return f
}

func (f *tunnels) mesh(t *testing.T, network string) {
	t.Helper()
	f.plugin(t, "mesh", "home", "east", "--network", network, "--all-namespaces")
}

func (f *tunnels) raiseFirewall(t *testing.T) error {
	t.Helper()
	open := append(apiPorts(t, f.Fleet), gatewayNodePort)
	return errors.Join(f.Home.Machine.AdmitOnly(t.Context(), open...), f.East.Machine.AdmitOnly(t.Context(), open...))
}

// podURL leads to the pod db-0 in a route's other cluster.
func (r route) podURL() string {
	return fmt.Sprintf("http://db-0-%s.db:%d", r.to.member.Name, echo.Port)
}

// awaitRoutes waits until each caller reaches the other cluster's Service, and its pod db-0 by name.
func (f *tunnels) awaitRoutes(t *testing.T) {
	t.Helper()
	for _, r := range f.routes {
		r.from.awaitAnswers(t, r.url(), r.to)
		r.from.awaitAnswersFrom(t, r.podURL(), echo.Identity{Cluster: r.to.member.Name, Pod: "db-0"})
	}
}

// load keeps new connections going both ways, and a conversation on each of the networks. Nothing may fail until the
// result is called.
func (f *tunnels) load(t *testing.T, networks ...string) (stop func()) {
	t.Helper()
	var stops []func()
	for _, r := range f.routes {
		stops = append(stops, r.from.sendSteadily(t, r.url()))
		for _, network := range networks {
			begun := r.from.converse(t, network, r.to.name)
			stops = append(stops, func() { begun.checkEnds(t, r.to.member) })
		}
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// markersSeen sends each kind of traffic both ways, and counts the frames between the clusters that show a payload.
func (f *tunnels) markersSeen(t *testing.T) (marked int) {
	t.Helper()
	frames := 0
	stop, err := f.East.Machine.Capture(func(frame []byte) {
		if frames++; bytes.Contains(frame, []byte(echo.Marker)) {
			marked++
		}
	})
	must(t, err)
	stop = sync.OnceFunc(stop)
	defer stop()
	for _, r := range f.routes {
		r.from.awaitAnswers(t, r.url()+"/"+echo.Marker, r.to)
		r.from.awaitAnswersFrom(t, r.podURL()+"/"+echo.Marker, echo.Identity{Cluster: r.to.member.Name, Pod: "db-0"})
		for _, network := range []string{"tcp", "udp"} {
			r.from.converse(t, network, r.to.name).checkEnds(t, r.to.member)
		}
	}
	if stop(); frames < sampleSize {
		t.Errorf("the capture has only %d frames", frames)
	}
	return marked
}

// awaitExposures waits until each cluster has some exposure, or until none has.
func (f *tunnels) awaitExposures(t *testing.T, open bool) {
	t.Helper()
	for _, m := range f.Members() {
		eventually(t, fmt.Sprintf("the exposures in %s to open or close", m.Name), func(ctx context.Context) error {
			var list corev1.ServiceList
			err := m.List(ctx, &list, client.InNamespace(f.namespace), client.MatchingLabels{"pilotfish.dev/role": "exposure"})
			if err == nil && (len(list.Items) > 0) != open {
				return fmt.Errorf("there are %d", len(list.Items))
			}
			return err
		})
	}
}

// loadWithPods is load for new connections alone, to the Services and to the named pods.
func (f *tunnels) loadWithPods(t *testing.T) (stop func()) {
	t.Helper()
	stopServices, stopPod := f.load(t), f.routes[0].from.sendSteadily(t, f.routes[0].podURL())
	return func() {
		stopServices()
		stopPod()
	}
}

func (f *tunnels) testReplacingExposed(t *testing.T) {
	f.awaitRoutes(t)
	f.awaitExposures(t, true)
	if f.markersSeen(t) == 0 {
		t.Fatal("the capture shows no payload on an Exposed link, so it could not show one on a Tunnel either")
	}
	defer f.loadWithPods(t)()
	f.mesh(t, "Tunnel")
	for _, m := range f.Members() {
		awaitLink(t, m, f.Others(m)[0], "Encrypted=True")
	}
	f.awaitExposures(t, false)
	must(t, f.raiseFirewall(t))
	f.awaitRoutes(t)
}

func (f *tunnels) testEachKindOfTraffic(t *testing.T) {
	if marked := f.markersSeen(t); marked > 0 {
		t.Errorf("%d frames between the clusters show a payload", marked)
	}
	f.plugin(t, "check")

	t.Log("A followed Service with a machine, and a mirror")
	tn := newTenant(t, f.Fleet, "follow")
	machine, err := tn.AddMachine(t.Context())
	must(t, err)
	must(t, f.Home.Machine.AdmitOnly(t.Context(), append(apiPorts(t, f.Fleet), gatewayNodePort, strconv.Itoa(echo.Port))...))
	(&vm{Machine: machine}).serve(t)
	tn.apply(t, tn.Home, fmt.Sprintf(probedWorkload, machine.Addr))
	url := tn.createService(t, "web", nil)
	db, fromHome := tn.mirrorDatabase(t)
	tn.startCaller(t, tn.East).awaitAnswersFrom(t, url, vmIdentity)
	reachMirroredPod(t, fromHome, db, "db-1")
	must(t, f.raiseFirewall(t))
}

func (f *tunnels) testUnsharing(t *testing.T) {
	r := f.routes[0]
	r.from.awaitAnswers(t, r.url(), r.to)
	stream := r.from.converse(t, "tcp", r.to.name)
	awaitOpenConnections(t, r.to.member, 1)
	f.kubectl(t, r.to.member, "annotate", "service", r.to.name, "pilotfish.dev/clusters="+r.to.member.Name)
	awaitOpenConnections(t, r.to.member, 0)
	if result := stream.end(t); result.Failure == "" {
		t.Errorf("a stream to a Service that is no longer shared went on, with %s", result.Identity)
	}

	// If the withdrawal were still on its way, the old rules could answer, and it would then fail the next step's requests.
	eventually(t, "home to withdraw the endpoints", func(ctx context.Context) error {
		importing, err := f.importing(ctx, endpoints.IsReady)
		if importing.Has(r.to.name) {
			return errors.New("a slice has them")
		}
		return err
	})
	r.from.awaitProxy(t)
	f.kubectl(t, r.to.member, "annotate", "service", r.to.name, "pilotfish.dev/clusters-")
	f.awaitRoutes(t)
}

func (f *tunnels) testReturningToExposed(t *testing.T) {
	for _, m := range f.Members() {
		must(t, m.Machine.Reconnect(t.Context()))
	}
	defer f.loadWithPods(t)()
	f.mesh(t, "Exposed")
	for _, m := range f.Members() {
		eventually(t, "no slice in "+m.Name+" to lead through the gateway", func(ctx context.Context) error {
			var list discoveryv1.EndpointSliceList
			err := m.List(ctx, &list, client.InNamespace(f.namespace), client.HasLabels{"pilotfish.dev/via-gateway"})
			if len(list.Items) > 0 {
				return fmt.Errorf("%s does", list.Items[0].Name)
			}
			return err
		})
	}
	for _, r := range f.routes {
		r.from.checkAnswersStay(t, r.url(), r.to)
	}
}
