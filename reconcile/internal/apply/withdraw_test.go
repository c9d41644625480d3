package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

type sliceSet map[string]*discoveryv1.EndpointSlice

func (s sliceSet) ready() sets.Set[string] {
	all := sets.New[string]()
	for _, slice := range s {
		all = all.Union(endpoints.Passing(slice, endpoints.IsReady))
	}
	return all
}

// refusingServer stores slices, refuses some verbs, and checks each state that it passes through.
type refusingServer struct {
	stored  sliceSet
	refused sets.Set[string]
	// alsoRefuses, if set, refuses single writes.
	alsoRefuses func(verb, name string) bool
	check       func()
}

func (s *refusingServer) write(verb, name string, change func()) error {
	if s.refused.Has(verb) || s.alsoRefuses != nil && s.alsoRefuses(verb, name) {
		return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(verb))
	}
	change()
	s.check()
	return nil
}

func (s *refusingServer) Create(_ context.Context, _ cache.Cause, slice *discoveryv1.EndpointSlice) error {
	if s.stored[slice.Name] != nil {
		return apierrors.NewAlreadyExists(schema.GroupResource{}, slice.Name)
	}
	return s.write("create", slice.Name, func() { s.stored[slice.Name] = slice })
}

func (s *refusingServer) Update(_ context.Context, _ cache.Cause, _, after *discoveryv1.EndpointSlice) error {
	return s.write("update", after.Name, func() { s.stored[after.Name] = after })
}

func (s *refusingServer) Delete(_ context.Context, _ cache.Cause, slice *discoveryv1.EndpointSlice) error {
	return s.write("delete", slice.Name, func() { delete(s.stored, slice.Name) })
}

// pass is one run of Slices.
func (s *refusingServer) pass(ctx context.Context, wanted sliceSet) *sliceWriter {
	var steps []step
	var unwanted []*discoveryv1.EndpointSlice
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if current := s.stored[name]; current == nil || !sameSlice(current, wanted[name]) {
			steps = append(steps, step{current, wanted[name]})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.stored)) {
		if wanted[name] == nil {
			unwanted = append(unwanted, s.stored[name])
		}
	}
	w := &sliceWriter{api: s, why: Because("of the test"), stored: slices.Collect(maps.Values(s.stored)), mayEndEarly: true}
	w.apply(ctx, steps, unwanted)
	return w
}

// drawSlices spreads some of eight addresses over some of four slices.
func drawSlices(random *rand.Rand) sliceSet {
	drawn := sliceSet{}
	for n := range 8 {
		if name := fmt.Sprint("web-", random.IntN(6)); name < "web-4" {
			if drawn[name] == nil {
				drawn[name] = &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: name}}
			}
			endpoint := discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("192.0.2.", n)}, Conditions: discoveryv1.EndpointConditions{Ready: new(random.IntN(4) > 0)}}
			drawn[name].Endpoints = append(drawn[name].Endpoints, endpoint)
		}
	}
	return drawn
}

func TestDeadEndpointsLeaveAndLiveOnesStayWhateverIsRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, refused := range [][]string{nil, {"create"}, {"update"}, {"delete"}, {"create", "delete"}, {"create", "update"}, {"update", "delete"}} {
		for round := range 300 {
			s, wanted := &refusingServer{stored: drawSlices(random), refused: sets.New(refused...)}, drawSlices(random)
			live := s.stored.ready().Intersection(wanted.ready())
			s.check = func() {
				if missing := live.Difference(s.stored.ready()); missing.Len() > 0 {
					t.Fatalf("with %v refused, round %d dropped %v", refused, round, sets.List(missing))
				}
			}
			var last *sliceWriter
			for range 12 { // Each write's event brings another pass.
				last = s.pass(t.Context(), wanted)
			}
			// Without updates, a slice can be rid of a dead endpoint only by a create and a delete.
			possible := !s.refused.Has("update") || s.refused.Len() == 1
			if dead := s.stored.ready().Difference(wanted.ready()); dead.Len() > 0 && (possible || len(last.failures) == 0) {
				t.Fatalf("with %v refused, round %d left %v in use, and reported %v", refused, round, sets.List(dead), last.failures)
			}
			if last.writes > 0 {
				t.Fatalf("with %v refused, round %d does not come to rest", refused, round)
			}

			s.refused = nil
			s.pass(t.Context(), wanted)
			if s.pass(t.Context(), wanted); !maps.EqualFunc(s.stored, wanted, sameSlice) {
				t.Fatalf("once %v was allowed again, round %d ended with %v, want %v", refused, round, s.stored, wanted)
			}
		}
	}
}

func TestLiveEndpointsStayAndWritesEndWhenSingleWritesAreRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for round := range 2000 {
		s, wanted := &refusingServer{stored: drawSlices(random)}, drawSlices(random)
		live := s.stored.ready().Intersection(wanted.ready())
		s.check = func() {
			if missing := live.Difference(s.stored.ready()); missing.Len() > 0 {
				t.Fatalf("round %d dropped %v", round, sets.List(missing))
			}
		}
		s.alsoRefuses = func(verb, _ string) bool { return verb == "update" || random.IntN(2) == 0 }
		for range 3 {
			s.pass(t.Context(), wanted)
		}

		// A policy that refuses the same writes each time must let the passes end.
		policy := map[[2]string]bool{}
		s.alsoRefuses = func(verb, name string) bool {
			if _, decided := policy[[2]string{verb, name}]; !decided {
				policy[[2]string{verb, name}] = random.IntN(2) == 0
			}
			return policy[[2]string{verb, name}]
		}
		for passes := 0; s.pass(t.Context(), wanted).writes > 0; passes++ {
			if passes == 20 {
				t.Fatalf("round %d does not come to rest", round)
			}
		}
	}
}
