package core

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

func TestALostNodesWorkEndsOnceAndIsDisownedWhenItReturns(t *testing.T) {
	b := newBench(t, loadConfig(t, map[string][]string{"yarn-site.xml": {"yarn.nm.liveness-monitor.expiry-interval-ms", "10000"}}))
	b.addNode("n1:1", size(4096, 4))
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	first := b.addNode("n2:1", size(4096, 4))
	worker := b.worker(app, size(4096, 1))
	b.silent["n2:1"] = true

	b.until(10)
	require.True(t, b.state.Nodes["n2:1"].Usable())
	b.until(11)
	require.Equal(t, api.NodeState_NODE_STATE_LOST, b.state.Nodes["n2:1"].Record.GetState())
	require.EqualValues(t, -100, b.heard(app, 1)[0].GetEnded().GetExit().GetStatus())
	require.Equal(t, "4096/4", fmt.Sprint(b.Queues()[0].GetMaximum().GetMemoryMb(), "/", b.Queues()[0].GetMaximum().GetVcores()))

	_, err := b.Heartbeat(&api.HeartbeatRequest{NodeId: "n2:1", Incarnation: "first"})
	requireKind(t, api.ErrorKind_ERROR_KIND_NOT_REGISTERED, err)
	second := b.addNode("n2:1", size(4096, 4), worker)
	require.Equal(t, []string{worker}, second.GetDisownedContainerIds())
	require.Greater(t, second.GetGeneration(), first.GetGeneration())
	b.report("n2:1", &api.Transition{Body: &api.Transition_Ended_{Ended: &api.Transition_Ended{ContainerId: worker, Exit: exited(0)}}})
	require.Len(t, b.heard(app, 1), 1)
}

func TestANewLeaderStartsEveryClockAfresh(t *testing.T) {
	b, _ := runningApp(t)
	b.silent["n1:1"] = true
	b.restart(3600)
	b.until(3630)
	require.Len(t, b.state.Containers, 1)
	b.until(3631)
	require.Empty(t, b.state.Containers)
}

func TestARestartedNodeKeepsItsContainersAndAWipedOneDoesNot(t *testing.T) {
	b, app := runningApp(t)
	require.Empty(t, b.addNode("n1:1", size(8192, 8), b.master(app)).GetDisownedContainerIds())
	require.EqualValues(t, 1, b.attempt(app).Number)

	_, err := b.RegisterNode(&api.RegisterNodeRequest{Spec: &api.NodeSpec{Id: "n1:1", Incarnation: "second", Capacity: size(8192, 8)}})
	require.NoError(t, err)
	b.commit()
	require.EqualValues(t, 2, b.attempt(app).Number)
	require.False(t, b.history(app).GetAttempts()[0].GetCounted())
	_, err = b.Heartbeat(&api.HeartbeatRequest{NodeId: "n1:1", Incarnation: "first"})
	requireKind(t, api.ErrorKind_ERROR_KIND_CONFLICT, err, "another node manager")
}

func TestANodeReportsOnlyItsOwnContainersAndNothingBeforeTheirGrants(t *testing.T) {
	b, app := runningApp(t)
	b.until(5)
	worker := b.worker(app, size(1024, 1))
	b.addNode("n2:1", size(1024, 1))
	b.report("n2:1", &api.Transition{Body: &api.Transition_Ended_{Ended: &api.Transition_Ended{ContainerId: worker, Exit: exited(0)}}})
	require.Len(t, b.state.Nodes[cluster.NodeID("n1:1")].Containers, 2)
	b.end(worker, 1<<62, &api.Exit{Reason: api.ExitReason_EXIT_REASON_PREEMPTED})
	require.Zero(t, b.history(app).GetUsage().GetMbMs())
	require.Zero(t, b.history(app).GetContainersPreempted())
}
