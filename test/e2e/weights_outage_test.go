//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/test/internal/echo"
)

const (
	// longestGap is how soon after the last replica crashes the local pods must serve every request.
	longestGap = 10 * time.Second
	// killInterval is shorter than a restarted replica takes to become ready.
	killInterval = 100 * time.Millisecond
)

// testLosingTheGateway gives home no weight, so its pod answers only once the gateway is out of the way. It leaves home
// without a gateway.
func (u *uneven) testLosingTheGateway(t *testing.T) {
	const url = "http://web"
	scale := func(replicas string) {
		inOwnNamespace(t, u.Home, "scale", "deployment", tunnel.Name, "--replicas="+replicas)
	}
	awaitNoReplica := func() {
		eventually(t, "every replica to be gone", func(ctx context.Context) error {
			left, err := gatewayPods(ctx, u.Home)
			if len(left) > 0 {
				return fmt.Errorf("%s is not", left[0].Name)
			}
			return err
		})
	}
	u.sendAllEast(t, u.fromHome, "web", u.inEast)

	t.Log("The gateway is scaled to zero and back, which fails no request")
	stop := u.fromHome.sendSteadily(t, url)
	scale("0")
	u.awaitWeighted(t, u.Home, "web", metav1.ConditionFalse, "GatewayMissing")
	u.fromHome.awaitDirectAnswers(t, url, u.atHome)
	// A tunnel's slices list the last replicas as terminating, so those would stay for all of their drainTimeout.
	stopping, err := gatewayPods(t.Context(), u.Home)
	must(t, err)
	stopKilling := keepKilling(t, stopping)
	awaitNoReplica()
	stopKilling()
	u.fromHome.checkAnswersStay(t, url, u.atHome)
	scale("2")
	inOwnNamespace(t, u.Home, "rollout", "status", "deployment", tunnel.Name, "--timeout="+patience.String())
	u.sendAllEast(t, u.fromHome, "web", u.inEast)
	stop()

	t.Log("Every replica crashes, and again whenever it is restarted")
	replicas, err := gatewayPods(t.Context(), u.Home)
	must(t, err)
	local := identities(t, u.atHome)
	crashed := time.Now()
	defer keepKilling(t, replicas)()
	var gap time.Duration
	eventually(t, "the local pod to serve", func(ctx context.Context) error {
		gap = time.Since(crashed)
		return u.fromHome.sample(ctx, url, local)
	})
	t.Logf("the local pod served every request from %s after the crash", gap.Round(100*time.Millisecond))
	if gap > longestGap {
		t.Errorf("the gap is longer than %s", longestGap)
	}
	u.awaitWeighted(t, u.Home, "web", metav1.ConditionFalse, "GatewayMissing")
	u.fromHome.checkAnswersStay(t, url, u.atHome)
	scale("0") // A restarted container would fail the check of the fleet's health.
	awaitNoReplica()
}

// awaitDirectAnswers waits until an app's only pod sees every request come from the caller's own address. Its answers
// alone would not show that kube-proxy has dropped the gateway, since a stopping replica passes requests to it too.
func (c *caller) awaitDirectAnswers(t *testing.T, url string, a *app) {
	t.Helper()
	self := c.address(t)
	server := &caller{member: a.member, namespace: c.namespace, name: a.settled(t)[0].Name}
	seen := func() int {
		var checks echo.Checks
		must(t, json.Unmarshal(server.ask(t, echo.HealthPath, nil), &checks))
		return checks[self]
	}
	eventually(t, "requests to pass no gateway", func(ctx context.Context) error {
		before := seen()
		for range sampleSize {
			if _, err := c.get(ctx, url+echo.HealthPath); err != nil {
				return err
			}
		}
		if direct := seen() - before; direct < sampleSize {
			return fmt.Errorf("%d of %d did", sampleSize-direct, sampleSize)
		}
		return nil
	})
}

// keepKilling ends the pods' processes, and those that take their place, until stop is called.
func keepKilling(t *testing.T, pods []corev1.Pod) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var killer sync.WaitGroup
	killer.Go(func() {
		for ticks := time.Tick(killInterval); ctx.Err() == nil; <-ticks {
			for _, pod := range pods {
				_ = killContainerOf(pod.Name) // Most of the time it has no process.
			}
		}
	})
	return func() {
		cancel()
		killer.Wait()
	}
}
