//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/fleet"
	"pilotfish.dev/pilotfish/test/internal/link"
)

// longestPause is the most time between the starts of two planned events that may overlap. Most last longer.
const longestPause = 8 * time.Second

// plannedEvent is something that an administrator does, with a check that it took effect.
type plannedEvent struct {
	step
	// turn is shared by the events that must not overlap.
	turn *sync.Mutex
}

// plannedEvents keeps apart only what the docs say to: a shift refuses a drained cluster, and a gateway must not be
// restarted while its CA changes.
func (d *drill) plannedEvents(round int) []plannedEvent {
	var traffic, gateways sync.Mutex
	events := []plannedEvent{
		{step{"Upgrade", func(t *testing.T) { d.upgrade(t, fmt.Sprint("round-", round)) }}, &gateways},
		{step{"RotateCertificates", d.rotateCertificates}, &gateways},
		{step{"RotateTokens", d.rotateTokens}, new(sync.Mutex)},
	}
	for _, m := range d.Members() {
		events = append(events,
			plannedEvent{step{"Roll_" + m.Name, d.apps[m].roll}, new(sync.Mutex)},
			plannedEvent{step{"Drain_" + m.Name, func(t *testing.T) { d.drainAndUndrain(t, m) }}, &traffic},
			plannedEvent{step{"Shift_" + m.Name, func(t *testing.T) { d.shiftAwayAndBack(t, m) }}, &traffic},
		)
	}
	return events
}

func (d *drill) testPlannedEvents(t *testing.T) {
	t.Logf("-seed=%d repeats this order", *drillSeed)
	random := rand.New(rand.NewPCG(*drillSeed, 0))
	began, load := time.Now(), d.record(t)
	var count atomic.Int32
	for round := 1; round <= *drillRounds && !t.Failed(); round++ {
		events := d.plannedEvents(round)
		random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
		var running sync.WaitGroup
		for _, event := range events {
			time.Sleep(time.Duration(random.Int64N(int64(longestPause))))
			running.Go(func() {
				event.turn.Lock()
				defer event.turn.Unlock()
				if t.Failed() { // A failed event may have left a cluster drained, or a rotation unfinished.
					return
				}
				count.Add(1)
				start := time.Now()
				t.Run(fmt.Sprint(round, "_", event.name), event.test)
				t.Logf("%s lasted from %s to %s", event.name, start.Format(time.StampMilli), time.Now().Format(time.StampMilli))
			})
		}
		running.Wait()
	}
	if !t.Failed() {
		d.awaitHealth(t)
	}

	load.awaitQuiet(t, time.Now())
	requests := load.stop()
	failures := slices.DeleteFunc(slices.Clone(requests), func(r request) bool { return r.Failure == "" })
	for _, r := range failures {
		t.Errorf("a request to %s, sent in %s at %s, failed: %v", r.service, r.from.Name, r.Sent.Local().Format(time.StampMilli), r.Failure)
	}
	t.Logf("%d of %d requests failed, during %d events in %s", len(failures), len(requests), count.Load(), time.Since(began).Round(time.Second))
}

// upgrade ends once the old replicas of the gateways are gone.
func (d *drill) upgrade(t *testing.T, build string) {
	old := map[*fleet.Member][]corev1.Pod{}
	for _, m := range d.Members() {
		var err error
		old[m], err = gatewayPods(t.Context(), m)
		must(t, err)
	}
	upgradeGateways(t, d.Fleet, build)
	for m, replicas := range old {
		awaitGone(t, m, replicas)
	}
}

// rotateTokens repeats link in each cluster, which issues a new token.
func (d *drill) rotateTokens(t *testing.T) {
	credentials := func() map[*fleet.Member]string {
		stored := map[*fleet.Member]string{}
		for _, m := range d.Members() {
			object := link.New(d.other(m).Name)
			must(t, m.Get(t.Context(), client.ObjectKeyFromObject(object), object))
			var secret corev1.Secret
			must(t, m.Get(t.Context(), ownKey(object.Spec.KubeconfigSecret.Name), &secret))
			stored[m] = fmt.Sprint(secret.Data)
		}
		return stored
	}
	before := credentials()
	for _, m := range d.Members() {
		peer := d.other(m)
		pluginFor(t, m, peer)("link", peer.Name, "--remote-context", peer.Name, "--network", "Tunnel", "--all-namespaces")
	}
	for m, now := range credentials() {
		if now == before[m] {
			t.Errorf("the link in %s has kept its credentials", m.Name)
		}
	}
}

func (d *drill) drainAndUndrain(t *testing.T, m *fleet.Member) {
	peer := d.other(m)
	pluginFor(t, m)("drain", m.Name)
	d.awaitClusters(t, peer, drillServices, peer)
	pluginFor(t, m)("undrain", m.Name)
	d.awaitClusters(t, peer, drillServices, peer, m)
}

// shiftAwayAndBack sends all of a cluster's connections to the other one, and then half of them again.
func (d *drill) shiftAwayAndBack(t *testing.T, m *fleet.Member) {
	peer := d.other(m)
	d.shift(t, m, weightedService, peer, 100)
	d.awaitClusters(t, m, []string{weightedService}, peer)
	d.shift(t, m, weightedService, m, 50)
	d.awaitClusters(t, m, []string{weightedService}, peer, m)
}

// awaitClusters waits until one cluster's requests to each Service are answered in the given clusters, and no other.
// It ignores which pods answer, since a rollout may be replacing them.
func (d *drill) awaitClusters(t *testing.T, from *fleet.Member, services []string, members ...*fleet.Member) {
	t.Helper()
	want := sets.New[string]()
	for _, m := range members {
		want.Insert(m.Name)
	}
	for _, service := range services {
		eventually(t, fmt.Sprintf("%s, called from %s, to lead to %v", service, from.Name, sets.List(want)), func(ctx context.Context) error {
			pods, err := d.callers[from].answering(ctx, "http://"+service)
			got := sets.New[string]()
			for pod := range pods {
				got.Insert(pod.Cluster)
			}
			if err == nil && !got.Equal(want) {
				return fmt.Errorf("%v answered", pods.UnsortedList())
			}
			return err
		})
	}
}
