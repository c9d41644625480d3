package proxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

func TestWeightsDecideWhateverTheNumberOfPods(t *testing.T) {
	t.Parallel()
	for _, tunnelled := range []bool{false, true} {
		web, east := alone(t, tcp("web"), "home=90, east=10", greeters(t, "home")...), greeters(t, "east", "east", "east", "east", "east")
		if tunnelled {
			web.tunnelLeg("east", east...)
		} else {
			web.flatLeg("east", east...)
		}
		web.spreads(map[string]int{"home": 180, "east": 20})
		if home, east := web.counted("home", resultConnected), web.counted("east", resultConnected); home != 180 || east != 20 {
			t.Errorf("the metrics have %d for home and %d for east", home, east)
		}
		web.awaitIdle()
	}
}

func TestPodsOfAClusterTakeTurns(t *testing.T) {
	t.Parallel()
	web := alone(t, tcp("web"), "home=1, east=1", greeters(t, "a", "b")...)
	web.flatLeg("east", greeters(t, "x", "y", "z")...)
	web.spreads(map[string]int{"a": 15, "b": 15, "x": 10, "y": 10, "z": 10})
}

func TestNewTablesDoNotBiasTheShares(t *testing.T) {
	t.Parallel()
	web := alone(t, tcp("web"), "home=90, east=10", greeters(t, "home")...)
	web.flatLeg("east", greeters(t, "east")...)
	got := map[string]int{}
	for i := range 100 {
		web.setWeights([]string{"home=900, east=100", "home=9, east=1"}[i%2])
		got[must(fetch(web.entry, ""))]++
	}
	isNear(t, got, map[string]int{"home": 90, "east": 10}, 1)
}

func TestShareIsPassedOn(t *testing.T) {
	t.Parallel()
	home, east, west := greeters(t, "home"), greeters(t, "east"), greeters(t, "west")
	web := alone(t, tcp("web"), "home=1, east=6, west=3", home...)
	web.flatLeg("spare", greeters(t, "spare")...)
	web.flatLeg("west", west...)
	web.spreads(map[string]int{"home": 5, "west": 15})

	web.setLeg(tunnel.Leg{Cluster: "east", Addresses: east, Standing: tunnel.Drained})
	web.spreads(map[string]int{"home": 5, "west": 15})

	web.backends.Store(web.target, Destinations{Addresses: home, Standing: tunnel.Leaving})
	web.spreads(map[string]int{"west": 10})

	web.flatLeg("west")
	web.spreads(map[string]int{"spare": 10})

	web.flatLeg("spare")
	web.spreads(map[string]int{"east": 10})

	web.flatLeg("east")
	web.spreads(map[string]int{"home": 10})

	web.backends.Delete(web.target)
	isRefused(t, web.entry)
	if failed := web.metric("weighted_connections_total", resultFailed); failed != 1 || web.counted("", resultFailed) != 1 {
		t.Errorf("%v failures were counted, want only that of the last connection", failed)
	}
}

func TestLegsOfOtherPortsAreNotUsed(t *testing.T) {
	t.Parallel()
	web := alone(t, tcp("web"), "home=1, east=9", greeters(t, "home")...)
	web.edit(func(s *tunnel.Split) {
		s.Legs = []tunnel.Leg{
			{Cluster: "east", Port: 81, Protocol: "TCP", Addresses: greeters(t, "another port")},
			{Cluster: "east", Port: 80, Protocol: "UDP", Addresses: greeters(t, "another protocol")},
		}
	})
	web.spreads(map[string]int{"home": 10})
}

func TestPeerBehindAFailedPathIsNotTried(t *testing.T) {
	t.Parallel()
	web := alone(t, tcp("web"), "home=1, east=9", greeters(t, "home")...)
	east, _ := web.tunnelLeg("east", greeters(t, "east")...)
	web.spreads(map[string]int{"home": 1, "east": 9})
	east.kill()
	web.spreads(map[string]int{"home": 10})
	eventually(t, "the path has failed", func() bool {
		paths, complete := web.Paths()
		return complete && paths["east"].Failed()
	})
	web.ahead.Add(int64(time.Hour)) // The failures so far no longer keep connections away.
	failed := web.counted("east", resultFailed)
	if web.spreads(map[string]int{"home": 10}); web.counted("east", resultFailed) != failed {
		t.Error("east was tried")
	}
}

func TestOppositeWeightsMakeNoLoop(t *testing.T) {
	t.Parallel()
	east, home := pair(t)
	var both []*weighted
	for r, other := range map[*replica]string{east: "home", home: "east"} {
		backends := greeters(t, r.id)
		r.share(tcp("web"), backends...)
		web := r.weigh(tcp("web"), other+"=100", backends...)
		web.setLeg(tunnel.Leg{Cluster: other, Peer: other, PeerPort: 80})
		both = append(both, web)
	}
	both[0].spreads(map[string]int{both[1].id: 10})
	both[1].spreads(map[string]int{both[0].id: 10})
}

func TestOwnPortsAreNeverDialled(t *testing.T) {
	t.Parallel()
	web := alone(t, tcp("web"), "home=1, east=1")
	own := netip.MustParseAddrPort(web.entry)
	web.backends.Store(web.target, Destinations{Addresses: append(greeters(t, "home"), own)})
	web.flatLeg("east", own)
	if web.spreads(map[string]int{"home": 10}); web.metric("weighted_connections_total") != 10 {
		t.Errorf("ten clients made %v connections", web.metric("weighted_connections_total"))
	}
	// What a peer asks for must not be weighed either.
	west := linked(t, "west", web.replica)
	isRefused(t, through(west, web.replica, tcp("db"), own))
}

func TestOpenConnectionsOutliveEveryChange(t *testing.T) {
	t.Parallel()
	web := alone(t, tcp("web"), "home=1, east=1, west=1", serve(t, echo))
	web.flatLeg("east", serve(t, echo))
	web.tunnelLeg("west", serve(t, echo))
	open := []*net.TCPConn{dial(t, web.entry), dial(t, web.entry), dial(t, web.entry)}
	allPass := func() {
		t.Helper()
		for _, conn := range open {
			passes(t, conn, conn)
		}
	}
	allPass()
	web.setWeights("north=1")
	allPass()
	web.edit(func(s *tunnel.Split) { s.Retired = true })
	answers(t, web.entry, "hello", "hello")

	web.table.Splits = nil
	web.apply()
	allPass()
	isRefused(t, web.entry)
	for _, family := range must(web.registry.Gather()) {
		if family.GetName() == "pilotfish_gateway_weighted_connections_total" {
			t.Errorf("these series outlived their split: %v", family)
		}
	}
}

// directEnds returns both ends of a new connection that takes no tunnel.
func directEnds(t *testing.T, limits Limits) (web *weighted, client, backend *net.TCPConn) {
	t.Helper()
	listener := listen(t)
	web = newReplica(t, "home", limits).weigh(tcp("web"), "home=1", netip.MustParseAddrPort(listener.Addr().String()))
	client = dial(t, web.entry)
	_ = listener.SetDeadline(time.Now().Add(patience))
	backend = must(listener.AcceptTCP())
	t.Cleanup(func() { backend.Close() })
	_ = backend.SetDeadline(time.Now().Add(patience))
	passes(t, backend, client)
	return web, client, backend
}

func TestDirectConnectionPassesHalfClosesAndResetsOn(t *testing.T) {
	t.Parallel()
	for _, fromClient := range []bool{true, false} {
		web, from, to := directEnds(t, DefaultLimits)
		if !fromClient {
			from, to = to, from
		}
		sent := noise(4 << 20)
		go func() {
			_, _ = from.Write(sent)
			_ = from.CloseWrite()
		}()
		if got, err := io.ReadAll(to); err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("got %d bytes and error %v", len(got), err)
		}
		passes(t, to, from)
		reset(to)
		isReset(t, from)
		web.awaitIdle()
	}
}

func TestDirectConnectionsAreLimited(t *testing.T) {
	t.Parallel()
	limits := DefaultLimits
	limits.PeerConnections = 2
	web, client, backend := directEnds(t, limits)
	isRefused(t, web.entry)
	web.awaitRefusal(string(direct), string(overLimit))
	passes(t, client, backend)
	answers(t, web.weigh(tcp("db"), "home=1", greeters(t, "db")...).entry, "", "db")
}

func TestStoppingReplicaLetsDirectConnectionsFinish(t *testing.T) {
	t.Parallel()
	web, client, backend := directEnds(t, DefaultLimits)
	draining, timeOut := context.WithCancel(t.Context())
	cut := make(chan int)
	go func() { cut <- web.stop(draining) }()
	eventually(t, "the port is closed", func() bool {
		web.mu.Lock()
		defer web.mu.Unlock()
		return isClosed(web.stopping)
	})
	isRefused(t, web.entry)
	passes(t, client, backend)
	timeOut()
	isReset(t, client)
	if got := <-cut; got != 1 {
		t.Errorf("%d connections were cut, want 1", got)
	}
}

func TestBytesThatCameBeforeTheRelayArriveInOrder(t *testing.T) {
	t.Parallel()
	r, listener, sent := newReplica(t, "home", DefaultLimits), listen(t), noise(3*smallSize)
	client := dial(t, listener.Addr().String())
	must(client.Write(sent))
	_ = client.CloseWrite()
	// The backend's socket is full, so the relay has to keep the first bytes until there is room.
	slow := listen(t)
	backend := must(connectTo(netip.MustParseAddrPort(slow.Addr().String())))
	far := must(slow.AcceptTCP())
	defer far.Close()
	filled := 0
	for n := 1; n > 0; filled += n {
		n = must(backend.socket.tryWrite(make([]byte, largeSize)))
	}
	s, _ := r.admit(r.nobody(), direct, wire.Request{Target: tcp("web")})
	s.relay(must(listener.AcceptTCP()), backend)
	_ = far.SetDeadline(time.Now().Add(patience))
	if got := must(io.ReadAll(far)); !bytes.Equal(got, append(make([]byte, filled), sent...)) || s.sent.Load() != int64(len(sent)) {
		t.Errorf("got %d bytes after the first %d, and %d are counted; want %d", len(got)-filled, filled, s.sent.Load(), len(sent))
	}
}
