package whatif

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func gang(members int, ms int64) stage {
	s := tasks(members, ms)
	s.gang = true
	return s
}

func TestAGangIsReplayedWhole(t *testing.T) {
	r := withNodes(t, capacityConfig(t, 50, false), "n1:1", "n2:1")
	r.submitAt(1000, "a", gang(5, 10_000))
	r.submitAt(1000, "b", gang(5, 10_000))
	log := r.run()

	// Plain asks would share the six slots, and wait less on average. One gang waits until the other's tasks end.
	report := mustRun(t, log, Options{Nodes: 3})
	require.Equal(t, Spread{Count: 10, MeanMs: 5000, P95Ms: 10_000, MaxMs: 10_000}, report.Total.Recorded.AskWait)
	require.Equal(t, Spread{Count: 10}, report.Total.WhatIf.AskWait)
	require.Equal(t, 2, mustRun(t, log, Options{Nodes: 1}).Total.WhatIf.NeverFinish, "neither fits one node")
}

func TestAGangThatAReplayPreemptsRunsAgainWhole(t *testing.T) {
	record := func(preempts bool) *recorder {
		r := withNodes(t, capacityConfig(t, 50, preempts), "n1:1", "n2:1")
		r.submitAt(1000, "a", gang(7, 60_000))
		r.submitAt(10_000, "b", tasks(1, 5000))
		return r
	}
	real, replayed := mustRun(t, record(true).run(), Options{}), mustRun(t, record(false).run(), Options{Config: capacityConfig(t, 50, true)})
	for _, a := range []Figures{real.Queues[0].Recorded, replayed.Queues[0].WhatIf} {
		// It starts again when b's master has exited, at 16.9 s.
		require.Equal(t, []int64{7, 76_000}, []int64{int64(a.Preemptions), a.Finish.MaxMs})
	}
	require.EqualValues(t, 60_300, mustRun(t, record(true).run(), Options{Config: capacityConfig(t, 50, false)}).Queues[0].WhatIf.Finish.MaxMs)
}

func TestRandomRecordsWithGangsAreReplayed(t *testing.T) {
	for policy := range policies {
		t.Run(policy, func(t *testing.T) {
			for seed := range seeds() {
				log := recordWithGangs(t, policy, seed, true)
				report, err := Run(t.Context(), log, Options{Nodes: 4, Config: policies["capacity"](t, 80)})
				require.NoError(t, err, "seed %d", seed)
				if !report.Error.Exact {
					t.Errorf("seed %d: %+v", seed, report.Error)
				}
				require.Zero(t, report.Total.WhatIf.NeverFinish, "seed %d", seed)
			}
		})
	}
}
