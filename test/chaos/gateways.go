package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// retention is how long a stand-in or a ServiceSet's member outlives its pod. It is short, so that the model need not know
// which pods there once were.
const retention = 2 * time.Second

// gatewayValues are the chart values of a cluster with a gateway. Its ports are below those that package host hands
// out. Nothing connects to them, so the replicas never dial a pod's address.
var gatewayValues = "certificate.selfManaged=true,gateway.enabled=true,gateway.ports.first=10000,gateway.ports.last=11999,podRetention=" +
	retention.String()

// applyGateway does the part of the Deployment and the kubelet for one replica. Each that comes is a new pod, with a
// real process and no saved state.
func (r *rig) applyGateway(ctx context.Context, at id) (err error) {
	c, g, state := r.clusters[at.cluster], r.gateways[at], r.world.gateways[at]
	defer r.balance(at.cluster)
	switch {
	case state == replicaGone && g == nil:
		return nil
	case state == replicaGone:
		if err := client.IgnoreNotFound(c.Delete(ctx, g.Pod)); err != nil {
			return err
		}
		delete(r.gateways, at)
		r.formerGateways = append(r.formerGateways, g)
		return g.Kill()
	case g == nil:
		if g, err = r.installations[at.cluster].AddGateway(ctx); err != nil {
			return err
		}
		if err := g.Start(ctx); err != nil {
			return err
		}
		r.gateways[at] = g
	}
	return setPodStatus(ctx, c, g.Pod, gatewayAddress(at), state == replicaReady)
}

// balance does the part of a cluster's load balancer, which leads its peer to the replicas that run.
func (r *rig) balance(cluster string) {
	var servers []string
	for _, at := range []id{gatewayID(cluster, 1), gatewayID(cluster, 0)} {
		if g := r.gateways[at]; g != nil {
			servers = append(servers, g.Addr.String())
		}
	}
	r.balancers[cluster].lead(servers...)
}

func (r *rig) setReplica(ctx context.Context, at id, state replicaState) error {
	r.world.gateways[at] = state
	return r.store(ctx, change{"gateway", at})
}

// removeReplicas takes every replica from a cluster, and keeps random operations from bringing one back.
func (r *rig) removeReplicas(cluster string) trouble {
	return func(ctx context.Context) (remedy, error) {
		r.world.gatewaysArePinned = true
		first, second := gatewayID(cluster, 0), gatewayID(cluster, 1)
		return func(ctx context.Context) error {
			r.world.gatewaysArePinned = false
			return r.setReplica(ctx, first, replicaReady)
		}, errors.Join(r.setReplica(ctx, first, replicaGone), r.setReplica(ctx, second, replicaGone))
	}
}

// checkGateways fails if a replica has exited by itself, or has ever logged a data race or a panic.
func (r *rig) checkGateways() (failures error) {
	for at, g := range r.gateways {
		if !g.Running() {
			failures = errors.Join(failures, fmt.Errorf("%s in %s has exited", g.Pod.Name, at.cluster))
		}
		_, err := g.Log()
		failures = errors.Join(failures, err)
	}
	for _, g := range r.formerGateways {
		_, err := g.Log()
		failures = errors.Join(failures, err)
	}
	r.formerGateways = nil
	return failures
}
