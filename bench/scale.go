package main

import (
	"context"
	"flag"
	"time"

	"github.com/clew/clew/bench/internal/load"
)

var (
	profileDir = flag.String("profiles", "", "with -scale, keep the manager's profiles in this `folder`")
	soakTime   = flag.Duration("soak", 30*time.Minute, "with -scale, how long the soak lasts")
)

// large is the cluster that the targets are for: 200,000 cores.
var large = load.Shape{Nodes: 10_000, Queues: 1000, Contested: 20}

var loadParts = []part{
	{"rate", func(ctx context.Context, r *report) error { return measureRate(ctx, r, embedded, networkRates) }},
	{"rate-kafka", func(ctx context.Context, r *report) error { return measureRate(ctx, r, onKafka, networkRates) }},
	{"rate-in-process", func(ctx context.Context, r *report) error { return measureRate(ctx, r, inProcess, inProcessRates) }},
	{"grant", func(ctx context.Context, r *report) error { return measureGrants(ctx, r, embedded) }},
	{"grant-kafka", func(ctx context.Context, r *report) error { return measureGrants(ctx, r, onKafka) }},
	{"growth", measureGrowth},
	{"full", measureFullCluster},
	{"overload", measureOverload},
	{"soak", measureSoak},
}
