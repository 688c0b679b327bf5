package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clew/clew/bench/internal/load"
)

const (
	// A manager keeps up with an offer if it refuses nothing, grants most asks within longestMedian, and ends with its
	// projections and its export of traces no more than longestLag behind.
	longestMedian, longestLag = time.Second, 3 * time.Second

	grantRate = 1000
	grantP99  = 50 * time.Millisecond

	window = 20 * time.Second
	users  = 200
)

// These offers are tried in turn, from the target down.
var (
	networkRates   = []float64{5000, 4000, 3500, 3000, 2500, 2000, 1500}
	inProcessRates = []float64{20_000, 10_000, 7000, 6000, 5000, 4000, 3000}
)

var errOverloaded = errors.New("the manager did not keep up")

// steady is what a window at a steady offer came to.
type steady struct {
	// rate is of the containers that ended in the window.
	rate float64
	// cost is the manager's CPU for each of them.
	cost             time.Duration
	events, spans    float64
	tally, contested *load.Tally
}

// offerSteadily warms up, and then watches a window.
func offerSteadily(ctx context.Context, where setting, shape load.Shape, rate float64, beside func(*rig) error) (result steady, _ error) {
	err := withRig(ctx, where, shape, func(r *rig) error {
		from := time.Now().Add(load.WarmUp)
		tally := &load.Tally{From: from, Until: from.Add(window)}
		result.tally, result.contested = tally, &load.Tally{}
		offering, stop := context.WithCancel(ctx)
		defer stop()
		r.load.Send(offering, load.Offer{Rate: rate, Team: "user", Users: users}, tally)
		r.load.Contest(offering, result.contested)
		if err := r.await(ctx, func() bool { return time.Now().After(from) || tally.Refused.Load() > 0 }); err != nil {
			return err
		}
		if tally.Refused.Load() > 0 {
			return fmt.Errorf("%w with %.0f a second: it refused an application while warming up", errOverloaded, rate)
		}
		began, first := time.Now(), tally.Completed.Load()
		name := fmt.Sprintf("%s %d nodes %d queues %.0f a second", where, shape.Nodes, shape.Queues, rate)
		before, after, err := r.watch(ctx, name, window)
		if err != nil {
			return err
		}
		took, completed := time.Since(began), float64(tally.Completed.Load()-first)
		if completed == 0 {
			return errors.New("no container ended")
		}
		result.rate = completed / took.Seconds()
		result.cost = time.Duration(float64(after.cpu-before.cpu) / after.at.Sub(before.at).Seconds() * took.Seconds() / completed)
		result.events, result.spans = (after.events-before.events)/completed, (after.spans-before.spans)/completed
		if wait, refused := tally.Wait(0.5), tally.Refused.Load(); refused > 0 || wait > longestMedian || after.lag > longestLag {
			return fmt.Errorf("%w with %.0f a second: %.0f ended, at %s each; %d applications refused, median wait %s, lag %s",
				errOverloaded, rate, result.rate, micros(result.cost), refused, ms(wait), after.lag)
		}
		if *profileDir != "" {
			if _, err := r.collected(ctx, name); err != nil {
				return err
			}
		}
		stop()
		return beside(r)
	})
	return result, err
}

func nothingBeside(*rig) error { return nil }

func micros(d time.Duration) string { return fmt.Sprintf("%d µs", d.Microseconds()) }

func measureRate(ctx context.Context, out *report, where setting, offers []float64) error {
	target := offers[0]
	got, err := offerSteadily(ctx, where, large, target, nothingBeside)
	for ; errors.Is(err, errOverloaded) && len(offers) > 1; offers = offers[1:] {
		progress("%v", err)
		got, err = offerSteadily(ctx, where, large, offers[1], nothingBeside)
	}
	if err != nil {
		return err
	}
	out.add(finding{
		measure: fmt.Sprintf("containers at 10,000 nodes, %s", where), clew: fmt.Sprintf("%.0f a second", got.rate),
		target: fmt.Sprintf("%.0f", target), margin: got.rate / target,
		beside: fmt.Sprintf("%.0f offered; each took %s of CPU, %.1f events and %.1f spans; %d preempted",
			offers[0], micros(got.cost), got.events, got.spans, got.contested.Preempted.Load()),
	})
	return nil
}

func measureGrants(ctx context.Context, out *report, where setting) error {
	var floor string
	got, err := offerSteadily(ctx, where, large, grantRate, func(r *rig) (err error) {
		floor, err = r.commitFloor(ctx)
		return err
	})
	if err != nil {
		return err
	}
	p99 := got.tally.Wait(0.99)
	out.add(finding{
		measure: fmt.Sprintf("ask to grant at 1,000 a second, %s", where), clew: "p99 " + ms(p99), target: ms(grantP99), margin: grantP99.Seconds() / p99.Seconds(),
		beside: fmt.Sprintf("median %s, p99.9 %s, %d refused; %s", ms(got.tally.Wait(0.5)), ms(got.tally.Wait(0.999)), got.tally.Refused.Load(), floor),
	})
	return nil
}

// commitFloor times the least that a durable write costs.
func (r *rig) commitFloor(ctx context.Context) (string, error) {
	if r.brokers == "" {
		took, err := median(trivialRuns, func() error { return syncOnce(r.dir) })
		return "one fsync " + ms(took), err
	}
	took, err := kafkaRoundTrip(ctx, r.brokers)
	return "one Kafka round trip " + ms(took), err
}

func measureGrowth(ctx context.Context, out *report) error {
	const rate, mostGrowth = 2000, 2
	fewNodes, fewQueues := large, large
	fewNodes.Nodes, fewQueues.Queues = large.Nodes/10, large.Queues/10
	base, err := offerSteadily(ctx, embedded, large, rate, nothingBeside)
	if err != nil {
		return err
	}
	for _, smaller := range []struct {
		step  string
		shape load.Shape
	}{{"1,000 to 10,000 nodes", fewNodes}, {"100 to 1,000 queues", fewQueues}} {
		got, err := offerSteadily(ctx, embedded, smaller.shape, rate, nothingBeside)
		if err != nil {
			return err
		}
		growth := base.cost.Seconds() / got.cost.Seconds()
		out.add(finding{
			measure: "cost of a container, from " + smaller.step, clew: fmt.Sprintf("%.2f times", growth), target: "2", margin: mostGrowth / growth,
			beside: fmt.Sprintf("%s to %s of the manager's CPU, at %.0f and %.0f a second", micros(got.cost), micros(base.cost), got.rate, base.rate),
		})
	}
	return nil
}
