//go:build e2e && linux

package e2e

import (
	"testing"

	"pilotfish.dev/pilotfish/test/internal/fleet"
)

// testTurningPeerOnAndOff calls from clusters that have no pods, where a moment without
// the others' endpoints fails a request.
func testTurningPeerOnAndOff(t *testing.T, f *trio) {
	followed, merged := newTenant(t, f.Fleet, "follow"), newTenant(t, f.Fleet, "merge")
	url := followed.createService(t, "web", nil)
	merged.createServiceEverywhere(t)
	inWest, atHome := followed.deploy(t, f.West, appLabel, "web", 1), merged.deploy(t, f.Home, appLabel, "web", 1)
	routes := []route{
		{followed.startCaller(t, f.East), inWest},
		{merged.startCaller(t, f.East), atHome},
		{merged.startCaller(t, f.West), atHome},
	}
	for _, r := range routes {
		r.from.awaitAnswers(t, url, r.to)
		defer r.from.sendSteadily(t, url)()
	}
	// Only a writer that is at work can add an endpoint.
	grow := func(replicas int) {
		inWest.scale(t, replicas)
		atHome.scale(t, replicas)
		for _, r := range routes {
			r.from.awaitAnswers(t, url, r.to)
		}
	}
	setPeer := func(fields string) {
		for _, m := range f.Members() {
			for _, other := range f.Others(m) {
				patchLink(t, m, other, fields)
			}
		}
	}
	followed.awaitWriter(t, f.East, f.Home)
	merged.awaitWriter(t, f.East, f.Home)

	t.Log("The clusters become peers, and each takes over its own slices")
	f.meshed(t)
	followed.awaitWriter(t, f.East, f.East)
	merged.awaitWriter(t, f.East, f.East)
	merged.awaitWriter(t, f.West, f.West)
	grow(2)

	t.Log("With peer off, home takes the copy back, and a merged Service stays with its own Pilotfish")
	setPeer(`{"peer":false}`)
	followed.awaitWriter(t, f.East, f.Home)
	grow(3)
	merged.awaitWriter(t, f.East, f.East)

	t.Log("It is turned on again")
	setPeer(`{"peer":true}`)
	followed.awaitWriter(t, f.East, f.East)
	routes[0].from.checkAnswersStay(t, url, inWest)
}

func testDrainingAPeer(t *testing.T, f *fleet.Fleet) {
	tn := newTenant(t, f, "merge")
	url := tn.createServiceEverywhere(t)
	atHome, inEast := tn.deploy(t, tn.Home, appLabel, "web", 1), tn.deploy(t, tn.East, appLabel, "web", 1)
	// West's pod has no preStop delay, so only the drain keeps requests from it as it stops.
	inWest := tn.deployPods(t, tn.West, appLabel, "web", 1, echoPod(tn.West))
	peers, fromWest := []*caller{tn.startCaller(t, tn.Home), tn.startCaller(t, tn.East)}, tn.startCaller(t, tn.West)
	for _, c := range peers {
		c.awaitAnswers(t, url, atHome, inEast, inWest)
		defer c.sendSteadily(t, url)()
	}

	t.Log("West is drained")
	plugin := pluginFor(t, tn.West)
	plugin("drain", tn.West.Name)

	t.Log("Its pod is deleted as soon as the command returns, and only its own clients get the new one")
	tn.kubectl(t, tn.West, "delete", "pods", "--selector", appLabel+"=web")
	fromWest.awaitAnswers(t, url, atHome, inEast, inWest)
	for _, c := range peers {
		c.checkAnswersStay(t, url, atHome, inEast)
	}

	t.Log("It is undrained")
	plugin("undrain", tn.West.Name)
	for _, c := range peers {
		c.awaitAnswers(t, url, atHome, inEast, inWest)
	}
}

// testLosingAPeer switches off home, on which default links would depend. That cannot be
// undone, so an application and a database share the one loss.
func testLosingAPeer(t *testing.T, f *fleet.Fleet) {
	survivors := f.Others(f.Home)
	for _, m := range survivors {
		patchLink(t, m, f.Home, `{"gracePeriod":"5s"}`)
	}
	tn := newTenant(t, f, "merge")
	db := tn.deployEtcd(t)
	url := tn.createServiceEverywhere(t)
	atHome := tn.deploy(t, tn.Home, appLabel, "web", 1)
	inEast, inWest := tn.deploy(t, tn.East, appLabel, "web", 1), tn.deploy(t, tn.West, appLabel, "web", 1)
	callers := []*caller{tn.startCaller(t, tn.East), tn.startCaller(t, tn.West)}
	for _, c := range callers {
		c.awaitAnswers(t, url, atHome, inEast, inWest)
	}

	t.Log("The members of etcd find each other by their qualified names")
	db.awaitNames(t, tn.Members())
	db.checkReplication(t, "before", tn.Home, survivors...)

	t.Log("Home is switched off")
	must(t, tn.Home.SwitchOff(t.Context()))

	t.Log("The other two members of etcd still have a quorum")
	db.checkReplication(t, "after", tn.East, tn.West)

	t.Log("The other two clusters drop home's endpoints")
	for _, c := range callers {
		c.awaitAnswers(t, url, inEast, inWest)
		defer c.sendSteadily(t, url)()
	}
	db.awaitNames(t, survivors)

	t.Log("They follow each other's rollouts")
	for _, m := range survivors {
		tn.kubectl(t, m, "rollout", "restart", "deployment", "web")
	}
	for _, c := range callers {
		c.awaitAnswers(t, url, inEast, inWest)
	}
}
