package load

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/clew/clew/api"
)

// A wait is counted in a bucket that is 2% wider than the one before, from 10 µs to over an hour.
const (
	shortestWait = 10 * time.Microsecond
	bucketGrowth = 1.02
	buckets      = 1000
)

// Tally counts what came of some applications. It may be read while they run.
type Tally struct {
	// Only the asks that are due from From until Until are timed.
	From, Until time.Time

	// Of applications. A refusal is not tried again.
	Accepted, Refused, Finished atomic.Int64
	// Of containers, as their masters heard. Completed ones were granted, started and ended by themselves.
	Granted, Completed, Preempted atomic.Int64

	// owed counts the timed asks of accepted applications that have no grant yet.
	owed  atomic.Int64
	waits [buckets]atomic.Int64
}

func (t *Tally) times(due time.Time) bool { return !due.Before(t.From) && due.Before(t.Until) }

func (t *Tally) accept(p *plan) {
	t.Accepted.Add(1)
	for _, w := range p.waves {
		if t.times(w.due) {
			t.owed.Add(int64(len(w.runs)))
		}
	}
}

func (t *Tally) grant(due, now time.Time) {
	t.Granted.Add(1)
	if t.times(due) {
		bucket := math.Ceil(math.Log(float64(max(now.Sub(due), shortestWait))/float64(shortestWait)) / math.Log(bucketGrowth))
		t.waits[min(int(bucket), buckets-1)].Add(1)
		t.owed.Add(-1)
	}
}

func (t *Tally) end(exit *api.Exit) {
	switch exit.GetReason() {
	case api.ExitReason_EXIT_REASON_EXITED:
		t.Completed.Add(1)
	case api.ExitReason_EXIT_REASON_PREEMPTED:
		t.Preempted.Add(1)
	}
}

// Owed is how many timed asks still wait.
func (t *Tally) Owed() int64 { return t.owed.Load() }

// Wait returns a quantile of the time from when an ask was due until its master heard of the grant, rounded up.
// An ask that still waits counts as the longest.
func (t *Tally) Wait(quantile float64) time.Duration {
	all := t.Owed()
	for i := range t.waits {
		all += t.waits[i].Load()
	}
	bucket := 0
	for seen := t.waits[0].Load(); float64(seen) < quantile*float64(all) && bucket < buckets-1; seen += t.waits[bucket].Load() {
		bucket++
	}
	return time.Duration(float64(shortestWait) * math.Pow(bucketGrowth, float64(bucket)))
}
