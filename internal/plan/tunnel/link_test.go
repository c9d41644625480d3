package tunnel_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/reach"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

func TestAdvance(t *testing.T) {
	const flat, exposed, tunnelled, none = v1alpha1.NetworkFlat, v1alpha1.NetworkExposed, v1alpha1.NetworkTunnel, v1alpha1.NetworkNone
	type step struct {
		after         time.Duration
		wanted        v1alpha1.Network
		works         bool
		inUse, former v1alpha1.Network
		again         time.Duration
	}
	for name, steps := range map[string][]step{
		"a new link is never plain": {{0, tunnelled, false, tunnelled, "", 0}},
		"from None":                 {{0, none, false, none, "", 0}, {0, tunnelled, false, tunnelled, none, 0}},
		"it waits, and never goes back": {
			{0, exposed, false, exposed, "", 0}, {0, tunnelled, false, exposed, "", time.Hour}, {time.Minute, tunnelled, false, exposed, "", 59 * time.Minute},
			{0, tunnelled, true, tunnelled, exposed, 0}, {time.Hour, tunnelled, false, tunnelled, exposed, 0}, {0, flat, true, flat, tunnelled, 0},
		},
		"the wait is bounded": {{0, flat, false, flat, "", 0}, {0, tunnelled, false, flat, "", time.Hour}, {time.Hour, tunnelled, false, tunnelled, flat, 0}},
		"a second try waits afresh": {
			{0, flat, false, flat, "", 0}, {0, tunnelled, false, flat, "", time.Hour}, {0, flat, false, flat, "", 0}, {time.Hour, tunnelled, false, flat, "", time.Hour},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var status v1alpha1.RemoteClusterStatus
			now := epoch
			for i, want := range steps {
				now = now.Add(want.after)
				got := want
				got.again = tunnel.Advance(&status, want.wanted, want.works, now)
				got.inUse, got.former = status.Network, status.FormerNetwork
				equal(t, fmt.Sprint("step ", i), got, want)
				equal(t, "there is a deadline", status.PlainTextUntil != nil, want.again > 0)
				stored := *status.DeepCopy()
				tunnel.Advance(&status, want.wanted, want.works, now.Add(time.Second))
				equal(t, "the status at rest", status, stored)
			}
		})
	}
}

func TestStateOf(t *testing.T) {
	wants, reaches, uses := tunnel.Stance{Wants: true}, tunnel.Stance{Wants: true, Reaches: true}, tunnel.Stance{Wants: true, Uses: true}
	saying := func(other tunnel.Stance) tunnel.Reading {
		return tunnel.Reading{Card: &tunnel.Card{Links: map[string]tunnel.Stance{"home": other, "west": uses}}}
	}
	for name, c := range map[string]struct {
		own            tunnel.Stance
		reading        tunnel.Reading
		change         func(*tunnel.Gateway, *tunnel.Peer)
		unknown, works bool
		reason         problem.Reason
	}{
		"neither wants one":     {reading: saying(tunnel.Stance{})},
		"no answer yet":         {own: wants, unknown: true},
		"only they want one":    {reading: saying(wants), reason: problem.EndsDisagree},
		"only we want one":      {own: wants, reading: saying(tunnel.Stance{}), reason: problem.EndsDisagree},
		"the right is missing":  {own: wants, reading: tunnel.Reading{Problem: problem.Newf(problem.Forbidden, "no")}, reason: problem.Forbidden},
		"we have no gateway":    {own: wants, change: func(g *tunnel.Gateway, _ *tunnel.Peer) { g.Problem = tunnel.Disabled }, reason: problem.NoGateway},
		"they have no address":  {own: wants, reading: saying(wants), change: func(_ *tunnel.Gateway, p *tunnel.Peer) { p.Override = "" }, reason: problem.NoAddress},
		"only we get through":   {own: reaches, reading: saying(wants), reason: problem.AwaitingTunnel},
		"only they get through": {own: wants, reading: saying(reaches), reason: problem.AwaitingTunnel},
		"our probes fail": {own: wants, reading: saying(reaches), reason: problem.PathFailed, change: func(g *tunnel.Gateway, _ *tunnel.Peer) {
			g.Replicas[0] = replica("a", 1, cut)
		}},
		"both get through":    {own: reaches, reading: saying(reaches), works: true, reason: problem.AwaitingTunnel},
		"they switched first": {own: reaches, reading: saying(uses), works: true, reason: problem.AwaitingTunnel},
		"both use it":         {own: uses, reading: saying(uses), works: true},
	} {
		t.Run(name, func(t *testing.T) {
			g, peer := tunnel.NewGateway(tunnel.Table{ClusterID: "home"}, []tunnel.Replica{replica("a", 1, reach.Works)}), &tunnel.Peer{ID: "east", Override: "a:1"}
			if c.change != nil {
				c.change(g, peer)
			}
			state := g.StateOf(c.own, peer, c.reading)
			state.Problem.Message = ""
			equal(t, "the state", state, tunnel.State{Known: !c.unknown, Wanted: c.own.Wants, Works: c.works, Problem: problem.Problem{Reason: c.reason}})
		})
	}
}

func TestTheConditionGivesTheDeadlineForPlainText(t *testing.T) {
	status := v1alpha1.RemoteClusterStatus{Network: v1alpha1.NetworkFlat, PlainTextUntil: new(metav1.NewTime(epoch))}
	condition := tunnel.State{Known: true, Problem: tunnel.Disabled}.Condition(status)
	equal(t, "the status", condition.Status, metav1.ConditionFalse)
	equal(t, condition.Message, strings.Contains(condition.Message, "network Flat, in plain text, until 2026-01-01T00:00:00Z"), true)
	equal(t, condition.Message, strings.Contains(condition.Message, "carries nothing until the tunnel works, unless its network is set back"), true)
}

func TestAStanceClaimsOnlyWhatEveryReplicaHasLoaded(t *testing.T) {
	bundle := bundleOf(newCA("ca", nil))
	table := tunnel.Table{Generation: 9, Peers: []tunnel.Peer{{ID: "east", Since: 5, Bundle: bundle}}}
	next := func(published tunnel.Stance, generation int64, verdict reach.Verdict) tunnel.Stance {
		return tunnel.NewGateway(table, []tunnel.Replica{replica("a", 9, verdict), replica("b", generation, verdict)}).NextStance(published, "east", true, false)
	}
	old := tunnel.Stance{Wants: true, Trusts: []string{"old"}}
	trusts := tunnel.Stance{Wants: true, Trusts: tunnel.Fingerprints(bundle)}
	reaches := tunnel.Stance{Wants: true, Reaches: true, Trusts: trusts.Trusts}
	equal(t, "one lacks the CA", next(old, 4, reach.Works), old)
	equal(t, "one lacks the ports", next(old, 5, reach.Works), trusts)
	equal(t, "both have all", next(old, 9, reach.Works), reaches)
	equal(t, "the table changes again", next(reaches, 5, reach.Works), reaches)
	equal(t, "the path fails", next(reaches, 9, cut), trusts)
}

func TestALinkDoesNotSwitchBeforeEachServiceHasItsPort(t *testing.T) {
	route := tunnel.Route{Receiver: "web", Peer: "east", Target: tunnel.Target{Port: 80}}
	wanted, open := tunnel.Demand{Routes: []tunnel.Route{route}}, tunnel.Listener{Route: route, Local: 20000}
	for name, c := range map[string]struct {
		demand    tunnel.Demand
		listeners []tunnel.Listener
		refused   problem.Problem
		switches  bool
	}{
		"the port is stored":             {demand: wanted, listeners: []tunnel.Listener{open}, switches: true},
		"it is refused":                  {demand: wanted, refused: problem.Newf(problem.PortsExhausted, "none is left"), switches: true},
		"it is not stored yet":           {demand: wanted},
		"it is only held":                {demand: wanted, listeners: []tunnel.Listener{{Route: route, Local: 20000, Freed: 1}}},
		"the peer is out of contact":     {demand: tunnel.Demand{Awaited: []string{"east"}}},
		"another peer is out of contact": {demand: tunnel.Demand{Awaited: []string{"west"}}, switches: true},
	} {
		peer := tunnel.Peer{ID: "east", Addresses: []string{"192.0.2.1:443"}}
		table := tunnel.Table{ClusterID: "home", Generation: 9, Peers: []tunnel.Peer{peer}, Listeners: c.listeners}
		g := tunnel.NewGateway(table, []tunnel.Replica{replica("a", 9, reach.Works)})
		g.Refused = map[types.UID]problem.Problem{"web": c.refused}
		g.Compare(c.demand)

		reaches := tunnel.Stance{Wants: true, Reaches: true}
		card := &tunnel.Card{Links: map[string]tunnel.Stance{"home": reaches}}
		state := g.StateOf(g.NextStance(reaches, "east", true, false), &peer, tunnel.Reading{Card: card})
		equal(t, name, state.Works, c.switches)
		equal(t, name+": the condition names the ports", strings.Contains(state.Problem.Message, "lacks ports"), !c.switches)
	}
}
