package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/link"
)

// loopTime is long enough for a loop of writes to overrun a budget.
const loopTime = 3 * time.Second

// trouble is one part of a fault. It returns the means to end it.
type trouble func(context.Context) (lift remedy, err error)

type remedy = func(context.Context) error

// ordeal is a fault that a drill must get through. While it lasts, dead endpoints must leave,
// the canaries must stay within their budget of writes, and the guard sees that no live one goes.
type ordeal struct {
	route
	// network, if set, is the one that the fault needs between home and west.
	network  string
	troubles []trouble
	// lasts is the least time for which the troubles stay.
	lasts time.Duration
	// blocksNewEndpoints is true if the fault may keep a new endpoint from the receiver.
	blocksNewEndpoints bool
	// reported, if set, must come to be in a false condition of the followed canary, or of a Service that the drill changes.
	reported string
	// check, if set, must also come to pass, within limit if that is longer than promptly.
	check func(context.Context) error
	limit time.Duration
}

func (r *rig) undergo(ctx context.Context, o ordeal, meanwhile func()) (err error) {
	if o.source == east || o.receiver == east {
		defer func() { r.world.eastIsPinned = false }()
		if err := r.pinEast(ctx); err != nil {
			return err
		}
	}
	unpin, err := r.pinNetwork(ctx, o.network)
	if err != nil {
		return err
	}
	defer unpin()
	d, err := r.newDrill(ctx, o.route)
	if err != nil {
		return err
	}
	checkBudget, err := r.ledger.meter(canaryBudget)
	if err != nil {
		return err
	}
	for _, impose := range o.troubles {
		lift, failure := impose(ctx)
		if failure != nil {
			return failure
		}
		defer func() { err = errors.Join(err, lift(ctx)) }()
	}
	over := time.After(o.lasts)
	if err := d.strike(ctx); err != nil {
		return err
	}
	meanwhile()
	if err := r.await(ctx, max(promptly, o.limit), "what must hold during the fault", func(ctx context.Context) error {
		return errors.Join(checkBudget(), r.checkOrdeal(ctx, o, d))
	}); err != nil {
		return err
	}
	<-over
	return errors.Join(checkBudget(), d.end(ctx))
}

func (r *rig) checkOrdeal(ctx context.Context, o ordeal, d *drill) error {
	var err error
	if o.check != nil {
		err = o.check(ctx)
	}
	if o.reported != "" {
		err = errors.Join(err, r.checkReported(ctx, o.reported, d.reporters))
	}
	if o.blocksNewEndpoints {
		return errors.Join(err, d.checkWithdrawn(ctx))
	}
	return errors.Join(err, d.checkServed(ctx))
}

// pinEast makes east an ordinary member until the caller clears eastIsPinned.
func (r *rig) pinEast(ctx context.Context) error {
	r.world.eastIsPinned, r.world.eastIsDrained = true, false
	for _, at := range eastLinks {
		r.world.links[at].follow, r.world.links[at].drain = true, false
	}
	if err := r.store(ctx, append(r.world.setEastNetwork(flat), eastDrain)...); err != nil {
		return err
	}
	return link.AwaitReady(ctx, r.clusters[home], east)
}

func (r *rig) checkReported(ctx context.Context, words string, reporters []id) error {
	var all []metav1.Condition
	for _, at := range reporters {
		var svc corev1.Service
		if err := r.clusters[at.cluster].Get(ctx, client.ObjectKey{Namespace: at.namespace, Name: at.name}, &svc); err != nil {
			return err
		}
		all = append(all, svc.Status.Conditions...)
	}
	for _, condition := range all {
		if condition.Status == metav1.ConditionFalse && strings.Contains(condition.Reason+": "+condition.Message, words) {
			return nil
		}
	}
	return fmt.Errorf("no condition of %v says %q: %v", reporters, words, all)
}

// touchCanary gives the followed canary a new annotation, so that its copies have to be updated.
func (r *rig) touchCanary(ctx context.Context) (lift remedy, err error) {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: canary, Name: followedCanary.name}}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"chaos.test/touched":%q}}}`, rand.String(8)))
	return nothingToLift, r.await(ctx, patience, "the canary to be edited", func(ctx context.Context) error {
		return r.clusters[home].Patch(ctx, svc, patch)
	})
}

func nothingToLift(context.Context) error { return nil }
