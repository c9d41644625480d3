package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// promptly is the time for what must happen while a fault lasts. Most of it is room for a busy machine.
const promptly = 30 * time.Second

// route is the way that endpoints take from one cluster to another.
type route struct{ source, receiver string }

// steadyRoute returns a route that no edit of a link can close.
func steadyRoute(random *rand.Rand) route { return pick(random, route{home, west}, route{west, home}) }

// The merged Services that a drill through the tunnel gives a pod.
const doomedName, ailingName, newcomerName = "doomed", "ailing", "newcomer"

// drill gives the canaries endpoints that die during a fault. To follow it, Pilotfish needs every
// verb: one of the receiver's slices changes, another goes, and a third comes.
type drill struct {
	route
	rig *rig
	// blows are what strike does in the source, and leftovers the objects that end deletes there.
	blows     []func(context.Context) error
	leftovers []client.Object
	// dead are the addresses that die in the source.
	dead []string
	// doomed is what the receiver must stop using, and newcomer what it must begin to use. See ready.
	doomed   []string
	newcomer string
	// reporters are the Services that may say what goes wrong.
	reporters []id
}

// newDrill returns once the receiver uses the doomed endpoints. They are new, so
// this also shows that the route has recovered from earlier faults.
func (r *rig) newDrill(ctx context.Context, way route) (*drill, error) {
	d := &drill{route: way, rig: r, reporters: []id{followedCanary}}
	prepare := d.prepareDirect
	if r.world.networkTo(way.receiver, way.source) == tunnel {
		prepare = d.prepareTunnelled
	}
	if err := prepare(ctx); err != nil {
		return nil, err
	}
	return d, r.await(ctx, patience, "new endpoints to reach "+way.receiver, func(ctx context.Context) error {
		return d.checkInUse(ctx, d.doomed...)
	})
}

// prepareDirect has a pod die beside each live canary, and one hand-written slice take the place of another.
func (d *drill) prepareDirect(ctx context.Context) error {
	source := d.rig.clusters[d.source]
	d.newcomer = d.rig.nextAddress()
	newcomer := handWrittenSlice(d.newcomer)
	d.blows, d.leftovers = append(d.blows, func(ctx context.Context) error { return source.Create(ctx, newcomer) }), []client.Object{newcomer}
	apps := []string{followedCanary.name}
	if d.source != east && d.receiver != east {
		apps = append(apps, mergedCanary.name)
	}
	if d.source == west {
		apps = append(apps, "x") // It is mirrored and imported.
	}
	for _, app := range apps {
		pod := d.newPod(app)
		if err := pod.store(ctx, true); err != nil {
			return err
		}
		d.doom(pod.object, pod.address)
	}
	address := d.rig.nextAddress()
	slice := handWrittenSlice(address)
	d.doom(slice, address)
	d.doomed = d.dead
	return source.Create(ctx, slice)
}

// prepareTunnelled gives each change a Service of its own, because a tunnelled slice shows only whether any pod is ready.
func (d *drill) prepareTunnelled(ctx context.Context) error {
	doomed, ailing, newcomer := d.newPod(doomedName), d.newPod(ailingName), d.newPod(newcomerName)
	d.blows = append(d.blows,
		func(ctx context.Context) error { return newcomer.store(ctx, true) },
		func(ctx context.Context) error { return ailing.store(ctx, false) })
	d.doom(doomed.object, doomed.address)
	d.dead, d.leftovers = append(d.dead, ailing.address), []client.Object{ailing.object, newcomer.object}
	d.doomed, d.newcomer = []string{tunnelTo(doomedName), tunnelTo(ailingName)}, tunnelTo(newcomerName)
	for _, name := range drillNames {
		d.reporters = append(d.reporters, id{d.receiver, canary, name})
	}
	return errors.Join(doomed.store(ctx, true), ailing.store(ctx, true))
}

func tunnelTo(service string) string { return "the tunnel to " + service }

// drillPod is a pod in the source that the world does not know of.
type drillPod struct {
	object  *corev1.Pod
	address string
	store   func(ctx context.Context, ready bool) error
}

func (d *drill) newPod(app string) drillPod {
	address := d.rig.nextAddress()
	at := id{d.source, canary, "drill-" + address}
	return drillPod{
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: at.namespace, Name: at.name}}, address,
		func(ctx context.Context, ready bool) error {
			return applyPod(ctx, d.rig.clusters[d.source], at, backend{app: app, tier: "blue", address: address, ready: ready})
		},
	}
}

// doom has strike delete an object that gives an address.
func (d *drill) doom(object client.Object, address string) {
	d.blows = append(d.blows, func(ctx context.Context) error { return d.rig.clusters[d.source].Delete(ctx, object) })
	d.dead = append(d.dead, address)
}

// nextAddress repeats an address only after dozens of drills, and never gives a canary's own.
func (r *rig) nextAddress() string {
	r.addressesUsed++
	return fmt.Sprint("198.51.100.", 10+r.addressesUsed%240)
}

func handWrittenSlice(address string) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: canary, GenerateName: "drill-", Labels: map[string]string{discoveryv1.LabelServiceName: followedCanary.name},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("port-80"), Port: new(int32(targetPort))}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{address}}},
	}
}

// strike adds the newcomer first, so that a failure to store it comes before the withdrawals.
// It returns once the source's own slices have dropped the dead endpoints, since Pilotfish cannot
// act sooner. Kubernetes' slice controller may need a minute for that after its API server restarts.
func (d *drill) strike(ctx context.Context) error {
	for _, blow := range d.blows {
		if err := blow(ctx); err != nil {
			return err
		}
	}
	return d.rig.await(ctx, patience, "Kubernetes to withdraw the endpoints in "+d.source, func(ctx context.Context) error {
		return d.checkUnused(ctx, d.source, d.dead)
	})
}

// end leaves the canaries as the model has them.
func (d *drill) end(ctx context.Context) (err error) {
	for _, object := range d.leftovers {
		err = errors.Join(err, d.rig.clusters[d.source].Delete(ctx, object))
	}
	return err
}

func (d *drill) checkInUse(ctx context.Context, addresses ...string) error {
	ready, err := d.ready(ctx, d.receiver)
	if err == nil && !ready.HasAll(addresses...) {
		return fmt.Errorf("%s uses %v, and should use all of %v", d.receiver, sets.List(ready), addresses)
	}
	return err
}

func (d *drill) checkWithdrawn(ctx context.Context) error {
	return d.checkUnused(ctx, d.receiver, d.doomed)
}

func (d *drill) checkUnused(ctx context.Context, cluster string, dead []string) error {
	ready, err := d.ready(ctx, cluster)
	if left := ready.Intersection(sets.New(dead...)); left.Len() > 0 {
		return fmt.Errorf("%s still uses the dead endpoints %v of %s", cluster, sets.List(left), d.source)
	}
	return err
}

// checkServed is for a fault that must keep no change from the receiver.
func (d *drill) checkServed(ctx context.Context) error {
	return errors.Join(d.checkWithdrawn(ctx), d.checkInUse(ctx, d.newcomer))
}

// ready returns the addresses that any canary Service uses in a cluster, or holds because of its weights. For a
// Service that uses the tunnel it also has tunnelTo that Service.
func (d *drill) ready(ctx context.Context, cluster string) (sets.Set[string], error) {
	var list discoveryv1.EndpointSliceList
	err, ready := d.rig.clusters[cluster].List(ctx, &list, client.InNamespace(canary)), sets.New[string]()
	for _, slice := range list.Items {
		ready.Insert(readyIn(&slice, nil)...).Insert(heldIn(&slice, nil)...)
		if isTunnelled(&slice) && len(readyIn(&slice, nil)) > 0 {
			ready.Insert(tunnelTo(slice.Labels[discoveryv1.LabelServiceName]))
		}
	}
	return ready, err
}
