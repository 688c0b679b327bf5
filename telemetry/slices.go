package telemetry

import (
	"fmt"
	"maps"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// A store takes only finished spans, so it would show nothing of a stuck job. While a wait or a run
// is open, its time goes out in slices: children of the span, which follows when it ends.
// Each slice ends sliceGrowth times later than the one before, so a year takes ten.
const (
	firstSliceMs = int64(time.Minute / time.Millisecond)
	sliceGrowth  = 4
)

// slicesBy returns how many slices of a span are complete at a time.
func slicesBy(startedMs, atMs int64) (count int) {
	for length := firstSliceMs; startedMs != 0 && startedMs+length <= atMs; length *= sliceGrowth {
		count++
	}
	return count
}

// period is the time between two looks for slices.
type period struct{ afterMs, throughMs int64 }

func (p period) completesSlice(startedMs int64) bool {
	return slicesBy(startedMs, p.throughMs) > slicesBy(startedMs, p.afterMs)
}

// slices returns the slices that the period completes, of those spans that are open and have no children.
func (p period) slices(spans []*api.Span) (out []*api.Span) {
	for _, span := range spans {
		switch span.GetName() {
		case nameApplication, nameAttempt, nameMaster, nameContainer:
			continue
		}
		if !isOpen(span) {
			continue
		}
		startedMs := span.GetStartedMs()
		from, length := startedMs, firstSliceMs
		for number := 1; startedMs+length <= p.throughMs; number++ {
			if startedMs+length > p.afterMs {
				a := attributes(maps.Clone(span.GetAttributes()))
				a.number(keySlice, int64(number))
				out = append(out, newSpan(fmt.Sprintf("%x slice %d", span.GetId(), number), span.GetId(), span.GetName()+" (slice)", from, startedMs+length, a))
			}
			from, length = startedMs+length, length*sliceGrowth
		}
	}
	return out
}

// findSlices notes where the period may have completed a slice. It only compares times, since
// the projections wait for it.
func (d *due) findSlices(state *cluster.State, p period) {
	for id, app := range state.Apps {
		attempt := app.Attempt()
		if p.completesSlice(attempt.GetStartedMs()) || p.completesSlice(attempt.GetAllocatedMs()) ||
			p.completesSlice(cluster.CurrentWait(app.Record).GetStartedMs()) {
			d.of(id).slices = p
		}
		for _, container := range app.Containers {
			if record := container.Record; cluster.Traced(record) && p.completesSlice(max(record.GetLocalizingMs(), record.GetRunningMs())) {
				entry := d.of(id)
				entry.slices, entry.containers = p, append(entry.containers, container.ID)
			}
		}
	}
}
