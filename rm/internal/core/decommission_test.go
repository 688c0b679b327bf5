package core

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
)

func (b *bench) stateOf(node cluster.NodeID) string {
	return strings.TrimPrefix(b.state.Nodes[node].Record.GetState().String(), "NODE_STATE_")
}

func (b *bench) refreshNodes(lists *api.NodeLists) *api.RefreshNodesResponse {
	response, err := b.RefreshNodes(admin, lists)
	require.NoError(b.t, err)
	b.commit()
	return response
}

func draining(timeoutMs int64, hosts ...string) *api.NodeLists {
	return &api.NodeLists{Exclude: hosts, Graceful: true, TimeoutMs: timeoutMs}
}

// workerOnSecondNode has a master on n1, and a worker that fills n2.
func workerOnSecondNode(t *testing.T) (b *bench, app cluster.AppID, worker string) {
	const root = "yarn.scheduler.capacity.root."
	b = newBench(t, loadConfig(t, map[string][]string{"capacity-scheduler.xml": {root + "queues", "default", root + "default.capacity", "100"}}))
	b.addNode("n1:1", size(4096, 4))
	app = b.submit(u1, &api.Submission{})
	b.startMaster(app)
	b.addNode("n2:1", size(4096, 4))
	return b, app, b.worker(app, size(4096, 1))
}

func TestAnUnhealthyNodeTakesNoWorkUntilItIsWell(t *testing.T) {
	b := newBench(t, loadConfig(t, nil))
	b.addNode("n1:1", size(4096, 4))
	b.health["n1:1"] = "/work is 91% full"
	b.until(1)
	app := b.submit(u1, &api.Submission{})
	require.Equal(t, "UNHEALTHY", b.stateOf("n1:1"))
	require.Contains(t, explain.Wait(b.Wait(app)), "because 1 of 1 nodes is unhealthy;")

	b.health["n1:1"] = "/work is 92% full"
	b.restart(0)
	b.until(60)
	require.Equal(t, "/work is 91% full", b.state.Nodes["n1:1"].Record.GetHealthReport())
	b.until(61)
	require.Equal(t, "/work is 92% full", b.state.Nodes["n1:1"].Record.GetHealthReport())
	require.Empty(t, b.state.Containers)

	b.health["n1:1"] = ""
	b.until(62)
	require.Equal(t, "RUNNING", b.stateOf("n1:1"))
	b.startMaster(app)
}

func TestANodeThatRegistersUnhealthyIsGrantedNothing(t *testing.T) {
	b := newBench(t, loadConfig(t, nil))
	b.submit(u1, &api.Submission{})
	_, err := b.RegisterNode(&api.RegisterNodeRequest{Spec: &api.NodeSpec{Id: "n1:1", Incarnation: "first", Capacity: size(4096, 4)}, Unhealthy: strings.Repeat("x", 1<<20)})
	require.NoError(t, err)
	b.commit()
	require.Empty(t, b.state.Containers)
	require.LessOrEqual(t, len(b.state.Nodes["n1:1"].Record.GetHealthReport()), maxHealthReportBytes)
}

func TestContainersOnANodeOutOfUseRunOnAndLeaveTheOthersFree(t *testing.T) {
	b, app, worker := workerOnSecondNode(t)
	b.health["n2:1"] = "ERROR"
	b.until(5)
	require.False(t, b.container(worker).Stopping())
	b.worker(app, size(3072, 1)) // The queue now holds more than all the usable nodes have.
	b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{{Resource: size(1024, 1), Count: 1}}})
	b.end(worker, 0, exited(0))
	require.Len(t, b.state.Containers, 2)
	require.Contains(t, explain.Wait(b.Wait(app)), "(1 of 2 nodes is unhealthy)")

	b.silent["n2:1"] = true
	b.until(40)
	require.Equal(t, "LOST", b.stateOf("n2:1"))
}

func TestAnExcludedNodeLeavesAtOnceAndIsRefusedUntilItIsAllowed(t *testing.T) {
	for name, lists := range map[string]*api.NodeLists{
		"it is in the exclude file":     {Include: []string{"n1", "n2"}, Exclude: []string{"n2"}},
		"it is not in the include file": {Include: []string{"n1"}},
	} {
		b, app, _ := workerOnSecondNode(t)
		require.Equal(t, []string{"n2:1 is DECOMMISSIONED"}, b.refreshNodes(lists).GetChanges())
		require.EqualValues(t, -100, b.heard(app, 1)[0].GetEnded().GetExit().GetStatus())
		require.Empty(t, b.refreshNodes(lists).GetChanges())
		b.restart(0)
		_, err := b.Heartbeat(&api.HeartbeatRequest{NodeId: "n2:1", Incarnation: "first"})
		requireKind(t, api.ErrorKind_ERROR_KIND_NODE_EXCLUDED, err, name)
		_, err = b.RegisterNode(&api.RegisterNodeRequest{Spec: &api.NodeSpec{Id: "N2:7", Incarnation: "new", Capacity: size(1024, 1)}})
		requireKind(t, api.ErrorKind_ERROR_KIND_NODE_EXCLUDED, err, name)

		b.refreshNodes(&api.NodeLists{})
		b.addNode("n2:1", size(4096, 4))
		require.Equal(t, "RUNNING", b.stateOf("n2:1"))
	}
}

func TestAListNamesANodeByItsHostItsAddressOrItsID(t *testing.T) {
	b := newBench(t, loadConfig(t, nil))
	for id, address := range map[string]string{"a:1": "", "a:2": "", "b:1": "10.0.0.2", "[2001:DB8:0::1]:1": "", "c:1": ""} {
		_, err := b.RegisterNode(&api.RegisterNodeRequest{Spec: &api.NodeSpec{Id: id, Address: address, Incarnation: "first", Capacity: size(1024, 1)}})
		require.NoError(t, err)
	}
	response := b.refreshNodes(&api.NodeLists{Exclude: []string{"10.0.0.2", "2001:db8::1", "a:2", "cc"}})
	require.Equal(t, []string{"[2001:DB8:0::1]:1 is DECOMMISSIONED", "a:2 is DECOMMISSIONED", "b:1 is DECOMMISSIONED"}, response.GetChanges())
	require.Contains(t, response.GetWarnings()[0], "names cc, which no known node matches")
}

func TestADecommissioningNodeStaysUntilItsApplicationsHaveEnded(t *testing.T) {
	b, app, worker := workerOnSecondNode(t)
	b.refreshNodes(draining(-1, "n2"))
	require.Empty(t, b.addNode("n2:1", size(4096, 4), worker).GetDisownedContainerIds(), "its node manager may restart")
	b.health["n2:1"] = "ERROR"
	b.until(10)
	b.end(worker, 0, exited(0))
	b.allocate(app, &api.AllocateRequest{Asks: []*api.Ask{{Resource: size(1024, 1), Count: 4}}})
	b.restart(0)
	b.until(100)
	require.Equal(t, "DECOMMISSIONING", b.stateOf("n2:1"))
	require.Zero(t, b.state.Nodes["n2:1"].Allocated)

	b.silent["n2:1"] = true
	b.finish(app, "")
	b.end(b.master(app), 0, exited(0))
	b.until(102)
	require.Empty(t, b.state.Apps)
	require.Equal(t, "DECOMMISSIONING", b.stateOf("n2:1"), "it has yet to clean up")
	b.silent["n2:1"] = false
	b.until(103)
	require.Equal(t, "DECOMMISSIONED", b.stateOf("n2:1"))
}

func TestADecommissionsDeadlineCountsFromItsStartAndOutlastsItsLeader(t *testing.T) {
	b, app, _ := workerOnSecondNode(t)
	b.until(10)
	require.Equal(t, []string{"n2:1 is DECOMMISSIONING, for at most 20s more"}, b.refreshNodes(draining(20_000, "n2")).GetChanges())
	b.until(25)
	lists := draining(20_000, "n2")
	lists.HostTimeoutsMs = map[string]int64{"n2": 50_000}
	require.Equal(t, []string{"n2:1 is DECOMMISSIONING, for at most 35s more"}, b.refreshNodes(lists).GetChanges())

	b.Core = Lead(b.replay(len(b.log)), Options{Key: b.key, Leader: &api.Leader{}, NodeLists: &api.NodeLists{Exclude: []string{"n2"}}}, b.now)
	b.until(59)
	require.Equal(t, "DECOMMISSIONING", b.stateOf("n2:1"))
	b.until(60)
	require.Equal(t, "DECOMMISSIONED", b.stateOf("n2:1"))
	require.Contains(t, b.heard(app, 1)[0].GetEnded().GetExit().GetDiagnostics(), "at the end of its 50s to finish")
}

func TestADecommissionCanBeCalledOffOrForced(t *testing.T) {
	b, _, worker := workerOnSecondNode(t)
	b.refreshNodes(draining(20_000, "n2"))
	require.Equal(t, []string{"n2:1 is RUNNING"}, b.refreshNodes(&api.NodeLists{}).GetChanges())
	b.until(30)
	require.False(t, b.container(worker).Stopping())

	b.refreshNodes(draining(20_000, "n2"))
	b.health["n2:1"] = "ERROR"
	b.until(31)
	require.Equal(t, []string{"n2:1 is UNHEALTHY"}, b.refreshNodes(&api.NodeLists{}).GetChanges())
	b.refreshNodes(draining(20_000, "n2"))
	require.Equal(t, []string{"n2:1 is DECOMMISSIONED"}, b.refreshNodes(&api.NodeLists{Exclude: []string{"n2"}}).GetChanges())
}

func TestAStartTakesChangedListsAndEndsNoContainer(t *testing.T) {
	b, _, worker := workerOnSecondNode(t)
	b.Core = Lead(b.replay(len(b.log)), Options{Key: b.key, Leader: &api.Leader{}, NodeLists: &api.NodeLists{Exclude: []string{"n2"}, TimeoutMs: 9000}}, b.now)
	b.until(8)
	require.Equal(t, "DECOMMISSIONING", b.stateOf("n2:1"))
	require.False(t, b.container(worker).Stopping())
}

// silentNodes has a cluster of which some nodes fall silent at the start.
func silentNodes(t *testing.T, silent, nodes int) (b *bench, lost func() int) {
	b = newBench(t, loadConfig(t, nil))
	for i := range nodes {
		id := fmt.Sprint("n", i, ":1")
		b.addNode(id, size(1024, 1))
		b.silent[id] = i < silent
	}
	return b, func() int { return b.state.NodesIn(api.NodeState_NODE_STATE_LOST) }
}

func TestExpiryPausesOnlyForAThirdOfALargeCluster(t *testing.T) {
	for _, c := range []struct{ silent, nodes, lost int }{{4, 12, 0}, {12, 12, 0}, {4, 10, 0}, {4, 13, 4}, {9, 9, 9}} {
		b, lost := silentNodes(t, c.silent, c.nodes)
		b.until(31)
		require.Equal(t, c.lost, lost(), "%+v", c)
		require.Equal(t, c.lost == 0, b.Silence().PausesExpiry(), "%+v", c)
	}
}

func TestNodesAndMastersThatComeBackLateFromAPauseAreNotLost(t *testing.T) {
	b, lost := silentNodes(t, 0, 12)
	app := b.submit(u1, &api.Submission{})
	b.startMaster(app)
	for _, node := range b.nodes {
		b.silent[node] = true
	}
	b.until(700) // Past the master's own expiry.
	clear(b.silent)
	gone := b.nodes[0]
	if gone == b.container(b.master(app)).Record.GetNodeId() {
		gone = b.nodes[1]
	}
	b.silent[gone] = true
	b.until(730)
	require.Equal(t, Silence{Present: 12, Silent: 1}, b.Silence())
	require.Zero(t, lost())
	b.until(731)
	require.Equal(t, 1, lost())
	require.EqualValues(t, 1, b.attempt(app).Number)
}

func TestAPauseOfExpiryHasAnEnd(t *testing.T) {
	b, lost := silentNodes(t, 6, 12)
	b.until(930)
	require.Zero(t, lost())
	b.until(932)
	require.Equal(t, 6, lost())
	require.False(t, b.Silence().PausesExpiry())
}
