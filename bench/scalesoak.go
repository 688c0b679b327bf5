package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/clew/clew/bench/internal/load"
)

const (
	soakRate, soakSamples = 500, 30
	// mostDrift is how much the last third may differ from the middle one, and be called flat.
	mostDrift = 1.1
)

// measureSoak compares the last two thirds of a long run. In the first, caches and Badger's tables fill.
func measureSoak(ctx context.Context, out *report) error {
	return withRig(ctx, embedded, large, func(r *rig) error {
		tally, began := &load.Tally{}, time.Now()
		r.load.Send(ctx, load.Offer{Rate: soakRate, Team: "user", Users: users}, tally)
		r.load.Contest(ctx, &load.Tally{})
		samples := make([]gauges, soakSamples)
		for i := range samples {
			err := r.sleepUntil(ctx, began.Add(*soakTime*time.Duration(i+1)/soakSamples))
			if err == nil {
				samples[i], err = r.collected(ctx, fmt.Sprint("soak ", i))
			}
			if err != nil {
				return err
			}
			g := samples[i]
			progress("%.0f MiB resident, %.0f MiB of heap, %.0f goroutines, %.0f files, lag %s", g.residentMiB, g.heapMiB, g.goroutines, g.files, g.lag)
		}
		for _, series := range []struct {
			name string
			of   func(gauges) float64
		}{
			{"resident MiB", func(g gauges) float64 { return g.residentMiB }},
			{"live heap MiB", func(g gauges) float64 { return g.heapMiB }},
			{"goroutines", func(g gauges) float64 { return g.goroutines }},
			{"open files", func(g gauges) float64 { return g.files }},
		} {
			var thirds []float64
			for third := range slices.Chunk(samples, soakSamples/3) {
				var values []float64
				for _, g := range third {
					values = append(values, series.of(g))
				}
				slices.Sort(values)
				thirds = append(thirds, values[len(values)/2])
			}
			out.add(finding{measure: fmt.Sprintf("soak of %s: %s, by thirds", *soakTime, series.name), clew: fmt.Sprintf("%.0f, %.0f, %.0f", thirds[0], thirds[1], thirds[2]),
				target: "flat", margin: mostDrift * thirds[1] / thirds[2], beside: fmt.Sprintf("%d containers", tally.Completed.Load())})
		}
		return nil
	})
}
