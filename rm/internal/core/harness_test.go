package core

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
)

const startMs = 1_700_000_000_000

var (
	admin = User{Name: "admin", Admin: true, CheckACLs: true}
	u1    = User{Name: "u1", CheckACLs: true}
	u2    = User{Name: "u2", CheckACLs: true}
)

func size(memoryMb, vcores int64) *api.Resource {
	return &api.Resource{MemoryMb: memoryMb, Vcores: vcores}
}

// loadConfig reads files given as name, then key and value in turn.
func loadConfig(t require.TestingT, files map[string][]string) *api.Config {
	tree := fstest.MapFS{}
	for name, settings := range files {
		xml := "<configuration>"
		for i := 0; i < len(settings); i += 2 {
			xml += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", settings[i], settings[i+1])
		}
		tree[name] = &fstest.MapFile{Data: []byte(xml + "</configuration>")}
	}
	loaded, err := config.LoadFS(tree)
	require.NoError(t, err)
	return loaded.Cluster
}

// bench is a Core with a test clock, nodes that do as they are told, and a log in memory.
type bench struct {
	t *testing.T
	*Core
	log       []Commit
	nodes     []string
	silent    map[string]bool
	health    map[string]string
	sequences map[string]uint64
	calls     uint64
}

func newBench(t *testing.T, clusterConfig *api.Config) *bench {
	b := &bench{t: t, silent: map[string]bool{}, health: map[string]string{}, sequences: map[string]uint64{}}
	b.Core = Lead(cluster.New(), Options{Key: auth.NewKey(), Leader: &api.Leader{}, Config: clusterConfig}, startMs)
	t.Cleanup(func() {
		b.commit()
		require.True(t, proto.Equal(b.state.Export(), b.replay(len(b.log)).Export()), "the replay differs from the live state")
	})
	return b
}

func (b *bench) commit() {
	b.Settle()
	for b.Backlog() > 0 {
		b.log = append(b.log, b.Cut())
	}
}

func (b *bench) replay(commits int) *cluster.State {
	state := cluster.New()
	for i, commit := range b.log[:commits] {
		_, err := state.ApplyCommit(uint64(i+1), commit.TimeMs, commit.Payload)
		require.NoError(b.t, err)
	}
	return state
}

// restart replaces the Core with one that has only the log, at a time in seconds.
func (b *bench) restart(second int64) {
	b.commit()
	b.Core = Lead(b.replay(len(b.log)), Options{Key: b.key, Leader: &api.Leader{}}, max(b.now, startMs+second*1000))
	b.commit()
}

// until lets the seconds pass, with every node that is not silent calling in each.
func (b *bench) until(second int64) {
	for b.commit(); b.now < startMs+second*1000; b.commit() {
		b.SetTime(b.now + 1000)
		for _, node := range b.nodes {
			if !b.silent[node] {
				b.obey(node)
			}
		}
		b.Sweep()
	}
}

func (b *bench) addNode(id string, capacity *api.Resource, containers ...string) *api.RegisterNodeResponse {
	response, err := b.RegisterNode(&api.RegisterNodeRequest{Spec: &api.NodeSpec{Id: id, Incarnation: "first", Capacity: capacity}, ContainerIds: containers})
	require.NoError(b.t, err)
	if _, known := b.sequences[id]; !known {
		b.nodes, b.sequences[id] = append(b.nodes, id), 0
	}
	b.commit()
	return response
}

// obey carries out a node's orders, and those that follow from them.
func (b *bench) obey(node string) {
	for {
		b.commit()
		response, err := b.Heartbeat(&api.HeartbeatRequest{NodeId: node, Incarnation: "first", Unhealthy: b.health[node]})
		if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NODE_EXCLUDED {
			b.silent[node] = true
			return
		}
		require.NoError(b.t, err)
		if len(response.GetOrders()) == 0 {
			return
		}
		for _, order := range response.GetOrders() {
			switch {
			case order.GetLaunch() != nil:
				b.launch(order.GetLaunch().GetContainerId())
			case order.GetHalt() != nil:
				b.end(order.GetHalt().GetContainerId(), 0, &api.Exit{Reason: order.GetHalt().GetStop().GetReason()})
			default:
				b.report(node, &api.Transition{Body: &api.Transition_Cleaned_{Cleaned: &api.Transition_Cleaned{ApplicationId: order.GetClean().GetApplicationId()}}})
			}
		}
	}
}

func (b *bench) report(node string, transition *api.Transition) {
	b.sequences[node]++
	transition.Sequence = b.sequences[node]
	for range 2 { // Any call may come twice.
		_, err := b.ReportTransitions(&api.ReportTransitionsRequest{NodeId: node, Incarnation: "first", Transitions: []*api.Transition{transition}})
		require.NoError(b.t, err)
	}
	b.commit()
}

func (b *bench) container(id string) *cluster.Container {
	parsed, err := cluster.ParseContainerID(id)
	require.NoError(b.t, err)
	require.Contains(b.t, b.state.Containers, parsed)
	return b.state.Containers[parsed]
}

func (b *bench) launch(id string) {
	node := b.container(id).Record.GetNodeId()
	b.report(node, &api.Transition{Body: &api.Transition_Localizing_{Localizing: &api.Transition_Localizing{ContainerId: id}}})
	b.report(node, &api.Transition{Body: &api.Transition_Running_{Running: &api.Transition_Running{ContainerId: id}}})
}

func (b *bench) end(id string, agoMs int64, exit *api.Exit) {
	b.report(b.container(id).Record.GetNodeId(),
		&api.Transition{AgoMs: agoMs, Body: &api.Transition_Ended_{Ended: &api.Transition_Ended{ContainerId: id, Exit: exit}}})
}

func exited(code int32) *api.Exit {
	return &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED, Code: code}
}

// prepare gets an id, and completes a submission with a master of 1024/1.
func (b *bench) prepare(user User, submission *api.Submission) *Prepared {
	issued, err := b.NewApplication(user)
	require.NoError(b.t, err)
	submission.ApplicationId = issued.GetApplicationId()
	if submission.MasterResource == nil {
		submission.MasterResource = size(1024, 1)
	}
	prepared, err := Prepare(b.key, &api.SubmitApplicationRequest{Submission: submission, MasterLaunch: &api.LaunchSpec{Arguments: []string{"master"}}})
	require.NoError(b.t, err)
	return prepared
}

func (b *bench) submit(user User, submission *api.Submission) cluster.AppID {
	prepared := b.prepare(user, submission)
	_, err := b.Submit(user, prepared)
	require.NoError(b.t, err)
	b.commit()
	return prepared.ID
}

func (b *bench) attempt(id cluster.AppID) cluster.AttemptID { return b.state.Apps[id].AttemptID() }

func (b *bench) master(id cluster.AppID) string {
	return b.state.Apps[id].Attempt().GetMasterContainerId()
}

// startMaster launches the granted master, which registers.
func (b *bench) startMaster(id cluster.AppID) *api.RegisterMasterResponse {
	require.NotEmpty(b.t, b.master(id), "the master has no container: %v", b.Wait(id))
	b.obey(b.container(b.master(id)).Record.GetNodeId())
	response, err := b.RegisterMaster(b.attempt(id), &api.RegisterMasterRequest{})
	require.NoError(b.t, err)
	return response
}

// allocate numbers a request, acknowledges all so far, and returns the notices that follow from it.
func (b *bench) allocate(id cluster.AppID, request *api.AllocateRequest) []*api.Notice {
	b.calls++
	request.Number, request.Acknowledged = b.calls, b.state.Apps[id].Session.GetLastNotice()
	_, err := b.Allocate(b.attempt(id), request)
	require.NoError(b.t, err)
	b.commit()
	return b.heard(id, request.GetAcknowledged())
}

func (b *bench) heard(id cluster.AppID, after uint64) []*api.Notice {
	response, err := b.AwaitNotices(b.attempt(id), &api.AwaitNoticesRequest{After: after})
	require.NoError(b.t, err)
	return response.GetNotices()
}

// worker asks for one container, and launches it.
func (b *bench) worker(id cluster.AppID, resource *api.Resource) string {
	notices := b.allocate(id, &api.AllocateRequest{Asks: []*api.Ask{{Resource: resource, Count: 1}}})
	require.Len(b.t, notices, 1)
	b.launch(notices[0].GetGranted().GetContainerId())
	return notices[0].GetGranted().GetContainerId()
}

func (b *bench) finish(id cluster.AppID, diagnostics string) {
	_, err := b.FinishMaster(b.attempt(id), &api.FinishMasterRequest{FinalStatus: api.FinalStatus_FINAL_STATUS_SUCCEEDED, Diagnostics: diagnostics})
	require.NoError(b.t, err)
	b.commit()
}

// history returns an application's record as the log alone gives it, even after it has closed.
func (b *bench) history(id cluster.AppID) *api.Application {
	b.commit()
	state, seen := cluster.New(), &recordKeeper{id: id}
	state.Observe(seen)
	for i, commit := range b.log {
		_, err := state.ApplyCommit(uint64(i+1), commit.TimeMs, commit.Payload)
		require.NoError(b.t, err)
	}
	return seen.record
}

type recordKeeper struct {
	cluster.Unobserved
	id     cluster.AppID
	record *api.Application
}

func (k *recordKeeper) AppChanged(app *cluster.App) {
	if app.ID == k.id {
		k.record = app.Record
	}
}

func requireKind(t *testing.T, kind api.ErrorKind, err error, mentions ...string) {
	t.Helper()
	require.Equal(t, kind, api.KindOf(err), "%v", err)
	for _, words := range mentions {
		require.ErrorContains(t, err, words)
	}
}
