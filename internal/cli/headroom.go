package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// Below smallHeap a collection is cheap, and Go's own setting stays.
	smallHeap = 48 << 20
	// heapBudget leaves room, within 1 GiB, for Badger's mapped tables and the runtime's own memory.
	heapBudget = 760 << 20

	usualHeadroom, leastHeadroom, mostHeadroom = 100, 30, 300
)

// headroom is how far the heap may grow between two collections, in percent of what is in use. A large cluster's
// manager collects seldom while it is within its budget, and often once it is not.
func headroom(inUse uint64) int {
	if inUse < smallHeap {
		return usualHeadroom
	}
	return min(max(int(100*heapBudget/inUse)-100, leastHeadroom), mostHeadroom)
}

// fitHeadroom keeps the collector at that, unless the operator has set it.
func fitHeadroom(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for ticks, set := time.Tick(idleCheck/2), usualHeadroom; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(samples)
		if due := headroom(samples[0].Value.Uint64() + samples[1].Value.Uint64()); due != set {
			debug.SetGCPercent(due)
			set = due
		}
	}
}
