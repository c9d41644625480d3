package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"testing/iotest"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
)

// bothWays runs a test from the client to the backend, and from the backend to the client.
func bothWays(t *testing.T, test func(t *testing.T, from, to *net.TCPConn)) {
	t.Helper()
	for _, name := range []string{"from the client", "from the backend"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			east, home := pair(t)
			from, to := ends(east, home, "web")
			if name == "from the backend" {
				from, to = to, from
			}
			test(t, from, to)
			from.Close()
			to.Close()
			east.awaitIdle()
			home.awaitIdle()
		})
	}
}

func TestPayloadsArriveWhole(t *testing.T) {
	t.Parallel()
	scarce := DefaultLimits
	scarce.BufferBytes = 0
	for name, limits := range map[string]Limits{"with large buffers": DefaultLimits, "with none": scarce} {
		t.Run(name, func(t *testing.T) {
			home := newReplica(t, "home", limits)
			east := linked(t, "east", home)
			address, total := through(east, home, tcp("web"), serve(t, echo)), 0
			for _, size := range []int{0, 1, wire.MaxHeadBytes, 4<<10 + 1, smallSize, 16<<10 + 1, largeSize/2 + 1, largeSize + 1, 16 << 20} {
				conn, sent := dial(t, address), noise(size)
				go func() {
					_, _ = conn.Write(sent)
					_ = conn.CloseWrite()
				}()
				if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
					t.Fatalf("sent %d bytes, and got %d others back, with error %v", size, len(got), err)
				}
				total += size
			}
			for _, r := range []*replica{east, home} {
				r.awaitIdle()
				if sent, received := r.metric("bytes_total", "sent"), r.metric("bytes_total", "received"); sent != float64(total) || received != sent {
					t.Errorf("%s counts %v bytes sent and %v received, want %d", r.id, sent, received, total)
				}
			}
		})
	}
}

func TestHalfCloseLeavesTheOtherWayOpen(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, from, to *net.TCPConn) {
		must(io.WriteString(from, "last"))
		_ = from.CloseWrite()
		if got, err := io.ReadAll(to); err != nil || string(got) != "last" {
			t.Fatalf("got %q and error %v", got, err)
		}
		passes(t, to, from)
		_ = to.CloseWrite()
		if got, err := io.ReadAll(from); err != nil || len(got) > 0 {
			t.Fatalf("got %q and error %v, want the end", got, err)
		}
	})
}

func TestHalfCloseWaitsForASlowReader(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, from, to *net.TCPConn) {
		_ = to.CloseWrite()
		written := stall(from)
		_ = from.CloseWrite()
		if got, err := io.Copy(io.Discard, iotest.HalfReader(to)); err != nil || int(got) != written {
			t.Fatalf("got %d of %d bytes, and error %v", got, written, err)
		}
	})
}

func TestResetIsPassedOn(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, from, to *net.TCPConn) {
		reset(from)
		isReset(t, to)
	})
}

// The gateway's write is the first to meet this reset, so its read sees only the end of the data.
func TestResetDuringAWriteIsNoOrderlyEnd(t *testing.T) {
	t.Parallel()
	listener := listen(t)
	plain := dial(t, listener.Addr().String())
	reset(must(listener.AcceptTCP()))
	socket := socketOf(plain)
	eventually(t, "the reset has arrived", func() bool { return !socket.isConnected() })
	meter := NewMetrics(nil).metersOf("home", inbound)[meterKey{inbound, corev1.ProtocolTCP}]
	s := &stream{plain: newPlainEnd(plain), duplex: duplex{session: &session{proxy: &Proxy{}, peer: &peer{}, meter: meter}}}
	if s.deliver([]byte("x")) == nil {
		t.Fatal("the write succeeded")
	}
	if err := s.encrypt(); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("got %v, want a reset", err)
	}
}

func TestTunnelCutShortIsNoOrderlyEnd(t *testing.T) {
	t.Parallel()
	east, home := pair(t)
	ended := make(chan error, 1)
	home.share(tcp("web"), serve(t, func(conn *net.TCPConn) {
		_, err := io.ReadAll(conn)
		ended <- err
	}))
	c := callerOf(east, home).mustDial()
	if status, err := c.ask(head(tcp("web"))); status != wire.Connected {
		t.Fatal(status, err)
	}
	c.NetConn().Close()
	if err := <-ended; !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("the backend's read ended with %v, want a reset", err)
	}
}

func TestStalledStreamHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	limits := DefaultLimits
	limits.BufferBytes = 2 * largeSize
	home := newReplica(t, "home", limits)
	east := linked(t, "east", home)
	address := through(east, home, tcp("web"), serve(t, echo))
	stall(dial(t, address))
	request := string(noise(32 << 10))
	for range 20 {
		answers(t, address, request, request)
	}
}

func TestArrivalsCountOnlyLocalClients(t *testing.T) {
	t.Parallel()
	east, home := pair(t)
	conn := dial(t, through(east, home, tcp("web"), serve(t, echo)))
	passes(t, conn, conn)
	if entering, serving := east.Arrivals(), home.Arrivals(); entering != 1 || serving != 0 {
		t.Errorf("the client's gateway counts %d arrivals, and the backend's %d; want 1 and 0", entering, serving)
	}
}
