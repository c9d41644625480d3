package proxy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// clustersOf returns candidates with one pod each.
func clustersOf(weights ...int) (all []candidate) {
	for i, weight := range weights {
		all = append(all, candidate{cluster: fmt.Sprint("c", i), Contender: tunnel.Contender{Weight: weight}, addresses: []netip.AddrPort{deadAddress}})
	}
	return all
}

func clientNumber(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}) }

// Each change of weights comes after a few connections, at replicas that are chosen at random, as kube-proxy would.
func TestSharesStayCloseOverReplicasAndChanges(t *testing.T) {
	t.Parallel()
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		replicas := []*balancer{newBalancer(tcp("web").Key(), nil), newBalancer(tcp("web").Key(), nil), newBalancer(tcp("web").Key(), nil)}
		behind := make([]float64, 2+random.IntN(4))
		for range 100 {
			weights, total := make([]int, len(behind)), 0
			for i := range weights {
				weights[i] = 1 + random.IntN([]int{3, 1000}[random.IntN(2)])
				total += weights[i]
			}
			clusters := clustersOf(weights...)
			for _, b := range replicas {
				b.adopt(0, clusters)
			}
			for range random.IntN(40) {
				chosen, _, _ := replicas[random.IntN(len(replicas))].choose(clusters, netip.Addr{}, time.Time{})
				behind[chosen]--
				for i := range behind {
					if behind[i] += float64(weights[i]) / float64(total); math.Abs(behind[i]) > 1.5*float64(len(replicas)) {
						t.Fatalf("seed %d: the clusters are %.1f connections behind their shares", seed, behind)
					}
				}
			}
		}
	}
}

func TestClientsAreDividedByWeightAndFewMove(t *testing.T) {
	t.Parallel()
	const clients = 2000
	b, before, after := newBalancer(tcp("web").Key(), nil), map[string]int{}, map[string]int{}
	for n := range clients {
		was, _, _ := b.choose(clustersOf(90, 10, 0), clientNumber(n), time.Time{})
		is, _, _ := b.choose(clustersOf(60, 40, 0), clientNumber(n), time.Time{})
		before[fmt.Sprint(was)]++
		if after[fmt.Sprint(is)]++; is < was {
			t.Errorf("client %d moved to the cluster that lost weight", n)
		}
	}
	isNear(t, before, map[string]int{"0": 1800, "1": 200}, clients*3/100)
	isNear(t, after, map[string]int{"0": 1200, "1": 800}, clients*3/100)
}

func TestMemoryIsBoundedAndGivenBack(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shared, clusters := newQuota(20, 20), clustersOf(1)
		m := newMemory(shared, directHolder(tcp("web").Key()))
		m.setTimeout(time.Hour)
		recalls := func(n int) bool {
			chosen, _ := m.recall(clientNumber(n), clusters, []int{1}, time.Now())
			return chosen == 0
		}
		for n := range 100 {
			m.remember(clientNumber(0), "c0", deadAddress, time.Now())
			m.remember(clientNumber(n), "c0", deadAddress, time.Now())
		}
		if shared.inUse() != 10 || len(m.byClient) != 10 || !recalls(0) || !recalls(99) || recalls(1) {
			t.Errorf("it holds %d of the quota, for %v", shared.inUse(), m.byClient)
		}
		time.Sleep(time.Hour / 2)
		m.remember(clientNumber(0), "c0", deadAddress, time.Now())
		time.Sleep(time.Hour/2 + time.Second)
		if shared.inUse() != 1 || !recalls(0) || recalls(99) {
			t.Errorf("after the timeout it holds %d of the quota", shared.inUse())
		}
		if m.setTimeout(0); shared.inUse() != 0 {
			t.Errorf("without affinity it holds %d of the quota", shared.inUse())
		}
		synctest.Wait()
	})
}
