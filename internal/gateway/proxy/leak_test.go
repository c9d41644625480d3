package proxy

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

var soakConnections = flag.Int("connections", 1000, "how many connections TestNothingLeaks makes")

// The first byte of a connection tells the backend how to treat it.
const (
	orderly byte = iota
	clientResets
	backendResets
	clientVanishes
	// These two fill the buffers on the way, and then reset.
	backendStalls
	clientStalls
)

const stallTime = 20 * time.Millisecond

func flood(conn *net.TCPConn) {
	_ = conn.SetWriteDeadline(time.Now().Add(stallTime))
	for zeros := make([]byte, 64<<10); ; {
		if _, err := conn.Write(zeros); err != nil {
			return
		}
	}
}

func misbehave(conn *net.TCPConn) {
	var kind [1]byte
	if _, err := conn.Read(kind[:]); err != nil {
		return
	}
	switch kind[0] {
	case backendResets:
		reset(conn)
	case backendStalls:
		time.Sleep(2 * stallTime)
		reset(conn)
	case clientStalls:
		flood(conn)
	default:
		echo(conn)
	}
}

// visit makes one connection. It returns an error only if one that should have worked did not.
func visit(address string, kind byte) error {
	if kind == orderly {
		got, err := fetch(address, string(orderly)+"hello")
		if err == nil && got != "hello" {
			err = fmt.Errorf("got %q", got)
		}
		return err
	}
	conn, err := connect(address)
	if err != nil {
		return err
	}
	defer reset(conn)
	_, err = conn.Write([]byte{kind})
	switch kind {
	case clientResets:
		return ping(conn, conn)
	case backendResets:
		if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
			return errors.Join(errors.New("a reset was not passed on"), err)
		}
	case backendStalls:
		flood(conn)
	case clientStalls:
		time.Sleep(2 * stallTime)
	}
	return err
}

func descriptors() int {
	folder := must(os.Open("/dev/fd"))
	defer folder.Close()
	return len(must(folder.Readdirnames(0)))
}

// It is not parallel, because it counts the whole process's goroutines and descriptors.
func TestNothingLeaks(t *testing.T) {
	backend, udpBackend := serve(t, misbehave), serveUDP(t, same)
	goroutines, files := runtime.NumGoroutine(), descriptors()
	east, home := pair(t)
	address, udpAddress := through(east, home, tcp("web"), backend), through(east, home, udp("dns"), udpBackend)
	refusing := []string{east.open(tcp("secret")), through(east, home, tcp("dead"), deadAddress)}
	web, dns := east.weigh(tcp("web"), "east=1, home=1, west=1", deadAddress, backend), east.weigh(udp("dns"), "east=1, home=1", udpBackend)
	web.setLeg(tunnel.Leg{Cluster: "home", Peer: "home", PeerPort: web.target.Port})
	web.flatLeg("west", deadAddress)
	dns.setLeg(tunnel.Leg{Cluster: "home", Peer: "home", PeerPort: dns.target.Port})
	for i := range 20 {
		flow := dialUDP(t, []string{udpAddress, dns.entry}[i%2])
		exchange(t, flow, []byte("a"), []byte("a"))
		flow.Close()
	}

	clients, failed := errgroup.WithContext(t.Context())
	clients.SetLimit(16)
	for i := 0; i < *soakConnections && failed.Err() == nil; i++ {
		clients.Go(func() error {
			address := []string{address, web.entry}[i/100%2]
			switch n := i % 100; {
			case n < 2:
				return visit(address, backendStalls+byte(n))
			case n < 4:
				_, _ = fetch(refusing[n-2], "hello")
				return nil
			case n < 6: // A stranger gives up in the handshake.
				_, _ = fetch(home.address, "\x16\x03\x01")
				return nil
			default:
				return visit(address, byte(n)%backendStalls)
			}
		})
	}
	if err := clients.Wait(); err != nil {
		t.Fatal(err)
	}

	// The flows would last for their timeout, so their ports are closed.
	east.table.Listeners = slices.DeleteFunc(east.table.Listeners, func(l tunnel.Listener) bool { return l.Target == dns.target })
	east.apply()
	east.awaitIdle()
	home.awaitIdle()
	// Shutdown would hide what a running proxy leaks. Unlinking ends only the spares and the probes.
	east.table.Splits = nil
	east.unlink("home")
	home.unlink("east")
	settles := func(listeners int) {
		t.Helper()
		eventually(t, "the goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines+listeners })
		eventually(t, "the descriptors are closed", func() bool { return descriptors() <= files+listeners })
	}
	settles(2)
	if waiting := east.waiting.inUse() + home.waiting.inUse(); waiting != 0 {
		t.Errorf("%d connections still count as waiting", waiting)
	}
	if cut := east.kill() + home.kill(); cut != 0 {
		t.Errorf("%d connections were left", cut)
	}
	settles(0)
}
