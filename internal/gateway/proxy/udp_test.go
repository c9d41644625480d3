package proxy

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"testing"
	"time"
)

// serveUDP runs a backend that answers each datagram.
func serveUDP(t *testing.T, answer func(payload []byte, from netip.AddrPort) []byte) netip.AddrPort {
	t.Helper()
	socket := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { socket.Close() })
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			n, from, err := socket.ReadFromUDPAddrPort(buffer)
			if err != nil {
				return
			}
			_, _ = socket.WriteToUDPAddrPort(answer(buffer[:n], from), from)
		}
	}()
	return netip.MustParseAddrPort(socket.LocalAddr().String())
}

func same(payload []byte, _ netip.AddrPort) []byte { return payload }

func named(name string) func([]byte, netip.AddrPort) []byte {
	return func([]byte, netip.AddrPort) []byte { return []byte(name) }
}

func dialUDP(tb testing.TB, address string) *net.UDPConn {
	tb.Helper()
	conn := must(net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address))))
	tb.Cleanup(func() { conn.Close() })
	return conn
}

// exchange sends a datagram until it gets a certain answer, because UDP may lose either.
func exchange(t *testing.T, conn *net.UDPConn, request, want []byte) {
	t.Helper()
	got := make([]byte, 1<<16)
	eventually(t, "the datagram is answered", func() bool {
		_, err := conn.Write(request)
		_ = conn.SetReadDeadline(time.Now().Add(250 * time.Millisecond))
		for err == nil {
			var n int
			if n, err = conn.Read(got); err == nil && bytes.Equal(got[:n], want) {
				return true
			}
		}
		return false
	})
}

func TestDatagramsKeepTheirSizes(t *testing.T) {
	t.Parallel()
	east, home := pair(t)
	conn := dialUDP(t, through(east, home, udp("dns"), serveUDP(t, same)))
	sizes := []int{0, 1, 1400, smallSize, smallSize + 1}
	if runtime.GOOS == "linux" { // Other systems send none so large.
		sizes = append(sizes, 65507)
	}
	for _, size := range sizes {
		exchange(t, conn, noise(size), noise(size))
	}
	eventually(t, "both gateways count the same bytes", func() bool {
		return east.metric("bytes_total", "sent") == home.metric("bytes_total", "received")
	})
}

func TestFlowsStayApart(t *testing.T) {
	t.Parallel()
	east, home := pair(t)
	var owners sync.Map
	address := through(east, home, udp("dns"), serveUDP(t, func(payload []byte, from netip.AddrPort) []byte {
		if owner, _ := owners.LoadOrStore(from, string(payload)); owner != string(payload) {
			t.Errorf("clients %s and %s share a socket", owner, payload)
		}
		return payload
	}))
	clients := make([]*net.UDPConn, 20)
	for i := range clients {
		clients[i] = dialUDP(t, address)
	}
	for range 3 {
		for i, conn := range clients {
			exchange(t, conn, fmt.Append(nil, i), fmt.Append(nil, i))
		}
	}
	if entry, exit := east.flows.inUse(), home.flows.inUse(); entry != len(clients) || exit != entry {
		t.Errorf("the gateways hold %d and %d flows, want %d", entry, exit, len(clients))
	}
}

func TestSilentFlowsEnd(t *testing.T) {
	t.Parallel()
	limits := DefaultLimits
	limits.FlowTimeout = time.Second
	east, home := newReplica(t, "east", limits), newReplica(t, "home", limits)
	home.trust(east)
	east.trust(home)
	conn := dialUDP(t, through(east, home, udp("dns"), serveUDP(t, named("a"))))
	exchange(t, conn, nil, []byte("a"))
	east.awaitIdle()
	home.awaitIdle()
	home.backends.Store(udp("dns"), Destinations{Addresses: []netip.AddrPort{serveUDP(t, named("b"))}})
	exchange(t, conn, nil, []byte("b"))
}

func TestFlowLeavesABackendThatIsGone(t *testing.T) {
	t.Parallel()
	east, home := pair(t)
	conn := dialUDP(t, through(east, home, udp("dns"), serveUDP(t, named("a"))))
	exchange(t, conn, nil, []byte("a"))
	home.backends.Store(udp("dns"), Destinations{Addresses: []netip.AddrPort{serveUDP(t, named("b"))}})
	exchange(t, conn, nil, []byte("b"))
}
