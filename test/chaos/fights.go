package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/policy"
)

// stampWrites has home and a linked cluster each give an annotation a new value on every write,
// so that a copy can never equal its source.
func stampWrites(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	const key = "chaos.test/admitted"
	rule := policy.Rule{
		Resource: "services", Operations: []policy.Operation{policy.Create, policy.Update}, Everyone: true, Action: policy.Stamp(key),
	}
	busy := pick(random, namespaces...)
	return r.undergo(ctx, ordeal{
		route: steadyRoute(random),
		troubles: []trouble{
			r.enforce(home, canary, rule), r.enforce(west, canary, rule),
			r.enforce(home, busy, rule), r.enforce(pick(random, east, west), busy, rule),
			r.touchCanary,
		},
		lasts: loopTime, reported: key,
	}, meanwhile)
}

const (
	rivalManager = "chaos-rival"
	rivalPort    = 8000
)

// revertField fights over a label of the canary's slices, or over the port of its copy. The
// model has that port, so the last repair must come once the rival has gone.
func revertField(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	way := steadyRoute(random)
	overSlices := r.rival(way.receiver, &discoveryv1.EndpointSliceList{},
		client.MatchingLabels{discoveryv1.LabelManagedBy: "pilotfish.dev", discoveryv1.LabelServiceName: followedCanary.name},
		client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"velero.io/exclude-from-backup":"false"}}}`)))
	overCopy := r.rival(west, &corev1.ServiceList{},
		client.MatchingFields{"metadata.name": followedCanary.name},
		client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"replace","path":"/spec/ports/0/port","value":%d}]`, rivalPort)))
	fight := pick(random,
		ordeal{troubles: []trouble{overSlices}},
		// A tunnel leads to a port by its number, so each change of that rightly withdraws the way to the old one.
		ordeal{troubles: []trouble{r.awaitRepairAfterwards, overCopy}, network: flat},
	)
	fight.route, fight.lasts, fight.reported = way, loopTime, rivalManager
	return r.undergo(ctx, fight, meanwhile)
}

// awaitRepairAfterwards makes a fight last until the copy has its port again. The brakes hold that repair back for some
// seconds after the rival has gone, and the network must not change meanwhile.
func (r *rig) awaitRepairAfterwards(context.Context) (remedy, error) {
	return func(ctx context.Context) error {
		return r.await(ctx, patience, "the copy's port to be repaired", func(ctx context.Context) error {
			var svc corev1.Service
			if err := r.clusters[west].Get(ctx, client.ObjectKey{Namespace: canary, Name: followedCanary.name}, &svc); err != nil {
				return err
			}
			if svc.Spec.Ports[0].Port == rivalPort {
				return errors.New("it still has the rival's")
			}
			return nil
		})
	}, nil
}

// rival patches the chosen objects among the canaries whenever they change. A patch that
// changes nothing causes no event, so the rival never loops alone.
func (r *rig) rival(cluster string, kind client.ObjectList, chosen client.ListOption, patch client.Patch) trouble {
	return func(ctx context.Context) (remedy, error) {
		c := r.clusters[cluster]
		watcher, err := c.Watch(ctx, kind, client.InNamespace(canary), chosen)
		if err != nil {
			return nil, err
		}
		done := make(chan error, 1)
		go func() {
			defer close(done)
			for event := range watcher.ResultChan() {
				if object, ok := event.Object.(client.Object); ok && event.Type != watch.Deleted {
					if err := client.IgnoreNotFound(c.Patch(ctx, object, patch, client.FieldOwner(rivalManager))); err != nil {
						done <- err
						return
					}
				}
			}
		}()
		return func(context.Context) error {
			watcher.Stop()
			return <-done
		}, nil
	}
}
