package core

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/text"
)

func TestAFailedMasterIsStartedAgainUntilItsAttemptsAreUsed(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("n1:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	first, worker := b.attempt(app), b.worker(app, size(1024, 1))

	b.end(b.master(app), 0, exited(0)) // An exit of 0 without unregistering is a failure too.
	require.True(t, b.container(worker).Stopping())
	_, err := b.Allocate(first, &api.AllocateRequest{Number: 99})
	requireKind(t, api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED, err)
	require.Empty(t, b.startMaster(app).GetInherited())

	b.end(b.master(app), 0, exited(3))
	record := b.history(app)
	require.Equal(t, api.ApplicationState_APPLICATION_STATE_FAILED, record.GetState())
	require.Contains(t, record.GetDiagnostics(), "2 of 2 allowed attempts failed")
	require.EqualValues(t, 3, record.GetAttempts()[1].GetExitStatus())
	require.NotZero(t, record.GetClosedMs())
	require.Empty(t, b.state.Apps)
}

func TestOldFailuresFallOutOfTheWindow(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("n1:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{FailureWindowMs: 5000})
	for second := int64(6); second <= 18; second += 6 {
		b.until(second)
		b.end(b.master(app), 0, exited(1))
	}
	require.EqualValues(t, 4, b.attempt(app).Number)
	b.until(19)
	b.end(b.master(app), 0, exited(1))
	require.Empty(t, b.state.Apps)
}

func TestAMasterThatOutlivedItsSupervisorHasNotFailed(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("n1:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{MaxAttempts: 1})
	b.startMaster(app)
	b.end(b.master(app), 0, &api.Exit{Reason: api.ExitReason_EXIT_REASON_STATUS_LOST})
	require.Len(t, b.state.Apps, 1)
	require.EqualValues(t, 2, b.attempt(app).Number)
}

func TestPreemptionNeverCountsAsAFailure(t *testing.T) {
	const capacity = "yarn.scheduler.capacity."
	b := newBench(t, loadConfig(t, map[string][]string{
		"yarn-site.xml": {"yarn.resourcemanager.scheduler.monitor.enable", "true"},
		"capacity-scheduler.xml": {capacity + "root.queues", "a,b", capacity + "root.a.capacity", "0", capacity + "root.b.capacity", "100",
			capacity + "root.a.maximum-applications", "10", capacity + "maximum-am-resource-percent", "1",
			capacity + "root.a.user-limit-factor", "-1", capacity + "root.b.user-limit-factor", "-1"},
	}))
	b.addNode("n1:1", size(2048, 2))
	victim := b.submit(u1, &api.Submission{Queue: "a", MaxAttempts: 1})
	for round := int64(1); round <= 3; round++ {
		b.startMaster(victim)
		owner := b.submit(u2, &api.Submission{Queue: "b", MasterResource: size(2048, 2)})
		b.until(30 * round)
		b.startMaster(owner)
		b.finish(owner, "")
		b.end(b.master(owner), 0, exited(0))
		if round == 2 {
			b.restart(0)
		}
	}
	b.startMaster(victim)
	b.end(b.master(victim), 0, exited(1))

	record := b.history(victim)
	var statuses []int32
	var counted []bool
	for _, attempt := range record.GetAttempts() {
		statuses, counted = append(statuses, attempt.GetExitStatus()), append(counted, attempt.GetCounted())
	}
	require.Equal(t, []int32{-102, -102, -102, 1}, statuses)
	require.Equal(t, []bool{false, false, false, true}, counted)
	require.Equal(t, api.ApplicationState_APPLICATION_STATE_FAILED, record.GetState())
	require.Len(t, record.GetPreemptors(), 3)
}

func TestUsageIsRightAcrossAttemptsAndARestart(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("n1:1", size(8192, 8))
	app := b.submit(u1, &api.Submission{KeepContainers: true})
	b.startMaster(app)
	b.until(10)
	worker := b.worker(app, size(2048, 2))
	b.until(40)
	b.end(worker, 0, exited(0))
	b.until(50)
	worker = b.worker(app, size(2048, 2))
	b.until(60)
	b.restart(70)
	b.until(110)
	b.end(b.master(app), 10_000, exited(1)) // It ended at 100, so the second master holds from 110.
	require.Equal(t, worker, b.startMaster(app).GetInherited()[0].GetContainerId())
	b.until(150)
	b.end(worker, 0, exited(0))
	require.Equal(t, worker, b.heard(app, 0)[0].GetEnded().GetContainerId())
	b.until(160)
	b.finish(app, "")
	b.end(b.master(app), 0, exited(0))

	usage := b.history(app).GetUsage()
	require.Equal(t, []int64{419_840_000, 410_000}, []int64{usage.GetMbMs(), usage.GetVcoreMs()})
}

func TestAMasterThatHasUnregisteredIsGivenTime(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("n1:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	b.worker(app, size(1024, 1))
	b.finish(app, "")
	b.finish(app, "a repeat changes nothing")
	b.until(30)
	require.Len(t, b.state.Containers, 1)
	require.False(t, b.container(b.master(app)).Stopping())
	b.until(32)
	require.Empty(t, b.state.Apps)
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, b.history(app).GetFinalStatus())
	require.Empty(t, b.history(app).GetDiagnostics())
}

func TestASilentMasterAndAnUnusedGrantExpire(t *testing.T) {
	b := newBench(t, loadConfig(t, map[string][]string{"yarn-site.xml": {"yarn.am.liveness-monitor.expiry-interval-ms", "60000",
		"yarn.resourcemanager.rm.container-allocation.expiry-interval-ms", "20000"}}))
	b.addNode("n1:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{{Resource: size(1024, 1), Count: 1}}})
	b.until(20)
	require.Len(t, b.state.Containers, 2)
	b.until(22)
	require.Equal(t, api.ExitReason_EXIT_REASON_EXPIRED, b.heard(app, 1)[0].GetEnded().GetExit().GetReason())

	b.until(82)
	require.EqualValues(t, 1, b.attempt(app).Number)
	b.until(84)
	require.EqualValues(t, 2, b.attempt(app).Number)
	require.Len(t, b.state.Containers, 1)
	require.Contains(t, b.history(app).GetAttempts()[0].GetDiagnostics(), "did not call the manager for 1m0s")
}

func TestALifetimeCanBeChangedAndEndsTheApplication(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	app := b.submit(u1, &api.Submission{LifetimeMs: 5000})
	b.until(4)
	_, err := b.Update(u1, &api.UpdateApplicationRequest{ApplicationId: app.String(), LifetimeMs: new(int64(6000))})
	require.NoError(t, err)
	b.until(9)
	require.False(t, b.state.Apps[app].Finished())
	b.until(10)
	require.Equal(t, "Killed at the end of its lifetime of 10s", b.history(app).GetDiagnostics())
}

func TestHugeDiagnosticsAreCut(t *testing.T) {
	huge := strings.Repeat("é🙂", 8<<20/6)
	requireCut := func(stored string) {
		t.Helper()
		require.LessOrEqual(t, len(stored), text.MaxDiagnosticsBytes)
		require.True(t, utf8.ValidString(stored))
		require.Contains(t, stored, "[cut from ")
	}
	b := newBench(t, config.Default().Cluster)
	b.addNode("n1:1", size(4096, 4))
	finished, killed := b.submit(u1, &api.Submission{}), b.submit(u1, &api.Submission{})
	b.startMaster(finished)
	b.end(b.worker(finished, size(1024, 1)), 0, &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED, Code: 1, Diagnostics: huge})
	b.finish(finished, huge)
	_, err := b.Kill(u1, &api.KillApplicationRequest{ApplicationId: killed.String(), Reason: huge})
	require.NoError(t, err)
	b.restart(0)

	requireCut(b.history(finished).GetDiagnostics())
	requireCut(b.history(finished).GetFirstFailure().GetExit().GetDiagnostics())
	requireCut(b.history(killed).GetDiagnostics())
}

func TestAMasterWhoseGrantExpiredInAnOutageLosesNoAttempt(t *testing.T) {
	b := newBench(t, loadConfig(t, nil))
	b.addNode("n1:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{MaxAttempts: 1})
	b.restart(3600)
	response, err := b.Heartbeat(&api.HeartbeatRequest{NodeId: "n1:1", Incarnation: "first"})
	require.NoError(t, err)
	require.Empty(t, response.GetOrders(), "the node would refuse the launch, and that would count")
	b.until(3620)
	require.EqualValues(t, 2, b.attempt(app).Number)
	b.startMaster(app)
}
