//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// measure gives some rows of the result.
type measure struct {
	name string
	take func(context.Context, *stage) ([]row, error)
}

// figure is a row that is one quantile of a trial's samples.
type figure struct {
	what     string
	quantile float64
	limit    limit
}

func median(what string, l limit) []figure { return []figure{{what, 0.5, l}} }

// measures has the limits. Memory comes first, while no process has any left over from other work.
func measures() []measure {
	proxies, withUDP := []contender{gateway, haproxy, direct}, []contender{gateway, direct}
	all := []measure{{"memory", measureMemory}}
	for _, t := range []trial{
		{name: "throughput-1", among: everyone, rounds: 6, load: downloading(1), figures: median("Throughput, 1 connection (MB/s)", limit{atLeast: 1})},
		{name: "throughput-16", among: everyone, rounds: 6, load: downloading(16), figures: median("Throughput, 16 connections (MB/s)", limit{atLeast: 1})},
		{name: "round-trip", among: everyone, rounds: 12, load: roundTrips, figures: []figure{
			{"Round trip, median (µs)", 0.5, limit{atMost: 0.8}}, {"Round trip, p99 (µs)", 0.99, limit{atMost: 1}},
		}},
		{name: "connect", among: proxies, rounds: 6, load: connecting(5 * time.Millisecond), figures: median("New connection (µs)", limit{atMost: 0.3})},
		{name: "connect-unpaused", among: proxies, rounds: 6, load: connecting(0), figures: median("New connection, with no pause (µs)", limit{})},
		{name: "weighted", among: proxies, rounds: 30, load: connecting(5 * time.Millisecond), weighted: true, figures: []figure{
			{"Weighted connection, median (µs)", 0.5, limit{atMost: 1.1}}, {"Weighted connection, p99 (µs)", 0.99, limit{atMost: 1.25}},
		}},
		{name: "burst", among: proxies, rounds: 10, load: burst, figures: median("200 new connections (ms)", limit{atMost: 1})},
		{
			name: "burst-delayed", among: proxies[:2], rounds: 10, load: burst, delay: 20 * time.Millisecond,
			figures: median("200 new connections, 20 ms path (ms)", limit{atMost: 1}),
		},
		{name: "udp-rate", among: withUDP, rounds: 4, load: echoRate, udp: true, figures: median("UDP echoes (1,000/s)", limit{})},
		{name: "udp-loss", among: withUDP, rounds: 4, load: losing(20000), udp: true, figures: median("UDP loss at 20,000/s (%)", limit{})},
	} {
		all = append(all, measure{t.name, t.take})
	}
	return all
}

// trial is a load that some contenders carry by turns.
type trial struct {
	name     string
	among    []contender
	rounds   int
	load     load
	udp      bool
	weighted bool
	delay    time.Duration
	figures  []figure
}

// settle lets the last round's connections close before the next round starts.
const settle = 100 * time.Millisecond

func (t trial) round(ctx context.Context, s *stage, c contender) ([]float64, error) {
	if t.udp && c == gateway {
		return t.load(ctx, s.east.at(gatewayUDP))
	}
	if t.weighted {
		return t.load(ctx, s.weightedAddress(c))
	}
	return t.load(ctx, s.address(c))
}

func (t trial) take(ctx context.Context, s *stage) (rows []row, _ error) {
	if t.delay > 0 {
		undo, err := s.delay(ctx, t.delay)
		if err != nil {
			return nil, err
		}
		defer undo()
	}
	samples := map[contender][]float64{}
	for round := range t.rounds {
		for turn := range t.among {
			c := t.among[(round+turn)%len(t.among)]
			time.Sleep(settle + 5*t.delay)
			taken, err := t.round(ctx, s, c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c, err)
			}
			samples[c] = append(samples[c], taken...)
		}
	}
	for _, f := range t.figures {
		r := row{f.what, map[contender]float64{}, f.limit}
		for c, taken := range samples {
			slices.Sort(taken)
			rank := f.quantile * float64(len(taken)-1)
			r.values[c] = (taken[int(math.Floor(rank))] + taken[int(math.Ceil(rank))]) / 2
		}
		rows = append(rows, r)
	}
	return rows, t.profile(ctx, s)
}

// profile gives the gateways further rounds while their CPU profiles are taken, so that profiling slows no figure.
func (t trial) profile(ctx context.Context, s *stage) (err error) {
	if s.profiles == "" {
		return nil
	}
	saved := make(chan error, 1)
	go func() { saved <- s.saveProfiles(ctx, t.name, "profile?seconds=3") }()
	for len(saved) == 0 && err == nil {
		_, err = t.round(ctx, s, gateway)
	}
	return errors.Join(err, <-saved)
}

func measureMemory(ctx context.Context, s *stage) ([]row, error) {
	const idle, payload, rest = 5000, 64 << 10, 5 * time.Second
	time.Sleep(rest)
	atRest := row{fmt.Sprintf("Resident, %d Services (MiB)", s.services), map[contender]float64{}, limit{absolute: 40}}
	added := row{"5,000 idle connections, both ends (MiB)", map[contender]float64{}, limit{atMost: 1}}
	for _, c := range []contender{gateway, haproxy} {
		before, beforeErr := s.resident(c)
		closeAll, err := openMany(ctx, s.address(c), idle, 8, payload)
		time.Sleep(rest)
		after, afterErr := s.resident(c)
		if c == gateway {
			atRest.values[c], err = max(before[0], before[1]), errors.Join(err, s.saveProfiles(ctx, "memory", "heap?gc=1"))
		}
		closeAll()
		if err := errors.Join(err, beforeErr, afterErr); err != nil {
			return nil, fmt.Errorf("%s: %w", c, err)
		}
		added.values[c] = after[0] + after[1] - before[0] - before[1]
	}
	return []row{atRest, added}, nil
}
