package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
)

// keepAlive keeps an idle connection in the tables of load balancers and firewalls, the strictest of which forget one
// after four minutes. It also ends one whose other side has vanished.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 10 * time.Second, Count: 6}

// conn is a TLS connection between two gateways.
type conn struct {
	tls       *tls.Conn
	transport *transport
	opened    time.Time
	// early are the stream's first bytes, if they arrived with the head.
	early []byte
}

func newConn(tcp *net.TCPConn, secure func(net.Conn) *tls.Conn) *conn {
	_ = tcp.SetKeepAliveConfig(keepAlive) // If the socket has failed already, the handshake says so.
	t := &transport{TCPConn: tcp, socket: socketOf(tcp)}
	return &conn{tls: secure(t), transport: t, opened: time.Now()}
}

// setDeadline bounds all reads and writes. The zero time lifts the bound.
func (c *conn) setDeadline(deadline time.Time) {
	_ = c.transport.SetDeadline(deadline) // If the socket is closed, the next read or write says so.
}

// close sends no close_notify, so the other gateway cannot take it for the orderly end of a stream.
func (c *conn) close() { _ = c.transport.Close() }

// tcpConn is a *net.TCPConn or a *backendConn.
type tcpConn interface {
	syscall.Conn
	io.Closer
	CloseWrite() error
	SetLinger(seconds int) error
}

// reset ends a TCP connection so that its other side sees an error, and not the end of the data.
func reset(conn tcpConn) {
	_ = conn.SetLinger(0) // Both fail only if it is closed already.
	_ = conn.Close()
}

var headReaders pool[bufio.Reader]

// readHead has parse read one head, and keeps any bytes that came after it.
func readHead[T any](c *conn, parse func(*bufio.Reader) (T, error)) (T, error) {
	reader := headReaders.get()
	defer headReaders.Put(reader)
	defer reader.Reset(nil)
	reader.Reset(io.LimitReader(io.MultiReader(bytes.NewReader(c.early), c.tls), wire.MaxHeadBytes))
	head, err := parse(reader)
	after, _ := reader.Peek(reader.Buffered()) // Those bytes are there, so this cannot fail.
	c.early = bytes.Clone(after)
	return head, err
}

// send encrypts data, and writes it with as few system calls as it can.
//
// The other gateway keeps a buffer as large as the largest record that it has had, for as long as the connection
// lasts. So only bulk data goes in records of the full size, which cost less time for each byte.
func (c *conn) send(data []byte) (err error) {
	const smallRecord, bulk = 4 << 10, largeSize / 2
	if len(data) <= smallRecord {
		_, err = c.tls.Write(data)
		return err
	}
	size := smallRecord
	if len(data) > bulk {
		size = len(data)
	}
	c.transport.hold()
	for part := range slices.Chunk(data, size) {
		if _, err = c.tls.Write(part); err != nil {
			break
		}
	}
	return cmp.Or(err, c.transport.flush())
}
