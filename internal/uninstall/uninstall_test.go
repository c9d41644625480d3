package uninstall

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

func TestAClusterThatHangsCostsOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const each = 10 * workers
		var done atomic.Int64
		var steps []Step
		for range each {
			steps = append(steps, Step{Cluster: "east", do: func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
				defer cancel()
				<-ctx.Done()
				return ctx.Err()
			}}, Step{Cluster: "west", do: func(context.Context) error { done.Add(1); return nil }})
		}
		u := &Uninstaller{unreached: map[string]string{}, skipped: sets.New[string]()}
		start := time.Now()
		err := u.take(t.Context(), steps)
		if took := time.Since(start); err != nil || took != remoteTimeout {
			t.Errorf("it took %s, and returned %v", took, err)
		}
		if done.Load() != each || len(u.unreached) != 1 || u.unreached["east"] == "" {
			t.Errorf("%d of west's %d steps were taken, and it gave up on %v", done.Load(), each, u.unreached)
		}
	})
}
