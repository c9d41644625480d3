package shift

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

func written(steps []step) (values []string) {
	for _, s := range steps {
		values = append(values, s.weights.String())
	}
	return values
}

func TestSteps(t *testing.T) {
	type weights = settings.Weights
	for name, tc := range map[string]struct {
		request
		east   int
		others weights
		want   []string
	}{
		"in one step":      {request{"east", 10, 0}, 5, weights{"home": 1}, []string{"east=10, home=90"}},
		"a short last one": {request{"east", 100, 40}, 0, weights{"home": 7}, []string{"east=40, home=60", "east=80, home=20", "east=100, home=0"}},
		"downwards":        {request{"east", 0, 30}, 50, weights{"home": 50}, []string{"east=20, home=80", "east=0, home=100"}},
		"already there":    {request{"east", 10, 5}, 1, weights{"home": 9}, []string{"east=10, home=90"}},
		"exact in percent": {request{"east", 20, 0}, 0, weights{"home": 3, "west": 1, "zero": 0}, []string{"east=20, home=60, west=20, zero=0"}},
		"in thousandths":   {request{"east", 50, 0}, 0, weights{"home": 2, "west": 1}, []string{"east=500, home=333, west=167"}},
		"a tiny share":     {request{"east", 99, 0}, 0, weights{"home": 1000, "west": 1}, []string{"east=990, home=10, west=1"}},
	} {
		from := weights{"east": tc.east}
		maps.Copy(from, tc.others)
		if got := written(stepsOf(tc.request, from, tc.others)); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestEveryStepIsValidAndKeepsTheProportions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		others := settings.Weights{"home": 1 + random.IntN(settings.MaxWeight)}
		from := settings.Weights{"home": others["home"], "east": random.IntN(settings.MaxWeight + 1)}
		for i := range random.IntN(5) {
			name, weight := fmt.Sprint("other-", i), random.IntN(2)*random.IntN(settings.MaxWeight+1)
			others[name], from[name] = weight, weight
		}
		r := request{"east", percentage(random.IntN(101)), percentage(1 + random.IntN(100))}
		steps, at := stepsOf(r, from, others), 100*survey.FractionOf(from, "east")
		for _, s := range steps {
			if _, err := settings.ParseWeights(s.weights.String()); err != nil || math.Abs(float64(s.percent)-at) > float64(r.step)+0.5 {
				t.Fatalf("%+v from %v: the steps are %v: %v", r, from, steps, err)
			}
			at = float64(s.percent)
			for name := range from {
				want := (1 - at/100) * survey.FractionOf(others, name)
				if name == r.to {
					want = at / 100
				}
				if got := survey.FractionOf(s.weights, name); math.Abs(got-want) > 0.005 || (got == 0) != (want == 0) {
					t.Fatalf("%+v from %v: %v gives %s %v, want %v", r, from, s.weights, name, got, want)
				}
			}
		}
		if at != float64(r.percent) {
			t.Fatalf("%+v from %v ends at %v", r, from, at)
		}
	}
}
