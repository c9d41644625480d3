package tunnel

import (
	"context"
	"fmt"
	"strings"
	"time"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/pki"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// identity returns the gateway's certificate, or why it has none that peers could accept.
func (c *Controller) identity(now time.Time) (*tunnel.Identity, problem.Problem) {
	if c.Secret == "" {
		return nil, tunnel.Disabled
	}
	secret := c.Home.Secrets.Get(c.own(c.Secret))
	if secret == nil {
		return nil, problem.Newf(problem.NoGateway,
			"this cluster's gateway has no Secret %s; check what issues it, or apply the chart again", c.own(c.Secret))
	}
	identity, err := tunnel.IdentityIn(secret.Data, now)
	if err != nil {
		return nil, problem.Newf(problem.NoGateway,
			"this cluster's gateway cannot use Secret %s, as %.300s; check what issues it", c.own(c.Secret), withoutClock(err))
	}
	return identity, problem.Problem{}
}

// withoutClock returns an error's text, without the present time that x509 adds. That would make each pass write the
// condition again.
func withoutClock(err error) string {
	text, _, _ := strings.Cut(err.Error(), ": current time")
	return text
}

// rotate takes the next step in the life of a self-managed certificate, or returns when that is due.
func (c *Controller) rotate(ctx context.Context) (time.Duration, error) {
	const longestSleep = time.Hour // A timer stands still while its machine is suspended, and a certificate does not.
	before := c.Home.Secrets.Get(c.own(c.Secret))
	if c.SelfManaged == nil || before == nil { // The pass reports a missing Secret.
		return 0, nil
	}
	ring, now := pki.Decode(before.Data), time.Now()
	step, due := c.SelfManaged.Next(ring, now)
	if now.Before(due) {
		return min(due.Sub(now), longestSleep), nil
	}
	after := before.DeepCopy()
	ring, err := c.SelfManaged.Take(step, ring, now)
	if err == nil {
		after.Data, err = ring.Encode()
	}
	if err != nil {
		return 0, fmt.Errorf("trying to %s for the gateway: %w", step, err)
	}
	return 0, c.Home.Secrets.Patch(ctx, cache.For(certificate, "it is time to "+string(step)+" for the gateway"), before, after)
}
