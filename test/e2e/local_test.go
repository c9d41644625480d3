//go:build e2e && linux

package e2e

import (
	"testing"
)

// Nothing crosses clusters here, so a failure is the fleet's or the webhook's.
func TestOptingInKeepsLocalPods(t *testing.T) {
	tn := newTenant(t, flat(t), "reroute")
	t.Parallel()
	tn.reach(t, tn.Home, tn.deploy(t, tn.Home, appLabel, "web", 1), nil)
}
