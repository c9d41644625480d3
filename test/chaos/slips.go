package main

import (
	"context"
	"math/rand/v2"
)

// The model never sees these typing mistakes, because each is corrected before its fault ends.

const mistypedMode, mistypedCluster = "folow", "aest"

func mistypeMode(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	return r.undergo(ctx, ordeal{
		route: steadyRoute(random), troubles: []trouble{r.wrongMode(canary), r.wrongMode(pick(random, namespaces...))}, reported: "UnknownMode",
	}, meanwhile)
}

func (r *rig) wrongMode(namespace string) trouble {
	return func(ctx context.Context) (remedy, error) {
		relabel := change{"namespace", id{home, "", namespace}}
		ns := r.world.namespaces[relabel.id]
		meant := ns.mode
		ns.mode = mistypedMode
		return func(ctx context.Context) error {
			if ns.mode == mistypedMode { // An operation may have set another mode since.
				ns.mode = meant
			}
			return r.store(ctx, relabel)
		}, r.store(ctx, relabel)
	}
}

// mistypeCluster leaves east out by mistake. The copy there must stay, and get current endpoints.
func mistypeCluster(ctx context.Context, r *rig, _ *rand.Rand, meanwhile func()) error {
	name := func(ctx context.Context, clusters string) error {
		svc := r.world.services[followedCanary]
		svc.clusters = clusters
		r.world.services[followedCanary] = svc
		return r.store(ctx, change{"service", followedCanary})
	}
	slip := func(ctx context.Context) (remedy, error) {
		return func(ctx context.Context) error { return name(ctx, "") }, name(ctx, mistypedCluster+",west")
	}
	return r.undergo(ctx, ordeal{route: route{home, east}, troubles: []trouble{slip}, reported: "UnknownCluster"}, meanwhile)
}
