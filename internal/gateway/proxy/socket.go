package proxy

import (
	"cmp"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
)

// tcpSocket reads and writes a TCP connection. It reads into buffers that it takes only once there is something to read.
type tcpSocket struct {
	raw syscall.RawConn
	// bulk is true if the last read got at least a small buffer's worth, so that more is probably waiting.
	bulk bool
}

func socketOf(conn syscall.Conn) tcpSocket {
	raw, _ := conn.SyscallConn() // It fails only for a nil connection.
	return tcpSocket{raw: raw}
}

// read returns the next bytes in a buffer that the caller must put back. If wait is false and none has arrived, it
// returns nil.
func (r *tcpSocket) read(from buffers, wait bool) (data []byte, err error) {
	waitErr := r.raw.Read(func(fd uintptr) (done bool) {
		buffer := from.get(r.bulk)
		n, failure := readNow(fd, buffer)
		for errors.Is(failure, syscall.EINTR) {
			n, failure = readNow(fd, buffer)
		}
		if n > 0 {
			data, r.bulk = buffer[:n], n >= smallSize
			return true
		}
		from.put(buffer)
		if errors.Is(failure, syscall.EAGAIN) {
			return !wait
		}
		err = cmp.Or(os.NewSyscallError("read", failure), io.EOF)
		return true
	})
	return data, cmp.Or(waitErr, err)
}

// write sends all of some data. It may run beside read.
func (r *tcpSocket) write(data []byte) (err error) {
	waitErr := r.raw.Write(func(fd uintptr) (done bool) {
		for len(data) > 0 && err == nil {
			switch n, failure := writeNow(fd, data); {
			case failure == nil:
				data = data[n:]
			case errors.Is(failure, syscall.EAGAIN):
				return false
			case !errors.Is(failure, syscall.EINTR):
				err = os.NewSyscallError("write", failure)
			}
		}
		return true
	})
	return cmp.Or(waitErr, err)
}

// tryWrite sends as much of some data as there is room for now.
func (r *tcpSocket) tryWrite(data []byte) (n int, err error) {
	closedErr := r.raw.Control(func(fd uintptr) { n, err = writeNow(fd, data) })
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
		return 0, nil
	}
	return max(n, 0), cmp.Or(closedErr, os.NewSyscallError("write", err))
}

// isConnected is false until the connection is established, and once it has been reset, or has ended both ways.
func (r *tcpSocket) isConnected() (connected bool) {
	_ = r.raw.Control(func(fd uintptr) { connected = hasPeer(fd) }) // It fails only if the socket is closed.
	return connected
}

func hasPeer(fd uintptr) bool {
	_, err := syscall.Getpeername(int(fd))
	return err == nil
}

// readDatagrams calls handle with each datagram that a socket receives, until reading fails. The payload is valid only
// during the call, which must not block.
func readDatagrams(conn *net.UDPConn, handle func(payload []byte, from netip.AddrPort)) error {
	raw, err := conn.SyscallConn()
	for err == nil {
		waitErr := raw.Read(func(fd uintptr) (done bool) {
			buffer := largeBuffers.get() // It is never held while waiting, so no quota is needed.
			defer largeBuffers.Put(buffer)
			n, sender, failure := syscall.Recvfrom(int(fd), buffer[:], 0)
			switch {
			case failure == nil:
				handle(buffer[:n], addressOf(sender))
			case errors.Is(failure, syscall.EAGAIN):
				return false
			case !errors.Is(failure, syscall.EINTR):
				err = os.NewSyscallError("recvfrom", failure)
			}
			return true
		})
		err = cmp.Or(waitErr, err)
	}
	return err
}

func addressOf(sender syscall.Sockaddr) netip.AddrPort {
	switch s := sender.(type) {
	case *syscall.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(s.Addr), uint16(s.Port))
	case *syscall.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(s.Addr), uint16(s.Port))
	default:
		return netip.AddrPort{}
	}
}
