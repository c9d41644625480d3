package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/test/internal/apiproxy"
	"pilotfish.dev/pilotfish/test/internal/link"
)

// silenceNoticed is how long Pilotfish may take to tell a hung watch from an idle one.
const silenceNoticed = 65 * time.Second

var watches = apiproxy.Match{Verb: apiproxy.Watch}

func cutWatches(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	cut := func(context.Context) (remedy, error) {
		r.proxies[east].Cut(watches)
		r.proxies[west].Cut(watches)
		return nothingToLift, nil
	}
	return r.undergo(ctx, ordeal{route: steadyRoute(random), troubles: []trouble{cut}}, meanwhile)
}

func failWatches(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	rule := apiproxy.Rule{Match: watches, Status: pick(random, http.StatusInternalServerError, http.StatusServiceUnavailable)}
	return r.breakWatches(ctx, pick(random, east, west), rule, "WatchFailed", meanwhile)
}

// throttle refuses only watches, or every request.
func throttle(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	rule := apiproxy.Rule{Match: pick(random, watches, apiproxy.Match{}), Status: http.StatusTooManyRequests, RetryAfter: time.Second}
	return r.breakWatches(ctx, pick(random, east, west), rule, "Throttled", meanwhile)
}

func hangWatches(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	return r.breakWatches(ctx, pick(random, east, west), apiproxy.Rule{Match: watches, Hang: apiproxy.BeforeHeaders}, "WatchFailed", meanwhile)
}

func silenceWatches(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	return r.breakWatches(ctx, pick(random, east, west), apiproxy.Rule{Match: watches, Hang: apiproxy.AfterHeaders}, "WatchFailed", meanwhile)
}

// breakWatches expects a link to stop being Ready, for a reason. East's grace period is short,
// so its pods, which die unseen, must also go out of use. West's is an hour, so its canaries must
// stay, and the drill shows that the other link works on.
func (r *rig) breakWatches(ctx context.Context, name string, rule apiproxy.Rule, reason string, meanwhile func()) error {
	o := ordeal{
		route: route{east, home}, blocksNewEndpoints: name == east,
		check: func(ctx context.Context) error { return r.checkLinkFails(ctx, linkID(home, name), "Ready", reason) },
	}
	if rule.Hang == apiproxy.AfterHeaders {
		o.limit = silenceNoticed + promptly
	}
	o.troubles = []trouble{func(ctx context.Context) (remedy, error) {
		if err := link.AwaitReady(ctx, r.clusters[home], name); err != nil {
			return nil, err
		}
		lift := r.proxies[name].Add(rule)
		if rule.Hang != apiproxy.AfterHeaders { // The other rules apply only to new requests.
			r.proxies[name].Cut(watches)
		}
		return func(context.Context) error { lift(); return nil }, nil
	}}
	return r.undergo(ctx, o, meanwhile)
}

// checkLinkFails passes once one of a link's conditions is false. If reason is empty, any will do.
func (r *rig) checkLinkFails(ctx context.Context, at id, kind, reason string) error {
	var remote v1alpha1.RemoteCluster
	if err := r.clusters[at.cluster].Get(ctx, client.ObjectKey{Name: at.name}, &remote); err != nil {
		return err
	}
	found := meta.FindStatusCondition(remote.Status.Conditions, kind)
	if found == nil || found.Status != metav1.ConditionFalse || found.Reason != cmp.Or(reason, found.Reason) {
		return fmt.Errorf("link %s should not be %s, with reason %q, and has %v", at, kind, reason, found)
	}
	return nil
}
