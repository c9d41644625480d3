package main

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// relay stands between the controller and an API server, or in front of a gateway's replicas. While it is deaf,
// requests still arrive and take effect, and no answer comes back.
type relay struct {
	listener net.Listener
	servers  atomic.Pointer[[]string]
	deaf     atomic.Bool

	mu   sync.Mutex
	open map[net.Conn]bool
}

func startRelay(ctx context.Context, servers ...string) (*relay, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &relay{listener: listener, open: map[net.Conn]bool{}}
	r.lead(servers...)
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.carry(ctx, conn)
		}
	}()
	return r, nil
}

func (r *relay) address() string { return r.listener.Addr().String() }

// lead sends each new connection to the first of some servers that accepts it.
func (r *relay) lead(servers ...string) { r.servers.Store(&servers) }

func (r *relay) dial(ctx context.Context) (net.Conn, error) {
	for _, server := range *r.servers.Load() {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", server); err == nil {
			return conn, nil
		}
	}
	return nil, errors.New("no server accepts connections")
}

func (r *relay) carry(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := r.dial(ctx)
	if err != nil {
		return
	}
	defer server.Close()
	r.mu.Lock()
	r.open[client] = true
	r.mu.Unlock()
	go func() {
		_, _ = io.Copy(server, client) // However it ends, the connection is over.
		server.Close()
	}()
	buffer := make([]byte, 32<<10)
	for err == nil {
		var n int
		if n, err = server.Read(buffer); n > 0 && !r.deaf.Load() {
			_, err = client.Write(buffer[:n])
		}
	}
	r.mu.Lock()
	delete(r.open, client)
	r.mu.Unlock()
}

func (r *relay) deafen() { r.deaf.Store(true) }

// reset ends every connection, because a stream cannot recover from the bytes that were dropped.
func (r *relay) reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.open {
		conn.Close()
	}
	r.deaf.Store(false)
}

func (r *relay) connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.open)
}
