package main

import (
	"context"
	"fmt"
	"time"

	"github.com/clew/clew/bench/internal/load"
)

const (
	// floodRate is ten times the target for the rate.
	floodRate = 50_000.0
	floodTime = time.Minute
	// othersRate is what the other users want meanwhile.
	othersRate = 500
)

// measureOverload has one user flood the manager, and then stop. A node that was taken for lost would stop the load.
func measureOverload(ctx context.Context, out *report) error {
	return withRig(ctx, embedded, large, func(r *rig) error {
		began := time.Now()
		flood, others := &load.Tally{}, &load.Tally{From: began, Until: began.Add(floodTime)}
		flooding, stop := context.WithTimeout(ctx, floodTime)
		defer stop()
		r.load.Send(flooding, load.Offer{Rate: floodRate, Team: "flooder", Users: 1, Seed: 1}, flood)
		r.load.Send(flooding, load.Offer{Rate: othersRate, Team: "user", Users: users}, others)
		peak := 0.0
		for flooding.Err() == nil {
			_, now, err := r.watch(ctx, "overload", floodTime/6)
			if err != nil {
				return err
			}
			peak = max(peak, now.residentMiB)
			progress("%.0f MiB, lag %s, %d accepted, %d refused, %d containers ended", now.residentMiB, now.lag, flood.Accepted.Load(), flood.Refused.Load(), flood.Completed.Load())
		}
		rate := float64(flood.Completed.Load()+others.Completed.Load()) / time.Since(began).Seconds()
		recovery, err := r.awaitRecovery(ctx, flood, others)
		if err != nil {
			return err
		}
		share := func(t *load.Tally) float64 {
			return 100 * float64(t.Accepted.Load()) / float64(t.Accepted.Load()+t.Refused.Load())
		}
		out.add(finding{measure: fmt.Sprintf("one user offers %.0f containers a second", floodRate), clew: fmt.Sprintf("%.0f%% accepted, no node lost", share(flood)),
			beside: fmt.Sprintf("%.0f a second ended; at most %.0f MiB resident", rate, peak)})
		out.add(finding{measure: "the other users meanwhile", clew: fmt.Sprintf("%.0f%% accepted at once", share(others)),
			beside: fmt.Sprintf("ask to grant: median %s, p99 %s", ms(others.Wait(0.5)), ms(others.Wait(0.99)))})
		out.add(finding{measure: "all accepted work ended and exported, after the flood", clew: fmt.Sprintf("%.0f s", recovery.Seconds()),
			beside: "an application lasts up to 24 s"})
		return nil
	})
}

func (r *rig) awaitRecovery(ctx context.Context, tallies ...*load.Tally) (time.Duration, error) {
	const caughtUp = 2 * time.Second
	began := time.Now()
	for _, t := range tallies {
		if err := r.await(ctx, func() bool { return t.Finished.Load() == t.Accepted.Load() }); err != nil {
			return 0, err
		}
	}
	err := await(ctx, func() (bool, error) {
		_, now, err := r.watch(ctx, "recovery", time.Second)
		return now.lag < caughtUp, err
	})
	return time.Since(began), err
}
