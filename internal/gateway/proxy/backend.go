package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// backendConn is a TCP connection to a backend. A net.Dialer would do, but it always waits for the poller, and so needs
// a goroutine and timers. This one can be begun without waiting, and within a node it is then already established.
type backendConn struct {
	*os.File
	socket tcpSocket
}

// connectTo begins a connection, and does not wait for it.
func connectTo(backend netip.AddrPort) (*backendConn, error) {
	family, address := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Addr: backend.Addr().As16(), Port: int(backend.Port())})
	if ip := backend.Addr().Unmap(); ip.Is4() {
		family, address = syscall.AF_INET, &syscall.SockaddrInet4{Addr: ip.As4(), Port: int(backend.Port())}
	}
	fd, err := newSocket(family)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := syscall.Connect(fd, address); err != nil && !errors.Is(err, syscall.EINPROGRESS) && !errors.Is(err, syscall.EINTR) {
		_ = syscall.Close(fd) // It has carried nothing.
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "backend")
	return &backendConn{file, socketOf(file)}, nil
}

// await returns once the connection is established, has failed or has been closed, or at a deadline.
func (c *backendConn) await(deadline time.Time) (err error) {
	if c.socket.isConnected() {
		return nil
	}
	_ = c.SetWriteDeadline(deadline) // If it is closed, the wait says so.
	waitErr := c.socket.raw.Write(func(fd uintptr) (done bool) {
		var code int
		if code, err = syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_ERROR); code > 0 {
			err = syscall.Errno(code)
		}
		return err != nil || hasPeer(fd)
	})
	return cmp.Or(waitErr, err, c.SetWriteDeadline(time.Time{}))
}

func (c *backendConn) control(call func(fd int) error) (err error) {
	closedErr := c.socket.raw.Control(func(fd uintptr) { err = call(int(fd)) })
	return cmp.Or(closedErr, err)
}

// tune turns Nagle's algorithm off and keep-alives on, as package net does. The first write needs neither.
func (c *backendConn) tune() {
	_ = c.control(func(fd int) error { // If the socket has failed, the next read says so.
		return cmp.Or(syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_NODELAY, 1), keepSocketAlive(fd))
	})
}

func (c *backendConn) CloseWrite() error {
	return os.NewSyscallError("shutdown", c.control(func(fd int) error { return syscall.Shutdown(fd, syscall.SHUT_WR) }))
}

func (c *backendConn) SetLinger(seconds int) error {
	return c.control(func(fd int) error {
		return syscall.SetsockoptLinger(fd, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1, Linger: int32(seconds)})
	})
}

// dialling is a session's attempts to connect to one of some backends, in their order.
type dialling struct {
	*session
	untried []netip.AddrPort
	// conn is the attempt that is under way, unless that has failed with err.
	conn *backendConn
	err  error
}

// beginDial does not wait. There must be a backend.
func (s *session) beginDial(backends []netip.AddrPort) *dialling {
	d := &dialling{session: s, untried: backends}
	d.beginNext()
	return d
}

func (d *dialling) beginNext() {
	d.backend, d.untried = d.untried[0], d.untried[1:]
	d.conn, d.err = connectTo(d.backend)
}

func (d *dialling) isConnected() bool { return d.err == nil && d.conn.socket.isConnected() }

// await returns the first connection that a backend accepts. It gives each dialTimeout, and all of them a timeout.
func (d *dialling) await(timeout time.Duration) (*backendConn, error) {
	for deadline := time.Now().Add(timeout); ; d.beginNext() {
		if conn := d.conn; d.err == nil {
			d.onEnd(func() { reset(conn) })
			if d.err = conn.await(time.Now().Add(min(dialTimeout, time.Until(deadline)))); d.err == nil {
				return conn, nil
			}
			reset(conn)
		}
		if len(d.untried) == 0 || d.hasEnded() || !time.Now().Before(deadline) {
			return nil, fmt.Errorf("connecting to %s: %w", d.backend, d.err)
		}
	}
}
