package tunnel_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// splitTable is a table that passes of the controller are applied to, a second apart.
type splitTable struct {
	tunnel.Table
	now  time.Time
	room tunnel.Room
}

func newSplitTable() *splitTable { return &splitTable{now: time.Unix(1e9, 0), room: 1 << 20} }

func (s *splitTable) pass(awaited bool, requests ...tunnel.Request) map[types.UID]problem.Problem {
	s.now = s.now.Add(time.Second)
	demand, room, next := tunnel.Demand{Unknown: sets.New[tunnel.Route]()}, s.room, s.Table
	splits, refused := s.Admit(requests, func(tunnel.Split) bool { return awaited }, &demand, &room, s.now)
	next.Listeners, _, _ = tunnel.DefaultAllowance.Allocate(s.Table, demand, room, s.now)
	next.Splits, next.Generation = splits, s.NextGeneration(s.now)
	s.Table = next
	return refused
}

func (s *splitTable) split(uid types.UID) *tunnel.Split {
	return tunnel.NewGateway(s.Table, nil).Split(uid)
}

func requestOf(namespace string, uid types.UID, weight, addresses int) tunnel.Request {
	leg, address := tunnel.Leg{Cluster: "east", Port: 80}, netip.MustParseAddr("10.0.0.0")
	for range addresses {
		address = address.Next()
		leg.Addresses = append(leg.Addresses, netip.AddrPortFrom(address, 8080))
	}
	return tunnel.Request{
		Split:  tunnel.Split{Receiver: uid, Namespace: namespace, Weights: settings.Weights{"east": weight}, Legs: []tunnel.Leg{leg}},
		Routes: []tunnel.Route{{Receiver: uid, Target: tunnel.Target{Namespace: namespace, Port: 80}}},
	}
}

func TestASplitsLife(t *testing.T) {
	table := newSplitTable()
	table.pass(false, requestOf("shop", "web", 1, 2))
	first, earlier := table.split("web").Since, table.Table
	if table.pass(false, requestOf("shop", "web", 1, 1)); table.split("web").Since != first || !earlier.LosesBackends(&table.Table) {
		t.Errorf("after it lost an address, the split is %+v", table.split("web"))
	}
	earlier = table.Table
	if table.pass(false, requestOf("shop", "web", 2, 1)); table.split("web").Since != table.Generation || earlier.LosesBackends(&table.Table) {
		t.Errorf("with new weights, the split is %+v in generation %d", table.split("web"), table.Generation)
	}
	if table.pass(true); table.split("web") == nil || table.Listeners[0].Freed != 0 {
		t.Errorf("while its Service has yet to be planned, the table is %+v", table.Table)
	}

	port := table.Listeners[0].Local
	if table.pass(false); table.split("web") != nil || len(table.Splits) != 1 {
		t.Errorf("once it is not needed, the splits are %+v", table.Splits)
	}
	if table.pass(false, requestOf("shop", "web", 2, 1)); table.split("web").Since != table.Generation || table.Listeners[0].Local != port {
		t.Errorf("once it is needed again, the table is %+v", table.Table)
	}
	for range 3 {
		table.pass(false)
		table.now = table.now.Add(tunnel.PortHold)
	}
	if len(table.Splits)+len(table.Listeners) > 0 {
		t.Errorf("after its port's hold, the table is %+v", table.Table)
	}
}

func TestADrainAndAClosedTunnelAreLosses(t *testing.T) {
	with := func(legs ...tunnel.Leg) *tunnel.Table {
		return &tunnel.Table{Splits: []tunnel.Split{{Receiver: "web", Legs: legs}}}
	}
	live, drained := with(tunnel.Leg{Peer: "east"}), with(tunnel.Leg{Peer: "east", Standing: tunnel.Drained})
	if !live.LosesBackends(drained) || !live.LosesBackends(with()) || drained.LosesBackends(live) {
		t.Errorf("a drain is a loss: %t; a closed tunnel: %t; an undrain: %t",
			live.LosesBackends(drained), live.LosesBackends(with()), drained.LosesBackends(live))
	}
}

func TestANamespaceCannotFillTheTableWithAddresses(t *testing.T) {
	table, large := newSplitTable(), requestOf("shop", "z", 1, tunnel.MaxAddresses-5)
	table.pass(false, large)
	refused := table.pass(false, requestOf("other", "b", 1, 10), requestOf("shop", "a", 1, 10), large)
	if len(refused) != 1 || refused["a"] != tunnel.TooManyAddresses || table.split("b") == nil || table.split("z") == nil {
		t.Errorf("these are refused: %v", refused)
	}

	table.room = 0
	refused = table.pass(true, requestOf("other", "b", 1, 11), requestOf("shop", "z", 2, 10))
	if refused["b"].Reason != problem.PortsExhausted || table.split("b") != nil || table.split("z").Weights["east"] != 2 {
		t.Errorf("in a full table, these are refused: %v", refused)
	}
}

func TestWhoGetsAPart(t *testing.T) {
	type contenders = []tunnel.Contender
	for name, c := range map[string]struct {
		of   contenders
		want []int
	}{
		"by weight":                       {contenders{{Weight: 9}, {Weight: 1}, {}}, []int{9, 1, 0}},
		"weight 0 before a drained one":   {contenders{{Weight: 9, Standing: tunnel.Drained}, {}, {}}, []int{0, 1, 1}},
		"a drained one before a lost":     {contenders{{Standing: tunnel.Drained}, {Weight: 9, Standing: tunnel.Lost}}, []int{1, 0}},
		"by weight among the last resort": {contenders{{Weight: 2, Standing: tunnel.Leaving}, {Weight: 3, Standing: tunnel.Leaving}}, []int{2, 3}},
	} {
		if got := tunnel.Parts(c.of); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestOnlyItsOwnServiceHearsOfASplit(t *testing.T) {
	table := newSplitTable()
	gateway := func(failing ...string) *tunnel.Gateway {
		report := tunnel.Report{Generation: table.Generation, Failing: map[types.UID][]string{"a": failing}}
		return tunnel.NewGateway(table.Table, []tunnel.Replica{{Serving: true, Report: report}})
	}
	table.pass(false, requestOf("shop", "a", 1, 1), requestOf("shop", "b", 1, 1))
	earlier := gateway()
	failing := gateway("east")
	table.pass(false, requestOf("shop", "a", 2, 1), requestOf("shop", "b", 1, 1))
	for what, later := range map[string]*tunnel.Gateway{"failing connections": failing, "new weights": gateway()} {
		if affected, all := later.Affected(earlier); all || !affected.Equal(sets.New[types.UID]("a")) {
			t.Errorf("%s affect %v, or all: %t", what, affected, all)
		}
	}
}
