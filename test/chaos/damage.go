package main

import (
	"context"
	"errors"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/install"
)

// The faults here need the tunnel, and turn it on.

// loseTunnel expects both ends to notice, and to use their own pods. Neither may fall back to plain text.
func loseTunnel(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	return r.breakTunnel(ctx, r.removeReplicas(pick(random, gatewayClusters...)), meanwhile, func(ctx context.Context) (err error) {
		for _, at := range tunnelLinks {
			err = errors.Join(err, r.checkLinkFails(ctx, at, "Reachable", ""), r.checkCanaryIsAlone(ctx, at.cluster))
		}
		return err
	})
}

// damageTable loses the ports that the slices lead to, so every Service that uses the gateway must be given new ones.
func damageTable(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	c, content := r.clusters[pick(random, gatewayClusters...)], pick(random, nil, map[string][]byte{tableKey: []byte("damaged")})
	damage := func(ctx context.Context) (remedy, error) {
		return nothingToLift, r.await(ctx, patience, "the table to be damaged", func(ctx context.Context) error {
			var stored corev1.ConfigMap
			if err := c.Get(ctx, client.ObjectKey{Namespace: install.Namespace, Name: tableName}, &stored); err != nil {
				return err
			}
			stored.BinaryData = content
			return c.Update(ctx, &stored)
		})
	}
	return r.breakTunnel(ctx, damage, meanwhile, nothingToLift)
}

// breakTunnel imposes a trouble under which the canaries may lose the far end's endpoints, and lifts it once a check
// passes. The canaries, the links and their part of the tables must then come back to what the model says.
func (r *rig) breakTunnel(ctx context.Context, impose trouble, meanwhile func(), check func(context.Context) error) error {
	unpin, err := r.pinNetwork(ctx, tunnel)
	if err != nil {
		return err
	}
	defer unpin()
	r.guard.suspend(steady)
	lift, err := impose(ctx)
	if err != nil {
		return err
	}
	meanwhile()
	if err := errors.Join(r.await(ctx, promptly, "what must hold during the fault", check), lift(ctx)); err != nil {
		return err
	}
	var parts []string
	for _, at := range tunnelLinks {
		parts = append(parts, at.String(), id{at.cluster, canary, ""}.String())
	}
	if err := r.await(ctx, patience, "the tunnel to recover", func(ctx context.Context) error {
		_ = r.flush(ctx) // A change that stays pending matters only if the comparison shows it.
		return r.compareUnder(ctx, parts...)
	}); err != nil {
		return err
	}
	return r.guard.enforce(ctx, steady)
}

// checkCanaryIsAlone passes once no canary in a cluster that has a pod of its own sends connections into the tunnel.
func (r *rig) checkCanaryIsAlone(ctx context.Context, cluster string) error {
	d := drill{rig: r, route: route{farEnd(cluster), cluster}}
	return d.checkUnused(ctx, cluster, []string{tunnelTo(followedCanary.name), tunnelTo(mergedCanary.name)})
}

// loseCard expects both ends to report it, and the tunnel to go on working with what the far end last read.
func loseCard(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	c := r.clusters[pick(random, gatewayClusters...)]
	remove := func(ctx context.Context) (remedy, error) {
		var card corev1.ConfigMap
		if err := c.Get(ctx, client.ObjectKey{Namespace: install.Namespace, Name: cardName}, &card); err != nil {
			return nil, err
		}
		damaged := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: card.Namespace, Name: card.Name, Labels: card.Labels},
			Data:       map[string]string{"ca.crt": "damaged"},
		}
		return func(ctx context.Context) error { return c.Create(ctx, damaged) }, c.Delete(ctx, &card)
	}
	return r.undergo(ctx, ordeal{
		route: steadyRoute(random), network: tunnel, troubles: []trouble{remove},
		check: func(ctx context.Context) error {
			return errors.Join(
				r.checkLinkFails(ctx, tunnelLinks[0], "Encrypted", "NoGateway"), r.checkLinkFails(ctx, tunnelLinks[1], "Encrypted", "NoGateway"))
		},
	}, meanwhile)
}
