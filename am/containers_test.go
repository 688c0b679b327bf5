package am_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/internal/fake"
	"github.com/clew/clew/api"
)

func TestLaunchesShareCallsWithinTheNodesLimits(t *testing.T) {
	c, m := start(t, slots(2500))
	large := &api.LaunchSpec{Arguments: []string{strings.Repeat("x", 1<<20)}}
	for i, id := range granted(t, m, 2500) {
		if i < 10 {
			m.Launch(id, "large", large)
		}
		m.Launch(id, "small", spec)
	}
	c.Await(t, func() bool { return len(c.Starts) == 2500 })
	c.Do(func() {
		require.Less(t, c.Calls["StartContainers"], 1250)
		require.Equal(t, "large", c.Starts[9].GetTask())
	})
}

func TestRefusedLaunchIsReleasedAndSparesItsNeighbours(t *testing.T) {
	c, m := start(t, func(c *fake.Cluster) {
		c.Slots = 3
		c.Refuse = func(start *api.StartContainersRequest_Start) *api.Error {
			if start.GetTask() == "refused" {
				return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "shutting down")
			}
			return nil
		}
	})
	ids := granted(t, m, 3)
	m.Launch(ids[0], "not UTF-8", &api.LaunchSpec{Arguments: []string{"\xff"}})
	m.Launch(ids[1], "refused", spec)
	m.Launch(ids[2], "good", spec)
	kinds := map[string]api.ErrorKind{}
	for range 2 {
		ended := next[am.Ended](t, m)
		require.Equal(t, api.ExitReason_EXIT_REASON_RELEASED, ended.Exit.GetReason())
		kinds[ended.Task] = api.KindOf(ended.LaunchErr)
	}
	require.Equal(t, map[string]api.ErrorKind{"not UTF-8": api.ErrorKind_ERROR_KIND_INVALID, "refused": api.ErrorKind_ERROR_KIND_CONFLICT}, kinds)
	c.Await(t, func() bool { return c.Live[ids[2]] == "good" })
}

func TestSilentNodesGrantIsReleased(t *testing.T) {
	c, m := start(t, slots(1))
	cut(c, fake.LoseRequest, "StartContainers")
	m.Launch(granted(t, m, 1)[0], "task", spec)
	require.Equal(t, api.ErrorKind_ERROR_KIND_UNREACHABLE, api.KindOf(next[am.Ended](t, m).LaunchErr))
}

func TestLaunchWhoseRepliesAreLostCountsIfItRan(t *testing.T) {
	c, m := start(t, slots(1))
	id := granted(t, m, 1)[0]
	var before int
	c.Do(func() { before = c.Calls["Allocate"] })
	c.Do(func() {
		c.Fault = func(method string) fake.Fault {
			if method == "Allocate" && c.Calls[method] > before && len(c.Starts) > 0 {
				c.End(id, fake.Exited(0)) // Just ahead of the release.
			} else if method == "StartContainers" {
				return fake.LoseReply
			}
			return fake.None
		}
	})
	m.Launch(id, "task", spec)
	ended := next[am.Ended](t, m)
	require.True(t, ended.Succeeded())
	require.NoError(t, ended.LaunchErr)
}

func TestStopReachesTheNodeOrElseTheManager(t *testing.T) {
	c, m := start(t, slots(3))
	ids := granted(t, m, 3)
	m.Launch(ids[0], "running", spec)
	m.Launch(ids[1], "cut off", spec)
	c.Await(t, func() bool { return len(c.Starts) == 2 })
	for i, reason := range []api.ExitReason{
		api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER, api.ExitReason_EXIT_REASON_RELEASED, api.ExitReason_EXIT_REASON_RELEASED,
	} {
		m.Stop(ids[i])
		ended := next[am.Ended](t, m)
		require.Equal(t, reason, ended.Exit.GetReason())
		require.NoError(t, ended.LaunchErr)
		require.False(t, ended.Failed() || ended.Succeeded())
		cut(c, fake.LoseRequest, "StopContainers")
	}
}

func TestWarnedGrantIsGivenBackUnlessItRunsOrIsSpared(t *testing.T) {
	c, m := start(t, slots(3))
	ids := granted(t, m, 3)
	running, warned, spared := ids[0], ids[1], ids[2]
	m.Launch(running, "running", spec)
	c.Await(t, func() bool { return len(c.Starts) == 1 })
	c.Do(func() {
		for _, id := range ids {
			c.Warn(id, false)
		}
		c.Warn(spared, true)
	})
	for _, id := range ids {
		require.Equal(t, am.Preemption{ContainerID: id, Deadline: time.UnixMilli(5000)}, next[am.Preemption](t, m))
	}
	require.Equal(t, am.Preemption{ContainerID: spared, Cancelled: true}, next[am.Preemption](t, m))
	m.Launch(warned, "warned", spec)
	m.Launch(spared, "spared", spec)
	require.Equal(t, warned, next[am.Ended](t, m).ContainerID)
	c.Await(t, func() bool { return len(c.Starts) == 2 })
	c.Do(func() { require.Equal(t, map[string]string{running: "running", spared: "spared"}, c.Live) })
}
