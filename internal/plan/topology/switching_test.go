package topology_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// switchable returns a world whose followed web may be exposed, and has a pod in east.
func switchable(t *testing.T, network v1alpha1.Network, changes ...serviceChange) (*gatewayWorld, *corev1.Service) {
	t.Helper()
	w := newGatewayWorld(t, network)
	receiver := w.followOverPeers(append(changes, exposable)...)
	w.run(w.east)
	w.expose(w.home, w.east)
	w.rest(receiver)
	return w, receiver
}

// next makes one plan, and names its endpoints and then those of its stand-ins.
func (w *gatewayWorld) next(receiver *corev1.Service) string {
	w.configure()
	plan := w.sync(w.home, receiver)
	return strings.TrimSuffix(w.leadsTo(plan.Slices)+" > "+w.behind(plan), " > ")
}

func TestSwitchingToATunnelLeavesNoGap(t *testing.T) {
	for name, c := range map[string]struct {
		from           v1alpha1.Network
		changes        []serviceChange
		waiting, after string
	}{
		"Flat":             {flat, nil, "east-0", "gw-0 gw-1"},
		"Exposed":          {exposed, nil, "exposure:east", "gw-0 gw-1"},
		"Flat headless":    {flat, []serviceChange{headless}, "east-0 > gw-0 gw-1", "stand-in:east-0 > gw-0 gw-1"},
		"Exposed headless": {exposed, []serviceChange{headless}, "stand-in:east-0 > exposure:east-0", "stand-in:east-0 > gw-0 gw-1"},
	} {
		t.Run(name, func(t *testing.T) {
			w, receiver := switchable(t, c.from, c.changes...)
			w.ask(w.east, tunnelled, false)
			equal(t, "the problems while it waits", len(w.rest(receiver).Problems), 0)
			equal(t, "while it waits", w.next(receiver), c.waiting)
			w.view.Gateway = nil // The controller has restarted.
			w.sync(w.home, receiver)
			w.ask(w.east, tunnelled, true)
			equal(t, "the first plan after the switch", w.next(receiver), c.after)
			w.ask(w.east, tunnelled, false)
			equal(t, "after the tunnel fails", w.next(receiver), c.after)
		})
		t.Run(name+"/with a restart just after", func(t *testing.T) {
			w, receiver := switchable(t, c.from, c.changes...)
			w.ask(w.east, tunnelled, false)
			before := w.leadsTo(w.rest(receiver).Slices)
			w.ask(w.east, tunnelled, true)
			w.view.Gateway = nil
			equal(t, "before the gateway is known", w.leadsTo(w.sync(w.home, receiver).Slices), before)
			objects := w.east.Objects
			w.east.Objects, w.east.Pending = nil, true
			w.configure()
			equal(t, "before the link has connected", w.leadsTo(w.sync(w.home, receiver).Slices), before)
			w.east.Objects, w.east.Pending = objects, false
			equal(t, "once it has", w.next(receiver), c.after)
		})
		t.Run(name+"/with another writer's slices", func(t *testing.T) {
			w, receiver := switchable(t, c.from, c.changes...)
			w.ask(w.east, tunnelled, true)
			for _, slice := range w.home.Objects.SlicesOf(keyOf(receiver)) {
				slice.Labels[api.LabelOwnerClusterID] = "the-id-of-a-third-cluster"
			}
			w.view.Gateway = nil
			equal(t, "the plain text that is taken over", w.leadsTo(w.sync(w.home, receiver).Slices), "")
		})
		t.Run(name+"/with a late restart", func(t *testing.T) {
			w, receiver := switchable(t, c.from, c.changes...)
			w.ask(w.east, tunnelled, true)
			w.view.Gateway, w.now = nil, w.now.Add(2*time.Minute)
			equal(t, "the plain text that is left", w.leadsTo(w.sync(w.home, receiver).Slices), "")
		})
		t.Run(name+"/out of contact", func(t *testing.T) {
			w, receiver := switchable(t, c.from, c.changes...)
			w.ask(w.east, tunnelled, false)
			w.silence(w.east, time.Second)
			w.now = w.now.Add(tunnel.PlainTextPatience)
			w.ask(w.east, tunnelled, false)
			equal(t, "the plain text that is left", w.next(receiver), "")
		})
	}
}

func TestASwitchAwaitsAPeerOnlyUntilThatIsLost(t *testing.T) {
	w, receiver := switchable(t, flat)
	w.ask(w.east, tunnelled, false)
	awaited := func() int {
		demand := tunnel.Demand{Unknown: sets.New[tunnel.Route]()}
		w.configure()
		w.view.Routes(&demand, receiver, w.now)
		return len(demand.Awaited)
	}
	equal(t, "in contact", awaited(), 0)
	w.silence(w.east, time.Second)
	equal(t, "within the grace period", awaited(), 1)
	w.now = w.now.Add(w.east.GracePeriod())
	equal(t, "after it", awaited(), 0)
}

func TestAGatewaysFaultIsNoProblemOfAServiceThatIsStillFlat(t *testing.T) {
	w, receiver := switchable(t, flat, headless)
	w.runReplicas()
	w.ask(w.east, tunnelled, false)
	w.expect(w.rest(receiver), "east-0")
}

func TestLeavingATunnelForFlat(t *testing.T) {
	w, receiver := switchable(t, tunnelled)
	w.ask(w.east, flat, false)
	equal(t, "the first plan", w.next(receiver), "east-0")

	w, receiver = switchable(t, tunnelled, headless)
	w.ask(w.east, flat, false)
	equal(t, "while clients may have a stand-in's address from DNS", w.next(receiver), "east-0 > gw-0 gw-1")
	w.now = w.now.Add(w.rest(receiver).Again)
	equal(t, "later", w.next(receiver), "east-0")

	w, receiver = switchable(t, tunnelled)
	w.silence(w.east, time.Second)
	w.ask(w.east, flat, false)
	equal(t, "while the pods are not known", w.next(receiver), "gw-0 gw-1")
}

func TestATunnelStaysUntilTheExposuresServe(t *testing.T) {
	for name, c := range map[string]struct {
		changes       []serviceChange
		before, after string
	}{
		"cluster IP": {nil, "gw-0 gw-1", "exposure:east"},
		"headless":   {[]serviceChange{headless}, "stand-in:east-0 > gw-0 gw-1", "stand-in:east-0 > exposure:east-0"},
	} {
		t.Run(name, func(t *testing.T) {
			w, receiver := switchable(t, tunnelled, c.changes...)
			w.ask(w.east, exposed, false)
			equal(t, "with no exposure", w.next(receiver), c.before)
			w.expose(w.east)
			topology.ExposuresOf(w.east.stored, w.east.web())[0].CreationTimestamp = metav1.NewTime(w.now)
			equal(t, "with a new exposure", w.next(receiver), c.before)
			w.now = w.now.Add(w.rest(receiver).Again)
			w.east.Stale = []v1alpha1.StaleWatch{{Resource: topology.Nodes, LastContactTime: metav1.NewTime(w.now)}}
			equal(t, "while the nodes cannot be read", w.next(receiver), c.before)
			w.east.Stale = nil
			equal(t, "once it has settled", w.next(receiver), c.after)
		})
	}

	w, receiver := switchable(t, tunnelled)
	w.ask(w.east, exposed, false)
	w.now = w.now.Add(w.rest(receiver).Again)
	equal(t, "when no exposure ever comes", w.next(receiver), "")
	equal(t, "the peers in the table", len(w.table.Peers), 0)
}

func TestExposuresCloseSoonAfterASwitchToATunnel(t *testing.T) {
	w, _ := switchable(t, exposed)
	w.ask(w.east, tunnelled, false)
	_, needed := w.exposures(w.home)
	equal(t, "needed until the tunnel works", needed, true)
	w.ask(w.east, tunnelled, true)
	plan, needed := w.exposures(w.home)
	equal(t, "needed while the peer switches", needed, true)
	w.now = w.now.Add(plan.Again)
	_, needed = w.exposures(w.home)
	equal(t, "needed afterwards", needed, false)
}

func TestNetworkNoneEndsATunnelAtOnce(t *testing.T) {
	w, receiver := switchable(t, tunnelled)
	w.ask(w.east, none, false)
	equal(t, "the endpoints", w.next(receiver), "")
	equal(t, "the peers in the table", len(w.table.Peers), 0)
}
