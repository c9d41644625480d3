package tunnel

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// MaxAddresses is the most addresses that one namespace's splits may have, so that it cannot fill the table.
const MaxAddresses = 10000

// TooManyAddresses is the problem of a weighted Service that does not fit within MaxAddresses.
var TooManyAddresses = problem.Newf(problem.PortsExhausted,
	"the gateway keeps at most %d endpoints of other clusters for one namespace's weighted Services, counting each once for every port; "+
		"weigh fewer Services or ports, or use an Exposed or Tunnel link, which needs only a few", MaxAddresses)

// Request is what a weighted Service asks of the gateway.
type Request struct {
	// Split has no Since yet.
	Split Split
	// Routes has one for each of the Service's ports, in their order.
	Routes   []Route
	Targeted []TargetPort
}

// Divides reports whether a stored split is the one that is requested.
func (s Split) Divides(requested Split) bool {
	requested.Since = s.Since
	return reflect.DeepEqual(s, requested)
}

// size counts a split's entries toward MaxAddresses.
func (s Split) size() int {
	size := len(s.Weights)
	for _, leg := range s.Legs {
		size += max(len(leg.Addresses), 1)
	}
	return size
}

// Admit returns a table's next splits, and why some requests are refused. It adds the ports of the others to a demand,
// and takes their room. A stored split that is not requested stays as it is if awaited is true of it, and is otherwise
// retired. A split that does not grow is never refused.
func (t *Table) Admit(
	requests []Request, awaited func(Split) bool, demand *Demand, room *Room, now time.Time,
) (next []Split, refused map[types.UID]problem.Problem) {
	const entryBytes = 48 // An IPv6 address with its port, as if it did not compress.
	stored, used := make(map[types.UID]Split, len(t.Splits)), map[string]int{}
	for _, split := range t.Splits {
		stored[split.Receiver] = split
		used[split.Namespace] += split.size()
	}

	refused = map[types.UID]problem.Problem{}
	for _, request := range requests {
		split, earlier := request.Split, stored[request.Split.Receiver]
		growth := split.size() - earlier.size()
		switch {
		case growth > 0 && used[split.Namespace]+growth > MaxAddresses:
			refused[split.Receiver] = TooManyAddresses
			continue
		case growth > 0 && !room.takeBytes(growth*entryBytes):
			refused[split.Receiver] = tableFull
			continue
		}
		if split.Since = earlier.Since; earlier.Retired || !maps.Equal(split.Weights, earlier.Weights) {
			split.Since = t.NextGeneration(now)
		}
		used[split.Namespace] += growth
		next = append(next, split)
		demand.Routes, demand.Targeted = append(demand.Routes, request.Routes...), append(demand.Targeted, request.Targeted...)
		delete(stored, split.Receiver)
	}

	hasPort := sets.New[types.UID]()
	for _, l := range t.Listeners {
		if l.IsWeighted() {
			hasPort.Insert(l.Receiver)
		}
	}
	for uid, split := range stored {
		if split.Retired = split.Retired || !refused[uid].None() || !awaited(split); !split.Retired {
			demand.Unknown.Insert(Route{Receiver: uid})
		}
		if !split.Retired || hasPort.Has(uid) {
			next = append(next, split)
		}
	}
	slices.SortFunc(next, func(a, b Split) int { return cmp.Compare(a.Receiver, b.Receiver) })
	return next, refused
}

// LosesBackends reports whether the next table takes a split's address or tunnel away, or gives it a worse standing.
func (t *Table) LosesBackends(next *Table) bool {
	kept := next.standings()
	for way, standing := range t.standings() {
		if now, stays := kept[way]; !stays || now > standing {
			return true
		}
	}
	return false
}

// way is one address or tunnel that a split's port leads to.
type way struct {
	receiver types.UID
	port     int32
	peer     string
	address  netip.AddrPort
}

func (t *Table) standings() map[way]Standing {
	all := map[way]Standing{}
	for _, split := range t.Splits {
		for _, leg := range split.Legs {
			if leg.Peer != "" {
				all[way{receiver: split.Receiver, port: leg.Port, peer: leg.Peer}] = leg.Standing
			}
			for _, address := range leg.Addresses {
				all[way{receiver: split.Receiver, port: leg.Port, address: address}] = leg.Standing
			}
		}
	}
	return all
}

// Split returns a Service's stored split, or nil if it has none or that is retired.
func (g *Gateway) Split(receiver types.UID) *Split { return g.splits[receiver] }

// Failing returns, sorted, the clusters to which a ready replica cannot get a weighted Service's connections.
func (g *Gateway) Failing(receiver types.UID) []string {
	clusters := sets.New[string]()
	for _, replica := range only(g.Replicas, Replica.Ready) {
		clusters.Insert(replica.Report.Failing[receiver]...)
	}
	return sets.List(clusters)
}

// LackedFamily returns one of a Service's IP families in which no replica has an address, or "". It returns "" too if
// there is no replica to judge by.
func (g *Gateway) LackedFamily(families []corev1.IPFamily) corev1.IPFamily {
	for _, family := range families {
		isOfFamily := func(address netip.Addr) bool { return string(endpoints.FamilyOf(address)) == string(family) }
		if len(g.Replicas) > 0 && !slices.ContainsFunc(g.Replicas, func(r Replica) bool { return slices.ContainsFunc(r.Addresses, isOfFamily) }) {
			return family
		}
	}
	return ""
}

// splitsChanged returns the Services whose split, or what the replicas say of it, differs from an earlier gateway's.
func (g *Gateway) splitsChanged(earlier *Gateway) sets.Set[types.UID] {
	changed := sets.KeySet(earlier.splits).Difference(sets.KeySet(g.splits))
	for uid, split := range g.splits {
		if !reflect.DeepEqual(split, earlier.splits[uid]) || g.HasLoaded(split.Since) != earlier.HasLoaded(split.Since) ||
			!slices.Equal(g.Failing(uid), earlier.Failing(uid)) {
			changed.Insert(uid)
		}
	}
	return changed
}
