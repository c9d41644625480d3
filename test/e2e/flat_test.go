//go:build e2e && linux

package e2e

import (
	"testing"
)

func TestFlatHomeReachesDelegatePods(t *testing.T) {
	tn := newTenant(t, flat(t), "reroute")
	t.Parallel()
	tn.reach(t, tn.Home, tn.deploy(t, tn.East, delegateLabel, "web", 2), nil)
}

func TestFlatEastReachesHomePods(t *testing.T) {
	tn := newTenant(t, flat(t), "reroute")
	t.Parallel()
	tn.reach(t, tn.East, tn.deploy(t, tn.Home, appLabel, "db", 1), nil)
}
