package proxy

import (
	"fmt"
	"sync/atomic"
	"testing"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// amongPeers returns home as one of some peers of east. Nothing probes it but the caller.
func amongPeers(tb testing.TB, east, home *replica, peers int, address string) *peer {
	tb.Helper()
	home.trust(east)
	east.crowding.Store(int64(tunnel.Crowding(peers)))
	_, to := east.newPeer(east.id, tunnel.Peer{
		ID: home.id, Name: home.id, Bundle: home.ca.bundle(), CertificateName: nameOf(home.id), Override: address,
	}, east.certificate)
	to.answers.Store(0)
	tb.Cleanup(to.closeIdle)
	return to
}

func TestManyPeersCostNoMoreHandshakesThanFew(t *testing.T) {
	t.Parallel()
	for peers, want := range map[int]string{2: "32 handshakes, 8 spares", 16: "32 handshakes, 8 spares", 254: "2 handshakes, 1 spares"} {
		east, home := newReplica(t, "east", DefaultLimits), newReplica(t, "home", DefaultLimits)
		var handshakes atomic.Int32
		to := amongPeers(t, east, home, peers, balance(t, func() string {
			handshakes.Add(1)
			return home.address
		}))
		for range 32 {
			if failure := to.probe(t.Context()); !failure.None() {
				t.Fatal(failure)
			}
		}
		if got := fmt.Sprint(handshakes.Load(), " handshakes, ", len(to.spares.ready), " spares"); got != want {
			t.Errorf("%d peers: got %s, want %s", peers, got, want)
		}
	}
}

func TestAnOldConnectionHidesNoFailureForLong(t *testing.T) {
	t.Parallel()
	east, home := newReplica(t, "east", DefaultLimits), newReplica(t, "home", DefaultLimits)
	var behind atomic.Pointer[string]
	behind.Store(&home.address)
	to := amongPeers(t, east, home, 254, balance(t, func() string { return *behind.Load() }))
	works := func() bool { return to.probe(t.Context()).None() }
	if !works() {
		t.Fatal("the first probe failed")
	}
	if to.probed.Load().close(); !works() {
		t.Error("a probe failed only because its connection had ended")
	}
	behind.Store(new(serve(t, greet("no gateway")).String()))
	for probes := 0; works(); probes++ {
		if probes == tunnel.Crowding(254) {
			t.Fatal("probes go on succeeding, though no new connection does")
		}
	}
	if works() {
		t.Error("a probe succeeded again, though no new connection does")
	}
}

// BenchmarkProbe has the cost of a probe at both of its ends.
func BenchmarkProbe(b *testing.B) {
	for _, peers := range []int{2, 254} {
		b.Run(fmt.Sprint(peers, " peers"), func(b *testing.B) {
			east, home := newReplica(b, "east", DefaultLimits), newReplica(b, "home", DefaultLimits)
			to := amongPeers(b, east, home, peers, home.address)
			b.ReportAllocs()
			for b.Loop() {
				if failure := to.probe(b.Context()); !failure.None() {
					b.Fatal(failure)
				}
			}
		})
	}
}
