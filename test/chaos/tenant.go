package main

import (
	"context"
	"errors"
	"math/rand/v2"

	"pilotfish.dev/pilotfish/test/internal/worst"
)

// hostileObjects is how many objects the tenant stores in each of two clusters.
const hostileObjects = 10

var hostileBudget = budget{"the hostile tenant", []place{{home, hostile}, {east, hostile}, {west, hostile}}, 15 * 2 * hostileObjects}

// admitHostileTenant has the drill run while Pilotfish is still busy with the tenant's objects.
func admitHostileTenant(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	relabel := change{"namespace", id{home, "", hostile}}
	r.world.namespaces[relabel.id].mode = pick(random, "follow", "reroute")
	if err := r.store(ctx, relabel); err != nil {
		return err
	}
	remote := pick(random, east, west)
	fill := func(ctx context.Context) (remedy, error) {
		checkBudget, err := r.ledger.meter(hostileBudget)
		for _, name := range []string{home, remote} {
			err = errors.Join(err, worst.Fill(ctx, r.clusters[name], hostile, random, hostileObjects))
		}
		return func(ctx context.Context) error {
			return errors.Join(checkBudget(), worst.Empty(ctx, hostile, r.clusters[home], r.clusters[east], r.clusters[west]))
		}, err
	}
	return r.undergo(ctx, ordeal{route: steadyRoute(random), troubles: []trouble{fill}, lasts: loopTime}, meanwhile)
}
