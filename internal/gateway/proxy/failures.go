package proxy

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// A cluster is failing once failingCount connections in a row have failed there, over at least failingTime. The
	// table usually catches up sooner with pods that have gone, so those raise no alarm.
	failingCount, failingTime = 3, 2 * time.Second
	// failureMemory is how long after the last one a cluster's failures are forgotten.
	failureMemory = 30 * time.Second
	// trialInterval is how often a failing cluster is tried while others can take its share. The rest of the clients
	// need not wait for it to time out.
	trialInterval = time.Second

	// These bound what Failing returns, because all replicas' reports share one ConfigMap.
	maxFailingServices, maxFailingPerNamespace, maxFailingClusters = 256, 32, 8
)

// failures are those that a cluster has had at one port since it last took a connection.
type failures struct {
	count       int
	first, last time.Time
	// tried is when the cluster was last chosen.
	tried time.Time
}

func (f *failures) add(now time.Time) {
	if now.Sub(f.last) > failureMemory {
		f.count, f.first = 0, now
	}
	f.count, f.last = f.count+1, now
}

func (f *failures) isFailing(now time.Time) bool {
	return f.count >= failingCount && f.last.Sub(f.first) >= failingTime && now.Sub(f.last) <= failureMemory
}

func (f *failures) isAvoided(now time.Time) bool {
	return f.isFailing(now) && now.Sub(f.tried) < trialInterval
}

// Failing returns, by the UID of a weighted Service, the sorted names of the clusters to which its connections fail.
// It changes with time alone, so Options.Changed does not announce it.
func (p *Proxy) Failing() map[types.UID][]string {
	clusters, namespaces := map[types.UID]sets.Set[string]{}, map[types.UID]string{}
	now := p.options.now()
	for route, s := range p.config.Load().splits {
		if failing := s.failing(now); len(failing) > 0 && !s.retired {
			clusters[route.Receiver] = clusters[route.Receiver].Union(sets.New(failing...))
			namespaces[route.Receiver] = route.Namespace
		}
	}
	reported, inNamespace := map[types.UID][]string{}, map[string]int{}
	for _, service := range slices.Sorted(maps.Keys(clusters)) {
		if inNamespace[namespaces[service]]++; inNamespace[namespaces[service]] <= maxFailingPerNamespace && len(reported) < maxFailingServices {
			reported[service] = sets.List(clusters[service])[:min(len(clusters[service]), maxFailingClusters)]
		}
	}
	return reported
}

func (b *balancer) failing(now time.Time) (clusters []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for cluster, a := range b.accounts {
		if a.isFailing(now) {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}
