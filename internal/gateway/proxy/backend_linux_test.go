package proxy

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"
)

// fullListener returns one whose queue has no room, so that Linux drops each attempt to connect, as a lost node would.
func fullListener(t *testing.T) (*net.TCPListener, netip.AddrPort) {
	t.Helper()
	listener := listen(t)
	var err error
	if closedErr := must(listener.SyscallConn()).Control(func(fd uintptr) { err = syscall.Listen(int(fd), 0) }); closedErr != nil || err != nil {
		t.Fatal(closedErr, err)
	}
	dial(t, listener.Addr().String())
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

func TestSilentPodsDelayNoOtherClientAndFailNone(t *testing.T) {
	t.Parallel()
	_, silent := fullListener(t)
	web := alone(t, tcp("web"), "east=1", serve(t, echo))
	web.flatLeg("east", silent, silent, silent, silent, silent)
	began := time.Now()
	waiting := dial(t, web.entry)
	eventually(t, "east is being dialled", func() bool { return web.openSessions() == 1 })
	web.setWeights("home=1")
	if answers(t, web.entry, "hello", "hello"); web.counted("east", resultFailed) > 0 {
		t.Error("a client waited for another's dial")
	}
	if passes(t, waiting, waiting); time.Since(began) >= 2*clusterPatience {
		t.Errorf("the answer took %v", time.Since(began))
	}
}

func TestSlowBackendIsAwaited(t *testing.T) {
	t.Parallel()
	listener, address := fullListener(t)
	conn := must(connectTo(address))
	defer conn.Close()
	if err := conn.await(time.Now().Add(time.Millisecond)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v, want a timeout", err)
	}
	serveOn(listener, echo)
	if err := conn.await(time.Now().Add(patience)); err != nil {
		t.Fatal(err)
	}
	passes(t, conn, conn)
}

func TestStoppingInterruptsADial(t *testing.T) {
	t.Parallel()
	_, silent := fullListener(t)
	web := alone(t, tcp("web"), "home=1", silent, silent, silent, silent, silent)
	client := dial(t, web.entry)
	eventually(t, "the backend is being dialled", func() bool { return web.openSessions() == 1 })
	began := time.Now()
	if web.kill(); time.Since(began) >= 2*dialTimeout {
		t.Errorf("stopping took %v", time.Since(began))
	}
	isReset(t, client)
}

func TestBackendConnectionHasNoDelayAndKeepAlives(t *testing.T) {
	t.Parallel()
	conn := must(connectTo(serve(t, echo)))
	defer conn.Close()
	conn.tune()
	for option, want := range map[[2]int]int{
		{syscall.IPPROTO_TCP, syscall.TCP_NODELAY}: 1, {syscall.SOL_SOCKET, syscall.SO_KEEPALIVE}: 1, {syscall.IPPROTO_TCP, syscall.TCP_KEEPIDLE}: 30,
	} {
		var got int
		if err := conn.control(func(fd int) (err error) { got, err = syscall.GetsockoptInt(fd, option[0], option[1]); return err }); err != nil || got != want {
			t.Errorf("option %v is %d with error %v, want %d", option, got, err, want)
		}
	}
}

func TestIPv6BackendIsReached(t *testing.T) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv6loopback})
	if err != nil {
		t.Skip("this machine has no IPv6:", err)
	}
	defer listener.Close()
	answers(t, alone(t, tcp("web"), "home=1", serveOn(listener, echo)).entry, "hello", "hello")
}
