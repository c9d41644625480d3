package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The faults here give the merged canary weights for as long as they last.

const canaryWeights = "home=1, west=9"

// loseGateway takes every replica from one cluster, while the other goes on weighing toward it.
func loseGateway(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	way := steadyRoute(random)
	bereft := mergedCanary.in(way.receiver)
	return r.undergo(ctx, ordeal{
		route: way, network: flat, troubles: []trouble{r.weighCanary(gatewayClusters...), r.removeReplicas(way.receiver)},
		check: func(ctx context.Context) error {
			return errors.Join(
				r.checkWeighing(ctx, bereft, false, "False GatewayMissing"), r.checkWeighing(ctx, bereft.in(way.source), true, "True"))
		},
	}, meanwhile)
}

// mistypeWeights gives some or all of the weight to a cluster that does not exist. The split must keep the weights that it had.
func mistypeWeights(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	way := steadyRoute(random)
	at := mergedCanary.in(way.receiver)
	mistake := pick(random, "", "home=1, ") + mistypedCluster + "=9"
	slip := func(ctx context.Context) (remedy, error) {
		return nothingToLift, r.setWeights(ctx, at, mistake)
	}
	return r.undergo(ctx, ordeal{
		route: way, troubles: []trouble{r.weighCanary(way.receiver), slip},
		check: func(ctx context.Context) error {
			return errors.Join(r.checkWeighing(ctx, at, true, "False UnknownCluster"), r.checkCanarySplit(ctx, at, way.source))
		},
	}, meanwhile)
}

// weighCanary returns once the weights are in effect in some clusters, and keeps random operations from their replicas.
// Lifting it waits until they are gone, so that those writes do not count against the next fault.
func (r *rig) weighCanary(clusters ...string) trouble {
	set := func(ctx context.Context, value, condition string) error {
		for _, cluster := range clusters {
			if err := errors.Join(r.setReplica(ctx, gatewayID(cluster, 0), replicaReady), r.setWeights(ctx, mergedCanary.in(cluster), value)); err != nil {
				return err
			}
		}
		return r.await(ctx, patience, fmt.Sprintf("the canary to have weights %q", value), func(ctx context.Context) (err error) {
			for _, cluster := range clusters {
				err = errors.Join(err, r.checkWeighing(ctx, mergedCanary.in(cluster), value != "", condition))
			}
			return err
		})
	}
	return func(ctx context.Context) (remedy, error) {
		r.world.gatewaysArePinned = true
		return func(ctx context.Context) error {
			r.world.gatewaysArePinned = false
			return set(ctx, "", "")
		}, set(ctx, canaryWeights, "True")
	}
}

func (r *rig) setWeights(ctx context.Context, at id, value string) error {
	svc := r.world.services[at]
	svc.weights = value
	r.world.services[at] = svc
	return r.store(ctx, change{"service", at})
}

// checkWeighing checks whether a Service's selector leaves it to the gateway, and how its condition's line begins.
func (r *rig) checkWeighing(ctx context.Context, at id, hasKey bool, condition string) error {
	var svc corev1.Service
	if err := r.clusters[at.cluster].Get(ctx, client.ObjectKey{Namespace: at.namespace, Name: at.name}, &svc); err != nil {
		return err
	}
	if _, found := svc.Spec.Selector[weightedKey]; found != hasKey || !strings.HasPrefix(conditionIn(&svc), condition) {
		return fmt.Errorf("%s has selector %v and condition %q, and should have the key: %t and %q", at, svc.Spec.Selector, conditionIn(&svc), hasKey, condition)
	}
	return nil
}

// checkCanarySplit passes once the split has canaryWeights, and leads to the source's live pod alone, or to its gateway.
func (r *rig) checkCanarySplit(ctx context.Context, at id, source string) error {
	t, err := r.tableOf(ctx, at.cluster)
	if err != nil {
		return err
	}
	live := leg{Cluster: source, Port: 80, Addresses: []string{fmt.Sprint(canaryPods[at.in(source)], ":", targetPort)}}
	if r.world.hasTunnel() {
		live.Addresses, live.Peer, live.PeerPort = nil, r.world.clusterIDs[source], 80
	}
	if s := t.splitOf(at); s.Weights.String() != canaryWeights || !reflect.DeepEqual(s.Legs, []leg{live}) {
		return fmt.Errorf("the split of %s is %+v, and should have weights %s and lead to %+v", at, s, canaryWeights, live)
	}
	return nil
}
