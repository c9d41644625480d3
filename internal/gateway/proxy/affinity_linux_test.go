package proxy

import (
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// loopback returns an address that only Linux has without being configured.
func loopback(n int) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, byte(n)}) }

// pods returns backends that answer with a cluster's name and their number. Each has an address of its own.
func pods(t *testing.T, cluster string, count int) (backends []netip.AddrPort) {
	t.Helper()
	for n := range count {
		listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: loopback(100 + n).AsSlice()}))
		t.Cleanup(func() { listener.Close() })
		backends = append(backends, serveOn(listener, greet(cluster+string(rune('0'+n)))))
	}
	return backends
}

// assignments returns the pod that each of twenty clients gets.
func (w *weighted) assignments() (got []string) {
	for n := range 20 {
		conn := must(net.DialTCP("tcp", &net.TCPAddr{IP: loopback(2 + n).AsSlice()}, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(w.entry))))
		_ = conn.SetDeadline(time.Now().Add(patience))
		got = append(got, string(must(io.ReadAll(conn))))
		conn.Close()
	}
	return got
}

// movesOnly checks that exactly the clients whose pod's name had a prefix get another, and returns what all get now.
func (w *weighted) movesOnly(prefix string, before []string) []string {
	w.t.Helper()
	after := w.assignments()
	for i := range before {
		if moved := before[i] != after[i]; moved != strings.HasPrefix(before[i], prefix) {
			w.t.Fatalf("only the clients of %s should have moved:\n%v\n%v", prefix, before, after)
		}
	}
	return after
}

func (w *weighted) sticky() *weighted {
	w.edit(func(s *tunnel.Split) { s.AffinitySeconds = 600 })
	return w
}

func TestClientsKeepTheirPodsAcrossReplicasAndThroughATunnel(t *testing.T) {
	t.Parallel()
	local := pods(t, "home", 3)
	first := alone(t, tcp("web"), "home=1, east=1, west=1", local...).sticky()
	first.flatLeg("west", pods(t, "west", 3)...)
	east, target := first.tunnelLeg("east")
	east.backends.Store(target, Destinations{Addresses: pods(t, "east", 3), Sticky: true})

	second := newReplica(t, "home", DefaultLimits)
	second.certificate, second.table.Peers, second.table.Splits = first.certificate, first.table.Peers, first.table.Splits
	second.backends.Store(first.target, Destinations{Addresses: local})
	other := &weighted{second, first.target, second.openRoute(first.table.Listeners[0].Route)}

	got := first.assignments()
	for _, web := range []*weighted{other, first, other} {
		web.movesOnly("none", got)
	}
	if used := sets.New(got...); used.Len() < 5 || !used.HasAny("east0", "east1", "east2") {
		t.Errorf("the clients use only %v", sets.List(used))
	}
}

func TestClientKeepsItsPodUntilThatIsOutOfUse(t *testing.T) {
	t.Parallel()
	home, east := pods(t, "home", 4), pods(t, "east", 2)
	web := alone(t, tcp("web"), "home=1, east=1", home[:2]...).sticky()
	web.flatLeg("east", east...)
	got := web.assignments()
	if used := sets.New(got...); used.Len() != 4 {
		t.Fatalf("the clients use only %v", sets.List(used))
	}

	web.setWeights("home=1, east=1000")
	web.backends.Store(web.target, Destinations{Addresses: home})
	web.movesOnly("none", got)

	web.backends.Store(web.target, Destinations{Addresses: home[1:]})
	got = web.movesOnly("home0", got)

	web.setWeights("east=1")
	got = web.movesOnly("home", got)

	web.setWeights("home=1000, east=1")
	web.flatLeg("east", deadAddress, east[1])
	got = web.movesOnly("east0", got)

	web.setLeg(tunnel.Leg{Cluster: "east", Addresses: east, Standing: tunnel.Drained})
	got = web.movesOnly("east", got)

	web.setWeights("home=1, east=1000")
	web.flatLeg("east", east...)
	web.movesOnly("none", got)
	web.ahead.Add(int64(601 * time.Second))
	web.movesOnly("home", got)

	web.table.Splits = slices.Delete(web.table.Splits, 0, 1)
	if web.apply(); web.remembered.inUse() != 0 {
		t.Errorf("%d clients are remembered without a split", web.remembered.inUse())
	}
}
