package core

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func roomy() map[string]int { return map[string]int{"a": 20, "b": 20, "c": 20} }

func started(t *testing.T, room map[string]int, components ...*api.ServiceComponent) *world {
	w := newWorld(t, room, components...)
	w.untilReady()
	return w
}

func TestComponentsStartInOrderAndStopAgainstIt(t *testing.T) {
	w := newWorld(t, roomy(), component("web", 2, "serves", after("migrate")), component("migrate", 1, succeeds, once, after("db")), component("db", 2, "serves"))
	require.Equal(t, "it waits for db to be ready", w.core.Status().GetComponents()[1].GetInstances()[0].GetDetail())
	w.untilReady()
	require.Equal(t, []string{"db-0 v1", "db-1 v1", "migrate-0 v1", "web-0 v1", "web-1 v1"}, tasksOf(w.launches))
	require.GreaterOrEqual(t, w.launches[3].started.Sub(w.launches[2].started), time.Second)

	w.core.Stop("alice")
	w.decide()
	w.untilOver()
	require.Equal(t, []string{"web-0 v1 SUCCEEDED", "web-1 v1 SUCCEEDED", "db-0 v1 SUCCEEDED", "db-1 v1 SUCCEEDED"}, w.transitions[len(w.transitions)-4:])
	require.Equal(t, "stopped by alice", w.finish.GetMessage())
	require.False(t, w.finish.GetFailed())
}

func TestAServiceThatNeverComesUpFailsWithTheCause(t *testing.T) {
	for _, program := range []string{crashes, neverReady, succeeds} {
		w := newWorld(t, roomy(), component("db", 1, "serves"), component("web", 1, program, after("db")))
		w.untilOver()
		require.True(t, w.finish.GetFailed())
		require.Regexp(t, `^the service did not start: web-0 \(c00004, after 3 tries\): (the end of its standard error|exited with code 0)`, w.finish.GetMessage())
		require.Empty(t, w.running)
	}
	w := newWorld(t, roomy(), component("web", 1, "serves", func(c *api.ServiceComponent) { c.Resource.MemoryMb = 1 << 20 }))
	w.untilOver()
	require.Contains(t, w.finish.GetMessage(), "above the maximum allocation")
}

func TestBackoffDoublesUpToItsLimitAndIsForgotten(t *testing.T) {
	w := started(t, roomy(), component("web", 1, "serves"))
	saves := w.saves
	crash := func() time.Duration {
		w.end(w.find("web-0 v1").ContainerID, Crashed)
		crashed := w.now
		w.untilReady()
		return w.find("web-0 v1").started.Sub(crashed)
	}
	for _, seconds := range []time.Duration{1, 2, 4, 8, 8} {
		require.Equal(t, seconds*time.Second, crash())
	}
	w.run(stableAfter)
	require.Equal(t, time.Second, crash())
	require.Equal(t, saves, w.saves, "restarts must not fill the log with saves")
	require.Len(t, w.core.Status().GetFailures(), 6)
}

func TestAnInstanceOutOfRetriesStaysDownUntilScaled(t *testing.T) {
	w := started(t, roomy(), component("web", 2, "serves", func(c *api.ServiceComponent) { c.Restart.Retries = new(int32) }))
	w.end(w.find("web-0 v1").ContainerID, Taken)
	w.untilReady()
	w.end(w.find("web-0 v1").ContainerID, Crashed)
	w.killMaster()
	w.startMaster()
	w.run(time.Minute)
	require.Equal(t, []string{"web-1 v1"}, w.tasks())
	require.Equal(t, api.ServicePhase_SERVICE_PHASE_DEGRADED, w.core.Status().GetPhase())

	w.scale("web", 2)
	w.untilReady()
	for _, p := range w.processes() {
		w.end(p.ContainerID, Crashed)
	}
	require.Equal(t, "web-0 failed and is not restarted: the end of its standard error", w.finish.GetMessage())
}

func TestWorkThatEndedWithNoMasterIsNotRepeated(t *testing.T) {
	w := newWorld(t, roomy(), component("load", 3, succeeds, once))
	w.run(2 * tick)
	w.killMaster()
	w.run(time.Minute)
	w.startMaster()
	w.untilOver()
	require.Len(t, w.launches, 3)
	require.False(t, w.finish.GetFailed())
}

func TestUpgradeReplacesOnlyWhatChangedAndKeepsTheScale(t *testing.T) {
	w := started(t, roomy(), component("db", 1, "serves"), component("web", 2, "serves", after("db")), component("old", 1, "serves"))
	w.scale("web", 3)
	w.untilReady()
	w.keepServing("web", 3)
	before := len(w.launches)
	w.upgrade(component("db", 1, "serves"), component("cache", 1, "serves"), component("web", 2, "better", after("db", "cache")))
	w.untilReady()
	w.run(5 * time.Second)
	require.Equal(t, []string{"cache-0 v2", "web-0 v2", "web-1 v2", "web-2 v2"}, tasksOf(w.launches[before:]))
	require.Equal(t, []string{"cache-0 v2", "db-0 v1", "web-0 v2", "web-1 v2", "web-2 v2"}, w.tasks())

	for range 2 { // As after a lost reply.
		version, err := w.core.RollBack(2, "alice")
		require.NoError(t, err)
		require.EqualValues(t, 1, version)
		w.decide()
	}
	w.untilReady()
	w.run(5 * time.Second)
	require.Equal(t, []string{"db-0 v1", "old-0 v1", "web-0 v1", "web-1 v1", "web-2 v1"}, w.tasks())
}

func TestABadUpgradeRollsBackByItself(t *testing.T) {
	huge := func(c *api.ServiceComponent) { c.Resource.MemoryMb = 1 << 20 }
	for _, bad := range []*api.ServiceComponent{component("web", 2, crashes), component("web", 2, neverReady), component("web", 2, "serves", huge)} {
		w := started(t, roomy(), component("db", 2, "serves"), component("web", 2, "serves"))
		w.keepServing("web", 2)
		w.upgrade(component("db", 2, "better"), bad)
		w.untilPhase(api.ServicePhase_SERVICE_PHASE_ROLLING_BACK)
		w.untilReady()
		require.Equal(t, []string{"db-0 v1", "db-1 v1", "web-0 v1", "web-1 v1"}, w.tasks())
		require.Regexp(t, "^version 2 was given up for version 1: .*(standard error|maximum allocation)$", w.core.Status().GetMessage())
		require.Contains(t, w.transitions, "upgrade to v2 FAILED")
	}
}

func TestAnInstanceThatCrashesBeforeItsTurnComesBackAsItWas(t *testing.T) {
	w := started(t, roomy(), component("web", 3, "serves"))
	w.upgrade(component("web", 3, neverReady))
	w.end(w.find("web-2 v1").ContainerID, Crashed)
	w.run(5 * time.Second)
	require.Equal(t, []string{"web-0 v1", "web-0 v2", "web-1 v1", "web-2 v1"}, w.tasks())
}

func TestUpgradeOnAFullCluster(t *testing.T) {
	w := started(t, map[string]int{"a": 3}, component("web", 3, "serves"))
	w.keepServing("web", 2)
	w.upgrade(component("web", 3, "better"))
	w.untilReady()
	require.Equal(t, []string{"web-0 v2", "web-1 v2", "web-2 v2"}, w.tasks())

	w = started(t, map[string]int{"a": 1}, component("web", 1, "serves"))
	w.keepServing("web", 1)
	w.upgrade(component("web", 1, "better"))
	w.untilReady()
	require.Equal(t, "version 2 was given up for version 1: web-0 could not be launched in 10m0s: it waits for a container", w.core.Status().GetMessage())
}

func TestANewMasterGoesOnWithAnUpgradeFromAnyMoment(t *testing.T) {
	for moment := tick; moment < 10*time.Second; moment += tick {
		w := started(t, roomy(), component("web", 3, "serves"))
		w.keepServing("web", 3)
		w.upgrade(component("web", 3, "better"))
		w.run(moment)
		w.killMaster()
		w.run(2 * time.Second)
		w.startMaster()
		require.True(t, w.core.Recovering())
		w.untilReady()
		w.run(time.Minute)
		require.Equal(t, []string{"web-0 v2", "web-1 v2", "web-2 v2"}, tasksOf(w.launches[3:]))
		require.Len(t, w.running, 3)
	}
}

func TestASilentInstanceLeavesTheEndpointsAndIsReplacedOnceLost(t *testing.T) {
	w := started(t, roomy(), component("web", 2, "serves"))
	lost := w.find("web-0 v1")
	lost.mute = true
	w.run(silentAfter + tick)
	require.Equal(t, []string{"web-1"}, w.listed("web"))
	require.Len(t, w.launches, 2)
	w.end(lost.ContainerID, Taken)
	w.untilReady()

	w.now = w.now.Add(time.Hour) // The master itself was held up.
	w.decide()
	require.Len(t, w.listed("web"), 2)
}

func TestAnInstanceIsReplacedAheadOfItsPreemption(t *testing.T) {
	w := started(t, roomy(), component("web", 1, "serves"))
	w.keepServing("web", 1)
	warned := w.find("web-0 v1")
	w.core.Warned(warned.ContainerID, true)
	w.decide()
	w.run(5 * time.Second)
	require.Len(t, w.running, 1)
	require.NotEqual(t, warned, w.find("web-0 v1"))
}

func TestAnAgentThatIgnoresTheOrderToStopIsForced(t *testing.T) {
	w := started(t, roomy(), component("web", 1, "serves"))
	w.find("web-0 v1").mute = true
	w.core.Stop("alice")
	w.decide()
	w.untilOver()
	require.Empty(t, w.running)
}

func TestSpreading(t *testing.T) {
	w := started(t, roomy(), component("plain", 4, "serves"), component("soft", 7, "serves", preferred), component("hard", 3, "serves", required))
	require.Equal(t, map[string]int{"a": 3, "b": 2, "c": 2}, w.perHost("soft"))
	require.Equal(t, map[string]int{"a": 1, "b": 1, "c": 1}, w.perHost("hard"))

	// An instance for which there is no host holds up no other, and starts when one joins.
	w.scale("hard", 4)
	w.run(time.Minute)
	w.scale("plain", 6)
	w.scale("soft", 9)
	w.run(time.Minute)
	require.Len(t, w.running, 6+9+3)
	require.True(t, slices.ContainsFunc(w.core.Status().GetComponents()[2].GetInstances(), func(i *api.ServiceStatus_Instance) bool {
		return i.GetDetail() == "it waits for a container on a host with no other instance of hard"
	}))
	w.room["d"] = 1
	w.untilReady()
}

func TestPreferredSpreadWaitsOnceForEachHostThatIsFull(t *testing.T) {
	w := started(t, map[string]int{"a": 100, "b": 100, "c": 2}, component("web", 62, "serves", preferred))
	require.Equal(t, map[string]int{"a": 30, "b": 30, "c": 2}, w.perHost("web"))
	require.Equal(t, 2*firstTurn, w.launches[61].started.Sub(w.launches[0].started), "one turn to find no fourth host, and one to find c full")
}

func BenchmarkDecideAndDescribeTheLargestService(b *testing.B) {
	w := newWorld(b, map[string]int{"a": 499}, component("db", 500, "serves"), component("web", 500, "serves", after("db")))
	w.run(2 * time.Second)
	for b.Loop() {
		w.decide()
		w.core.Status()
		w.core.Endpoints()
	}
}

func TestAHostThatTakesNoLaunchIsShunned(t *testing.T) {
	w := newWorld(t, roomy(), component("web", 2, "serves"))
	w.refusing = "a"
	w.untilReady()
	require.Equal(t, map[string]int{"b": 2}, w.perHost("web"))
	require.Len(t, w.launches, 3)
}

func TestBadChangesAreRefusedAndChangeNothing(t *testing.T) {
	w := started(t, roomy(), component("web", 1, "serves"))
	upgrade := func(s *api.ServiceSpec) error {
		_, err := w.core.Upgrade(s, "alice")
		return err
	}
	_, err := w.core.RollBack(1, "alice")
	require.ErrorContains(t, err, "no earlier version")
	require.ErrorContains(t, w.core.Scale(map[string]int32{"wbe": 2}, "alice"), `did you mean "web"?`)
	require.ErrorContains(t, w.core.Scale(map[string]int32{"web": -1}, "alice"), "from 0")
	require.ErrorContains(t, w.core.Scale(map[string]int32{"web": 1001}, "alice"), "the limit is 1000")
	require.ErrorContains(t, upgrade(&api.ServiceSpec{Name: "other", Components: []*api.ServiceComponent{component("web", 1, "serves")}}), "cannot rename")
	require.ErrorContains(t, upgrade(service(component("web", 1, "serves", after("web")))), "cycle")
	require.NoError(t, upgrade(service(component("web", 1, "serves"))))
	require.Nil(t, w.core.Decide(w.now).Save)

	w.upgrade(component("web", 1, "better"))
	require.NoError(t, upgrade(service(component("web", 1, "better"))))
	require.ErrorContains(t, upgrade(service(component("web", 1, "best"))), "under way")
	w.core.Stop("alice")
	require.ErrorContains(t, w.core.Scale(map[string]int32{"web": 2}, "alice"), "stopping")
}
