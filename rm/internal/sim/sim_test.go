package sim

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	firstSeed = flag.Uint64("sim.first", 0, "the first seed")
	seedCount = flag.Uint64("sim.seeds", 0, "how many seeds to run; a single one prints its whole history")
)

const (
	quickSeeds = 400
	longSeeds  = 20_000
	// Badger takes as long as dozens of runs, so only some seeds' logs go through it.
	rebuildEvery  = 200
	progressEvery = 1000
	// maxFailures ends a run of more than longSeeds. A shorter one ends at its first.
	maxFailures = 20
)

func TestInvariantsHoldAndWorkEnds(t *testing.T) {
	// Only one goroutine at a time has anything to do, and the live heap is tiny.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	count := *seedCount
	if count == 0 {
		if count = quickSeeds; os.Getenv("CLEW_LONG_TESTS") == "1" {
			count = longSeeds
		}
	}
	times, seeds := map[sight]int{}, map[sight]int{}
	began, lasted, failures := time.Now(), time.Duration(0), 0
	unseen := func(s sight) bool { return times[s] == 0 }
	// Any change to the manager deals the seeds anew, so a rare sight may take a few more of them.
	for ran := uint64(0); ran < count || count == quickSeeds && ran < 3*count && slices.ContainsFunc(required, unseen); ran++ {
		seed := *firstSeed + ran
		w := simulate(t, seed, count == 1)
		if w.failure == nil && seed%rebuildEvery == 0 {
			w.checkProjections(t)
		}
		if count == 1 {
			t.Log("\n" + w.story(math.MaxInt))
		} else if w.failure != nil {
			t.Log("\n" + simulate(t, seed, true).story(60))
		}
		if w.failure != nil {
			t.Errorf("seed %d breaks %s: %s\nfor its whole history: go test ./rm/internal/sim -run Invariants -sim.first %d -sim.seeds 1",
				seed, w.failure.rule, w.failure.what, seed)
			if failures++; count <= longSeeds || failures == maxFailures {
				return
			}
		}
		for s, n := range w.seen {
			times[s], seeds[s] = times[s]+n, seeds[s]+1
		}
		if lasted += w.lasted; (seed+1)%progressEvery == 0 {
			t.Logf("seed %d is done, after %s", seed, time.Since(began).Round(time.Second))
		}
	}
	if count < quickSeeds {
		return
	}
	var table strings.Builder
	for _, s := range slices.Sorted(maps.Keys(times)) {
		fmt.Fprintf(&table, "%10d %8d  %s\n", times[s], seeds[s], s)
	}
	t.Logf("%d seeds, %s of cluster time\n     times    seeds\n%s", seeds["cluster_created"], lasted.Round(time.Second), &table)
	for _, s := range required {
		require.NotZero(t, times[s], "no seed led to: %s", s)
	}
}

// The second run has threads to spare and keeps a history, and neither may matter.
func TestSeedDecidesTheRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	count, hashes := max(*seedCount, 40), map[string]bool{}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		runtime.GOMAXPROCS(1)
		hash := simulate(t, seed, false).logHash()
		runtime.GOMAXPROCS(4)
		require.Equal(t, hash, simulate(t, seed, true).logHash(), "seed %d", seed)
		hashes[hash] = true
	}
	require.Len(t, hashes, int(count))
}
