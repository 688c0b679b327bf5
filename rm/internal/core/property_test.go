package core

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/projections"
)

// world is a manager's parts without its goroutines: a Core, a real log and real projections.
type world struct {
	t      *testing.T
	random *rand.Rand
	*Core
	configs   []*api.Config
	log       eventlog.Store
	writer    *eventlog.Writer
	views     *projections.Projections
	viewsDir  string
	viewsSaid bytes.Buffer
	// Every id so far, so that commands also name things that are long over.
	apps       []cluster.AppID
	counter    uint64
	containers []string
}

func TestLiveStoredAndReplayedStatesAgree(t *testing.T) {
	seeds := uint64(12)
	if os.Getenv("CLEW_LONG_TESTS") == "1" {
		seeds = 300
	}
	configs := []*api.Config{config.Default().Cluster}
	for _, dir := range []string{"testdata/capacity", "testdata/fair"} {
		loaded, err := config.Load(dir)
		require.NoError(t, err)
		configs = append(configs, loaded.Cluster)
	}
	seen, ran := map[cluster.EventKind]int{}, uint64(0)
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ran++
			dir := t.TempDir()
			log, err := eventlog.OpenEmbedded(filepath.Join(dir, "log"))
			require.NoError(t, err)
			w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), configs: configs, log: log, viewsDir: filepath.Join(dir, "projections")}
			w.openViews()
			defer func() { require.NoError(t, errors.Join(w.views.Close(), w.log.Close())) }()
			w.Core = &Core{key: auth.NewKey(), now: startMs}
			if seed%4 == 3 {
				w.writer = eventlog.NewWriter(log, eventlog.Position{})
				w.append(Commit{Payload: firstLevelPayload(w.key.ID()), TimeMs: startMs})
			}
			w.lead(configs[seed%3])
			w.commit()
			for range 600 {
				w.step()
			}
			w.compare()
			w.drain()
			w.audit(seen)
		})
	}
	if ran < seeds {
		return // One seed, picked with -run, need not reach everything.
	}
	for _, kind := range []cluster.EventKind{"container_ended", "preemption_warned", "master_unregistered", "application_moved",
		"node_left", "wait_changed", "snapshot_written", "application_closed", "node_cleaned", "task_changed",
		"node_health_changed", "node_decommissioning", "node_recommissioned", "leader_resigned", "feature_level_raised",
		"node_labels_replaced", "node_resources_updated", "container_signaled", "tracking_url_changed"} {
		require.NotZero(t, seen[kind], "the commands never led to %s", kind)
	}
}

func (w *world) next() uint64 {
	w.counter++
	return w.counter
}

func pick[T any](w *world, from []T) (chosen T) {
	if len(from) > 0 {
		chosen = from[w.random.IntN(len(from))]
	}
	return chosen
}

// step runs one command. It may be refused, and must never panic.
func (w *world) step() {
	user, queue := pick(w, []User{u1, u2, admin}), pick(w, []string{"", "default", "a", "b", "a", "b"})
	node := fmt.Sprint("n", w.random.IntN(3), ":1")
	incarnation := incarnationOf(w.state.Nodes[cluster.NodeID(node)])
	attempt := cluster.AttemptID{App: pick(w, w.apps), Number: 1}
	if app := pick(w, w.state.SortedApps()); app != nil && w.random.IntN(10) > 0 {
		attempt = app.AttemptID()
	}
	amount := size(int64(1+w.random.IntN(6))*512, int64(1+w.random.IntN(2)))

	switch roll := w.random.IntN(107); {
	case roll >= 103:
		w.intervene(user, attempt, node)
	case roll >= 100:
		w.administer()
	case roll < 6:
		spec := &api.NodeSpec{Id: node, Incarnation: incarnation, Capacity: size(4096, 4), Rack: pick(w, []string{"", "r1"})}
		if w.random.IntN(8) == 0 {
			spec.Incarnation = fmt.Sprint(w.next())
		}
		_, _ = w.RegisterNode(&api.RegisterNodeRequest{Spec: spec, Unhealthy: w.healthReport()})
	case roll < 7:
		_, _ = w.UnregisterNode(&api.UnregisterNodeRequest{NodeId: node, Incarnation: incarnation})
	case roll < 13:
		w.submit(user, &api.Submission{Queue: queue, MasterResource: size(1024, 1), KeepContainers: w.random.IntN(2) == 0,
			Unmanaged: w.random.IntN(5) == 0, LifetimeMs: pick(w, []int64{0, 0, 0, 20_000})})
	case roll < 25:
		_, _ = w.RegisterMaster(attempt, &api.RegisterMasterRequest{})
	case roll < 45:
		w.allocate(attempt, amount)
	case roll < 47:
		_, _ = w.FinishMaster(attempt, &api.FinishMasterRequest{FinalStatus: api.FinalStatus_FINAL_STATUS_SUCCEEDED})
	case roll < 48:
		_, _ = w.Kill(user, &api.KillApplicationRequest{ApplicationId: attempt.App.String()})
	case roll < 50:
		_, _ = w.Move(admin, &api.MoveApplicationRequest{ApplicationId: attempt.App.String(), Queue: queue})
	case roll < 51:
		_, _ = w.Update(user, &api.UpdateApplicationRequest{ApplicationId: attempt.App.String(), Priority: new(int32(w.random.IntN(5)))})
	case roll < 52:
		_, _ = w.RefreshConfig(admin, pick(w, w.configs))
	case roll < 68:
		w.reportAtRandom()
	case roll < 78:
		w.obey(cluster.NodeID(node))
	case roll < 88:
		w.SetTime(w.now + pick(w, []int64{1, 10, 300, 1000, 1000, 4000, 4000, 16_000}))
		w.Sweep()
	case roll < 97:
		w.commit()
	case roll < 98:
		w.crash()
	case w.random.IntN(5) > 0:
		w.Settle()
	default:
		w.compare()
	}
	if w.random.IntN(3) > 0 {
		w.Settle()
	}
}

func (w *world) healthReport() string {
	if w.random.IntN(8) > 0 {
		return ""
	}
	return fmt.Sprint("fault ", w.next())
}

func (w *world) administer() {
	switch roll := w.random.IntN(10); roll {
	case 0:
		_, _ = w.RaiseFeatureLevel(admin, &api.RaiseFeatureLevelRequest{Level: uint32(1 + w.random.IntN(3))})
	case 1:
		_, _ = w.HandOver(admin, &api.HandOverRequest{})
		for w.Backlog() > 0 {
			w.append(w.Cut())
		}
		w.lead(nil)
	default:
		_, _ = w.RefreshNodes(admin, &api.NodeLists{
			Include: pick(w, [][]string{nil, nil, nil, {"n0", "n1"}}), Exclude: pick(w, [][]string{nil, nil, {"n0"}, {"n1", "n2:1"}}),
			Graceful: w.random.IntN(4) > 0, TimeoutMs: pick(w, []int64{-1, 0, 10_000}),
		})
		if roll == 2 {
			w.crash()
		}
	}
	if w.Settle(); w.state.Cluster.GetNodeLists() != nil {
		for _, node := range w.state.Nodes {
			barred := w.whyBarred(node.Record.GetSpec()) != ""
			require.True(w.t, !node.Present() || barred == node.Decommissioning(), "%v under %v", node.Record, w.state.Cluster.GetNodeLists())
		}
	}
}

// intervene is what an operator does by hand.
func (w *world) intervene(user User, attempt cluster.AttemptID, node string) {
	label := pick(w, []string{"ssd", "gpu"})
	switch w.random.IntN(8) {
	case 0:
		_, _ = w.AddLabels(admin, &api.AddLabelsRequest{Labels: []*api.LabelConfig{{Name: label, Exclusive: label == "gpu"}}})
	case 1:
		_, _ = w.RemoveLabels(admin, &api.RemoveLabelsRequest{Names: []string{label}})
	case 2, 3:
		name := pick(w, []string{node, cluster.NodeID(node).Host()})
		_, _ = w.ReplaceNodeLabels(admin, &api.ReplaceNodeLabelsRequest{Labels: map[string]string{name: pick(w, []string{label, ""})}})
	case 4, 5:
		resources := map[string]*api.Resource{node: pick(w, []*api.Resource{nil, size(2048, 2), size(8192, 8)})}
		_, _ = w.UpdateNodeResources(admin, &api.UpdateNodeResourcesRequest{Resources: resources})
	case 6:
		_, _ = w.FailAttempt(user, attempt)
	default:
		if container := pick(w, cluster.Sorted(w.state.Containers)); container != nil {
			_ = w.NoteSignal(admin, container.ID, api.Signal_SIGNAL_GRACEFUL_SHUTDOWN)
		}
	}
	w.Settle()
	var allocated, pending cluster.Resources
	for _, app := range w.state.Apps {
		wanted, _ := app.Pending()
		allocated, pending = allocated.Add(app.Allocated), pending.Add(wanted)
	}
	load := w.Survey().Queues[0].GetLoad()
	require.Equal(w.t, []int64{allocated[cluster.Memory], pending[cluster.Memory], int64(len(w.state.Containers))},
		[]int64{load.GetAllocated().GetMemoryMb(), load.GetPending().GetMemoryMb(), int64(load.GetContainers())})
}

func incarnationOf(node *cluster.Node) string {
	if node == nil {
		return "first"
	}
	return node.Record.GetSpec().GetIncarnation()
}

func (w *world) submit(user User, submission *api.Submission) {
	issued, err := w.NewApplication(user)
	require.NoError(w.t, err)
	submission.ApplicationId = issued.GetApplicationId()
	request := &api.SubmitApplicationRequest{Submission: submission}
	if !submission.GetUnmanaged() {
		request.MasterLaunch = &api.LaunchSpec{Arguments: []string{"master"}, Environment: map[string]string{"SECRET": "s"}}
	}
	prepared, err := Prepare(w.key, request)
	require.NoError(w.t, err)
	_, _ = w.Submit(user, prepared)
	w.apps = append(w.apps, prepared.ID)
}

func (w *world) allocate(attempt cluster.AttemptID, amount *api.Resource) {
	request := &api.AllocateRequest{Number: w.next(), Tasks: []*api.TaskTransition{{Number: w.next(), Task: "t"}},
		Asks: []*api.Ask{{Resource: amount, Priority: int32(w.random.IntN(2)), Count: int32(w.random.IntN(6))}}}
	if place := pick(w, []string{"", "", "n0", "/r1"}); place != "" {
		request.Asks = append(request.Asks, &api.Ask{Resource: amount, Place: place, Count: 1})
	}
	if len(request.Asks) == 1 && request.Number%4 == 1 {
		request.Asks[0].Gang, request.Asks[0].RequestId = true, 1
	}
	if app := w.state.Apps[attempt.App]; app != nil {
		request.Acknowledged = uint64(w.random.IntN(int(app.Session.GetLastNotice()) + 1))
		if container := pick(w, cluster.Sorted(app.Containers)); container != nil && w.random.IntN(4) == 0 {
			request.Release = []string{container.Record.GetId()}
		}
	}
	switch w.random.IntN(12) {
	case 0:
		request.BlacklistAdd = []string{"n1"}
	case 2:
		request.Lockstep, request.TrackingUrl = true, fmt.Sprint("http://page/", request.Number)
	case 1:
		request.BlacklistRemove = []string{"n1"}
	}
	_, _ = w.Allocate(attempt, request)
}

// reportAtRandom lets a node say anything about a container, in order or not, and sometimes an old one.
func (w *world) reportAtRandom() {
	container := pick(w, cluster.Sorted(w.state.Containers))
	if container == nil {
		return
	}
	w.containers = append(w.containers, container.Record.GetId())
	id := w.containers[max(0, len(w.containers)-1-w.random.IntN(2))]
	transition := pick(w, []*api.Transition{
		{Body: &api.Transition_Localizing_{Localizing: &api.Transition_Localizing{ContainerId: id}}},
		{Body: &api.Transition_Running_{Running: &api.Transition_Running{ContainerId: id}}},
		{Body: &api.Transition_Ended_{Ended: &api.Transition_Ended{ContainerId: id, Exit: &api.Exit{
			Reason: api.ExitReason(w.random.IntN(len(api.ExitReason_name))), Code: int32(w.random.IntN(2)),
		}}}},
	})
	transition.AgoMs = int64(w.random.IntN(3000))
	w.report(container.Node, transition)
}

func (w *world) report(node *cluster.Node, transition *api.Transition) {
	transition.Sequence = w.next()
	_, err := w.ReportTransitions(&api.ReportTransitionsRequest{
		NodeId: string(node.ID), Incarnation: incarnationOf(node), Transitions: []*api.Transition{transition, transition},
	})
	require.NoError(w.t, err)
}

func (w *world) obey(id cluster.NodeID) {
	node := w.state.Nodes[id]
	response, _ := w.Heartbeat(&api.HeartbeatRequest{NodeId: string(id), Incarnation: incarnationOf(node), Unhealthy: w.healthReport()})
	for _, order := range response.GetOrders() {
		switch launch, halt := order.GetLaunch(), order.GetHalt(); {
		case launch != nil:
			w.report(node, &api.Transition{Body: &api.Transition_Localizing_{Localizing: &api.Transition_Localizing{ContainerId: launch.GetContainerId()}}})
			w.report(node, &api.Transition{Body: &api.Transition_Running_{Running: &api.Transition_Running{ContainerId: launch.GetContainerId()}}})
		case halt != nil:
			w.report(node, &api.Transition{Body: &api.Transition_Ended_{Ended: &api.Transition_Ended{
				ContainerId: halt.GetContainerId(), Exit: &api.Exit{Reason: halt.GetStop().GetReason()},
			}}})
		default:
			w.report(node, &api.Transition{Body: &api.Transition_Cleaned_{Cleaned: &api.Transition_Cleaned{ApplicationId: order.GetClean().GetApplicationId()}}})
		}
	}
}

func (w *world) append(commit Commit) {
	if commit.Snapshot != 0 {
		w.writer.NameSnapshot(commit.Snapshot)
	}
	_, err := w.writer.Append(context.Background(), commit.TimeMs, commit.Payload)
	require.NoError(w.t, err)
}

func (w *world) commit() {
	for w.Settle(); w.Backlog() > 0; {
		w.append(w.Cut())
	}
}

func (w *world) openViews() {
	var err error
	w.views, err = projections.Open(context.Background(), projections.Options{Dir: w.viewsDir, Log: w.log, Logger: slog.New(slog.NewTextHandler(&w.viewsSaid, nil))})
	require.NoError(w.t, err)
}

// lead starts a manager as a real one starts: from the projections, and the log's tail.
func (w *world) lead(clusterConfig *api.Config) {
	state, position, err := w.views.Current(context.Background())
	require.NoError(w.t, err)
	w.writer = eventlog.NewWriter(w.log, w.replayInto(state, position, func(*api.Event) {}))
	w.Core = Lead(state, Options{Key: w.key, Leader: &api.Leader{}, Config: clusterConfig, SnapshotBytes: 4000}, w.now)
}

// crash commits only some of the events that wait, as a batch may be split anywhere, and starts a new manager.
func (w *world) crash() {
	if w.Backlog() > 0 {
		commit, batch := w.Cut(), &api.EventBatch{}
		require.NoError(w.t, proto.Unmarshal(commit.Payload, batch))
		batch.Events = batch.Events[:w.random.IntN(len(batch.Events))]
		w.append(Commit{Payload: encode(batch), TimeMs: commit.TimeMs})
	}
	require.NoError(w.t, w.views.Close())
	if w.random.IntN(2) == 0 {
		require.NoError(w.t, os.RemoveAll(w.viewsDir))
	}
	w.openViews()
	w.lead(nil)
}

func (w *world) replayInto(state *cluster.State, after eventlog.Position, each func(*api.Event)) eventlog.Position {
	for reader := eventlog.NewReader(w.log, after); ; {
		commit, err := reader.Next(context.Background())
		if errors.Is(err, io.EOF) {
			return reader.Position()
		}
		require.NoError(w.t, err)
		events, err := state.ApplyCommit(uint64(commit.Slot), commit.TimeMs, commit.Payload)
		require.NoError(w.t, err)
		for _, event := range events {
			each(event)
		}
	}
}

// compare finds the live state in the log, in its newest snapshot with the tail, and in Badger.
func (w *world) compare() {
	ctx := context.Background()
	w.commit()
	requireLive := func(what string, state *cluster.State) {
		if live, other := w.state.Export(), state.Export(); !proto.Equal(live, other) {
			w.t.Fatalf("the state %s differs from the live one:\n%s", what, cmp.Diff(live, other, protocmp.Transform()))
		}
	}
	replayed := cluster.New()
	head := w.replayInto(replayed, eventlog.Position{}, func(*api.Event) {})
	requireLive("replayed from the log", replayed)
	fromSnapshot, _, err := projections.StateAt(ctx, w.log, &api.GetStateRequest{})
	require.NoError(w.t, err)
	requireLive("from a snapshot", fromSnapshot)

	require.NoError(w.t, w.views.Await(ctx, head.Slot))
	require.NoError(w.t, w.views.Close())
	w.viewsSaid.Reset()
	w.openViews()
	require.NoError(w.t, w.views.Await(ctx, head.Slot))
	require.NotContains(w.t, w.viewsSaid.String(), "rebuilding", "the state must come from Badger")
	w.views.View(func(restored *cluster.State) { requireLive("restored from Badger", restored) })
}

// drain kills every application, after which nothing may be left.
func (w *world) drain() {
	for _, app := range w.state.SortedApps() {
		_, _ = w.Kill(admin, &api.KillApplicationRequest{ApplicationId: app.Record.GetId()})
	}
	for range 3 {
		w.SetTime(w.now + finishingGraceMs/2 + 1)
		w.Sweep()
		for n := range 3 {
			w.Settle()
			w.obey(cluster.NodeID(fmt.Sprint("n", n, ":1")))
		}
	}
	w.compare()
	require.Empty(w.t, w.state.Apps)
	require.Empty(w.t, w.state.Containers)
}

// audit does its own sums over the events: no node is over-granted, and each container is granted and ended once.
func (w *world) audit(seen map[cluster.EventKind]int) {
	resized := map[string]*api.Resource{}
	capacity, held, granted := map[string]*api.Resource{}, map[string]*api.Resource{}, map[string]*api.Resource{}
	unhealthy, draining := map[string]bool{}, map[string]bool{}
	var memoryOnly bool
	var level uint32
	w.replayInto(cluster.New(), eventlog.Position{}, func(event *api.Event) {
		seen[cluster.KindOf(event)]++
		switch body := cluster.BodyOf(event).(type) {
		case *api.ConfigChanged:
			memoryOnly = body.GetConfig().GetMemoryOnly()
		case *api.ClusterCreated:
			level = body.GetFeatureLevel()
		case *api.FeatureLevelRaised:
			level = body.GetLevel()
		case *api.NodeHealthChanged:
			unhealthy[body.GetNodeId()] = body.GetReport() != ""
		case *api.NodeDecommissioning:
			draining[body.GetNodeId()] = true
		case *api.NodeRecommissioned:
			draining[body.GetNodeId()] = false
		case *api.NodeLeft:
			unhealthy[body.GetNodeId()], draining[body.GetNodeId()] = false, false
		case *api.NodeRegistered:
			capacity[body.GetSpec().GetId()] = body.GetSpec().GetCapacity()
		case *api.NodeResourcesUpdated:
			resized[body.GetNodeId()] = body.GetResource()
		case *api.ContainerGranted:
			require.False(w.t, unhealthy[body.GetNodeId()] || draining[body.GetNodeId()], "%s is granted on a node that is out of use", body.GetContainerId())
			require.NotContains(w.t, granted, body.GetContainerId())
			granted[body.GetContainerId()] = body.GetResource()
			node, amount := body.GetNodeId(), body.GetResource()
			held[node] = size(held[node].GetMemoryMb()+amount.GetMemoryMb(), held[node].GetVcores()+amount.GetVcores())
			has := resized[node]
			if has == nil {
				has = capacity[node]
			}
			require.LessOrEqual(w.t, held[node].GetMemoryMb(), has.GetMemoryMb())
			require.True(w.t, memoryOnly || held[node].GetVcores() <= has.GetVcores())
		case *api.ContainerEnded:
			node, amount := body.GetNodeId(), granted[body.GetContainerId()]
			require.NotNil(w.t, amount, "%s ends twice", body.GetContainerId())
			granted[body.GetContainerId()] = nil
			held[node] = size(held[node].GetMemoryMb()-amount.GetMemoryMb(), held[node].GetVcores()-amount.GetVcores())
		}
		require.LessOrEqual(w.t, cluster.KindOf(event).Level(), level)
	})
	for id, amount := range granted {
		require.Nil(w.t, amount, "%s never ends", id)
	}
}
