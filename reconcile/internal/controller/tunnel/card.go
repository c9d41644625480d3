package tunnel

import (
	"cmp"
	"context"
	"maps"
	"time"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/reach"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// maxListedNamespaces bounds the names in one card, which has a stance for each peer.
const maxListedNamespaces = 8192

// publish writes this cluster's card, and gives the pool the state of each link's tunnel. identity may be nil, and
// the published certificate authorities then stay.
func (c *Controller) publish(ctx context.Context, view topology.View, links pool.Links, g *tunnel.Gateway, identity *tunnel.Identity) error {
	var (
		card tunnel.Card
		err  error
	)
	judge := *g
	stored, missing := c.configMap(tunnel.Name)
	judge.Problem = cmp.Or(g.Problem, missing)
	if stored != nil {
		card, _ = tunnel.CardIn(stored) // A damaged card is replaced.
	}
	card.Links = c.stances(view, links, g, card.Links)
	if identity != nil {
		card.Bundle, card.CertificateName = tunnel.BundleToPublish(identity, card.Bundle, g.Replicas), identity.Name
	}
	if svc := c.Home.Service(c.own(tunnel.Name)); svc != nil {
		card.Addresses = tunnel.AddressesOf(svc, c.Home.OwnSlices(svc), c.Home.Nodes.All(), card.Addresses)
	}
	if stored != nil {
		after := stored.DeepCopy()
		if card.StoreIn(after); !maps.Equal(after.Data, stored.Data) {
			err = c.Home.ConfigMaps.Patch(ctx, cache.For(pass, "peers need the gateway's present CAs, addresses and state"), stored, after)
		}
	}
	if isFailure(err) {
		judge.Problem = status.WriteFailure(err).In("ConfigMap " + tunnel.Name)
	}

	for _, l := range links {
		own, peer := card.Links[l.ID], g.Peer(l.ID)
		own.Wants = l.WantsTunnel() // A link that has never connected has no stance.
		state := judge.StateOf(own, peer, c.readingOf(l))
		var verdict reach.Verdict
		if own.Wants && peer != nil {
			verdict = g.Path(l.ID)
		} else if own.Wants && !state.Problem.None() {
			verdict = reach.Fails(state.Problem)
		}
		c.Pool.EditPaths(l, func(paths *pool.Paths) { paths.Tunnel, paths.Tunnelled = state, verdict })
	}
	return err
}

// stances returns what this cluster says of each link that the gateway serves. published are the last ones.
func (c *Controller) stances(view topology.View, links pool.Links, g *tunnel.Gateway, published map[string]tunnel.Stance) map[string]tunnel.Stance {
	stances, listed := map[string]tunnel.Stance{}, 0
	for _, l := range links {
		if serves, _ := l.Tunnels(time.Now()); !serves {
			continue
		}
		stance := g.NextStance(published[l.ID], l.ID, l.WantsTunnel(), l.Network() == v1alpha1.NetworkTunnel)
		if covered := view.CoveredBy(&l.Cluster, c.Home.Namespaces.All); len(covered) <= min(tunnel.MaxNamespaces, maxListedNamespaces-listed) {
			stance.Namespaces, listed = covered, listed+len(covered)
		}
		stances[l.ID] = stance
	}
	return stances
}
