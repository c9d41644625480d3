package follow

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
)

func TestALostLinkWithAFormerIDCausesOneSweepForEachOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const giveUpAfter = 100 // A loop would otherwise keep the fake clock from moving.
		l := &pool.Link{Cluster: topology.Cluster{Name: "east", ID: "former"}}
		c := &Controller{Home: &cache.Home{Cluster: &cache.Cluster{Installation: owner.Installation{Former: []string{l.ID}}}}}
		var sweeps, summaries atomic.Int32
		c.lanes = queue.NewLanes("test", func(_ context.Context, _ string, key cache.Key) (time.Duration, error) {
			if key == sweep {
				sweeps.Add(1)
			} else if summaries.Add(1) < giveUpAfter {
				return c.awaitFormerID(l), nil
			}
			return 0, nil
		}, func(_ string, key cache.Key) { t.Errorf("key %v panicked", key) })
		c.lanes.Open(t.Context(), l.Name)
		go queue.Run(t.Context(), func() {}, c.lanes)

		for outage := range int32(2) {
			l.LastContact = time.Now()
			c.lanes.Add(l.Name, queue.Resync, summary)
			time.Sleep(l.GracePeriod() - time.Second)
			synctest.Wait()
			early := sweeps.Load()
			time.Sleep(time.Hour)
			synctest.Wait()
			if early != outage || sweeps.Load() != outage+1 || summaries.Load() >= giveUpAfter {
				t.Fatalf("outage %d: %d sweeps within the grace period, and then %d, with %d summaries",
					outage+1, early, sweeps.Load(), summaries.Load())
			}
		}
	})
}
