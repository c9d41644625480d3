package proxy

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// ask sends one datagram, and returns its answer. Loopback loses none, so a missing answer is the gateway's fault.
func ask(tb testing.TB, conn *net.UDPConn) string {
	tb.Helper()
	must(conn.Write([]byte("hello")))
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	answer := make([]byte, 64)
	n, err := conn.Read(answer)
	if err != nil {
		tb.Fatal(err)
	}
	return string(answer[:n])
}

// flowsOf opens some flows, and returns who answers each, and how many each answers.
func (w *weighted) flowsOf(count int) (flows map[*net.UDPConn]string, spread map[string]int) {
	flows, spread = map[*net.UDPConn]string{}, map[string]int{}
	for range count {
		conn := dialUDP(w.t, w.entry)
		flows[conn] = ask(w.t, conn)
		spread[flows[conn]]++
	}
	return flows, spread
}

// closedUDPPort returns an address that refuses datagrams. Its socket is connected elsewhere, and keeps the port taken.
func closedUDPPort(t *testing.T) netip.AddrPort {
	t.Helper()
	return netip.MustParseAddrPort(dialUDP(t, serveUDP(t, same).String()).LocalAddr().String())
}

func TestFlowsAreDividedByWeightAndOutliveAChange(t *testing.T) {
	t.Parallel()
	dns := alone(t, udp("dns"), "home=5, east=3, west=2", serveUDP(t, named("home")))
	east := serveUDP(t, named("east"))
	dns.flatLeg("east", east)
	dns.tunnelLeg("west", serveUDP(t, named("west")))
	flows, spread := dns.flowsOf(20)
	isNear(t, spread, map[string]int{"home": 10, "east": 6, "west": 4}, 0)
	if dns.counted("west", resultConnected) != 4 || dns.flows.inUse() != 20 {
		t.Errorf("west is counted %d times, and %d flows are held", dns.counted("west", resultConnected), dns.flows.inUse())
	}

	dns.flatLeg("north", serveUDP(t, named("north")))
	dns.setLeg(tunnel.Leg{Cluster: "east", Addresses: []netip.AddrPort{east}, Standing: tunnel.Drained})
	dns.setWeights("north=1")
	// This flow ends at a sweep, which the others must outlive.
	_, spread = dns.flowsOf(1)
	isNear(t, spread, map[string]int{"north": 1}, 0)
	dns.flatLeg("north", serveUDP(t, named("north")))
	eventually(t, "the flows have been swept", func() bool { return dns.flows.inUse() <= 20 })
	for conn, want := range flows {
		if got := ask(t, conn); got != want {
			t.Errorf("a flow moved from %s to %s", want, got)
		}
	}

	dns.table.Splits = nil
	dns.apply()
	dns.awaitIdle()
}

func TestRefusedDatagramGoesToAnotherPodAndThenAnotherCluster(t *testing.T) {
	t.Parallel()
	dns := alone(t, udp("dns"), "east=1, west=1", closedUDPPort(t), serveUDP(t, named("home")))
	dns.flatLeg("east", closedUDPPort(t), closedUDPPort(t))
	dns.tunnelLeg("west")
	_, spread := dns.flowsOf(4)
	isNear(t, spread, map[string]int{"home": 4}, 0)
	eventually(t, "both are failing", func() bool {
		dns.ahead.Add(int64(failingTime))
		dns.flowsOf(1)
		return len(dns.Failing()["dns"]) == 2
	})
	dns.reports("east west")
}

func TestFlowLeavesAClusterThatCannotServeIt(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*weighted, *replica, tunnel.Target){
		"the table says so": func(dns *weighted, _ *replica, _ tunnel.Target) { dns.flatLeg("east") },
		"it is lost": func(dns *weighted, _ *replica, to tunnel.Target) {
			dns.setLeg(tunnel.Leg{Cluster: "east", Peer: "east", PeerPort: to.Port, Standing: tunnel.Lost})
		},
		"only it knows":       func(_ *weighted, east *replica, to tunnel.Target) { east.backends.Store(to, Destinations{}) },
		"its gateway dies":    func(_ *weighted, east *replica, _ tunnel.Target) { east.kill() },
		"its link is deleted": func(dns *weighted, _ *replica, _ tunnel.Target) { dns.unlink("east") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dns := alone(t, udp("dns"), "east=1", serveUDP(t, named("home")))
			east, target := dns.tunnelLeg("east", serveUDP(t, named("east")))
			conn := dialUDP(t, dns.entry)
			exchange(t, conn, nil, []byte("east"))
			lose(dns, east, target)
			exchange(t, conn, nil, []byte("home"))
			eventually(t, "the tunnel is closed", func() bool { return dns.openSessions() == 0 && dns.flows.inUse() == 1 })
		})
	}
}

func TestWeightedFlowsAreLimitedAndEndWhenSilent(t *testing.T) {
	t.Parallel()
	limits := DefaultLimits
	limits.PeerFlows, limits.FlowTimeout = 2, 2*time.Second
	// The local backend never answers, as one that collects logs would not.
	collector := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer collector.Close()
	dns := newReplica(t, "home", limits).weigh(udp("dns"), "home=1, east=1", netip.MustParseAddrPort(collector.LocalAddr().String()))
	dns.tunnelLeg("east", serveUDP(t, same))
	for range 3 {
		must(dialUDP(t, dns.entry).Write([]byte("hello")))
	}
	eventually(t, "the third flow is refused", func() bool { return dns.counted("", resultFailed) == 1 })
	dns.awaitIdle()
	if home, east := dns.counted("home", resultConnected), dns.counted("east", resultConnected); home != 1 || east != 1 {
		t.Errorf("home is counted %d times, and east %d", home, east)
	}
}
