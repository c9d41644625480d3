package tunnel

import (
	"context"
	"math/rand/v2"
	"reflect"
	"time"

	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
)

// reading is the last answer of the cluster with an ID.
type reading struct {
	id string
	tunnel.Reading
}

// readCard asks a linked cluster for its card, and returns when to do so again.
func (c *Controller) readCard(ctx context.Context, name string) time.Duration {
	links := c.Pool.Links()
	l := links.Named(name)
	if l == nil || l.Remote == nil || !l.Spec.Peer {
		return 0 // The link's next event queues it.
	}
	stored, err := l.Remote.ConfigMap(ctx, c.own(tunnel.Name))
	if found, answered := tunnel.ReadingOf(stored, err, c.Namespace, c.Home.Installation.ID); answered {
		if next := (reading{l.ID, found}); !reflect.DeepEqual(c.readings.Swap(name, pass, next), next) {
			c.queuePass()
		}
	}
	serves, _ := l.Tunnels(time.Now())
	interval := tunnel.CardInterval(serves, l.Paths.Tunnel, l.Paths.Tunnelled, len(links))
	// Links that connect together must not go on asking together, so each wait is up to a quarter longer or shorter.
	return max(interval*3/4+rand.N(interval/2), delay.RetryAfter(err))
}

func (c *Controller) readingOf(l *pool.Link) tunnel.Reading {
	if last := c.readings.Get(l.Name, pass); last.id == l.ID && l.Spec.Peer {
		return last.Reading
	}
	return tunnel.Reading{}
}

// peersOf returns the table's next peers, and how long until one leaves with no event. A peer whose card cannot be
// read stays as the table has it, so that no outage of an API server breaks a tunnel.
func (c *Controller) peersOf(links pool.Links, table *tunnel.Table, now time.Time) (peers []tunnel.Peer, again time.Duration) {
	for _, l := range links {
		serves, left := l.Tunnels(now)
		if !serves {
			continue
		}
		c.tunnelling.Store(true)
		again = delay.Sooner(again, left)
		if peer, known := table.NextPeer(l.ID, c.readingOf(l).Card, c.Home.Installation.ID, now); known {
			peer.Name, peer.Allowed, peer.Override = l.Name, l.Allowed, l.Spec.GatewayAddress
			peers = append(peers, peer)
		}
	}
	return peers, again
}
