package rm

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/logbundle"
	"github.com/clew/clew/internal/rpc"
)

func (s *scene) operator(who party) apiconnect.OperatorServiceClient {
	return rpc.Dial(s.peer(who), apiconnect.NewOperatorServiceClient)
}

func (s *scene) tracker() apiconnect.NodeTrackerServiceClient {
	return rpc.Dial(s.peer(anyNode), apiconnect.NewNodeTrackerServiceClient)
}

func (s *scene) refusal(who party, procedure string, request proto.Message) error {
	return s.call(who, procedure, route{request: func(*scene) proto.Message { return request }})
}

func TestAPastMomentShowsWhatThePresentDid(t *testing.T) {
	s := newScene(t)
	admin, user := s.operator(tokenAdmin), s.operator(anotherUser)
	mustCall(s, admin.AddLabels, &api.AddLabelsRequest{Labels: []*api.LabelConfig{{Name: "ssd"}}})
	mustCall(s, admin.UpdateNodeResources, &api.UpdateNodeResourcesRequest{Resources: map[string]*api.Resource{s.node.GetId(): {MemoryMb: 2048, Vcores: 2}}})
	mustCall(s, rpc.Dial(s.peer(appMaster), apiconnect.NewMasterServiceClient).Allocate,
		&api.AllocateRequest{Number: 2, Acknowledged: 1, Asks: []*api.Ask{{Count: 3, Resource: &api.Resource{MemoryMb: 1024, Vcores: 1}}}})
	waits := mustCall(s, user.ListWaits, &api.ListWaitsRequest{})
	require.Len(t, waits.GetApplications(), 1)
	require.Equal(t, s.app, waits.GetApplications()[0].GetApplicationId())
	require.NotEmpty(t, waits.GetApplications()[0].GetDiagnostics())
	require.Empty(t, mustCall(s, user.ListWaits, &api.ListWaitsRequest{Queue: "root.second"}).GetCounts())
	report := func() *api.ApplicationReport {
		return mustCall(s, s.client(appOwner).GetApplication, &api.GetApplicationRequest{ApplicationId: s.app}).GetReport()
	}
	require.Eventually(t, func() bool { return len(report().GetApplication().GetWaits()) > 0 }, time.Minute, 20*time.Millisecond)
	require.Equal(t, []float64{1, 0.5}, []float64{report().GetQueueShare(), report().GetClusterShare()})

	ask := func(atMs int64) []proto.Message {
		return []proto.Message{
			mustCall(s, user.GetCluster, &api.GetClusterRequest{AtMs: atMs}), mustCall(s, user.DescribeQueues, &api.DescribeQueuesRequest{AtMs: atMs}),
			mustCall(s, user.ListWaits, &api.ListWaitsRequest{AtMs: atMs}), mustCall(s, user.GetNode, &api.GetNodeRequest{AtMs: atMs, NodeId: s.node.GetId()}),
			mustCall(s, s.client(anotherUser).ListNodes, &api.ListNodesRequest{AtMs: atMs, States: []api.NodeState{api.NodeState_NODE_STATE_RUNNING}}),
		}
	}
	present := ask(0)
	now := mustCall(s, user.GetCluster, &api.GetClusterRequest{})
	require.Equal(t, []int64{2048, 2048, 3072, 2, 1, 2}, []int64{
		now.GetCapacity().GetMemoryMb(), now.GetLoad().GetAllocated().GetMemoryMb(), now.GetLoad().GetPending().GetMemoryMb(),
		now.GetApplications().GetRunning(), int64(now.GetNodes().GetRunning()), int64(len(now.GetLabels())),
	})
	require.Eventually(t, func() bool {
		return mustCall(s, user.GetCluster, &api.GetClusterRequest{}).GetTimeMs() > now.GetTimeMs()
	}, time.Minute, time.Millisecond)
	mustCall(s, s.client(appOwner).KillApplication, &api.KillApplicationRequest{ApplicationId: s.app})
	mustCall(s, admin.ReplaceNodeLabels, &api.ReplaceNodeLabelsRequest{Labels: map[string]string{s.node.GetId(): "ssd"}})
	require.EqualValues(t, 1, mustCall(s, user.CountApplications, &api.CountApplicationsRequest{}).GetAll().GetKilled())

	require.Empty(t, cmp.Diff(present, ask(now.GetTimeMs()), protocmp.Transform(),
		protocmp.IgnoreFields(&api.GetClusterResponse{}, "time_ms", "utilization"), protocmp.IgnoreFields(&api.DescribeQueuesResponse{}, "time_ms"),
		protocmp.IgnoreFields(&api.ListWaitsResponse{}, "time_ms"), protocmp.IgnoreFields(&api.QueueReport{}, "users"),
		protocmp.IgnoreFields(&api.GetNodeResponse{}, "containers")))
	for _, atMs := range []int64{1, -1, time.Now().Add(time.Hour).UnixMilli()} {
		requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, s.refusal(anotherUser, apiconnect.OperatorServiceGetClusterProcedure, &api.GetClusterRequest{AtMs: atMs}), anotherUser)
	}
}

func TestAnswersSayWhatTheirCallerMayDo(t *testing.T) {
	s := newScene(t)
	for who, want := range map[party][]bool{
		// To administer the cluster and a queue, to view and change the application, and to act as its master.
		anotherUser: {false, false, false, false, false}, viewGroup: {false, false, true, false, false}, queueAdmin: {false, true, true, true, false},
		appOwner: {false, false, true, true, true}, listedAdmin: {true, true, true, true, false},
	} {
		app := mustCall(s, s.client(who).GetApplication, &api.GetApplicationRequest{ApplicationId: s.app})
		queues := mustCall(s, s.operator(who).DescribeQueues, &api.DescribeQueuesRequest{Queue: "second"}).GetQueues()
		require.Len(t, queues, 1)
		require.Equal(t, want, []bool{
			mustCall(s, s.operator(who).GetCaller, &api.GetCallerRequest{}).GetAdministrator(), queues[0].GetMayAdminister(),
			app.GetReport().GetMayView(), app.GetReport().GetMayModify(), app.GetMasterToken() != "",
		}, who)
		if app.GetMasterToken() != "" {
			s.credentials[appMaster] = rpc.Credentials{Token: app.GetMasterToken()}
			require.Equal(t, s.attempt(), mustCall(s, rpc.Dial(s.peer(appMaster), apiconnect.NewMasterServiceClient).RegisterMaster, &api.RegisterMasterRequest{}).GetAttemptId())
		}
	}
	require.Equal(t, []string{"readers"}, mustCall(s, s.operator(anotherUser).GetGroups, &api.GetGroupsRequest{User: "vera"}).GetGroups())
	requireKind(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, s.refusal(anotherUser, apiconnect.OperatorServiceDescribeQueuesProcedure, &api.DescribeQueuesRequest{Queue: "cond"}), anotherUser)
}

func TestANodeShowsItsUtilizationAndKeepsOthersTasksPrivate(t *testing.T) {
	s := newScene(t)
	mustCall(s, s.tracker().Heartbeat, &api.HeartbeatRequest{NodeId: s.node.GetId(), Incarnation: "first", Utilization: &api.Utilization{NodeMemoryMb: 700, NodeVcores: -1}})
	mustCall(s, s.tracker().ReportTransitions, &api.ReportTransitionsRequest{NodeId: s.node.GetId(), Incarnation: "first", Transitions: []*api.Transition{
		{Sequence: 1, Body: &api.Transition_Localizing_{Localizing: &api.Transition_Localizing{ContainerId: s.container, Task: "private words"}}},
	}})
	for who, sees := range map[party]bool{appOwner: true, anotherUser: false} {
		node := mustCall(s, s.operator(who).GetNode, &api.GetNodeRequest{NodeId: s.node.GetId()})
		require.Len(t, node.GetContainers(), 2)
		require.Equal(t, sees, mentions(t, node, "private words"), who)
		require.True(t, proto.Equal(&api.Utilization{NodeMemoryMb: 700}, node.GetReport().GetUtilization()))
	}
	require.EqualValues(t, 700, mustCall(s, s.operator(anotherUser).GetCluster, &api.GetClusterRequest{}).GetUtilization().GetNodeMemoryMb())
}

func TestASignalIsAuditedAndAnEndedContainerKeepsItsRecordAndItsLogs(t *testing.T) {
	s := newScene(t)
	signal := &api.SignalContainerRequest{ContainerId: s.container, Signal: api.Signal_SIGNAL_GRACEFUL_SHUTDOWN}
	mustCall(s, s.operator(ownersProxy).SignalContainer, signal)
	require.EqualValues(t, signal.GetSignal(), s.control.lastSignal.Load())
	newest := mustCall(s, s.operator(tokenAdmin).ListAuditTrail, &api.ListAuditTrailRequest{Actor: "oozie"}).GetEntries()[0].GetEvent()
	require.Equal(t, []string{"olga", s.container}, []string{newest.GetActor().GetName(), newest.GetContainerSignaled().GetContainerId()})

	var bundle bytes.Buffer
	writer := logbundle.NewWriter(&bundle)
	file, err := fstest.MapFS{"syslog": {Data: []byte("the end")}}.Stat("syslog")
	require.NoError(t, err)
	require.NoError(t, writer.AddContainer(s.container))
	require.NoError(t, writer.AddLog(s.container, file, 4, strings.NewReader("end")))
	require.NoError(t, writer.Close())
	peer := s.peer(anyNode)
	put, err := http.NewRequestWithContext(t.Context(), http.MethodPut, peer.URL()+"/logs?node="+s.node.GetId()+"&first="+s.container+"&last="+s.container, &bundle)
	require.NoError(t, err)
	response, err := peer.Do(put)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	mustCall(s, s.tracker().UnregisterNode, &api.UnregisterNodeRequest{NodeId: s.node.GetId(), Incarnation: "first"})
	mustCall(s, s.client(appOwner).KillApplication, &api.KillApplicationRequest{ApplicationId: s.app})

	owner := s.operator(appOwner)
	files := map[string]int64{}
	for _, file := range mustCall(s, owner.ListLogs, &api.ListLogsRequest{ContainerId: s.container}).GetFiles() {
		files[file.GetName()] = file.GetSizeBytes()
	}
	require.Equal(t, map[string]int64{"stderr": 0, "stdout": 0, "syslog": 7}, files)
	ended := mustCall(s, owner.GetContainer, &api.GetContainerRequest{ContainerId: s.container})
	require.Equal(t, api.ExitReason_EXIT_REASON_NODE_LOST, ended.GetContainer().GetExit().GetReason())
	require.Equal(t, "http://"+s.node.GetId(), ended.GetNodeUrl())
	require.True(t, mustCall(s, owner.FailAttempt, &api.FailAttemptRequest{AttemptId: s.attempt()}).GetAlreadyEnded())
	requireKind(t, api.ErrorKind_ERROR_KIND_CONFLICT, s.refusal(appOwner, apiconnect.OperatorServiceSignalContainerProcedure, signal), appOwner)
	requireKind(t, api.ErrorKind_ERROR_KIND_DENIED, s.refusal(anotherUser, apiconnect.OperatorServiceSignalContainerProcedure, signal), anotherUser)
}

func TestQueriesThatShareAnAnswerStillSeeWhatWasAcknowledged(t *testing.T) {
	s := newScene(t)
	ctx, stop := context.WithCancel(t.Context())
	var pollers sync.WaitGroup
	defer pollers.Wait()
	defer stop()
	admin := s.operator(tokenAdmin)
	for range 4 {
		pollers.Go(func() {
			for ctx.Err() == nil {
				_, _ = admin.GetCluster(ctx, connect.NewRequest(&api.GetClusterRequest{}))
			}
		})
	}
	for mb := int64(4096); mb < 4096+30; mb++ {
		mustCall(s, admin.UpdateNodeResources, &api.UpdateNodeResourcesRequest{Resources: map[string]*api.Resource{s.node.GetId(): {MemoryMb: mb, Vcores: 4}}})
		require.Equal(t, mb, mustCall(s, admin.GetCluster, &api.GetClusterRequest{}).GetCapacity().GetMemoryMb())
	}
}
