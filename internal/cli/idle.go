package cli

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	idleCheck = 2 * time.Second
	// idleBytes is more than heartbeats and ticks allocate between two checks, and less than one job does.
	idleBytes = 256 << 10
	// burstBytes makes a collection worth its cost, however large the live heap is.
	burstBytes = 16 << 20
)

// shrinkWhenIdle gives the memory of a burst of work back once the burst is over. Left alone, the
// runtime keeps twice the live heap, and its pools, for minutes.
func shrinkWhenIdle(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var atCheck, atShrink uint64
	for ticks := time.Tick(idleCheck); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if allocated-atCheck < idleBytes && allocated-atShrink > max(burstBytes, live) {
			debug.FreeOSMemory()
			debug.FreeOSMemory() // The second empties the pools.
			atShrink = allocated
		}
		atCheck = allocated
	}
}
