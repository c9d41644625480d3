package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
)

// linger is how long a gateway goes on serving a link that has left the tunnel.
const linger = time.Hour

// useNetwork gives the links between home and west a network, unless that is empty.
func (r *rig) useNetwork(ctx context.Context, network string) error {
	if network == "" {
		return nil
	}
	return r.store(ctx, r.world.setNetwork(network)...)
}

// pinNetwork is useNetwork for a check that relies on the network. It waits for any switch to finish, and keeps random
// operations from beginning another until unpin is called.
func (r *rig) pinNetwork(ctx context.Context, network string) (unpin func(), err error) {
	if err := errors.Join(r.useNetwork(ctx, network), r.finishSwitch(ctx)); err != nil {
		return nil, err
	}
	r.world.networkIsPinned = true
	return func() { r.world.networkIsPinned = false }, nil
}

// finishSwitch waits until home and west use the network that their links ask for. If that is the tunnel, the guard
// allows no plain text from then on.
func (r *rig) finishSwitch(ctx context.Context) error {
	if !r.world.isSwitching {
		return nil
	}
	err := r.await(ctx, patience, "the links to change their network", func(ctx context.Context) (err error) {
		pending := r.flush(ctx)
		for _, at := range tunnelLinks {
			err = errors.Join(err, r.checkSwitched(ctx, at))
		}
		if err != nil {
			return errors.Join(err, pending)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if r.world.isSwitching = false; r.world.hasTunnel() {
		return r.guard.enforce(ctx, encrypted)
	}
	return r.await(ctx, patience, "the gateways to let go of the links", func(ctx context.Context) error {
		return errors.Join(r.endLinger(ctx, tunnelLinks[0]), r.endLinger(ctx, tunnelLinks[1]))
	})
}

// checkSwitched passes once a link has the world's network, and its cluster has no path in plain text beside a tunnel,
// or no canary that takes a former one.
func (r *rig) checkSwitched(ctx context.Context, at id) error {
	c, wanted := r.clusters[at.cluster], v1alpha1.Network(r.world.links[at].network)
	var link v1alpha1.RemoteCluster
	if err := c.Get(ctx, client.ObjectKey{Name: at.name}, &link); err != nil {
		return err
	}
	ready := meta.FindStatusCondition(link.Status.Conditions, "Ready")
	if link.Spec.Network != wanted || link.Status.Network != wanted || ready == nil || ready.ObservedGeneration != link.Generation {
		return fmt.Errorf("link %s should have network %s, and has %s with %v", at, wanted, link.Status.Network, link.Status.Conditions)
	}
	var list discoveryv1.EndpointSliceList
	err := c.List(ctx, &list, butHostile, client.MatchingLabels{roleKey: "imported"})
	for _, slice := range list.Items {
		if wanted == tunnel && r.isPlainText(at.cluster, &slice) || wanted != tunnel && slice.Namespace == canary && isTunnelled(&slice) {
			return fmt.Errorf("%s/%s still has %s", at.cluster, slice.Namespace, describe(&slice))
		}
	}
	return err
}

// isPlainText reports whether a slice in one cluster leads between home and west outside the tunnel. It leaves out
// those that east writes, because east's links say nothing of that tunnel.
func (r *rig) isPlainText(cluster string, slice *discoveryv1.EndpointSlice) bool {
	return cluster != east && slice.Labels[roleKey] == "imported" && slice.Labels[sourceKey] == farEnd(cluster) &&
		slice.Labels[ownerKey] != r.world.clusterIDs[east] && !isTunnelled(slice) && len(slice.Endpoints) > 0
}

// endLinger backdates a link's switch, so that the run need not wait an hour for its ports, grants and stand-ins to go.
func (r *rig) endLinger(ctx context.Context, at id) error {
	var link v1alpha1.RemoteCluster
	if err := r.clusters[at.cluster].Get(ctx, client.ObjectKey{Name: at.name}, &link); err != nil || link.Status.SwitchTime == nil {
		return err
	}
	link.Status.SwitchTime = &metav1.Time{Time: time.Now().Add(-linger)}
	return r.clusters[at.cluster].Status().Update(ctx, &link)
}
