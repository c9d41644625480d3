package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// resamples is how many times the rounds are drawn again to find a ratio's spread.
const resamples = 2000

// samples are the durations of one kind of round.
type samples []time.Duration

func (s samples) quantile(q float64) time.Duration {
	sorted, rank := slices.Sorted(slices.Values(s)), q*float64(len(s)-1)
	return ((sorted[int(math.Floor(rank))] + sorted[int(math.Ceil(rank))]) / 2).Round(time.Microsecond)
}

// redrawn returns about as many samples, drawn at random from these in runs of two rounds. Each side goes first once in
// such a run.
func (s samples) redrawn(random *rand.Rand) (drawn samples) {
	runs := slices.Collect(slices.Chunk(s, 2))
	for range runs {
		drawn = append(drawn, runs[random.IntN(len(runs))]...)
	}
	return drawn
}

func ratio(over, under samples) float64 {
	return float64(over.quantile(0.5)) / float64(under.quantile(0.5))
}

// spread returns the 95% bootstrap interval of a ratio of medians. Sides of equal length are drawn from the same rounds,
// so that a slowing of the clusters, which both sides meet, does not count as spread.
func spread(over, under samples) string {
	forOver, forUnder, ratios := rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(1, 1)), make([]float64, resamples)
	for i := range ratios {
		ratios[i] = ratio(over.redrawn(forOver), under.redrawn(forUnder))
	}
	slices.Sort(ratios)
	return fmt.Sprintf("%.2f to %.2f", ratios[resamples/40], ratios[resamples-1-resamples/40])
}

// timer does one round of some work, and returns how long it took.
type timer func(round int) (time.Duration, error)

// compare alternates rounds of ours and of the floor, changing which goes first. An API server
// slows as its Services add up, so only an even number of rounds favours neither.
func compare(what string, limit float64, rounds int, ours, floor timer) (figure, error) {
	var taken [2]samples
	for round := range rounds {
		for turn := range 2 {
			side := (round + turn) % 2
			took, err := []timer{ours, floor}[side](round)
			if err != nil {
				return figure{}, err
			}
			taken[side] = append(taken[side], took)
		}
	}
	f := figure{what: what, limit: limit, value: ratio(taken[0], taken[1]), spread: spread(taken[0], taken[1])}
	f.detail = fmt.Sprintf("median %v over %v, of %d rounds", taken[0].quantile(0.5), taken[1].quantile(0.5), rounds)
	if rounds >= 100 {
		f.detail += fmt.Sprintf("; p99 %v over %v", taken[0].quantile(0.99), taken[1].quantile(0.99))
	}
	return f, nil
}
