package proxy

import (
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// split is one port's part of a tunnel.Split, as one table has it. Only its balancer outlasts that table.
type split struct {
	*balancer
	retired bool
	// affinity is how long a client keeps its backend, or zero.
	affinity time.Duration
	// home has no backends here, because those are looked up for each connection.
	home candidate
	legs []candidate
	// refused counts the connections that no cluster took.
	refused tally
}

// candidate is a cluster to which a port's connections may go.
type candidate struct {
	cluster string
	tunnel.Contender
	// addresses are dialled directly, unless via has a peer. commonPort is the CommonPort of a leg's.
	addresses  []netip.AddrPort
	commonPort uint16
	via        tunnel.Route
	tally      tally
}

func (c *candidate) isTunnelled() bool { return c.via.Peer != "" }

// configureSplits fills in the splits of a new config, and lets go of what only the earlier one had.
func (p *Proxy) configureSplits(table *tunnel.Table, earlier, next *config) {
	described := make(map[types.UID]*tunnel.Split, len(table.Splits))
	for i := range table.Splits {
		described[table.Splits[i].Receiver] = &table.Splits[i]
	}
	next.splits, next.tallies = map[tunnel.Route]*split{}, tallies{}
	for _, l := range table.Listeners {
		if !l.IsWeighted() || described[l.Receiver] == nil {
			continue
		}
		s := p.newSplit(l.Route, described[l.Receiver], next.tallies)
		if was := earlier.splits[l.Route]; was != nil {
			s.balancer = was.balancer
		} else {
			s.balancer = newBalancer(l.Key(), p.remembered)
		}
		s.adopt(s.affinity, append([]candidate{s.home}, s.legs...))
		next.splits[l.Route] = s
	}
	for route, was := range earlier.splits {
		if next.splits[route] == nil {
			was.adopt(0, nil)
		}
	}
	p.options.Metrics.forgetTallies(earlier.tallies, next.tallies)
}

func (p *Proxy) newSplit(route tunnel.Route, described *tunnel.Split, inUse tallies) *split {
	candidateFor := func(cluster string) candidate {
		return candidate{
			cluster: cluster, Contender: tunnel.Contender{Weight: described.Weights[cluster]},
			tally: p.options.Metrics.tallyOf(inUse, route.Key(), cluster),
		}
	}
	s := &split{
		retired: described.Retired, affinity: time.Duration(described.AffinitySeconds) * time.Second,
		home: candidateFor(described.Home), refused: p.options.Metrics.tallyOf(inUse, route.Key(), ""),
	}
	for cluster, weight := range described.Weights {
		if weight > 0 { // Its counts go on while it has no backend.
			p.options.Metrics.tallyOf(inUse, route.Key(), cluster)
		}
	}
	for _, leg := range described.Legs {
		if leg.Port != route.Port || leg.Protocol != route.Protocol {
			continue
		}
		c := candidateFor(leg.Cluster)
		c.Standing, c.addresses, c.commonPort = leg.Standing, leg.Addresses, CommonPort(leg.Addresses)
		if leg.Peer != "" {
			c.via = route
			c.via.Peer, c.via.Port = leg.Peer, leg.PeerPort
		}
		s.legs = append(s.legs, c)
	}
	return s
}

// candidates returns a weighted route's split, and the clusters that have backends for it now. The split is nil if
// the table no longer has one.
func (p *Proxy) candidates(route tunnel.Route) (*split, []candidate) {
	config := p.config.Load()
	s := config.splits[route]
	if s == nil {
		return nil, nil
	}
	all := make([]candidate, 0, 1+len(s.legs))
	if local, _ := p.lookup(route.Target, route.Receiver); len(local.Addresses) > 0 {
		home := s.home
		home.addresses, home.Standing = local.Addresses, local.Standing
		all = append(all, home)
	}
	for _, leg := range s.legs {
		if to := config.peers[leg.via.Peer]; to != nil {
			if verdict := to.verdict.Load(); verdict != nil && verdict.Failed() {
				leg.Standing = max(leg.Standing, tunnel.Lost)
			}
			all = append(all, leg)
		} else if leg.addresses = p.withoutOwnPorts(leg.addresses, leg.commonPort); !leg.isTunnelled() && len(leg.addresses) > 0 {
			all = append(all, leg)
		}
	}
	return s, all
}
