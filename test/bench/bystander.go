package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"pilotfish.dev/pilotfish/test/internal/worst"
)

const (
	tenant = "tenant"
	// bystanderRounds is even, and each has one quiet and one busy stretch.
	bystanderRounds = 4
	// stretchSamples is the least number of times that each errand is run in a stretch.
	stretchSamples = 25
)

// errand is something that a bystander waits for.
type errand struct {
	run timer
	// quiet and busy are its delays without and with the tenant.
	quiet, busy samples
}

// measureBystander times one namespace's errands while a hostile tenant fills another with the worst objects, and
// while that one is empty. The tenant slows the API servers too, so each errand also has a floor, which does the same
// without Pilotfish. The floor shows how much of the delay is Pilotfish's, but the limit applies to the whole delay.
func measureBystander(ctx context.Context, s *stage) ([]figure, error) {
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	if err := s.namespace(ctx, tenant, "reroute"); err != nil {
		return nil, err
	}
	service, slice, err := s.errands(ctx, "bystander", "reroute")
	if err != nil {
		return nil, err
	}
	serviceFloor, sliceFloor, err := s.errands(ctx, "floor", "")
	if err != nil {
		return nil, err
	}
	all := []*errand{service, serviceFloor, slice, sliceFloor}
	for round := range bystanderRounds {
		// An API server slows as its Services add up, so the two kinds of stretch take turns to be first.
		for turn := range 2 {
			if err := s.idle(ctx); err != nil {
				return nil, err
			}
			if (round+turn)%2 == 0 {
				err = quietStretch(all)
			} else {
				err = s.profiled(ctx, fmt.Sprint("bystander-", round), func() error {
					return s.busyStretch(ctx, all, rand.New(rand.NewPCG(uint64(round), 0)))
				})
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return []figure{
		slowdown("A bystander's new Service", service, serviceFloor),
		slowdown("A bystander's remote slice change", slice, sliceFloor),
	}, nil
}

// errands makes a namespace, and returns its two errands. With an empty mode they bypass Pilotfish, and measure the floor.
func (s *stage) errands(ctx context.Context, namespace, mode string) (service, slice *errand, err error) {
	create, err := s.timeCopies(ctx, namespace, mode)
	if err != nil {
		return nil, nil, err
	}
	if _, err := create(0, 1); err != nil { // The slice is this Service's.
		return nil, nil, err
	}
	source := s.East
	if mode == "" {
		source = s.Home
	}
	change, err := s.timeSlice(ctx, source, namespace)
	return &errand{run: func(n int) (time.Duration, error) { return create(n+1, 1) }}, &errand{run: change}, err
}

// runEach runs each errand once, and notes its delay as a busy or a quiet one.
func runEach(errands []*errand, busy bool) error {
	for _, e := range errands {
		took, err := e.run(len(e.quiet) + len(e.busy))
		switch {
		case err != nil:
			return err
		case busy:
			e.busy = append(e.busy, took)
		default:
			e.quiet = append(e.quiet, took)
		}
	}
	return nil
}

func quietStretch(errands []*errand) error {
	for range stretchSamples {
		if err := runEach(errands, false); err != nil {
			return err
		}
	}
	return nil
}

// busyStretch runs the errands for as long as the tenant works. The tenant is one client that never
// pauses. It makes every shape at home and then in east, removes it all, and starts again if the
// errands are short of samples.
func (s *stage) busyStretch(ctx context.Context, errands []*errand, random *rand.Rand) error {
	var sampled, finished atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer finished.Store(true)
		for !sampled.Load() {
			if err := errors.Join(
				worst.Fill(ctx, s.Home, tenant, random, worst.Shapes()),
				worst.Fill(ctx, s.East, tenant, random, worst.Shapes()),
				worst.Empty(ctx, tenant, s.all()...),
			); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		for n := 1; !finished.Load(); n++ {
			if err := runEach(errands, true); err != nil {
				return err
			}
			sampled.Store(n >= stretchSamples)
		}
		return nil
	})
	return group.Wait()
}

// String has the slowest delay too, because a long stall is only one sample, and moves no median.
func (e *errand) String() string {
	return fmt.Sprintf("median %v and slowest %v of %d, quiet %v and %v of %d",
		e.busy.quantile(0.5), slices.Max(e.busy).Round(time.Millisecond), len(e.busy),
		e.quiet.quantile(0.5), slices.Max(e.quiet).Round(time.Millisecond), len(e.quiet))
}

func slowdown(what string, ours, floor *errand) figure {
	return figure{
		what: what + " (x quiet)", limit: bystanderRatio,
		value: median.ratio(ours.busy, ours.quiet), spread: median.spread(ours.busy, ours.quiet),
		detail: fmt.Sprintf("%v; without Pilotfish x%.3g: %v", ours, median.ratio(floor.busy, floor.quiet), floor),
	}
}
