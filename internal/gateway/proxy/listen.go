package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// Listen opens a TCP port, at all addresses if the given one has no valid IP. Its connections inherit their keep-alives
// from it, which saves each four system calls. It declines Multipath TCP, which package net would offer, and for which
// Linux makes a second socket for every port and does more work for every connection.
func Listen(ctx context.Context, address netip.AddrPort) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, socket syscall.RawConn) (err error) {
		closedErr := socket.Control(func(fd uintptr) { err = keepSocketAlive(int(fd)) })
		return cmp.Or(closedErr, err)
	}}
	config.SetMultipathTCP(false)
	return config.Listen(ctx, "tcp", net.TCPAddrFromAddrPort(address).String())
}

// accept serves each of a listener's connections, until the listener is closed. serve must not wait.
func (p *Proxy) accept(listener net.Listener, serve func(*net.TCPConn)) {
	const pauseAfterFailure = 100 * time.Millisecond // Such as when the process is out of descriptors.
	for {
		accepted, err := listener.Accept()
		if conn, isTCP := accepted.(*net.TCPConn); isTCP {
			serve(conn)
		} else if errors.Is(err, net.ErrClosed) {
			return
		} else {
			p.options.Metrics.refused("", acceptFailed)
			time.Sleep(pauseAfterFailure)
		}
	}
}

// concurrently gives each connection a goroutine of its own.
func (p *Proxy) concurrently(serve func(*net.TCPConn)) func(*net.TCPConn) {
	return func(conn *net.TCPConn) { p.running.Go(func() { serve(conn) }) }
}
