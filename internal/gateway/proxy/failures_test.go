package proxy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

func TestFailedDialGoesToAnotherPodAndThenAnotherCluster(t *testing.T) {
	t.Parallel()
	web := alone(t, tcp("web"), "home=1, east=6, west=3", deadAddress, deadAddress, deadAddress, deadAddress, serve(t, greet("home")))
	web.flatLeg("east", deadAddress, deadAddress)
	web.flatLeg("west", deadAddress, serve(t, greet("west")))
	isNear(t, web.spread(80), map[string]int{"home": 20, "west": 60}, 2)
	if web.counted("east", resultFailed) == 0 || web.counted("home", resultFailed)+web.counted("west", resultFailed) > 0 {
		t.Error("only east should have failures")
	}
}

func TestPeerThatLostItsPodsFailsNoRequest(t *testing.T) {
	t.Parallel()
	web := alone(t, tcp("web"), "east=100", serve(t, echo))
	east, target := web.tunnelLeg("east")
	answers(t, web.entry, "no pod", "no pod")
	east.backends.Store(target, Destinations{Addresses: []netip.AddrPort{deadAddress}})
	answers(t, web.entry, "a dead pod", "a dead pod")
	east.unshare("web")
	answers(t, web.entry, "not shared", "not shared")
	web.awaitIdle()
}

func TestSilentClusterIsLeftInTimeAndGetsNoBytes(t *testing.T) {
	t.Parallel()
	east := newReplica(t, "east", DefaultLimits)
	received := make(chan string, openAttempts)
	impostor(east, newReplica(t, "home", DefaultLimits), func(_ *tls.Conn, rest io.Reader) {
		got, _ := io.ReadAll(rest)
		received <- string(got)
	})
	// The impostor fails probes, so the local backend has to be worse still.
	web := east.weigh(tcp("web"), "home=100")
	web.backends.Store(web.target, Destinations{Addresses: []netip.AddrPort{serve(t, echo)}, Standing: tunnel.Leaving})
	web.setLeg(tunnel.Leg{Cluster: "home", Peer: "home", PeerPort: 80})
	began := time.Now()
	answers(t, web.entry, "POST", "POST")
	if took, got := time.Since(began), <-received; took >= answerTimeout || got != "" {
		t.Errorf("the answer took %v, and the silent peer was sent %q", took, got)
	}
}

func (w *weighted) reports(want string) {
	w.t.Helper()
	if got := strings.Join(w.Failing()[types.UID(w.target.Service)], " "); got != want {
		w.t.Fatalf("%q are failing, want %q", got, want)
	}
}

// failForLong makes connections for long enough that a cluster which takes none of them is failing.
func (w *weighted) failForLong() {
	for range failingCount {
		w.ahead.Add(int64(failingTime))
		_, _ = fetch(w.entry, "")
	}
}

func TestFailingClusterIsReportedUntilItRecovers(t *testing.T) {
	t.Parallel()
	web := alone(t, tcp("web"), "east=100", greeters(t, "home")...)
	for name, recovery := range map[string]func(){
		"a connection succeeds": func() {
			web.flatLeg("east", greeters(t, "east")...)
			web.ahead.Add(int64(trialInterval))
			web.spreads(map[string]int{"east": 5})
		},
		"time passes":         func() { web.ahead.Add(int64(failureMemory + time.Second)) },
		"it loses its weight": func() { web.setWeights("home=100") },
		"the split retires":   func() { web.edit(func(s *tunnel.Split) { s.Retired = true }) },
	} {
		t.Log("Until", name)
		web.edit(func(s *tunnel.Split) { s.Retired, s.Legs = false, nil })
		web.setWeights("east=100")
		web.flatLeg("east", deadAddress)
		web.spreads(map[string]int{"home": 1})
		web.reports("")
		web.failForLong()
		web.apply()
		web.reports("east")
		recovery()
		web.reports("")
	}
}

func TestFailingClusterIsTriedOnlyNowAndThen(t *testing.T) {
	t.Parallel()
	web := alone(t, tcp("web"), "east=100", greeters(t, "home")...)
	web.flatLeg("east", deadAddress)
	web.failForLong()
	began := time.Now()
	web.spreads(map[string]int{"home": 50})
	if trials := web.counted("east", resultFailed) - failingCount; trials > 1+int(time.Since(began)/trialInterval) {
		t.Errorf("east was tried %d times in %v", trials, time.Since(began))
	}
}

func TestBriefOrRareFailuresAreNotFailing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		count int
		apart time.Duration
		want  bool
	}{
		"a burst": {1000, time.Millisecond, false}, "too few": {failingCount - 1, failingTime, false},
		"far apart": {10, failureMemory + time.Second, false}, "enough": {failingCount, failingTime / 2, true},
	} {
		var f failures
		now := time.Now()
		for range c.count {
			now = now.Add(c.apart)
			f.add(now)
		}
		if f.isFailing(now) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}

func TestOneNamespaceCannotFillTheReport(t *testing.T) {
	t.Parallel()
	r := newReplica(t, "home", DefaultLimits)
	for i := range maxFailingPerNamespace + 2 {
		r.weigh(tcp(fmt.Sprint("a", i)), "home=1", deadAddress).failForLong()
		r.ahead.Store(0)
	}
	other := tcp("web")
	other.Namespace = "other"
	web := r.weigh(other, "home=1", deadAddress)
	web.failForLong()
	if web.reports("home"); len(r.Failing()) != maxFailingPerNamespace+1 {
		t.Errorf("%d Services are reported", len(r.Failing()))
	}
}
