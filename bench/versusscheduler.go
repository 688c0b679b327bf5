package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
)

//go:embed SchedulerAlone.java
var schedulerAlone []byte

// schedulerLoad is a workload that BenchmarkPlacement and SchedulerAlone.java both have, on 10,000 nodes.
type schedulerLoad struct {
	queues, applications int
	benchmark            string // Its name in BenchmarkPlacement.
	wanted               float64
}

var (
	manyQueues = schedulerLoad{1000, 10_000, "nodes=10000", 15}
	fewQueues  = schedulerLoad{10, 100, "nodes=10000,queues=10,apps=100", 5}
)

// yarnScheduling is what SchedulerAlone.java prints. Rates are in containers a second.
type yarnScheduling struct {
	// Roomy is the best rate with much of the cluster free, and Full that under BenchmarkPlacement's own conditions.
	Roomy, Full float64
	// LiveHeapMiB is zero unless the scheduler reached 200,000 containers in its time.
	LiveHeapMiB float64
}

// compareSchedulers sets the slower of clew's two policies, in a full cluster, against the best that either of YARN's does.
func compareSchedulers(ctx context.Context, r *report) error {
	for _, load := range []schedulerLoad{manyQueues, fewQueues} {
		var clew [2]float64
		var yarn [2]yarnScheduling
		for i, policy := range []string{"capacity", "fair"} {
			var err error
			if clew[i], err = placementRate(ctx, policy, load); err != nil {
				return err
			}
			if yarn[i], err = runYARNScheduler(ctx, policy, load); err != nil {
				return err
			}
		}
		ratio := min(clew[0], clew[1]) / max(yarn[0].Roomy, yarn[0].Full, yarn[1].Roomy, yarn[1].Full)
		r.add(finding{measure: fmt.Sprintf("the scheduler alone, %d queues and %d applications", load.queues, load.applications),
			clew:   fmt.Sprintf("Capacity %.0f and Fair %.0f a second, %s YARN's best", clew[0], clew[1], factor(ratio)),
			target: fmt.Sprint(load.wanted, " times"), margin: ratio / load.wanted,
			beside: fmt.Sprintf("YARN's %.0f and %.0f with room, %.0f and %.0f when full", yarn[0].Roomy, yarn[1].Roomy, yarn[0].Full, yarn[1].Full)})
	}
	return nil
}

// placementRate is the median of three runs of BenchmarkPlacement.
func placementRate(ctx context.Context, policy string, load schedulerLoad) (float64, error) {
	said, err := exec.CommandContext(ctx, "go", "test", "./rm/internal/scheduler", "-run", "^$", "-benchtime", "400000x", "-count", "3",
		"-bench", fmt.Sprintf("^BenchmarkPlacement$/^%s$/^%s$", policy, load.benchmark)).CombinedOutput()
	var rates []float64
	for _, match := range regexp.MustCompile(`([\d.]+) placed/s`).FindAllSubmatch(said, -1) {
		rate, _ := strconv.ParseFloat(string(match[1]), 64)
		rates = append(rates, rate)
	}
	if err != nil || len(rates) == 0 {
		return 0, fmt.Errorf("BenchmarkPlacement gave no rate: %s", said)
	}
	return middle(rates), nil
}

// yarnRuns remembers the results of this process, as each takes up to a minute.
var yarnRuns = map[yarnRun]yarnScheduling{}

type yarnRun struct {
	policy string
	load   schedulerLoad
}

func runYARNScheduler(ctx context.Context, policy string, load schedulerLoad) (result yarnScheduling, _ error) {
	if known, ok := yarnRuns[yarnRun{policy, load}]; ok {
		return known, nil
	}
	c, err := newContender(setup{})
	if err != nil {
		return result, err
	}
	defer c.close()
	// This is a long run, so it gets the optimizing compiler, the collector with the best throughput, and room.
	c.site.Variables, c.site.JavaOptions = nil, "-XX:+UseParallelGC -Xms4g -Xmx4g"
	delete(c.site.Files, "capacity-scheduler.xml")
	source := c.path("SchedulerAlone.java")
	if err := c.site.Write(); err != nil {
		return result, err
	}
	if err := os.WriteFile(source, schedulerAlone, 0o644); err != nil {
		return result, err
	}
	command := c.site.Command(ctx, source, policy, strconv.Itoa(load.queues), strconv.Itoa(load.applications), c.path("result.json"))
	if err := complete(command); err != nil {
		return result, err
	}
	content, err := os.ReadFile(c.path("result.json"))
	if err == nil {
		err = json.Unmarshal(content, &result)
	}
	if err == nil {
		yarnRuns[yarnRun{policy, load}] = result
	}
	return result, err
}

// yarnLiveHeapMiB is what YARN's manager keeps, after a full collection, for 10,000 nodes, 10,000 applications in 1,000
// queues and 200,000 running containers. It has no connections to nodes or masters.
func yarnLiveHeapMiB(ctx context.Context) (float64, error) {
	result, err := runYARNScheduler(ctx, "capacity", manyQueues)
	if err == nil && result.LiveHeapMiB == 0 {
		err = errors.New("YARN's Capacity scheduler did not reach 200,000 containers in its time")
	}
	return result.LiveHeapMiB, err
}
