package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	heapInterval = time.Second / 2
	// An interval is busy if it allocates more than the live heap divided by this.
	busyDivisor = 16
)

// returnMemory gives the memory of each burst of work back to the system once the burst is over, until ctx ends.
// Go sizes the heap by its last collection, which saw the burst, and an idle process makes no other for two minutes.
func returnMemory(ctx context.Context) {
	ticker := time.NewTicker(heapInterval)
	defer ticker.Stop()
	heap := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var work bursts
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(heap)
		if work.ended(heap[0].Value.Uint64(), heap[1].Value.Uint64()) {
			debug.FreeOSMemory()
		}
	}
}

// bursts finds the ends of bursts of allocation. A burst must allocate as much as the live heap, and so has
// caused several collections, to which one more adds little.
type bursts struct {
	// total is the bytes allocated at the last interval's end, and busy those of busy intervals since the last burst.
	total, busy uint64
}

// ended takes the bytes that were ever allocated and those that are live, at the end of an interval.
func (b *bursts) ended(total, live uint64) bool {
	allocated := total - b.total
	b.total = total
	switch {
	case allocated > live/busyDivisor:
		b.busy += allocated
	case b.busy > live:
		b.busy = 0
		return true
	}
	return false
}
