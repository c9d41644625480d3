package proxy

import (
	"errors"
	"io"
	"net"
)

// relay starts to copy both ways between a client and a backend, and finishes the session when both have ended. It
// passes on what the client has sent already, and never waits.
func (s *session) relay(client *net.TCPConn, backend *backendConn) {
	front, back := newPlainEnd(client), newPlainEnd(backend)
	unsent, err := front.copyArrived(back, s.countSent)
	if err != nil {
		s.end(err)
	}
	backend.tune()
	both := &duplex{session: s, close: func() {
		_ = client.Close() // Both directions have ended, and the kernel sends what is left.
		_ = backend.Close()
	}}
	s.onEnd(func() {
		reset(client)
		reset(backend)
	})
	s.proxy.running.Go(func() { both.done(back.copyTo(front, nil, s.buffers(), s.countReceived)) })
	s.proxy.running.Go(func() { both.done(front.copyTo(back, unsent, s.buffers(), s.countSent)) })
}

// copyArrived copies up to a small buffer's worth without waiting, and returns what it could not write.
func (e *plainEnd) copyArrived(other *plainEnd, count func(int)) (unsent []byte, err error) {
	data, err := e.socket.read(buffers{}, false)
	defer buffers{}.put(data)
	if len(data) == 0 {
		if errors.Is(err, io.EOF) { // The next read meets the end of the data again, but a reset is reported only once.
			return nil, nil
		}
		return nil, err
	}
	n, err := other.socket.tryWrite(data)
	count(n)
	return append(unsent, data[n:]...), err
}

// copyTo writes some first bytes, copies until the data ends, and passes a half-close on.
func (e *plainEnd) copyTo(other *plainEnd, first []byte, from buffers, count func(int)) error {
	if len(first) > 0 {
		if err := other.write(first); err != nil {
			return err
		}
		count(len(first))
	}
	for {
		data, err := e.read(from)
		if errors.Is(err, io.EOF) {
			return other.conn.CloseWrite()
		}
		if err == nil {
			err = other.write(data)
			count(len(data))
		}
		if from.put(data); err != nil {
			return err
		}
	}
}
