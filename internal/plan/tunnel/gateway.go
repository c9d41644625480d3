package tunnel

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/reach"
)

// openPatience is how long the replicas have to open a new port before that is reported.
const openPatience = 15 * time.Second

// Gateway is what is known of this cluster's gateway at one moment. It must not be changed once it is shared.
type Gateway struct {
	Table    Table
	Replicas []Replica
	// Refused says, by UID, why a Service lacks a port or a grant.
	Refused map[types.UID]problem.Problem
	// Problem is why the table cannot be kept up to date, or why there is no gateway at all.
	Problem problem.Problem

	peers     map[string]*Peer
	listeners map[Route]Listener
	splits    map[types.UID]*Split
	// unprepared has the IDs of the peers that Compare found to lack ports.
	unprepared sets.Set[string]
}

// NewGateway returns the gateway that has a stored table and some replicas.
func NewGateway(table Table, replicas []Replica) *Gateway {
	g := &Gateway{Table: table, Replicas: replicas, listeners: make(map[Route]Listener, len(table.Listeners))}
	for _, l := range table.Listeners {
		g.listeners[l.Route] = l
	}
	g.peers = make(map[string]*Peer, len(table.Peers))
	for i, peer := range slices.Backward(table.Peers) { // Of two with one ID the first counts, as in Table.Peer.
		g.peers[peer.ID] = &table.Peers[i]
	}
	g.splits = make(map[types.UID]*Split, len(table.Splits))
	for i, split := range table.Splits {
		if !split.Retired {
			g.splits[split.Receiver] = &table.Splits[i]
		}
	}
	return g
}

// Compare notes the peers that are awaited, or to which a route is neither stored nor refused. Their links must not switch
// to the tunnel yet, because a Service would lose its plain endpoints before it had a port. Set Refused first.
func (g *Gateway) Compare(demand Demand) {
	g.unprepared = sets.New(demand.Awaited...)
	for _, route := range demand.Routes {
		if l, stored := g.listeners[route]; (!stored || l.Freed != 0) && g.Refused[route.Receiver].None() {
			g.unprepared.Insert(route.Peer)
		}
	}
}

// Peer returns the table's peer with an ID, or nil. Unlike Table.Peer, it takes no longer with many peers.
func (g *Gateway) Peer(id string) *Peer { return g.peers[id] }

// Disabled is the problem of a cluster that was installed without a gateway.
var Disabled = problem.Newf(problem.NoGateway, "this cluster has no gateway; set the chart value gateway.enabled=true")

// NoReplica is the problem of a gateway that has no ready pod.
var NoReplica = problem.Newf(problem.NoGateway,
	"no pod of this cluster's gateway is ready; see the pods of Deployment %s in Pilotfish's namespace", Name)

// Serving returns the replicas that should carry new connections to a peer: the ready ones that reach it. Failing
// those it returns the other ready ones, and failing those too the ones that are shutting down.
func (g *Gateway) Serving(peer string) []Replica {
	serving := only(g.Replicas, func(r Replica) bool { return r.Serving && r.Report.Generation != 0 })
	return preferring(preferring(serving, Replica.Ready), func(r Replica) bool { return r.Report.Paths[peer] == reach.Works })
}

// Path sums up the ready replicas' verdicts on a peer. It works if any of them gets through.
func (g *Gateway) Path(peer string) (verdict reach.Verdict) {
	replicas := g.Serving(peer)
	if len(replicas) == 0 {
		return reach.Fails(cmp.Or(g.Problem, NoReplica))
	}
	for _, replica := range replicas {
		own := replica.Report.Paths[peer]
		if !own.Failed() {
			return own
		}
		verdict = cmp.Or(verdict, own)
	}
	return verdict
}

// HasLoaded reports whether there is a ready replica, and every such one has loaded a generation of the table.
func (g *Gateway) HasLoaded(generation int64) bool {
	ready := only(g.Replicas, Replica.Ready)
	return len(ready) > 0 && !slices.ContainsFunc(ready, func(r Replica) bool { return r.Report.Generation < generation })
}

// Entrance is where a Service's clients enter the tunnel to one peer.
type Entrance struct {
	// Ports has the local port of each route that is open, and Replicas are those that have opened them all.
	Ports    map[Route]int32
	Replicas []Replica
	// Problem says why some routes are not open. Pending is true if they should be in a moment, and Again is then
	// how long until that is overdue.
	Problem problem.Problem
	Pending bool
	Again   time.Duration
}

// Enter returns the entrance for some routes, which must have one peer. A port counts as open only once it is stored
// and a replica listens on it, so no slice ever lists a port that could still be given to another Service.
func (g *Gateway) Enter(routes []Route, now time.Time) Entrance {
	e := Entrance{Ports: map[Route]int32{}}
	if len(routes) == 0 {
		return e
	}
	if e.Replicas = g.Serving(routes[0].Peer); len(e.Replicas) == 0 {
		e.Problem = cmp.Or(g.Problem, NoReplica)
		return e
	}
	e.Problem = g.Refused[routes[0].Receiver]
	for _, route := range routes {
		l, stored := g.listeners[route]
		opened := only(e.Replicas, func(r Replica) bool { return r.hasOpened(l) })
		switch left := time.UnixMilli(l.Since).Add(openPatience).Sub(now); {
		case !stored || l.Freed != 0:
			e.Problem = cmp.Or(e.Problem, g.Problem)
			e.Pending = e.Pending || e.Problem.None()
		case len(opened) > 0:
			e.Ports[route], e.Replicas = l.Local, opened
		case left > 0:
			e.Pending, e.Again = true, delay.Sooner(e.Again, left)
		default:
			e.Problem = cmp.Or(e.Problem, problem.Newf(problem.NoGateway,
				"this cluster's gateway has not opened port %d; see the log of Deployment %s in Pilotfish's namespace", l.Local, Name))
		}
	}
	return e
}

// Affected returns the UIDs of the Services whose entrances may differ between an earlier gateway, which may be nil,
// and this one. all is true if every Service's may.
func (g *Gateway) Affected(earlier *Gateway) (receivers sets.Set[types.UID], all bool) {
	sameForAll := func(a, b Replica) bool {
		a.Report.Failing, b.Report.Failing = nil, nil
		a.Report.Generation, b.Report.Generation = min(a.Report.Generation, 1), min(b.Report.Generation, 1)
		return reflect.DeepEqual(a, b)
	}
	if earlier == nil || g.Problem != earlier.Problem || !slices.EqualFunc(g.Replicas, earlier.Replicas, sameForAll) ||
		!reflect.DeepEqual(g.Table.Peers, earlier.Table.Peers) {
		return nil, true
	}
	receivers = g.splitsChanged(earlier)
	for route, l := range g.listeners {
		changed := earlier.listeners[route] != l
		for i, replica := range g.Replicas {
			changed = changed || replica.hasOpened(l) != earlier.Replicas[i].hasOpened(l)
		}
		if changed {
			receivers.Insert(l.Receiver)
		}
	}
	for route, l := range earlier.listeners {
		if _, stays := g.listeners[route]; !stays && l.Freed == 0 {
			receivers.Insert(l.Receiver)
		}
	}
	for _, refused := range []map[types.UID]problem.Problem{g.Refused, earlier.Refused} {
		for uid := range refused {
			if g.Refused[uid] != earlier.Refused[uid] {
				receivers.Insert(uid)
			}
		}
	}
	return receivers, false
}
