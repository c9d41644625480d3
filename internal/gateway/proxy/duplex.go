package proxy

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// halfClosedTimeout ends a stream that has finished in one direction, and has been silent in the other for this long.
// Nothing reads the finished side any more, so nothing else would notice that it has gone.
const halfClosedTimeout = 10 * time.Minute

var errHalfClosed = errors.New("the connection was half closed and silent for too long")

// duplex ends a TCP session once both of its directions have ended.
type duplex struct {
	*session
	// close closes both connections in good order.
	close func()
	// finished counts the directions that have ended, and halfClosed runs once one has.
	finished   atomic.Int32
	halfClosed atomic.Pointer[time.Timer]
}

// done ends one direction. A failure ends the other too, and resets both connections.
func (d *duplex) done(err error) {
	if err != nil {
		d.end(err)
	}
	if d.finished.Add(1) == 1 {
		d.watchHalfClosed()
		return
	}
	if timer := d.halfClosed.Load(); timer != nil {
		timer.Stop()
	}
	d.close()
	d.finish()
}

func (d *duplex) watchHalfClosed() {
	moved := d.sent.Load() + d.received.Load()
	timer := time.AfterFunc(halfClosedTimeout, func() {
		if d.sent.Load()+d.received.Load() == moved {
			d.end(errHalfClosed)
		} else {
			d.watchHalfClosed()
		}
	})
	if d.halfClosed.Store(timer); d.finished.Load() == 2 { // The other direction has ended meanwhile.
		timer.Stop()
	}
}

// plainEnd is a connection to a client or a backend. One goroutine may read it while another writes.
type plainEnd struct {
	conn   tcpConn
	socket tcpSocket

	// writing is held during a write. wasReset is true if one has met a reset.
	writing  sync.Mutex
	wasReset bool
}

func newPlainEnd(conn tcpConn) *plainEnd { return &plainEnd{conn: conn, socket: socketOf(conn)} }

// read waits for the next bytes, and returns them in a buffer that the caller must put back.
func (e *plainEnd) read(from buffers) ([]byte, error) {
	data, err := e.socket.read(from, true)
	if errors.Is(err, io.EOF) && e.lostReset() {
		return nil, syscall.ECONNRESET
	}
	return data, err
}

// lostReset reports whether the end of the data was really a reset. The kernel reports a reset only once, so if a write
// gets it, the read sees an orderly end, and a stream that was cut short would pass for a whole one.
func (e *plainEnd) lostReset() bool {
	if e.socket.isConnected() { // A write may then block for long, and has met no reset.
		return false
	}
	e.writing.Lock()
	defer e.writing.Unlock()
	return e.wasReset
}

func (e *plainEnd) write(data []byte) error {
	e.writing.Lock()
	defer e.writing.Unlock()
	err := e.socket.write(data)
	e.wasReset = errors.Is(err, syscall.ECONNRESET)
	return err
}
