//go:build e2e && linux

package e2e

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"pilotfish.dev/pilotfish/test/internal/fleet"
)

var (
	drillSeed   = flag.Uint64("seed", uint64(time.Now().Unix()), "for make drill: fixes the order of the planned events, and the pauses between them")
	drillRounds = flag.Int("rounds", 3, "for make drill: how often each event takes place")
)

// The drill's Services select the same pods.
const (
	mergedService   = "web"
	weightedService = "weighted"
)

var drillServices = []string{mergedService, weightedService}

// TestDrill is make drill, which docs/fault-tests.md describes. Either part also runs alone.
func TestDrill(t *testing.T) {
	if *drillRounds < 1 {
		t.Fatal("-rounds must be at least 1")
	}
	cleanup(t, switchOffGateways)
	d := startDrill(t)
	runInOrder(t, []step{{"Planned", d.testPlannedEvents}, {"Unplanned", d.measureFaults}})
}

// drill is two peers with Tunnel links. Each has two pods, a caller, and both Services.
type drill struct {
	*tunnels
	apps    map[*fleet.Member]*app
	callers map[*fleet.Member]*caller
}

func startDrill(t *testing.T) *drill {
	t.Helper()
	d := &drill{tunnels: meshGateways(t), apps: map[*fleet.Member]*app{}, callers: map[*fleet.Member]*caller{}}
	d.mesh(t, "Tunnel")
	for _, m := range d.Members() {
		d.apps[m] = d.deploy(t, m, appLabel, mergedService, 2)
		for _, service := range drillServices {
			d.apply(t, m, fmt.Sprintf(serviceOfWeb, service))
		}
	}
	for _, m := range d.Members() {
		d.callers[m] = d.startCaller(t, m)
		d.routes = append(d.routes, route{d.callers[m], d.apps[d.other(m)]})
	}
	d.awaitHealth(t)
	return d
}

func (d *drill) other(m *fleet.Member) *fleet.Member { return d.Others(m)[0] }

// awaitHealth sets even weights. It waits until every replica of the gateways is in use, and each caller gets every
// pod's answers from both Services.
func (d *drill) awaitHealth(t *testing.T) {
	t.Helper()
	for _, m := range d.Members() {
		awaitLink(t, m, d.other(m), "Ready=True")
		awaitLink(t, m, d.other(m), "Reachable=True")
		d.awaitReplicas(t, m)
		d.weigh(t, m, weightedService, "home=50, east=50")
	}
	for _, c := range d.callers {
		c.awaitProxy(t)
		for _, service := range drillServices {
			c.awaitAnswers(t, "http://"+service, d.apps[d.Home], d.apps[d.East])
		}
	}
}
