package proxy

import (
	"net/netip"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// weighted is a weighted Service at one replica.
type weighted struct {
	*replica
	target tunnel.Target
	// entry is the address of its port.
	entry string
}

// weigh gives a Service a split and a port. The replica's ID is the name of its own cluster.
func (r *replica) weigh(target tunnel.Target, weights string, local ...netip.AddrPort) *weighted {
	route := tunnel.Route{Receiver: types.UID(target.Service), Target: target}
	r.table.Splits = append(r.table.Splits, tunnel.Split{
		Receiver: route.Receiver, Namespace: target.Namespace, Service: target.Service, Home: r.id, Weights: must(settings.ParseWeights(weights)),
	})
	r.backends.Store(target, Destinations{Addresses: local, Port: CommonPort(local)})
	return &weighted{r, target, r.openRoute(route)}
}

// alone returns a weighted Service at a replica of home that has no peer.
func alone(t *testing.T, target tunnel.Target, weights string, local ...netip.AddrPort) *weighted {
	t.Helper()
	return newReplica(t, "home", DefaultLimits).weigh(target, weights, local...)
}

func (w *weighted) edit(change func(*tunnel.Split)) {
	change(&w.table.Splits[slices.IndexFunc(w.table.Splits, func(s tunnel.Split) bool { return s.Service == w.target.Service })])
	w.apply()
}

func (w *weighted) setWeights(weights string) {
	w.edit(func(s *tunnel.Split) { s.Weights = must(settings.ParseWeights(weights)) })
}

func (w *weighted) setLeg(leg tunnel.Leg) {
	leg.Port, leg.Protocol = w.target.Port, w.target.Protocol
	w.edit(func(s *tunnel.Split) {
		s.Legs = append(slices.DeleteFunc(s.Legs, func(l tunnel.Leg) bool { return l.Cluster == leg.Cluster }), leg)
	})
}

func (w *weighted) flatLeg(cluster string, addresses ...netip.AddrPort) {
	w.setLeg(tunnel.Leg{Cluster: cluster, Addresses: addresses})
}

// tunnelLeg links a new cluster, whose Service has another port number, and returns it with its target.
func (w *weighted) tunnelLeg(cluster string, backends ...netip.AddrPort) (*replica, tunnel.Target) {
	peer, target := linked(w.t, cluster, w.replica), w.target
	target.Port++
	peer.share(target, backends...)
	w.setLeg(tunnel.Leg{Cluster: cluster, Peer: cluster, PeerPort: target.Port})
	return peer, target
}

func (w *weighted) counted(cluster, result string) int {
	return int(w.metric("weighted_connections_total", w.target.Service, cluster, result))
}

// greeters returns backends that answer with their names.
func greeters(t *testing.T, names ...string) (backends []netip.AddrPort) {
	t.Helper()
	for _, name := range names {
		backends = append(backends, serve(t, greet(name)))
	}
	return backends
}

// spread makes some connections, and counts each answer.
func (w *weighted) spread(connections int) map[string]int {
	w.t.Helper()
	got := map[string]int{}
	for range connections {
		answer, err := fetch(w.entry, "")
		if err != nil {
			w.t.Fatalf("a connection failed after %v: %v", got, err)
		}
		got[answer]++
	}
	return got
}

// spreads checks that connections are answered in certain numbers, give or take one each.
func (w *weighted) spreads(want map[string]int) {
	w.t.Helper()
	total := 0
	for _, count := range want {
		total += count
	}
	isNear(w.t, w.spread(total), want, 1)
}

func isNear(tb testing.TB, got, want map[string]int, margin int) {
	tb.Helper()
	for name, count := range want {
		if len(got) != len(want) || max(got[name]-count, count-got[name]) > margin {
			tb.Fatalf("got %v, want %v", got, want)
		}
	}
}
