package whatif

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/testlog"
	"github.com/clew/clew/rm/internal/core"
)

// In these tests a master takes 100 ms to register, to ask, to unregister and to exit. It and
// each task take one slot of 1024 MB, and a node has four slots.

func tasks(count int, ms int64) (s stage) {
	for range count {
		s.tasksMs = append(s.tasksMs, ms)
	}
	return s
}

func withNodes(t *testing.T, clusterConfig *api.Config, ids ...string) *recorder {
	r := newRecorder(t, clusterConfig)
	for _, id := range ids {
		r.at(0, func() { r.addNode(id, 4096) })
	}
	return r
}

func (r *recorder) submitAt(ms int64, queue string, stages ...stage) *plan {
	p := &plan{user: "u", queue: queue, stages: stages}
	r.at(ms, func() { r.submit(p) })
	return p
}

func mustRun(t *testing.T, log eventlog.Store, options Options) *Report {
	t.Helper()
	report, err := Run(t.Context(), log, options)
	require.NoError(t, err)
	require.True(t, report.Error.Exact, "%+v", report.Error)
	return report
}

func TestNodesChangeTheNumberOfWaves(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1", "n2:1")
	r.submitAt(1000, "a", tasks(9, 10_000), tasks(1, 5000))
	r.at(100_000, func() { r.removeNode("n1:1"); r.removeNode("n2:1") })
	log := r.run()

	// Beside the waves: 200 ms to the first ask, 100 to the second, 5000 for its task and 100 to unregister.
	for nodes, want := range map[int]struct{ finishMs, meanWaitMs, maxWaitMs int64 }{
		1: {3*10_000 + 5400, (3*10_000 + 3*20_000) / 10, 20_000},
		2: {2*10_000 + 5400, 2 * 10_000 / 10, 10_000},
		3: {1*10_000 + 5400, 0, 0},
	} {
		report := mustRun(t, log, Options{Nodes: nodes})
		would := report.Total.WhatIf
		require.Equal(t, []int{2, nodes}, []int{report.RecordedNodes, report.Nodes})
		require.EqualValues(t, 25_400, report.Total.Recorded.Finish.MaxMs)
		require.Equal(t, want.finishMs, would.Finish.MaxMs, "%d nodes", nodes)
		require.Equal(t, Spread{Count: 10, MeanMs: want.meanWaitMs, P95Ms: want.maxWaitMs, MaxMs: want.maxWaitMs}, would.AskWait, "%d nodes", nodes)
	}
}

func TestAShutdownAfterTheWorkloadStrandsNothing(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1", "n2:1")
	r.submitAt(1000, "a", tasks(6, 10_000))
	r.at(12_000, func() { r.removeNode("n1:1"); r.removeNode("n2:1") })
	r.at(13_000, func() { r.NoteExported(&api.TracesExported{ThroughSlot: 1}) }) // It is no part of the workload.
	require.EqualValues(t, 20_300, mustRun(t, r.run(), Options{Nodes: 1}).Total.WhatIf.Finish.MaxMs)
}

func TestAMaximumCapacityHoldsAQueueBack(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1", "n2:1")
	r.submitAt(1000, "a", tasks(6, 10_000))
	// Two slots of eight leave one beside the master.
	report := mustRun(t, r.run(), Options{Config: capacityConfig(t, 25, false, capacityKey+"root.a.maximum-capacity", "25")})
	require.EqualValues(t, 10_300, report.Total.Recorded.Finish.MaxMs)
	require.EqualValues(t, 60_300, report.Total.WhatIf.Finish.MaxMs)
	require.EqualValues(t, 25_000, report.Total.WhatIf.AskWait.MeanMs)
}

// recordBorrowing has a take all eight slots from 1.2 s, for 60 s, and b come at 10 s to run one task of 5 s.
func recordBorrowing(t *testing.T, preempts bool) eventlog.Store {
	r := withNodes(t, capacityConfig(t, 50, preempts), "n1:1", "n2:1")
	r.submitAt(1000, "a", tasks(7, 60_000))
	r.submitAt(10_000, "b", tasks(1, 5000))
	return r.run()
}

func TestPreemptionCanBeTurnedOnAndOff(t *testing.T) {
	off, on := mustRun(t, recordBorrowing(t, true), Options{Config: capacityConfig(t, 50, false)}),
		mustRun(t, recordBorrowing(t, false), Options{Config: capacityConfig(t, 50, true)})
	for _, without := range [][2]Figures{{off.Queues[0].WhatIf, off.Queues[1].WhatIf}, {on.Queues[0].Recorded, on.Queues[1].Recorded}} {
		a, b := without[0], without[1]
		require.Equal(t, []int64{0, 60_300, 51_200, 56_500}, []int64{int64(a.Preemptions), a.Finish.MaxMs, b.MasterWait.MaxMs, b.Finish.MaxMs})
	}
	// b's master waits 500 ms for a round and 1000 for the kill. a asks again at once, at 11.5 s, which
	// sets the next round for 12 s, so b's task runs from 13 to 18 s. a's two lost tasks start again
	// then and, when b's master has exited, at 18.2 s. A recorded master takes 100 ms more to ask again.
	for laterMs, with := range map[int64][2]Figures{0: {on.Queues[0].WhatIf, on.Queues[1].WhatIf}, 100: {off.Queues[0].Recorded, off.Queues[1].Recorded}} {
		a, b := with[0], with[1]
		require.Equal(t, []int64{2, 77_300 + laterMs, 1500, 8100 + laterMs}, []int64{int64(a.Preemptions), a.Finish.MaxMs, b.MasterWait.MaxMs, b.Finish.MaxMs})
	}
}

func TestALostMastersWorkRunsAgain(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1")
	r.submitAt(1000, "a", tasks(1, 60_000))
	r.at(30_000, func() { r.addNode("n2:1", 4096); r.removeNode("n1:1") })
	report := mustRun(t, r.run(), Options{})
	require.EqualValues(t, 29_000+60_300, report.Total.WhatIf.Finish.MaxMs, "the second master starts the task again")
}

func TestTimeOnADeadNodeIsNotWork(t *testing.T) {
	r := newRecorder(t, capacityConfig(t, 50, false))
	r.at(0, func() { r.addNode("n1:1", 2048) })
	r.submitAt(1000, "a", stage{tasksMs: []int64{5000}, memoryMb: 2048})
	r.at(1300, func() { r.addNode("dead:1", 3072) })
	r.at(2000, func() { delete(r.due, 6300) }) // The task's end is never reported.
	r.at(600_000, func() { r.removeNode("dead:1"); r.addNode("n2:1", 2048) })
	log := r.run()
	require.EqualValues(t, 604_200, mustRun(t, log, Options{}).Total.WhatIf.Finish.MaxMs)

	// With a node added, the task has room before the dead one comes, and takes its 5 s.
	require.EqualValues(t, 5300, mustRun(t, log, Options{Nodes: 3}).Total.WhatIf.Finish.MaxMs)
}

func TestAnUnmanagedMasterTakesNoRoom(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1")
	r.submitAt(1000, "a", tasks(8, 10_000)).submission = &api.Submission{Unmanaged: true}
	report := mustRun(t, r.run(), Options{Nodes: 2})
	was, would := report.Total.Recorded, report.Total.WhatIf
	require.Equal(t, []int64{20_300, 10_300, 0}, []int64{was.Finish.MaxMs, would.Finish.MaxMs, int64(would.MasterWait.Count)})
}

func TestAMasterFromBeforeThePeriodStartsAgainIfItsNodeIsRemoved(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n2:1")
	r.submitAt(1000, "a", tasks(3, 19_000))
	r.at(2000, func() { r.addNode("n1:1", 4096) })
	r.submitAt(11_000, "b", tasks(1, 1000))
	// On n1 from 10 s: 100 ms to register, the 10.2 s that were left of each task, and then b has room.
	would := mustRun(t, r.run(), Options{SinceMs: epochMs + 10_000, Nodes: 1}).Total.WhatIf
	require.EqualValues(t, 20_300-11_000, would.MasterWait.MaxMs)
}

func TestPlacementIsDoneAfresh(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1")
	r.submitAt(1000, "a", tasks(1, 1000))
	report := mustRun(t, r.run(), Options{Config: capacityConfig(t, 50, false,
		capacityKey+"queue-mappings", "g:staff:b", capacityKey+"queue-mappings-override.enable", "true")})
	require.Len(t, report.Queues, 2)
	a, b := report.Queues[0], report.Queues[1]
	require.Equal(t, []int{1, 0, 0, 1}, []int{a.Recorded.Applications, a.WhatIf.Applications, b.Recorded.Applications, b.WhatIf.Applications})
}

func TestRejectedAndEndlessApplicationsAreCounted(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1", "n2:1")
	r.submitAt(1000, "a", stage{tasksMs: []int64{10_000}, memoryMb: 4096})
	r.submitAt(20_000, "nowhere")
	log := r.run()
	for name, want := range map[string]struct {
		options            Options
		rejected, neverEnd int
	}{
		"unchanged":           {Options{}, 1, 0},
		"a stopped queue":     {Options{Config: capacityConfig(t, 50, false, capacityKey+"root.a.state", "STOPPED")}, 2, 0},
		"a smaller container": {Options{Config: capacityConfig(t, 50, false, capacityKey+"root.a.maximum-allocation-mb", "2048")}, 2, 0},
		"a short lifetime":    {Options{Config: capacityConfig(t, 50, false, capacityKey+"root.a.maximum-application-lifetime", "5")}, 1, 1},
		"no room beside it":   {Options{Nodes: 1}, 1, 1},
	} {
		report := mustRun(t, log, want.options)
		would := report.Total.WhatIf
		require.Equal(t, []int{2, want.rejected, want.neverEnd}, []int{would.Applications, would.Rejected, would.NeverFinish}, name)
		require.Len(t, report.Refusals, want.rejected-1, name)
		for _, refusal := range report.Refusals {
			require.Regexp(t, `(?i)stopped|2048`, refusal.Reason)
		}
	}
}

func TestTheIdsThatARestoreSkippedAreSkippedInTheReplay(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1")
	r.submitAt(1000, "a", tasks(1, 1000))
	r.at(10_000, func() {
		event := &api.Event{TimeMs: epochMs + r.nowMs, Body: &api.Event_LogRestored{LogRestored: &api.LogRestored{LastApplication: 20_000}}}
		payload, err := proto.Marshal(&api.EventBatch{Events: []*api.Event{event}})
		require.NoError(t, err)
		require.NoError(t, errOf(r.writer.Append(t.Context(), event.GetTimeMs(), payload)))
		require.NoError(t, errOf(r.State().ApplyCommit(uint64(r.writer.Position().Slot), event.GetTimeMs(), payload)))
		r.failOver()
	})
	r.submitAt(20_000, "a", tasks(1, 1000))
	would := mustRun(t, r.run(), Options{}).Total.WhatIf
	require.Equal(t, []int{0, 2}, []int{would.Rejected, would.Finish.Count})
}

func TestAKillKeepsItsTime(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1")
	p := r.submitAt(1000, "a", tasks(9, 60_000))
	r.at(5000, func() {
		require.NoError(t, errOf(r.Kill(core.User{Name: "u"}, &api.KillApplicationRequest{ApplicationId: p.id.String()})))
	})
	would := mustRun(t, r.run(), Options{Nodes: 3}).Total.WhatIf
	require.Equal(t, []int64{4000, 9}, []int64{would.Finish.MaxMs, int64(would.AskWait.Count)})
}

func TestThePeriodsEdges(t *testing.T) {
	log := recordBorrowing(t, false)

	report := mustRun(t, log, Options{SinceMs: epochMs + 5000})
	require.Equal(t, []int{1, 1}, []int{report.Earlier, report.Total.WhatIf.Applications})
	require.EqualValues(t, 51_200, report.Total.WhatIf.MasterWait.MaxMs, "what was running already keeps its room")
	require.Zero(t, mustRun(t, log, Options{SinceMs: epochMs + 5000, Nodes: 3}).Total.WhatIf.MasterWait.MaxMs)

	report = mustRun(t, log, Options{UntilMs: epochMs + 30_000, Nodes: 3})
	would := report.Total.WhatIf
	require.Equal(t, []int{2, 0, 0}, []int{would.Open, would.NeverFinish, would.Finish.Count})
	require.Equal(t, []int{1, 2}, []int{report.Total.Recorded.MasterWait.Count, would.MasterWait.Count})
}

func TestRefusals(t *testing.T) {
	log := recordBorrowing(t, true)
	for _, options := range []Options{{UntilMs: epochMs - 1}, {UntilMs: epochMs + 1000}, {SinceMs: epochMs + 10_001}, {SinceMs: epochMs + 3_000_000}} {
		require.ErrorIs(t, errOf(Run(t.Context(), log, options)), errEmpty, "%+v", options)
	}
	require.ErrorIs(t, errOf(Run(t.Context(), testlog.NewMemory(), Options{})), errEmpty)
	require.ErrorContains(t, errOf(Run(t.Context(), log, Options{Nodes: maxNodes + 1})), "give 1 to 20000")

	for message, lower := range map[string]func(*limits){
		"more than 5 commits":              func(l *limits) { l.commits = 5 },
		"more than 5 events":               func(l *limits) { l.events = 5 },
		"more than 5 containers asked for": func(l *limits) { l.asked = 5 },
		"not ended after 5 steps":          func(l *limits) { l.decisions = 5 },
	} {
		small := standardLimits
		lower(&small)
		require.ErrorContains(t, errOf(runWithin(t.Context(), log, Options{}, small)), message)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, errOf(Run(ctx, log, Options{})), context.Canceled)
}

func BenchmarkReplay(b *testing.B) {
	r := newRecorder(b, capacityConfig(b, 50, true))
	r.at(0, func() { r.addNode("n1:1", 64*1024) })
	for i := range int64(100) {
		r.submitAt(1+i*1000, []string{"a", "b"}[i%2], tasks(100, 700+i))
	}
	log := r.run()
	for b.Loop() {
		require.NoError(b, errOf(Run(b.Context(), log, Options{Nodes: 2})))
	}
	b.ReportMetric(float64(b.N)*10_000/b.Elapsed().Seconds(), "containers/s")
}
