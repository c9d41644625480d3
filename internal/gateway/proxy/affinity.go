package proxy

import (
	"container/list"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// maxRemembered bounds the clients that a replica remembers, at about 250 bytes each. A quota divides it among the
// Services. A client that is not remembered still keeps its pod for as long as the weights and the pods stay the same.
const maxRemembered = 100_000

// rendezvous returns the index of a client's cluster, by weighted rendezvous hashing. Every replica chooses alike, each
// cluster gets its part of the clients, and a change of weights moves as few of them as it can.
func (b *balancer) rendezvous(client netip.Addr, candidates []candidate, parts []int) (chosen int) {
	address, best := client.As16(), 0.0
	// With the Service in the hash, the same few clients are not the first to move for every Service.
	prefix := append(address[:], b.service.String()+"/"...)
	for i, c := range candidates {
		if parts[i] == 0 {
			continue
		}
		sum := sha256.Sum256(append(prefix, c.cluster...))
		uniform := (float64(binary.BigEndian.Uint32(sum[:])) + 0.5) / (1 << 32)
		if score := float64(parts[i]) / -math.Log(uniform); score > best {
			chosen, best = i, score
		}
	}
	return chosen
}

// memory has where the recent clients of one port went, so that they stay there when the weights or the pods change.
type memory struct {
	quota  *quota
	holder holder

	mu       sync.Mutex
	timeout  time.Duration
	byClient map[netip.Addr]*list.Element
	// stays has the oldest first.
	stays list.List
	// sweeper runs while there are stays, so that a port which falls idle gives its quota back.
	sweeper *time.Timer
}

// stay is where a client last connected. Through a tunnel the peer chooses the backend, which is then zero.
type stay struct {
	client  netip.Addr
	cluster string
	backend netip.AddrPort
	at      time.Time
}

func stayIn(e *list.Element) *stay {
	return e.Value.(*stay) //nolint:forcetypeassert // The list holds nothing else.
}

func newMemory(q *quota, h holder) *memory {
	return &memory{quota: q, holder: h, byClient: map[netip.Addr]*list.Element{}}
}

// setTimeout says how long a client is remembered. Zero forgets them all.
func (m *memory) setTimeout(timeout time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if timeout == m.timeout {
		return
	}
	m.timeout = timeout
	for timeout == 0 && m.stays.Len() > 0 {
		m.forget(m.stays.Front())
	}
	if m.sweeper != nil {
		m.sweeper.Reset(0)
	}
}

// recall returns the indexes of the candidate and the backend that a client last had. Both are -1 if that is too long
// ago, the cluster gets no part of the new connections, or the backend has gone.
func (m *memory) recall(client netip.Addr, candidates []candidate, parts []int, now time.Time) (chosen, backend int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	known := m.byClient[client]
	if known == nil || now.Sub(stayIn(known).at) > m.timeout {
		return -1, -1
	}
	last := stayIn(known)
	chosen = slices.IndexFunc(candidates, func(c candidate) bool { return c.cluster == last.cluster })
	if chosen < 0 || parts[chosen] == 0 {
		return -1, -1
	}
	if backend = slices.Index(candidates[chosen].addresses, last.backend); backend < 0 && !candidates[chosen].isTunnelled() {
		return -1, -1
	}
	return chosen, backend
}

// remember notes a client's connection. If there is no room, it takes the place of the port's oldest.
func (m *memory) remember(client netip.Addr, cluster string, backend netip.AddrPort, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	place := m.byClient[client]
	switch {
	case m.timeout == 0:
		return
	case place != nil:
	case m.quota.take(m.holder):
		place = m.stays.PushBack(&stay{})
	case m.stays.Len() > 0:
		place = m.stays.Front()
		delete(m.byClient, stayIn(place).client)
	default:
		return
	}
	*stayIn(place), m.byClient[client] = stay{client, cluster, backend, now}, place
	m.stays.MoveToBack(place)
	if m.sweeper == nil {
		m.sweeper = time.AfterFunc(m.timeout, m.sweep)
	}
}

func (m *memory) sweep() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.stays.Len() > 0 && time.Since(stayIn(m.stays.Front()).at) >= m.timeout {
		m.forget(m.stays.Front())
	}
	if m.sweeper != nil {
		m.sweeper.Stop()
	}
	if m.sweeper = nil; m.stays.Len() > 0 {
		m.sweeper = time.AfterFunc(min(m.timeout, time.Minute), m.sweep)
	}
}

func (m *memory) forget(e *list.Element) {
	delete(m.byClient, stayIn(e).client)
	m.stays.Remove(e)
	m.quota.give(m.holder)
}
