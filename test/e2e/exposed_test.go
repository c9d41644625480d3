//go:build e2e && linux

package e2e

import (
	"errors"
	"net/netip"
	"testing"

	"pilotfish.dev/pilotfish/test/internal/echo"
)

// The clusters have no load balancer, for which Auto would wait a minute.
var exposeOnNodePort = map[string]string{"pilotfish.dev/expose": "NodePort"}

func TestExposedHomeReachesDelegatePods(t *testing.T) {
	tn := newTenant(t, exposed(t), "reroute")
	t.Parallel()
	checkNoDirectRoute(t, tn.reach(t, tn.Home, tn.deploy(t, tn.East, delegateLabel, "web", 2), exposeOnNodePort))
}

func TestExposedEastReachesHomePods(t *testing.T) {
	tn := newTenant(t, exposed(t), "reroute")
	t.Parallel()
	checkNoDirectRoute(t, tn.reach(t, tn.East, tn.deploy(t, tn.Home, appLabel, "db", 1), exposeOnNodePort))
}

// If an exposure led to imported endpoints too, requests would circle between the clusters.
func TestExposedSpreadsOverBothClusters(t *testing.T) {
	tn := newTenant(t, exposed(t), "follow")
	t.Parallel()
	atHome, inEast := tn.deploy(t, tn.Home, appLabel, "web", 1), tn.deploy(t, tn.East, appLabel, "web", 1)
	url := tn.createService(t, "web", exposeOnNodePort)

	for _, m := range tn.Members() {
		tn.startCaller(t, m).awaitAnswers(t, url, atHome, inEast)
	}
}

// checkNoDirectRoute shows that a remote pod's address means something else where the
// caller is. It leads nowhere, or to a local pod that has the same one.
func checkNoDirectRoute(t *testing.T, r route) {
	t.Helper()
	from := r.from
	for _, pod := range r.to.settled(t) {
		addr, err := netip.ParseAddr(pod.Status.PodIP)
		must(t, err)
		if !from.member.PodRange.Contains(addr) {
			t.Errorf("%s has the address %s, outside %s of %s", pod.Name, addr, from.member.PodRange, from.member.Name)
		}
		answer, err := from.get(t.Context(), "http://"+netip.AddrPortFrom(addr, echo.Port).String())
		switch {
		case errors.Is(err, errNoAnswer):
		case err != nil:
			t.Fatal(err)
		case answer.Cluster != from.member.Name:
			t.Errorf("%s reached %s directly, at %s", from.member.Name, answer, addr)
		}
	}
}
