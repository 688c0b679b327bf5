package whatif

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/rm/internal/core"
)

const (
	capacityKey   = "yarn.scheduler.capacity."
	preemptionKey = "yarn.resourcemanager.monitor.capacity.preemption."
	schedulerKey  = "yarn.resourcemanager.scheduler.class"
	schedulers    = "org.apache.hadoop.yarn.server.resourcemanager.scheduler."
)

// capacityConfig gives a percentage to the queue a, and the rest to b.
func capacityConfig(t testing.TB, a int, preempts bool, more ...string) *api.Config {
	return loadConfig(t, map[string][]string{
		"yarn-site.xml": {"yarn.resourcemanager.scheduler.monitor.enable", fmt.Sprint(preempts),
			preemptionKey + "monitoring_interval", "500", preemptionKey + "max_wait_before_kill", "1000", preemptionKey + "total_preemption_per_round", "1"},
		"capacity-scheduler.xml": append([]string{capacityKey + "root.queues", "a,b", capacityKey + "maximum-am-resource-percent", "0.5",
			capacityKey + "root.a.capacity", fmt.Sprint(a), capacityKey + "root.b.capacity", fmt.Sprint(100 - a),
			capacityKey + "root.a.user-limit-factor", "-1", capacityKey + "root.b.user-limit-factor", "-1"}, more...),
	})
}

var policies = map[string]func(t testing.TB, a int) *api.Config{
	"fifo": func(t testing.TB, _ int) *api.Config {
		return loadConfig(t, map[string][]string{"yarn-site.xml": {schedulerKey, schedulers + "fifo.FifoScheduler"}})
	},
	"capacity": func(t testing.TB, a int) *api.Config { return capacityConfig(t, a, true) },
	"fair": func(t testing.TB, a int) *api.Config {
		return loadConfig(t, map[string][]string{
			"yarn-site.xml": {schedulerKey, schedulers + "fair.FairScheduler", "yarn.scheduler.fair.preemption", "true",
				"yarn.scheduler.fair.waitTimeBeforeKill", "1000"},
			"fair-scheduler.xml": {fmt.Sprintf(`<allocations><defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>
				<defaultFairSharePreemptionThreshold>0.9</defaultFairSharePreemptionThreshold>
				<queue name="a"><weight>%d</weight></queue><queue name="b"><weight>%d</weight></queue></allocations>`, a, 100-a)},
		})
	},
}

// recordAtRandom keeps every time to a multiple of 100 ms, so that much happens in the same millisecond.
func recordAtRandom(t testing.TB, policy string, seed uint64) eventlog.Store {
	return recordWithGangs(t, policy, seed, false)
}

func recordWithGangs(t testing.TB, policy string, seed uint64, gangs bool) eventlog.Store {
	random := rand.New(rand.NewPCG(seed, 0))
	upTo := func(ms int64) int64 { return random.Int64N(ms/100+1) * 100 }
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	queue := func() string { return []string{"a", "b"}[random.IntN(2)] }
	r := newRecorder(t, policies[policy](t, 30))
	r.random, r.stopMs = random, func() int64 { return upTo(300) }
	for i := range 3 {
		r.at(upTo(int64(i)*2000), func() { r.addNode(fmt.Sprintf("n%d:1", i), 4096+2048*int64(i)) })
	}
	if leftMs := 5000 + upTo(30_000); oneIn(2) {
		node := fmt.Sprintf("n%d:1", random.IntN(3))
		r.at(leftMs, func() { r.removeNode(node) })
		r.at(leftMs+100+upTo(5000), func() { r.addNode(node, 4096) })
	}
	if oneIn(3) {
		r.at(upTo(30_000), r.failOver)
	}
	if oneIn(2) {
		r.at(upTo(30_000), func() { require.NoError(t, errOf(r.RefreshConfig(core.User{Name: "admin"}, policies[policy](t, 70)))) })
	}
	for range 10 {
		p := &plan{
			user: fmt.Sprint("u", random.IntN(3)), queue: queue(), thinkMs: func() int64 { return upTo(200) },
			submission: &api.Submission{KeepContainers: oneIn(5), MaxAttempts: 1 + random.Int32N(2)},
		}
		for range random.IntN(4) {
			s := stage{memoryMb: 1024 * (1 + random.Int64N(3)), window: random.IntN(2) * 3, failures: random.IntN(2)}
			for range 1 + random.IntN(8) {
				s.tasksMs = append(s.tasksMs, 100+upTo(12_000))
			}
			if oneIn(4) {
				s.spare = 3
			}
			if oneIn(4) {
				s.host = "n1"
			}
			if gangs && oneIn(2) {
				s = stage{gang: true, tasksMs: s.tasksMs[:min(len(s.tasksMs), 5)], failures: s.failures}
			}
			p.stages = append(p.stages, s)
		}
		if oneIn(6) {
			p.crashAfterMs = 100 + upTo(3000)
		}
		submitMs := upTo(20_000)
		r.at(submitMs, func() { r.submit(p) })
		// Each may come too late, or be refused.
		switch laterMs, user := submitMs+100+upTo(10_000), (core.User{Name: p.user}); random.IntN(8) {
		case 0:
			r.at(laterMs, func() { _, _ = r.Kill(user, &api.KillApplicationRequest{ApplicationId: p.id.String()}) })
		case 1:
			r.at(laterMs, func() { _, _ = r.Move(user, &api.MoveApplicationRequest{ApplicationId: p.id.String(), Queue: queue()}) })
		}
	}
	return r.run()
}

func seeds() uint64 {
	if os.Getenv("CLEW_LONG_TESTS") == "1" {
		return 500
	}
	return 30
}

func TestAnUnchangedReplayGivesBackTheRecord(t *testing.T) {
	for policy := range policies {
		t.Run(policy, func(t *testing.T) {
			var preemptions, contended int
			for seed := range seeds() {
				log := recordAtRandom(t, policy, seed)
				// A period that ends in the thick of it is exact too, up to its end.
				for _, options := range []Options{{}, {UntilMs: epochMs + 25_050}} {
					report, err := Run(t.Context(), log, options)
					require.NoError(t, err, "seed %d", seed)
					if !report.Error.Exact {
						t.Errorf("seed %d, %+v: %+v", seed, options, report.Error)
						continue
					}
					for _, row := range append(report.Queues, report.Total) {
						require.Equal(t, row.Recorded, row.WhatIf, "seed %d", seed)
					}
					if preemptions += report.Total.Recorded.Preemptions; report.Total.Recorded.AskWait.MaxMs > 5000 {
						contended++
					}
				}
			}
			require.Greater(t, contended, int(seeds()))
			if policy != "fifo" {
				require.Greater(t, preemptions, int(seeds()))
			}
		})
	}
}

func TestAnyChangeEndsAndLosesNoApplication(t *testing.T) {
	names := []string{"fifo", "capacity", "fair"}
	tried := []uint64{52, 164} // Work that the record left unfinished once held up all others in these.
	for seed := range seeds() {
		tried = append(tried, seed)
	}
	for _, seed := range tried {
		log := recordAtRandom(t, names[seed%3], seed)
		for _, options := range []Options{
			{Nodes: 2}, {Nodes: 9}, {Config: policies[names[seed/3%3]](t, 80)},
			{Nodes: 2, SinceMs: epochMs + 8000, UntilMs: epochMs + 60_000, Config: policies["fair"](t, 10)},
		} {
			report, err := Run(t.Context(), log, options)
			require.NoError(t, err, "seed %d", seed)
			was, would := report.Total.Recorded, report.Total.WhatIf
			require.Zero(t, would.NeverFinish, "seed %d, %d nodes", seed, options.Nodes)
			require.Equal(t, was.Applications, would.Finish.Count+would.Open+would.Rejected, "seed %d", seed)
			again, err := Run(t.Context(), log, options)
			require.NoError(t, err)
			require.Equal(t, report, again, "seed %d", seed)
		}
	}
}
