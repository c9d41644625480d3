package proxy

import (
	"net"
	"net/netip"
	"syscall"
	"testing"
)

func TestAcceptedConnectionsAreKeptAlive(t *testing.T) {
	t.Parallel()
	listener := must(Listen(t.Context(), netip.MustParseAddrPort("127.0.0.1:0")))
	defer listener.Close()
	dial(t, listener.Addr().String())
	accepted, _ := must(listener.Accept()).(*net.TCPConn)
	defer accepted.Close()
	for option, want := range map[[2]int]int{
		{syscall.SOL_SOCKET, syscall.SO_KEEPALIVE}:   1,
		{syscall.IPPROTO_TCP, syscall.TCP_NODELAY}:   1,
		{syscall.IPPROTO_TCP, syscall.TCP_KEEPIDLE}:  int(keepAlive.Idle.Seconds()),
		{syscall.IPPROTO_TCP, syscall.TCP_KEEPINTVL}: int(keepAlive.Interval.Seconds()),
		{syscall.IPPROTO_TCP, syscall.TCP_KEEPCNT}:   keepAlive.Count,
	} {
		var got int
		err := socketOf(accepted).raw.Control(func(fd uintptr) { got = must(syscall.GetsockoptInt(int(fd), option[0], option[1])) })
		if err != nil || got != want {
			t.Errorf("option %v: got %d and error %v, want %d", option, got, err, want)
		}
	}
}
