package proxy

import (
	"sync"
)

// A connection holds a buffer only while data moves through it, so an idle one costs none. Small buffers are bounded
// by the number of connections, and large ones by a quota.
const (
	smallSize = 8 << 10
	// largeSize holds any datagram, and spreads the cost of a system call over eight TLS records.
	largeSize = 128 << 10
)

var (
	smallBuffers = pool[[smallSize]byte]{}
	largeBuffers = pool[[largeSize]byte]{}
)

// pool is a sync.Pool of one type.
type pool[T any] struct{ sync.Pool }

func (p *pool[T]) get() *T {
	if recycled, found := p.Get().(*T); found {
		return recycled
	}
	return new(T)
}

// buffers gives out buffers on one holder's account.
type buffers struct {
	quota  *quota
	holder holder
}

// get returns a large buffer if one is wanted and allowed, and otherwise a small one.
func (b buffers) get(large bool) []byte {
	if large && b.quota != nil && b.quota.take(b.holder) {
		return largeBuffers.get()[:]
	}
	return smallBuffers.get()[:]
}

// put takes back a buffer, which may be nil, or may have been shortened at its end.
func (b buffers) put(buffer []byte) {
	switch cap(buffer) {
	case largeSize:
		largeBuffers.Put((*[largeSize]byte)(buffer[:largeSize]))
		b.quota.give(b.holder)
	case smallSize:
		smallBuffers.Put((*[smallSize]byte)(buffer[:smallSize]))
	}
}
