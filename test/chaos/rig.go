package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/apiproxy"
	"pilotfish.dev/pilotfish/test/internal/bed"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/wait"
)

const (
	// patience has room for a Lease to run out, and for every client's longest backoff.
	patience = 150 * time.Second
	// quiet is how long there must be no write.
	quiet = 4 * time.Second
)

// rig is the clusters, and the world that they are being told of.
type rig struct {
	clusters map[string]*cluster.Cluster
	// replicas are the two at home. East and west have one each, in peers.
	replicas []*install.Replica
	peers    map[string]*install.Replica
	// installations are those that have a gateway. gateways are its replicas that run, and formerGateways those that
	// have gone since their logs were last checked.
	installations  map[string]*install.Pilotfish
	gateways       map[id]*install.Gateway
	formerGateways []*install.Gateway
	// relays and proxies carry only home's links.
	relays  map[string]*relay
	proxies map[string]*apiproxy.Proxy
	// balancers are the addresses at which the gateways are dialled.
	balancers map[string]*relay
	ledger    *ledger
	guard     *guard

	world *world
	// pending are the changes that have yet to be stored, oldest first.
	pending []change
	// down is a cluster that is sent nothing. A request that timed out there could take
	// effect after a later one, and the world would no longer be what was stored.
	down string
	// addressesUsed counts the addresses that drills have taken.
	addressesUsed int
}

func newRig(ctx context.Context, b *bed.Bed) (*rig, error) {
	r := &rig{
		clusters: map[string]*cluster.Cluster{home: b.Home, east: b.East, west: b.West},
		relays:   map[string]*relay{}, proxies: map[string]*apiproxy.Proxy{}, balancers: map[string]*relay{}, world: newWorld(),
		installations: map[string]*install.Pilotfish{home: b.Pilotfish, west: b.Peers[1]}, gateways: map[id]*install.Gateway{},
	}
	r.ledger, r.guard = newLedger(r.clusters), newGuard(r)
	standby, err := b.Pilotfish.AddReplica(ctx)
	if err != nil {
		return nil, err
	}
	r.replicas = []*install.Replica{b.Pilotfish.Replica, standby}
	r.peers = map[string]*install.Replica{east: b.Peers[0].Replica, west: b.Peers[1].Replica}
	for _, remote := range b.Remotes() {
		if r.proxies[remote.Name], err = apiproxy.Start(remote.Config); err != nil {
			return nil, err
		}
		if r.relays[remote.Name], err = startRelay(ctx, strings.TrimPrefix(r.proxies[remote.Name].URL(), "https://")); err != nil {
			return nil, err
		}
		if err := r.issueCredentials(ctx, remote.Name); err != nil {
			return nil, err
		}
	}
	for _, name := range gatewayClusters {
		if r.balancers[name], err = startRelay(ctx); err != nil {
			return nil, err
		}
	}
	for name, c := range r.clusters {
		var system corev1.Namespace
		if err := c.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
			return nil, err
		}
		r.world.clusterIDs[name] = string(system.UID)
	}

	r.pending = r.world.everything()
	if err := errors.Join(r.restartReplicas(ctx), wait.Until(ctx, "the first objects", r.flush)); err != nil {
		return nil, err
	}
	return r, r.guard.start(ctx)
}

func (r *rig) note(ch change) {
	if !slices.Contains(r.pending, ch) {
		r.pending = append(r.pending, ch)
	}
}

// flush tries each pending change once, and returns why the rest are still pending.
func (r *rig) flush(ctx context.Context) (failures error) {
	r.pending = slices.DeleteFunc(r.pending, func(ch change) bool {
		if ch.id.cluster == r.down {
			return false
		}
		err := r.apply(ctx, ch)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s %s: %w", ch.kind, ch.id, err))
		}
		return err == nil
	})
	return failures
}

// store makes changes in turn, and waits until the clusters have accepted them.
func (r *rig) store(ctx context.Context, changes ...change) error {
	for _, ch := range changes {
		apply := func(ctx context.Context) error { return r.apply(ctx, ch) }
		if err := r.await(ctx, patience, fmt.Sprint(ch.kind, " ", ch.id, " to be stored"), apply); err != nil {
			return err
		}
	}
	return nil
}

// await waits for a check to pass, and meanwhile restarts the replicas that exit.
func (r *rig) await(ctx context.Context, limit time.Duration, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return wait.Until(ctx, what, func(ctx context.Context) error { return errors.Join(r.restartReplicas(ctx), check(ctx)) })
}

// operate makes changes. One that is refused, as while the webhook is down, stays pending.
func (r *rig) operate(ctx context.Context, random *rand.Rand, n int) {
	for range n {
		for _, ch := range r.world.mutate(random) {
			if ch.id.cluster == r.down || r.apply(ctx, ch) != nil {
				r.note(ch)
			}
		}
	}
	_ = r.flush(ctx)
}

// endure injects a fault in the midst of operations, so that it meets work under way.
func (r *rig) endure(ctx context.Context, random *rand.Rand, f fault, operations int) error {
	during := operations / 2
	r.operate(ctx, random, operations-during)
	return f.inject(ctx, r, random, func() { r.operate(ctx, random, during) })
}

// settle waits for the clusters to match the model, and to stay so with no write.
func (r *rig) settle(ctx context.Context) error {
	if err := r.finishSwitch(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := wait.Until(ctx, "every change to be stored", r.flush); err != nil {
		return err
	}
	err := wait.Until(ctx, "the clusters to match the model", func(ctx context.Context) error {
		if err := errors.Join(r.restartReplicas(ctx), r.compare(ctx)); err != nil {
			return err
		}
		further, err := r.ledger.during(func() error { time.Sleep(quiet); return nil })
		if err == nil && further.total() > 0 {
			err = fmt.Errorf("there were further writes: %v", further)
		}
		return errors.Join(err, r.compare(ctx), r.guard.checkLeaks(ctx))
	})
	for _, replica := range append([]*install.Replica{r.peers[east], r.peers[west]}, r.replicas...) {
		err = errors.Join(err, replica.CheckLog())
	}
	return errors.Join(err, r.checkGateways(), r.guard.violation())
}

// restartReplicas does the kubelet's part, also for a leader that lost its Lease.
func (r *rig) restartReplicas(ctx context.Context) error {
	for _, replica := range r.replicas {
		if !replica.Running() {
			if err := replica.Start(ctx); err != nil {
				return err
			}
		}
	}
	for name, replica := range r.peers {
		if !replica.Running() {
			if err := errors.Join(r.endLease(ctx, name), replica.Start(ctx)); err != nil {
				return err
			}
		}
	}
	return nil
}
