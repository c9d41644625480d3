package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ticksPerSecond is the unit of CPU time in /proc.
const ticksPerSecond = 100

// usage is what the controller has used since it started.
type usage struct {
	cpuSeconds, residentMiB, peakMiB float64
	// objects is the size of the work, for comparing growth.
	objects int
}

var residentSizes = regexp.MustCompile(`VmHWM:\s+(\d+) kB\s+VmRSS:\s+(\d+) kB`)

// used asks the kernel, because a scrape would add to what it measures.
func (s *stage) used() (usage, error) {
	folder := fmt.Sprint("/proc/", s.Pilotfish.PID())
	stat, err := os.ReadFile(folder + "/stat")
	status, again := os.ReadFile(folder + "/status")
	if err := errors.Join(err, again); err != nil {
		return usage{}, err
	}
	times, sizes := strings.Fields(string(stat)), residentSizes.FindStringSubmatch(string(status))
	if len(times) < 15 || sizes == nil {
		return usage{}, fmt.Errorf("%s has no CPU time or no resident size", folder)
	}
	var numbers [4]float64
	for i, text := range []string{times[13], times[14], sizes[1], sizes[2]} {
		if numbers[i], err = strconv.ParseFloat(text, 64); err != nil {
			return usage{}, err
		}
	}
	return usage{cpuSeconds: (numbers[0] + numbers[1]) / ticksPerSecond, peakMiB: numbers[2] / 1024, residentMiB: numbers[3] / 1024}, nil
}

// usage waits until the controller is idle.
func (s *stage) usage(ctx context.Context, objects int) (usage, error) {
	if err := s.idle(ctx); err != nil {
		return usage{}, err
	}
	u, err := s.used()
	u.objects = objects
	return u, err
}

// rested is what the controller did while nothing changed.
type rested struct {
	// usage is from the end of the rest.
	usage
	corePercent float64
	writes      int
}

func (s *stage) rest(ctx context.Context, name string, length time.Duration) (r rested, err error) {
	r.writes, err = s.writesDuring(func() error {
		return s.profiled(ctx, name+"-rest", func() error {
			start := time.Now()
			before, err := s.used()
			if err := errors.Join(err, sleep(ctx, length)); err != nil {
				return err
			}
			r.usage, err = s.used()
			r.corePercent = 100 * (r.cpuSeconds - before.cpuSeconds) / time.Since(start).Seconds()
			return err
		})
	})
	return r, err
}

// restAndRestart watches the controller at rest, and again after a restart. Its memory is the most that it has
// at the start or the end of either rest.
func (s *stage) restAndRestart(ctx context.Context, name, load string, limitMiB float64) ([]figure, error) {
	var began [2]usage
	var ended [2]rested
	watch := func(n int, name string) (err error) {
		if began[n], err = s.usage(ctx, 0); err == nil {
			ended[n], err = s.rest(ctx, name, *restFor)
		}
		return err
	}
	if err := watch(0, name); err != nil {
		return nil, err
	}
	restarted, err := s.writesDuring(func() error {
		if err := errors.Join(s.restart(ctx), awaitLinks(ctx, s.Pilotfish)); err != nil {
			return err
		}
		return watch(1, name+"-restarted")
	})
	return []figure{
		{what: "Writes at rest, " + load, value: float64(ended[0].writes), limit: writesAtRest, detail: "in " + restFor.String()},
		{what: "Writes after a restart, " + load, value: float64(restarted), limit: writesAtRest},
		{
			what: "Resident memory, " + load + " (MiB)", limit: limitMiB,
			value: max(began[0].residentMiB, ended[0].residentMiB, began[1].residentMiB, ended[1].residentMiB),
			detail: fmt.Sprintf("%.0f once idle, %.0f after the rest, peak %.0f; restarted, %.0f, %.0f and %.0f",
				began[0].residentMiB, ended[0].residentMiB, ended[0].peakMiB, began[1].residentMiB, ended[1].residentMiB, ended[1].peakMiB),
		},
	}, err
}

func growth(what string, small, large usage) []figure {
	objects := float64(large.objects) / float64(small.objects)
	return []figure{{
		what: "CPU, " + what + " (x the growth in objects)", value: large.cpuSeconds / small.cpuSeconds / objects, limit: growthRatio,
		detail: fmt.Sprintf("%.2f s for %d objects, %.2f s for %d", small.cpuSeconds, small.objects, large.cpuSeconds, large.objects),
	}, {
		what: "Memory, " + what + " (x the growth in objects)", value: large.residentMiB / small.residentMiB / objects, limit: growthRatio,
		detail: fmt.Sprintf("%.0f MiB, %.0f MiB", small.residentMiB, large.residentMiB),
	}}
}
