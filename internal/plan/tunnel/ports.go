package tunnel

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// PortHold is how long a port is kept from other Services once no slice lists it. A node whose proxy lags by less
// than that cannot send one Service's connections to another.
const PortHold = 10 * time.Minute

// Allowance is what the administrator lets Services use of the gateway.
type Allowance struct {
	// First and Last bound the local ports.
	First, Last int32
	// Quota is the most ports that one namespace may have, counting held ones and its target ports in the range.
	// It is also the most Services that it may share.
	Quota int
}

// DefaultAllowance has ports below those that Linux gives to outgoing connections, and below the node ports.
var DefaultAllowance = Allowance{First: 20000, Last: 29999, Quota: 1000}

// NamespacedPort is a local port, as one namespace uses it.
type NamespacedPort struct {
	Namespace string
	Port      int32
}

// TargetPort is the target port of the Service with a UID.
type TargetPort struct {
	NamespacedPort
	Receiver types.UID
}

// Demand is what this cluster's Services ask of the gateway.
type Demand struct {
	// Routes are those that need a port, in the order in which they are to be given one.
	Routes []Route
	// Unknown has the pairs of receiver and peer whose routes cannot be worked out now. They keep their ports.
	Unknown sets.Set[Route]
	// Awaited are the IDs of the peers in Unknown that do not count as lost yet.
	Awaited []string
	// Listed are the ports that stored slices lead to.
	Listed sets.Set[NamespacedPort]
	// Targeted are the target ports of the Services that have routes. Some ingress controllers connect to those at
	// each endpoint's address, so they must not lead to another Service.
	Targeted []TargetPort
	// Grants are those that are wanted.
	Grants []Grant
}

// Allocate returns a table's next listeners and grants, and why some Services do not get theirs. A port never moves.
// The new listeners have the table's NextGeneration.
func (a Allowance) Allocate(table Table, demand Demand, room Room, now time.Time) ([]Listener, []Grant, map[types.UID]problem.Problem) {
	p := &allocation{
		Allowance: a, room: room, taken: sets.New[int32](), used: map[string]int{}, refused: map[types.UID]problem.Problem{},
	}
	grants := p.grant(table.Grants, demand.Grants)
	missing := p.keep(table.Listeners, demand, now)
	if table.Generation == 0 {
		p.holdListed(demand.Listed)
	}
	p.skip(demand.Targeted)
	for _, route := range demand.Routes {
		if missing.Has(route) {
			missing.Delete(route)
			p.add(Listener{Route: route, Since: table.NextGeneration(now)})
		}
	}
	slices.SortFunc(p.listeners, func(a, b Listener) int { return cmp.Compare(a.Local, b.Local) })
	return p.listeners, grants, p.refused
}

// NextRelease returns how long until a held port is released, or zero if none is held.
func NextRelease(listeners []Listener, now time.Time) (wait time.Duration) {
	for _, l := range listeners {
		if l.Freed != 0 {
			wait = delay.Sooner(wait, max(time.Second, time.UnixMilli(l.Freed).Add(PortHold).Sub(now)))
		}
	}
	return wait
}

// allocation is the state of one call of Allocate.
type allocation struct {
	Allowance
	room      Room
	listeners []Listener
	// taken are the ports that cannot be given out, and full is true once that is the whole range.
	taken sets.Set[int32]
	full  bool
	// used counts each namespace's ports.
	used    map[string]int
	refused map[types.UID]problem.Problem
}

// keep carries over the stored listeners that are needed or held, and returns the routes that have none.
func (p *allocation) keep(stored []Listener, demand Demand, now time.Time) (missing sets.Set[Route]) {
	missing = sets.New(demand.Routes...)
	for _, l := range stored {
		switch {
		case missing.Has(l.Route), demand.Listed.Has(NamespacedPort{l.Namespace, l.Local}):
			l.Freed = 0
		case l.Freed == 0 && demand.Unknown.Has(Route{Receiver: l.Receiver, Peer: l.Peer}):
		case l.Freed == 0:
			l.Freed = now.UnixMilli()
		case now.Sub(time.UnixMilli(l.Freed)) >= PortHold:
			continue
		}
		missing.Delete(l.Route)
		p.record(l)
	}
	return missing
}

func (p *allocation) record(l Listener) {
	p.listeners = append(p.listeners, l)
	p.taken.Insert(l.Local)
	p.used[l.Namespace]++
}

// holdListed is for a table that was lost. Slices still lead to its ports, so those are held, and lead nowhere.
func (p *allocation) holdListed(listed sets.Set[NamespacedPort]) {
	inOrder := slices.SortedFunc(maps.Keys(listed), func(a, b NamespacedPort) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Namespace, b.Namespace))
	})
	for _, port := range inOrder {
		if p.has(port.Port) && !p.taken.Has(port.Port) && p.used[port.Namespace] < p.Quota && p.room.take(port.Namespace) {
			p.record(Listener{Route: Route{Target: Target{Namespace: port.Namespace}}, Local: port.Port})
		}
	}
}

// skip keeps target ports from being given out. They count toward their namespace's quota.
// One that another Service has already is only reported, since no tenant may take a port away from another.
func (p *allocation) skip(targeted []TargetPort) {
	receivers := make(map[int32]types.UID, len(p.listeners))
	for _, l := range p.listeners {
		receivers[l.Local] = l.Receiver
	}
	for _, port := range targeted {
		if holder := receivers[port.Port]; holder != "" && holder != port.Receiver {
			p.refused[port.Receiver] = cmp.Or(p.refused[port.Receiver], problem.Newf(problem.PortMismatch,
				"the gateway's port %d leads to another Service, which would get the requests of an ingress controller that connects "+
					"to this one's targetPort; give targetPort as a name, or as a number outside %d to %d", port.Port, p.First, p.Last))
		}
		if p.has(port.Port) && !p.taken.Has(port.Port) && p.used[port.Namespace] < p.Quota {
			p.taken.Insert(port.Port)
			p.used[port.Namespace]++
		}
	}
}

func (a Allowance) has(port int32) bool { return a.First <= port && port <= a.Last }

var tableFull = problem.Newf(problem.PortsExhausted,
	"the gateway's table has filled its ConfigMap; share fewer Services or ports through Tunnel links, or weigh fewer")

func (p *allocation) add(l Listener) {
	if p.used[l.Namespace] >= p.Quota {
		p.refused[l.Receiver] = problem.Newf(problem.PortsExhausted,
			"this namespace has its quota of %d gateway ports, counting those freed in the last %.0f minutes and its target ports in their range; "+
				"share fewer Services or ports, or raise the chart value gateway.ports.quota", p.Quota, PortHold.Minutes())
		return
	}
	switch l.Local = p.freePort(l.Route); {
	case l.Local == 0:
		p.refused[l.Receiver] = problem.Newf(problem.PortsExhausted,
			"every gateway port from %d to %d is in use; widen the chart values gateway.ports.first and last", p.First, p.Last)
	case !p.room.take(l.Namespace, l.Service, l.Hostname, string(l.Receiver)):
		p.refused[l.Receiver] = tableFull
	default:
		p.record(l)
	}
}

// freePort returns a port that is not taken, or zero. Each route starts its search at a place of its own, so a
// released port is seldom the next to be given out.
func (p *allocation) freePort(route Route) int32 {
	count := p.Last - p.First + 1
	start := int32(crc32.ChecksumIEEE(fmt.Append(nil, route)) % uint32(count))
	for i := int32(0); i < count && !p.full; i++ {
		if port := p.First + (start+i)%count; !p.taken.Has(port) {
			return port
		}
	}
	p.full = true
	return 0
}

// grant returns the wanted grants that fit. The stored ones come first, so that a new Service displaces none.
func (p *allocation) grant(stored, wanted []Grant) (granted []Grant) {
	had, count := sets.New[types.UID](), map[string]int{}
	for _, g := range stored {
		had.Insert(g.UID)
	}
	for _, g := range wanted {
		if had.Has(g.UID) {
			count[g.Namespace]++
		}
	}
	for _, g := range wanted {
		switch {
		case had.Has(g.UID):
		case count[g.Namespace] >= p.Quota:
			p.refused[g.UID] = problem.Newf(problem.PortsExhausted,
				"no peer can reach this Service, because its namespace shares its quota of %d through the gateway; "+
					"share fewer, or raise the chart value gateway.ports.quota", p.Quota)
			continue
		case !p.room.take(g.Namespace, g.Service, string(g.UID)):
			p.refused[g.UID] = tableFull
			continue
		default:
			count[g.Namespace]++
		}
		granted = append(granted, g)
	}
	return granted
}
