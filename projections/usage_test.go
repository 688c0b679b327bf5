package projections

import (
	"fmt"
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testlog"
)

func (r *rig) total(sinceMs, untilMs, nowMs int64) [6]string {
	response, err := r.Usage(&api.GetUsageRequest{By: byQueue, SinceMs: sinceMs, UntilMs: untilMs}, nowMs)
	require.NoError(r.t, err)
	return figures(response)["total"]
}

func TestUsageAcrossAttemptsRestartsAndPeriods(t *testing.T) {
	r := newRig(t, embeddedLog(t, t.TempDir()))
	r.open()
	l, node := r.script(testlog.Size(8192, 8))
	second := func(n int64) int64 { return startMs + n*1000 }
	at := func(n int64) { r.commit(l); l.NowMs = second(n) }

	keeping := submission()
	keeping.KeepContainers = true
	app, master := startApp(l, node, keeping)
	at(10)
	worker := startWorker(l, app, node, testlog.Size(2048, 2))
	at(40)
	l.End(worker, l.NowMs, testlog.Exited(0))
	at(50)
	worker = startWorker(l, app, node, testlog.Size(2048, 2))
	at(70)
	r.catchUp()
	require.Equal(t, "143360.000", r.total(0, 0, second(60))[0], "running containers count up to now")
	r.reopen()
	l.ElectLeader()
	at(100)
	l.End(master, l.NowMs, testlog.Exited(1))
	l.EndAttempt(app, api.AttemptState_ATTEMPT_STATE_FAILED)
	l.StartAttempt(app)
	at(110)
	master = l.Grant(app, node)
	l.Run(master)
	l.Register(app)
	at(155)
	l.End(worker, second(150), testlog.Exited(0))
	at(160)
	finishApp(l, app, master)
	r.commit(l)

	for _, step := range []func(){r.catchUp, r.reopen, r.rebuildFromNothing} {
		step()
		for _, c := range []struct {
			sinceMs, untilMs        int64
			mbSeconds, vcoreSeconds string
		}{{0, 0, "419840.000", "410.000"}, {second(0), second(100), "266240.000", "260.000"}, {second(100), second(200), "153600.000", "150.000"}} {
			total := r.total(c.sinceMs, c.untilMs, second(999))
			require.Equal(t, []string{c.mbSeconds, c.vcoreSeconds}, total[:2])
		}
		r.requireEverything()
	}
}

func TestUsedAndPreemptedAmountsAndAdvice(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	l, node := r.script(testlog.Size(16384, 16))
	app, master := startApp(l, node, submission())
	l.Ask(app, testlog.Size(8192, 4), 1)
	worker := l.Grant(app, node)
	l.NowMs += 1000
	l.Run(worker)
	l.NowMs += 3000
	l.Emit(&api.PreemptionWarned{ContainerId: worker.Record.GetId(), Preemption: &api.Preemption{}})
	l.End(worker, l.NowMs, &api.Exit{Reason: api.ExitReason_EXIT_REASON_PREEMPTED, PeakMemoryBytes: 1000 << 20, CpuMs: 1000})
	finishApp(l, app, master)
	r.commit(l)
	r.open()

	require.Equal(t, [6]string{"36864.000", "20.000", "3000.000", "1.000", "32768.000", "16.000"}, r.total(0, 0, 0))
	require.Equal(t, [6]string{"18432.000", "10.000", "1000.000", "0.333", "16384.000", "8.000"}, r.total(0, startMs+2000, 0))
	require.Equal(t, [6]string{"18432.000", "10.000", "2000.000", "0.667", "16384.000", "8.000"}, r.total(startMs+2000, 0, 0))
	requireAllSame(t, []*api.SizeAdvice{{
		ApplicationId: app.ID.String(), Name: "job", User: "ann", GrantedMb: 8192, PeakMb: 1000, SuggestedMb: 1280, WastedMbSeconds: "33864.000",
	}}, r.requireUsage(&api.GetUsageRequest{By: byTag}).GetAdvice())
}

func TestUsageBeyondSixtyFourBitsIsExact(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	l, node := r.script(testlog.Size(1<<40, 8))
	huge := submission()
	huge.MasterResource = testlog.Size(1<<40, 1)
	runApp(l, node, huge, monthMs+1)
	r.commit(l)
	r.open()
	require.Equal(t, "2849934140294903627.776", r.total(0, 0, 0)[0])
	totals, err := r.Totals(l.NowMs)
	require.NoError(t, err)
	require.Equal(t, new(big.Int).Lsh(big.NewInt(monthMs+1), 40).String(), totals[0].MbMs.String())
}

func TestRowsPastTheLimitAreFoldedIntoOne(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight = 1
	r.open()
	l, node := r.script(testlog.Size(8192, 8))
	const apps = 17 * 300 // The first summary has too many sets of tags to list.
	for i := range apps {
		runApp(l, node, submission(fmt.Sprintf("run-%d", i), "daily"), int64(1+i*7919%apps))
		if (i+1)%300 == 0 {
			r.commit(l)
			r.catchUp()
		}
	}
	for _, by := range []api.UsageGroup{byTag, byApplication} {
		request := &api.GetUsageRequest{By: by}
		response, err := r.Usage(request, 0)
		require.NoError(t, err)
		require.Len(t, response.GetRows(), 1001)
		require.EqualValues(t, apps-1000, response.GetFoldedRows())
		want, got := r.oracle.usage(request, 0), figures(response)
		require.Equal(t, want["total"], got["total"])
		for i, row := range response.GetRows()[:1000] {
			require.Equal(t, want[row.GetKey()], got[row.GetKey()])
			require.EqualValues(t, 1024*(apps-i), milliseconds(row.GetMbSeconds()).Int64())
		}
		other := response.GetRows()[1000]
		require.Equal(t, "(other)", other.GetKey())
		require.EqualValues(t, 1024*(apps-1000)*(apps-999)/2, milliseconds(other.GetMbSeconds()).Int64())
	}
}

func TestUsageThroughTwoLevelsOfSummaries(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight = 1
	r.open()
	g := testlog.New(r.log, testlog.Options{Applications: 130, CommitEvents: 4})
	for r.write(g, 1) {
		r.catchUp()
	}
	r.reopen()
	require.Greater(t, r.model.cursor.leaves, int64(fanOut*fanOut+fanOut))
	for _, by := range allGroups {
		for _, cutMs := range []int64{0, 30_000, 150_001} {
			r.requireUsage(&api.GetUsageRequest{By: by, SinceMs: startMs + cutMs, UntilMs: r.nowMs() - cutMs})
		}
	}
}

func TestUsageByApplicationReadsSummariesAlone(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight = 1
	r.open()
	l, node := r.script(testlog.Size(8192, 8))
	long, master := startApp(l, node, submission()) // It has lines under both summaries, and is the smallest under the second.
	l.End(startWorker(l, long, node, testlog.Size(2048, 1)), l.NowMs, testlog.Exited(0))
	big := startWorker(l, long, node, testlog.Size(2048, 1))
	const appsPerLeaf = 70
	for leaf := range 2 * fanOut {
		for i := range appsPerLeaf {
			runApp(l, node, submission(), int64(10+(leaf*appsPerLeaf+i)*7919%3000))
		}
		switch leaf {
		case 0:
			l.End(big, l.NowMs, testlog.Exited(0))
			l.End(master, l.NowMs, testlog.Exited(1))
			l.EndAttempt(long, api.AttemptState_ATTEMPT_STATE_FAILED)
			l.StartAttempt(long)
		case fanOut + 1:
			master = l.Grant(long, node)
			l.Run(master)
			l.Register(long)
			l.NowMs++
			finishApp(l, long, master)
		}
		r.commit(l)
		r.catchUp()
	}
	r.reopen()
	require.EqualValues(t, 2*fanOut, r.model.cursor.leaves)
	for leaf := range r.model.cursor.leaves {
		require.NoError(t, r.model.store.write([]row{{key: ledgerKey(0, leaf)}}))
	}

	request := &api.GetUsageRequest{By: byApplication}
	response, err := r.Usage(request, 0)
	require.NoError(t, err)
	want, got := r.oracle.usage(request, 0), figures(response)
	require.EqualValues(t, 2*fanOut*appsPerLeaf+1-maxUsageRows, response.GetFoldedRows())
	require.Equal(t, long.ID.String(), response.GetRows()[0].GetKey())
	smallest := milliseconds(response.GetRows()[maxUsageRows-1].GetMbSeconds())
	for key, amounts := range want {
		if listed, ok := got[key]; ok {
			require.Equal(t, amounts, listed, key)
		} else {
			require.LessOrEqual(t, milliseconds(amounts[0]).Cmp(smallest), 0, key)
		}
	}
}
