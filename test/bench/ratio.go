package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// resamples is how many times the rounds are drawn again to find a ratio's spread.
	resamples = 2000
	// enoughToResample is the fewest rounds from which that gives a fair interval.
	enoughToResample = 20
)

// samples are the durations of one kind of round.
type samples []time.Duration

func (s samples) quantile(q float64) time.Duration {
	sorted, rank := slices.Sorted(slices.Values(s)), q*float64(len(s)-1)
	return ((sorted[int(math.Floor(rank))] + sorted[int(math.Ceil(rank))]) / 2).Round(time.Microsecond)
}

func (s samples) mean() time.Duration {
	var total time.Duration
	for _, took := range s {
		total += took
	}
	return (total / time.Duration(len(s))).Round(time.Microsecond)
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

// average is a way to give one duration for many rounds.
type average struct {
	name string
	of   func(samples) time.Duration
}

var (
	// median is for rounds that are alike, but for an occasional stall.
	median = average{"median", func(s samples) time.Duration { return s.quantile(0.5) }}
	// mean is for rounds that grow steadily longer, whose median would rest on the middle two alone.
	mean = average{"mean", samples.mean}
)

func (a average) ratio(over, under samples) float64 {
	return float64(a.of(over)) / float64(a.of(under))
}

// spread returns the 95% bootstrap interval of a ratio. Sides of equal length are drawn from the same rounds,
// so that a slowing of the clusters, which both sides meet, does not count as spread.
func (a average) spread(over, under samples) string {
	forOver, forUnder, ratios := rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(1, 1)), make([]float64, resamples)
	for i := range ratios {
		ratios[i] = a.ratio(over.redrawn(forOver), under.redrawn(forUnder))
	}
	slices.Sort(ratios)
	return fmt.Sprintf("%.2f to %.2f", ratios[resamples/40], ratios[resamples-1-resamples/40])
}

// extremes returns the least and the greatest ratio that any run of two rounds has.
func (a average) extremes(over, under samples) string {
	var ratios []float64
	for first := 0; first < len(over); first += 2 {
		end := min(first+2, len(over))
		ratios = append(ratios, a.ratio(over[first:end], under[first:end]))
	}
	return fmt.Sprintf("%.2f to %.2f", slices.Min(ratios), slices.Max(ratios))
}

// timer does one round of some work, and returns how long it took.
type timer func(round int) (time.Duration, error)

// compare alternates rounds of ours and of the floor, changing which goes first. An API server
// slows as its Services add up, so only an even number of rounds favours neither.
func (a average) compare(what string, limit float64, rounds int, ours, floor timer) (figure, error) {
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
	f := figure{what: what, limit: limit, value: a.ratio(taken[0], taken[1]), spread: a.spread(taken[0], taken[1])}
	f.detail = fmt.Sprintf("%s %v over %v, of %d rounds", a.name, a.of(taken[0]), a.of(taken[1]), rounds)
	if rounds < enoughToResample {
		f.spread = a.extremes(taken[0], taken[1])
	}
	if rounds >= 100 {
		f.detail += fmt.Sprintf("; p99 %v over %v", taken[0].quantile(0.99), taken[1].quantile(0.99))
	}
	return f, nil
}
