package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"pilotfish.dev/pilotfish/test/internal/policy"
)

// injector breaks something, calls meanwhile, checks what must hold while it is broken, and mends it.
type injector func(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error

type fault struct {
	// name is for the flag -only.
	name, description string
	inject            injector
}

var faults = []fault{
	{"kill-both", "both replicas at home are killed", killBoth},
	{"kill-leader", "the leader is killed", killLeader},
	{"hand-over", "the leader hands over", handOver},
	{"kill-peer", "a peer's controller is killed", killPeer},
	{"change-writer", "peer is turned on or off", changeWriter},
	{"lose-gateway", "a weighted Service loses every replica of the gateway", loseGateway},
	{"stall", "an API server stalls", stallServer},
	{"lose-cluster", "a peer's API server hangs until it is lost", loseCluster},
	{"restart", "an API server restarts", restartServer},
	{"deaf-east", "east's responses are lost", loseResponses(east)},
	{"deaf-west", "west's responses are lost", loseResponses(west)},
	{"credentials", "credentials are replaced", replaceCredentials},

	{"lose-tunnel", "one end of the tunnel loses every replica of its gateway", loseTunnel},
	{"lose-card", "a gateway's card is deleted, and comes back damaged", loseCard},
	{"damage-table", "a gateway's table is wiped or damaged", damageTable},

	{"refuse-create", "slices cannot be created", refuseSlices(policy.Create)},
	{"refuse-update", "slices cannot be updated", refuseSlices(policy.Update)},
	{"refuse-delete", "slices cannot be deleted", refuseSlices(policy.Delete)},
	{"refuse-services", "Services cannot be written", refuseServices},
	{"quota", "quotas are full", fillQuotas},

	{"stamp", "a policy stamps each write", stampWrites},
	{"rival", "another controller reverts a field", revertField},

	{"cut-watches", "watches end early", cutWatches},
	{"fail-watches", "watches are answered with an error", failWatches},
	{"throttle", "a linked cluster answers 429", throttle},
	{"hang-watches", "new watches get no answer", hangWatches},
	{rareFault, "open watches fall silent", silenceWatches},

	{"mistype-mode", "a namespace's mode is mistyped", mistypeMode},
	{"mistype-cluster", "a cluster's name is mistyped", mistypeCluster},
	{"mistype-weights", "weights give a share to a mistyped name", mistypeWeights},
	{"hostile-tenant", "a tenant stores the worst objects", admitHostileTenant},
}

const (
	// rareFault takes a minute, so it is only in the first of every few shuffles.
	rareFault    = "silence-watches"
	rareInterval = 5
)

func describeFaults() string {
	var text strings.Builder
	for _, f := range faults {
		fmt.Fprintf(&text, "\n%-16s %s", f.name, f.description)
	}
	return text.String()
}

func faultsNamed(names []string) (chosen []fault, err error) {
	for _, name := range names {
		i := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no fault is named %q", name)
		}
		chosen = append(chosen, faults[i])
	}
	return chosen, nil
}

// deck deals every kind of fault before it deals any again.
type deck struct {
	kinds, left []fault
	shuffles    int
}

func (d *deck) draw(random *rand.Rand) fault {
	for len(d.left) == 0 {
		for _, i := range random.Perm(len(d.kinds)) {
			if d.kinds[i].name != rareFault || d.shuffles%rareInterval == 0 {
				d.left = append(d.left, d.kinds[i])
			}
		}
		d.shuffles++
	}
	next := d.left[0]
	d.left = d.left[1:]
	return next
}
