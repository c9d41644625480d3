package splits_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/splits"
)

func TestOnlyAChangeIsAnnounced(t *testing.T) {
	var (
		requests splits.Requests
		changed  bool
	)
	requests.OnChange(func() { changed = true })
	request := func(uid types.UID, affinity int32) *tunnel.Request {
		return &tunnel.Request{Split: tunnel.Split{Receiver: uid, AffinitySeconds: affinity}}
	}
	for _, step := range []struct {
		what           string
		request        *tunnel.Request
		changes, first bool
		held           int
	}{
		{"none", nil, false, false, 0},
		{"the first", request("a", 0), true, true, 1},
		{"the same again", request("a", 0), false, false, 1},
		{"another", request("a", 1), true, false, 1},
		{"that of a new Service of the same name", request("b", 1), true, true, 1},
		{"none any more", nil, true, false, 0},
	} {
		changed = false
		first := requests.Set(types.NamespacedName{Name: "web"}, step.request)
		if held := len(requests.All()); changed != step.changes || first != step.first || held != step.held {
			t.Errorf("%s: announced %t, first %t, and %d are held", step.what, changed, first, held)
		}
	}
}
