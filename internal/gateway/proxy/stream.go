package proxy

import (
	"cmp"
	"errors"
	"io"
	"time"
)

// stream copies between a client or a backend, and the other gateway.
type stream struct {
	duplex
	plain  *plainEnd
	tunnel *conn
}

// splice starts to copy both ways, and finishes the session when both have ended. It does so on new goroutines,
// because the caller's stack has grown in the handshake, and a stream may keep its goroutines for days.
func (s *session) splice(plain tcpConn, tunnel *conn) {
	st := &stream{duplex: duplex{session: s}, plain: newPlainEnd(plain), tunnel: tunnel}
	st.close = func() {
		_ = plain.Close() // Both directions have ended, and the kernel sends what is left.
		tunnel.close()
	}
	tunnel.setDeadline(time.Time{})
	tunnel.transport.buffers = s.buffers()
	s.onEnd(func() {
		reset(plain)
		reset(tunnel.transport.TCPConn)
	})
	s.proxy.running.Go(func() { st.done(st.encrypt()) })
	s.proxy.running.Go(func() { st.done(st.decrypt()) })
}

// encrypt copies from the plain connection into the tunnel, and passes a half-close on.
func (s *stream) encrypt() error {
	buffers := s.buffers()
	for {
		data, err := s.plain.read(buffers)
		if errors.Is(err, io.EOF) {
			return s.tunnel.tls.CloseWrite()
		}
		if err == nil {
			err = s.tunnel.send(data)
			s.countSent(len(data))
		}
		if buffers.put(data); err != nil {
			return err
		}
	}
}

// decrypt copies from the tunnel to the plain connection, and passes a half-close on.
func (s *stream) decrypt() error {
	transport := s.tunnel.transport
	defer transport.release()
	transport.polling = true
	err := s.deliver(s.tunnel.early)
	s.tunnel.early = nil
	for err == nil {
		if err = s.deliverArrived(); errors.Is(err, errWouldBlock) {
			err = transport.fill()
		}
	}
	if errors.Is(err, io.EOF) {
		return s.plain.conn.CloseWrite()
	}
	return err
}

// deliverArrived decrypts a buffer's worth of what has arrived, and writes it in one system call.
func (s *stream) deliverArrived() (err error) {
	buffers := s.buffers()
	buffer := buffers.get(s.tunnel.transport.socket.bulk)
	defer buffers.put(buffer)
	filled := 0
	for filled < len(buffer) && err == nil {
		var n int
		n, err = s.tunnel.tls.Read(buffer[filled:])
		filled += n
	}
	return cmp.Or(s.deliver(buffer[:filled]), err)
}

func (s *stream) deliver(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	err := s.plain.write(data)
	s.countReceived(len(data))
	return err
}
