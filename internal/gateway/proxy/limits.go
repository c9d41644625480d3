package proxy

import (
	"container/list"
	"net"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Limits bound what one replica holds, in all and for each peer. Both directions count together.
type Limits struct {
	Connections, PeerConnections int
	// Flows are UDP clients. One ends when it has been silent both ways for FlowTimeout.
	Flows, PeerFlows int
	FlowTimeout      time.Duration
	// Handshakes bounds the callers that have yet to prove who they are. Each peer may have as many connections that
	// wait for a request, and we make a quarter as many handshakes with it at a time. All peers together may have
	// four times as many waiting, or Connections if that is more.
	Handshakes int
	// BufferBytes bounds the large buffers, which a stream holds only while it moves bulk data. Past it, streams go on
	// with small ones.
	BufferBytes, PeerBufferBytes int64
}

// DefaultLimits keep a replica that is at all of them within about two gigabytes.
var DefaultLimits = Limits{
	Connections: 20000, PeerConnections: 10000, Flows: 20000, PeerFlows: 10000, FlowTimeout: time.Minute,
	Handshakes: 1024, BufferBytes: 256 << 20, PeerBufferBytes: 128 << 20,
}

// holder is whom something is counted for. The namespace and Service are empty if they are not known.
type holder struct{ peer, namespace, service string }

// directHolder holds what a weighted Service uses without a tunnel. All such Services together count as one peer.
func directHolder(service types.NamespacedName) holder {
	return holder{"", service.Namespace, service.Name}
}

// quota counts one kind of thing, and keeps any holder from taking the last of it. A Service may hold no more than is
// still free, and a namespace or a peer no more than three times that. So alone, a Service gets half of its peer's
// limit and a namespace three quarters, and the next one always finds some left.
type quota struct {
	limit, peerLimit int

	mu    sync.Mutex
	total int
	held  map[holder]int
}

const widerShare = 3

func newQuota(limit, peerLimit int) *quota {
	return &quota{limit: limit, peerLimit: peerLimit, held: map[holder]int{}}
}

// take counts one more for a holder, or reports that it may have no more.
func (q *quota) take(h holder) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	ofPeer := q.held[holder{peer: h.peer}]
	free := min(q.peerLimit-ofPeer, q.limit-q.total)
	if free <= 0 || ofPeer >= widerShare*(q.limit-q.total) {
		return false
	}
	if h.service != "" && (q.held[h] >= free || q.held[holder{h.peer, h.namespace, ""}] >= widerShare*free) {
		return false
	}
	q.add(h, +1)
	return true
}

// give returns one that was taken.
func (q *quota) give(h holder) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(h, -1)
}

func (q *quota) add(h holder, step int) {
	q.total += step
	levels := []holder{{peer: h.peer}, {h.peer, h.namespace, ""}, h}
	if h.service == "" {
		levels = levels[:1]
	}
	for _, level := range levels {
		if q.held[level] += step; q.held[level] == 0 {
			delete(q.held, level)
		}
	}
}

// handshakes are the connections of callers that have yet to prove who they are. Anyone can open one, so at the limit
// the oldest is closed. If the newest were refused, a few idle connections could keep every peer out.
type handshakes struct {
	limit int

	mu      sync.Mutex
	pending list.List
}

// begin adds a connection, and reports whether another had to go for it. The caller must call end.
func (h *handshakes) begin(conn net.Conn) (end func(), displaced bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if displaced = h.pending.Len() >= h.limit; displaced {
		h.closeOldest()
	}
	place := h.pending.PushBack(conn)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.pending.Remove(place)
	}, displaced
}

func (h *handshakes) closeAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.pending.Len() > 0 {
		h.closeOldest()
	}
}

func (h *handshakes) closeOldest() {
	if conn, isConn := h.pending.Remove(h.pending.Front()).(net.Conn); isConn {
		_ = conn.Close() // Its handshake fails, and that ends it.
	}
}
