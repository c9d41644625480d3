package proxy

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// deadAddress refuses connections at once, since nothing can listen on port 0.
var deadAddress = netip.MustParseAddrPort("127.0.0.1:0")

func TestDeadBackendIsPassedOver(t *testing.T) {
	t.Parallel()
	east, home := pair(t)
	address := through(east, home, tcp("web"), deadAddress, serve(t, echo), deadAddress)
	for range 30 {
		answers(t, address, "hello", "hello")
	}
}

func TestStickyClientKeepsItsBackend(t *testing.T) {
	t.Parallel()
	var all []netip.AddrPort
	for i := range byte(4) {
		all = append(all, netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, i}), 80))
	}
	used := sets.New[int]()
	for client := range wire.Affinity(100) {
		chosen := Destinations{Addresses: all, Sticky: true}.choose(client)
		if used.Insert(chosen); chosen < 3 && (Destinations{Addresses: all[:3], Sticky: true}).choose(client) != chosen {
			t.Errorf("client %d moved when another's backend went", client)
		}
	}
	if used.Len() != len(all) {
		t.Errorf("only backends %v are used", sets.List(used))
	}
}

// balance is a load balancer that gives each connection to the replica that next returns.
func balance(t *testing.T, next func() string) string {
	t.Helper()
	return serve(t, func(front *net.TCPConn) {
		back, err := connect(next())
		if err != nil {
			return
		}
		defer back.Close()
		go func() {
			_, _ = io.Copy(struct{ io.Writer }{back}, struct{ io.Reader }{front})
			_ = back.CloseWrite()
		}()
		_, _ = io.Copy(struct{ io.Writer }{front}, struct{ io.Reader }{back})
	}).String()
}

func TestDeadReplicaIsPassedOver(t *testing.T) {
	t.Parallel()
	east, first := pair(t)
	var requests atomic.Int32
	address := through(east, first, tcp("web"), serve(t, func(conn *net.TCPConn) {
		got, _ := io.ReadAll(conn)
		requests.Add(int32(len(got)))
		_, _ = conn.Write(got)
	}))
	flow := dialUDP(t, through(east, first, udp("dns"), serveUDP(t, named("first"))))
	second := newReplica(t, "home", DefaultLimits)
	second.table, second.certificate = first.table, first.certificate
	backends, _ := first.backends.Load(tcp("web"))
	second.backends.Store(tcp("web"), backends)
	second.backends.Store(udp("dns"), Destinations{Addresses: []netip.AddrPort{serveUDP(t, named("second"))}})
	second.apply()

	var current atomic.Pointer[replica]
	current.Store(first)
	east.table.Peer("home").Override = balance(t, func() string { return current.Load().address })
	east.apply()
	east.awaitSpares()
	exchange(t, flow, nil, []byte("first"))

	current.Store(second)
	first.kill() // Every spare leads to it.
	for range 20 {
		answers(t, address, "x", "x")
	}
	exchange(t, flow, nil, []byte("second"))
	if got := requests.Load(); got != 20 {
		t.Errorf("the backend had %d requests, want 20", got)
	}
}

// impostor serves as home. It fails probes, so that there are no spares, and leaves each other request to handle.
func impostor(east, home *replica, handle func(conn *tls.Conn, rest io.Reader)) {
	config := &tls.Config{Certificates: []tls.Certificate{*home.certificate}, NextProtos: []string{wire.ALPN}}
	east.table.Peers = []tunnel.Peer{{ID: "home", Name: "home", Bundle: home.ca.bundle(), CertificateName: nameOf("home")}}
	east.table.Peers[0].Override = serve(east.t, func(tcp *net.TCPConn) {
		conn := tls.Server(tcp, config)
		rest := bufio.NewReader(conn)
		if request, err := wire.ReadRequest(rest); err == nil && !request.Probe {
			handle(conn, rest)
		}
	}).String()
	east.apply()
}

func TestRequestIsRepeatedOnlyIfNoBackendCanHaveIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		early  string
		answer wire.Status
		want   int32
	}{
		"no answer to first bytes": {"POST", 0, 1},
		"no answer to a bare head": {"", 0, openAttempts},
		"a stopping replica":       {"POST", wire.NoBackend, openAttempts},
		"a full replica":           {"POST", wire.OverLimit, openAttempts},
		"not shared":               {"POST", wire.NotShared, 1},
	} {
		t.Run(name, func(t *testing.T) {
			east := newReplica(t, "east", DefaultLimits)
			var asked atomic.Int32
			impostor(east, newReplica(t, "home", DefaultLimits), func(conn *tls.Conn, rest io.Reader) {
				asked.Add(1)
				got := make([]byte, len(c.early))
				if _, err := io.ReadFull(rest, got); err != nil || string(got) != c.early {
					t.Errorf("the request came with %q and error %v", got, err)
				}
				if c.answer != 0 {
					_, _ = conn.Write(c.answer.Head())
				}
			})
			o := (&port{proxy: east.Proxy, route: tunnel.Route{Peer: "home", Target: tcp("web")}}).begin(netip.Addr{})
			o.early = []byte(c.early)
			_, err := o.open(openTimeout)
			if err == nil {
				t.Fatal("the connection was opened")
			}
			if o.fail(err); asked.Load() != c.want {
				t.Errorf("the request was sent %d times, want %d", asked.Load(), c.want)
			}
		})
	}
}

func TestSpareCarriesNothingUntilItAnswers(t *testing.T) {
	t.Parallel()
	east := newReplica(t, "east", DefaultLimits)
	var asked atomic.Int32
	impostor(east, newReplica(t, "home", DefaultLimits), func(conn *tls.Conn, rest io.Reader) {
		if asked.Add(1) == 1 {
			_ = conn.CloseWrite()
			if got, _ := io.ReadAll(rest); len(got) > 0 {
				t.Errorf("a spare that never answered was sent %q", got)
			}
			return
		}
		_, _ = conn.Write(wire.Connected.Head())
		_, _ = io.Copy(conn, rest)
		_ = conn.CloseWrite()
	})
	home := east.config.Load().peers["home"]
	home.spares.add(must(home.dial(t.Context())))
	answers(t, east.open(tcp("web")), "POST", "POST")
}
