package proxy

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// balancer chooses the cluster and the backend for each new connection to one weighted port.
type balancer struct {
	service types.NamespacedName
	memory  *memory

	mu       sync.Mutex
	accounts map[string]*account
}

// account is what a balancer keeps of one cluster.
type account struct {
	weight int
	// owed is by how many connections the cluster is behind its share. It is counted in connections, and not in units
	// of weight, so it means the same after the weights have changed.
	owed float64
	// turn counts the connections that it was given. It starts at random, so that replicas begin with different pods.
	turn uint32
	failures
}

func newBalancer(service types.NamespacedName, remembered *quota) *balancer {
	return &balancer{service: service, accounts: map[string]*account{}, memory: newMemory(remembered, directHolder(service))}
}

// adopt takes note of a new table's clusters. One that has just lost its weight starts afresh, so that its failures do
// not count against the next attempt to move traffic there.
func (b *balancer) adopt(affinity time.Duration, clusters []candidate) {
	b.memory.setTimeout(affinity)
	b.mu.Lock()
	defer b.mu.Unlock()
	earlier := maps.Clone(b.accounts)
	clear(b.accounts)
	for _, c := range clusters {
		kept := earlier[c.cluster]
		if kept == nil || kept.weight > 0 && c.Weight == 0 {
			kept = &account{turn: rand.Uint32()}
		}
		kept.weight, b.accounts[c.cluster] = c.Weight, kept
	}
}

// choose returns the index of a candidate, that of its first backend to try, and its account. client is valid only if
// the Service has session affinity. There must be a candidate.
func (b *balancer) choose(candidates []candidate, client netip.Addr, now time.Time) (chosen, backend int, _ *account) {
	b.mu.Lock()
	accounts, contenders := make([]*account, len(candidates)), make([]tunnel.Contender, len(candidates))
	for i, c := range candidates {
		if accounts[i] = b.accounts[c.cluster]; accounts[i] == nil { // A table that lacks the cluster has just arrived.
			accounts[i] = &account{}
		}
		if contenders[i] = c.Contender; accounts[i].isAvoided(now) {
			contenders[i].Standing = max(c.Standing, tunnel.Lost)
		}
	}
	parts := tunnel.Parts(contenders)
	if client.IsValid() {
		chosen, backend = b.memory.recall(client, candidates, parts, now)
		if chosen < 0 {
			chosen = b.rendezvous(client, candidates, parts)
		}
	} else {
		chosen = mostOwed(accounts, parts)
		accounts[chosen].turn++
		backend = int(accounts[chosen].turn % uint32(max(1, len(candidates[chosen].addresses))))
	}
	accounts[chosen].tried = now
	b.mu.Unlock()
	if backend < 0 { // This hashes every backend's address, so the lock is not held.
		backend = Destinations{Addresses: candidates[chosen].addresses, Sticky: true}.choose(wire.AffinityOf(client))
	}
	return chosen, backend, accounts[chosen]
}

// mostOwed is a smooth weighted round robin. Each cluster is owed its share of the new connection, and the one that is
// owed most gets it. So the clusters take turns evenly, and none is ever far from its share.
func mostOwed(accounts []*account, parts []int) int {
	total, chosen := 0, -1
	for _, part := range parts {
		total += part
	}
	for i, a := range accounts {
		a.owed += float64(parts[i]) / float64(total)
		if parts[i] > 0 && (chosen < 0 || a.owed > accounts[chosen].owed) {
			chosen = i
		}
	}
	accounts[chosen].owed--
	return chosen
}
