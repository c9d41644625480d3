package gateway

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStoppingReplicaWaitsForALaggingProxy(t *testing.T) {
	const drainTimeout = time.Minute
	for name, test := range map[string]struct{ lag, want time.Duration }{
		"no client arrives":     {0, proxyLag},
		"clients arrive for 7s": {7 * time.Second, 4 * proxyLag},
		"they never stop":       {time.Hour, drainTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), drainTimeout)
				defer cancel()
				start := time.Now()
				awaitQuiet(ctx, func() uint64 { return uint64(min(time.Since(start), test.lag) / time.Second) })
				if waited := time.Since(start); waited != test.want {
					t.Errorf("it waited for %s, want %s", waited, test.want)
				}
			})
		})
	}
}
