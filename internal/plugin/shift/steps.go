package shift

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// step is one value that the annotation is given.
type step struct {
	// percent is the target's share.
	percent percentage
	weights settings.Weights
}

// stepsOf returns the steps from some weights to the requested share. others has the proportions in which the other
// clusters divide the rest. There is always a step, even if the target has its share already.
func stepsOf(r request, from, others settings.Weights) (steps []step) {
	at := percentage(math.Round(float64(whole) * survey.FractionOf(from, r.to)))
	for limit := cmp.Or(r.step, whole); len(steps) == 0 || at != r.percent; {
		at += max(-limit, min(r.percent-at, limit))
		steps = append(steps, step{at, divide(r.to, at, others)})
	}
	return steps
}

// divide returns the weights that give a target its share, and the others the rest. They add up to 100 if that keeps
// the others' proportions exactly, and otherwise to 1000.
func divide(target string, share percentage, others settings.Weights) settings.Weights {
	weights, exact := apportion(int(whole-share), others)
	scale := 1
	if !exact {
		scale = settings.MaxWeight / int(whole)
		weights, _ = apportion(scale*int(whole-share), others)
	}
	weights[target] = scale * int(share)
	return weights
}

// apportion divides an amount in some proportions, by the method of largest remainders. No cluster is rounded down to
// 0, which would make it a last resort and move its clients that have session affinity.
func apportion(amount int, proportions settings.Weights) (parts settings.Weights, exact bool) {
	parts = settings.Weights{}
	total, left := max(totalOf(proportions), 1), amount
	for name, proportion := range proportions {
		parts[name] = amount * proportion / total
		left -= parts[name]
	}
	remainder := func(name string) int { return amount * proportions[name] % total }
	names := slices.SortedFunc(maps.Keys(proportions), func(a, b string) int {
		return cmp.Or(cmp.Compare(remainder(b), remainder(a)), cmp.Compare(a, b))
	})
	for i, name := range names {
		if i < left || parts[name] == 0 && remainder(name) > 0 {
			parts[name]++
		}
	}
	return parts, left == 0
}

func totalOf(weights settings.Weights) (total int) {
	for _, weight := range weights {
		total += weight
	}
	return total
}
