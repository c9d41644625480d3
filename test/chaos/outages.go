package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/link"
)

func killBoth(ctx context.Context, r *rig, _ *rand.Rand, meanwhile func()) error {
	err := errors.Join(r.replicas[0].Kill(), r.replicas[1].Kill())
	meanwhile()
	return errors.Join(err, r.endLease(ctx, home), r.restartReplicas(ctx))
}

func killLeader(ctx context.Context, r *rig, _ *rand.Rand, meanwhile func()) error {
	leader, err := r.leader(ctx)
	if err != nil {
		return err
	}
	err = errors.Join(leader.Kill(), r.endLease(ctx, home))
	meanwhile()
	return errors.Join(err, r.restartReplicas(ctx))
}

func killPeer(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	err := r.peers[pick(random, east, west)].Kill()
	meanwhile()
	return errors.Join(err, r.restartReplicas(ctx))
}

// changeWriter turns peer on or off on home's link to west, so that the followed canary's slices there change hands during a drill.
func changeWriter(ctx context.Context, r *rig, _ *rand.Rand, meanwhile func()) error {
	toggle := func(ctx context.Context) (remedy, error) {
		return nothingToLift, r.store(ctx, r.world.togglePeer(linkID(home, west)))
	}
	return r.undergo(ctx, ordeal{route: route{home, west}, network: flat, troubles: []trouble{toggle}}, meanwhile)
}

func handOver(ctx context.Context, r *rig, _ *rand.Rand, meanwhile func()) error {
	leader, err := r.leader(ctx)
	if err != nil {
		return err
	}
	err = leader.Stop(ctx)
	meanwhile()
	return errors.Join(err, r.restartReplicas(ctx))
}

func stallServer(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	return r.hang(ctx, pick(random, clusterNames...), time.Second, meanwhile)
}

func loseCluster(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	return r.hang(ctx, pick(random, east, west), 11*time.Second, meanwhile)
}

func restartServer(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	r.down = pick(random, clusterNames...)
	server := r.clusters[r.down].APIServer
	err := server.Stop()
	meanwhile()
	r.down = ""
	return errors.Join(err, server.Start(ctx), r.restartReplicas(ctx))
}

func replaceCredentials(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	err := r.issueCredentials(ctx, pick(random, east, west))
	meanwhile()
	return err
}

func loseResponses(name string) injector {
	return func(ctx context.Context, r *rig, _ *rand.Rand, meanwhile func()) error {
		// A link that is still connecting has no write to lose the answer to.
		_, err := r.leader(ctx)
		r.relays[name].deafen()
		meanwhile()
		r.relays[name].reset()
		return err
	}
}

func (r *rig) hang(ctx context.Context, name string, atLeast time.Duration, meanwhile func()) error {
	r.down = name
	err, over := r.clusters[name].APIServer.Freeze(), time.After(atLeast)
	meanwhile()
	<-over
	r.down = ""
	return errors.Join(err, r.clusters[name].APIServer.Start(ctx), r.restartReplicas(ctx))
}

// endLease ends a killed leader's Lease, so that the run need not wait fifteen seconds for it to expire.
func (r *rig) endLease(ctx context.Context, cluster string) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: install.Namespace, Name: install.Name}}
	return r.clusters[cluster].Patch(ctx, lease, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"holderIdentity":""}}`)))
}

// issueCredentials gives a link a new token, and a way to its server through the relay and then the proxy.
func (r *rig) issueCredentials(ctx context.Context, name string) error {
	kubeconfig, err := link.Expiring(ctx, r.clusters[name], time.Now().Add(24*time.Hour))
	if err != nil {
		return err
	}
	kubeconfig = r.proxies[name].Kubeconfig(kubeconfig)
	kubeconfig.Clusters[name].Server = "https://" + r.relays[name].address()
	return link.SetKubeconfig(ctx, r.clusters[home], name, kubeconfig)
}
