package proxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
	"pilotfish.dev/pilotfish/internal/pathprobe"
)

const (
	// openTimeout bounds all attempts to open one connection through a peer.
	openTimeout = 10 * time.Second
	// answerTimeout outlasts a gateway's attempts to reach a backend.
	answerTimeout = dialAttempts*dialTimeout + time.Second
	// openAttempts is how many refusals or new connections a client's connection may use up.
	openAttempts = 3
	// settlingPause is the wait before asking again for a Service that the peer may be about to share.
	settlingPause = 250 * time.Millisecond
)

// refusal is the error for an answer that grants nothing.
type refusal wire.Status

func (r refusal) Error() string {
	return fmt.Sprintf("the peer's gateway answered %d (%s)", int(r), reasonOf(wire.Status(r)))
}

// ask sends a request, with any first bytes of its stream, and waits for the answer.
func (c *conn) ask(ctx context.Context, request wire.Request, early []byte) error {
	c.setDeadline(time.Now().Add(answerTimeout))
	interrupt := context.AfterFunc(ctx, func() { c.setDeadline(time.Unix(1, 0)) })
	var status wire.Status
	err := c.send(append(request.Append(make([]byte, 0, 256+len(early))), early...))
	if err == nil {
		status, err = readHead(c, wire.ReadStatus)
	}
	switch {
	case !interrupt():
		return cmp.Or(err, ctx.Err())
	case err == nil && status != request.Success():
		return refusal(status)
	default:
		return err
	}
}

// opening is one client's attempts to get a connection through a peer.
type opening struct {
	*session
	// plain is the client's connection, or nil if no bytes may go with the request. early is what has been read from it.
	plain *net.TCPConn
	early []byte
	// patientUntil is when to stop asking again for a Service that is not shared. The two clusters learn of a new
	// Service at about the same time, and ours may be the first.
	patientUntil time.Time
}

// open returns a connection that the peer has joined to the target, and that has been sent o.early.
//
// An attempt is repeated only if no byte can have reached a backend, so no request is ever made twice. A spare may lead
// to a replica that has died unnoticed, so nothing but the request is sent on one until it answers. A new connection's
// replica has just proved itself, so the client's first bytes go with the request, which saves a round trip.
func (o *opening) open(timeout time.Duration) (*conn, error) {
	ctx, cancel := o.context(timeout)
	defer cancel()
	var err error
	for attempts := 0; attempts < openAttempts && ctx.Err() == nil; {
		var (
			c     *conn
			again bool
		)
		if attempts == 0 { // After a refusal, a new connection is more likely to lead to another replica.
			c = o.peer.spares.take()
		}
		if c != nil {
			c, again, err = o.trySpare(ctx, c)
		} else {
			attempts++
			c, again, err = o.tryNew(ctx)
		}
		refused, isRefusal := errors.AsType[refusal](err)
		switch {
		case !again:
			return c, err
		case !isRefusal:
		case (wire.Status(refused) == wire.NotShared || wire.Status(refused) == wire.NoBackend) && time.Now().Before(o.patientUntil):
			attempts = 1
			time.Sleep(settlingPause)
		case wire.Status(refused) == wire.NotShared || wire.Status(refused) == wire.BadRequest:
			return nil, err
		default:
			attempts = max(attempts, 1)
		}
	}
	return nil, cmp.Or(err, ctx.Err())
}

func (o *opening) request() wire.Request { return wire.Request{Target: o.target, Client: o.client} }

func (o *opening) trySpare(ctx context.Context, c *conn) (_ *conn, again bool, err error) {
	if err = o.peer.terms.Load().verify(c.tls.ConnectionState(), x509.ExtKeyUsageServerAuth); err == nil {
		err = c.ask(ctx, o.request(), nil)
	}
	if err == nil {
		return c, false, nil
	}
	c.close()
	if pathprobe.IsSilence(err) { // The other spares may lead to the same replica, and each would take as long.
		o.peer.spares.discard()
	}
	return nil, true, err
}

func (o *opening) tryNew(ctx context.Context) (_ *conn, again bool, err error) {
	select {
	case o.peer.dialling <- struct{}{}:
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	c, err := o.peer.dial(ctx)
	<-o.peer.dialling
	if err != nil {
		return nil, true, err
	}
	if o.plain != nil && o.early == nil {
		socket := socketOf(o.plain)
		arrived, err := socket.read(buffers{}, false)
		if err != nil && !errors.Is(err, io.EOF) { // The stream meets the end of the data again, but a reset is reported only once.
			c.close()
			return nil, false, err
		}
		o.early = bytes.Clone(arrived)
		buffers{}.put(arrived)
	}
	if err = c.ask(ctx, o.request(), o.early); err != nil {
		c.close()
		_, refused := errors.AsType[refusal](err)
		return nil, refused || isAlert(err) || len(o.early) == 0, err
	}
	o.countSent(len(o.early))
	return c, false, nil
}

// fail counts a connection that could not be opened, and ends its session.
func (o *opening) fail(err error) {
	why := unreachable
	if refused, isRefusal := errors.AsType[refusal](err); isRefusal {
		why = reasonOf(wire.Status(refused))
	}
	o.proxy.options.Metrics.failed(o.peer, o.direction, why)
	o.end(err)
	o.finish()
}
