package cache

import (
	"context"
	"net/http/httptrace"
	"sync"
	"time"
)

const (
	// maxConnecting is how many of a server's lists and watches may be looking for a connection at once.
	maxConnecting = 4
	// maxTurnWait bounds the wait for a turn. Over HTTP/1.1 each watch needs a connection of its own, and on a slow
	// path the last watch would otherwise wait for so long that it counted as hung.
	maxTurnWait = 3 * time.Second
)

// turns lets only a few requests at a time look for a connection. An API server allows 100 streams on each, and once
// those are in use, net/http dials for every request that comes before the next connection is ready. Hundreds of
// watches that start together would make as many TLS handshakes, and need only a few of them.
type turns chan struct{}

// take waits for a turn. The turn ends when a request with the returned context has its connection, or at the call
// of done, so a server that is slow to answer one request delays no other.
func (t turns) take(ctx context.Context) (_ context.Context, done func()) {
	select {
	case t <- struct{}{}:
		done = sync.OnceFunc(func() { <-t })
		return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { done() }}), done
	case <-ctx.Done():
	case <-time.After(maxTurnWait):
	}
	return ctx, func() {}
}
