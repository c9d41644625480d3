package main

import (
	"slices"
	"testing"
)

func TestOnlyTheEndOfALargeBurstReturnsMemory(t *testing.T) {
	const live = 160
	for name, tt := range map[string]struct {
		allocated []uint64
		want      []int
	}{
		"at rest":            {slices.Repeat([]uint64{10}, 100), nil},
		"always busy":        {slices.Repeat([]uint64{100}, 100), nil},
		"a small burst":      {[]uint64{100, 0, 0}, nil},
		"two large bursts":   {[]uint64{100, 100, 5, 5, 200, 0}, []int{2, 5}},
		"small ones, summed": {[]uint64{100, 0, 100, 0, 0}, []int{3}},
	} {
		var (
			work  bursts
			total uint64
			got   []int
		)
		for interval, allocated := range tt.allocated {
			if total += allocated; work.ended(total, live) {
				got = append(got, interval)
			}
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s: memory is returned after intervals %v, want %v", name, got, tt.want)
		}
	}
}
