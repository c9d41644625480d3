package proxy

import (
	"net/netip"
	"slices"
	"time"
)

// A connection tries up to clusterAttempts clusters, and up to backendAttempts backends in each. A refusal costs
// little, and a rollout may stop several pods at once.
const clusterAttempts, backendAttempts = 4, 8

// search is one client's way through the clusters of a weighted route, until one takes its connection.
type search struct {
	*port
	client netip.Addr
	// deadline is when to try no further cluster.
	deadline time.Time
	tried    []string
}

func (pt *port) newSearch(client netip.Addr) *search {
	return &search{port: pt, client: client.Unmap(), deadline: time.Now().Add(openTimeout)}
}

// attempt is a search's turn at one cluster.
type attempt struct {
	*search
	candidate
	split   *split
	account *account
	// backends are the addresses to try, in order. A tunnel has none.
	backends []netip.AddrPort
	// last is true if no other cluster will be tried.
	last bool
}

// next returns the next cluster to try. If there is none, it counts the connection as refused and returns nil.
func (s *search) next() *attempt {
	split, candidates := s.proxy.candidates(s.route)
	if split == nil {
		return nil
	}
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return slices.Contains(s.tried, c.cluster) })
	if len(candidates) == 0 || len(s.tried) == clusterAttempts || time.Now().After(s.deadline) {
		split.refused.failed.Inc()
		return nil
	}
	var sticky netip.Addr
	if split.affinity > 0 {
		sticky = s.client
	}
	chosen, first, account := split.choose(candidates, sticky, s.proxy.options.now())
	a := &attempt{search: s, candidate: candidates[chosen], split: split, account: account}
	s.tried = append(s.tried, a.cluster)
	a.last = len(candidates) == 1 || len(s.tried) == clusterAttempts
	a.backends = inTurn(a.addresses, first, min(len(a.addresses), backendAttempts))
	return a
}

// connected records that the cluster took the connection. backend is zero for a tunnel.
func (a *attempt) connected(backend netip.AddrPort) {
	a.tally.connected.Inc()
	if a.split.affinity > 0 {
		a.split.memory.remember(a.client, a.cluster, backend, a.proxy.options.now())
	}
	a.split.mu.Lock()
	defer a.split.mu.Unlock()
	a.account.failures = failures{}
}

// failed records that the cluster did not take the connection.
func (a *attempt) failed() {
	a.tally.failed.Inc()
	a.split.mu.Lock()
	defer a.split.mu.Unlock()
	a.account.add(a.proxy.options.now())
}
