package load

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/clew/clew/api"
)

const (
	// lead is how long after its submission is due an application's first ask is.
	lead = time.Second
	// askingTime is the most over which an application spreads its asks.
	askingTime = 8 * time.Second
	// Containers of an application, and their durations, are log-normal with a sigma of 1, and cut off.
	medianContainers, mostContainers = 60, 2000
	medianRun, longestRun            = time.Second, 15 * time.Second
	largestWave                      = 20
	// localShare of the waves name a host and its rack.
	localShare = 0.3
	// forever outlasts any run.
	forever = 24 * time.Hour
)

var (
	smallest = &api.Resource{MemoryMb: 1024, Vcores: 1}
	largest  = &api.Resource{MemoryMb: 16384, Vcores: 4}
	sizes    = []*api.Resource{
		smallest, smallest, {MemoryMb: 2048, Vcores: 1}, {MemoryMb: 2048, Vcores: 1}, {MemoryMb: 3072, Vcores: 1},
		{MemoryMb: 4096, Vcores: 1}, {MemoryMb: 4096, Vcores: 2}, {MemoryMb: 6144, Vcores: 1}, {MemoryMb: 8192, Vcores: 2}, largest,
	}
)

// plan is all that an application will do, and when. A stall of the manager does not move those times.
type plan struct {
	user, queue string
	waves       []wave
	tally       *Tally
	// holds says that it has one wave, which never ends. absent makes its master hang up once it has that.
	holds, absent bool
}

// wave is some containers that are asked for together.
type wave struct {
	due  time.Time
	size *api.Resource
	// runs has a duration for each container.
	runs  []time.Duration
	label string
	// near is the node that it prefers, if local.
	near  int
	local bool
}

func (p *plan) containers() (count int) {
	for _, w := range p.waves {
		count += len(w.runs)
	}
	return count
}

func logNormal(random *rand.Rand, median, most float64) float64 {
	return min(median*math.Exp(random.NormFloat64()), most)
}

// drawWaves plans the asks of an application whose submission is due at a time.
func (s Shape) drawWaves(random *rand.Rand, submit time.Time) (waves []wave) {
	for left := 1 + int(logNormal(random, medianContainers, mostContainers)); left > 0; {
		w := wave{
			size: sizes[random.IntN(len(sizes))], runs: make([]time.Duration, min(left, 1+random.IntN(largestWave))),
			near: s.Contested + random.IntN(s.Nodes-s.Contested), local: random.Float64() < localShare,
		}
		for i := range w.runs {
			w.runs[i] = time.Duration(logNormal(random, float64(medianRun), float64(longestRun)))
		}
		waves, left = append(waves, w), left-len(w.runs)
	}
	for i := range waves {
		waves[i].due = submit.Add(lead + time.Duration((float64(i)+random.Float64())/float64(len(waves))*float64(askingTime)))
	}
	return waves
}

// asks are a wave's. Its number is their request id.
func (w wave) asks(number int) []*api.Ask {
	asks := []*api.Ask{{RequestId: int64(number), Resource: w.size, Count: int32(len(w.runs)), Label: w.label}}
	if w.local {
		for _, place := range []string{host(w.near), rack(w.near)} {
			asks = append(asks, &api.Ask{RequestId: int64(number), Resource: w.size, Count: int32(len(w.runs)), Place: place})
		}
	}
	return asks
}
