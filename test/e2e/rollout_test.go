//go:build e2e && linux

package e2e

import (
	"testing"

	"pilotfish.dev/pilotfish/test/internal/fleet"
)

// These tests race the pods' preStop delay, and so have the machine to themselves.

func TestRollingUpdateFailsNoRequest(t *testing.T) {
	for name, network := range map[string]func(*testing.T) *fleet.Fleet{"Flat": flat, "Exposed": exposed} {
		t.Run(name, func(t *testing.T) {
			tn := newTenant(t, network(t), "reroute")
			r := tn.reach(t, tn.Home, tn.deploy(t, tn.East, delegateLabel, "web", 2), exposeOnNodePort)

			defer r.from.sendSteadily(t, r.url())()
			r.to.roll(t)
			r.from.awaitAnswers(t, r.url(), r.to)
		})
	}
}

func TestLosingTheLeaderFailsNoRequest(t *testing.T) {
	tn := newTenant(t, flat(t), "reroute")
	r := tn.reach(t, tn.Home, tn.deploy(t, tn.East, delegateLabel, "web", 1), nil)

	defer r.from.sendSteadily(t, r.url())()
	replaceLeader(t, tn.Home)

	// Only a leader that is at work can add an endpoint, and then take the old ones away.
	r.to.scale(t, 2)
	r.from.awaitAnswers(t, r.url(), r.to)
	r.to.roll(t)
	r.from.awaitAnswers(t, r.url(), r.to)
}
