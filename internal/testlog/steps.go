package testlog

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

var (
	valueOf = protoreflect.ValueOfMessage

	// bodyFields finds an event's field by the type of its body.
	bodyFields = func() map[protoreflect.MessageDescriptor]protoreflect.FieldDescriptor {
		fields := (&api.Event{}).ProtoReflect().Descriptor().Oneofs().ByName("body").Fields()
		byType := map[protoreflect.MessageDescriptor]protoreflect.FieldDescriptor{}
		for i := range fields.Len() {
			byType[fields.Get(i).Message()] = fields.Get(i)
		}
		return byType
	}()
)

// Size is an amount of memory and vcores.
func Size(mb, vcores int64) *api.Resource { return &api.Resource{MemoryMb: mb, Vcores: vcores} }

// Config is a small configuration with leaves of these names under the root.
func Config(queues ...string) *api.Config {
	root := &api.QueueConfig{Name: "root", Path: "root", Parent: true}
	for _, name := range queues {
		root.Children = append(root.Children, &api.QueueConfig{Name: name, Path: "root." + name})
	}
	return &api.Config{
		Policy: api.Policy_POLICY_FIFO, MinimumAllocation: Size(128, 1), AllocationStep: Size(128, 1), DefaultMaxAttempts: 2, GlobalMaxAttempts: 4,
		NodeHeartbeatMs: 1000, NodeExpiryMs: 600_000, MasterExpiryMs: 600_000, GrantExpiryMs: 600_000, Root: root,
	}
}

func (l *Log) byUser(user string, body proto.Message) {
	l.EmitAs(&api.Actor{Kind: api.ActorKind_ACTOR_KIND_USER, Name: user}, api.Cause_CAUSE_REQUEST, l.NowMs, body)
}

func (l *Log) byMaster(app *cluster.App, body proto.Message) {
	l.EmitAs(&api.Actor{Kind: api.ActorKind_ACTOR_KIND_MASTER, Name: app.Attempt().GetId()}, api.Cause_CAUSE_REQUEST, l.NowMs, body)
}

func (l *Log) byScheduler(cause api.Cause, timeMs int64, body proto.Message) {
	l.EmitAs(&api.Actor{Kind: api.ActorKind_ACTOR_KIND_SCHEDULER}, cause, timeMs, body)
}

func (l *Log) byManager(cause api.Cause, body proto.Message) {
	l.EmitAs(&api.Actor{Kind: api.ActorKind_ACTOR_KIND_MANAGER}, cause, l.NowMs, body)
}

func (l *Log) byNode(node *cluster.Node, timeMs int64, body proto.Message) {
	actor := &api.Actor{Kind: api.ActorKind_ACTOR_KIND_NODE, Name: string(node.ID), Sequence: node.Record.GetLastReport() + 1}
	l.EmitAs(actor, api.Cause_CAUSE_REQUEST, timeMs, body)
}

// ElectLeader begins the next epoch, as a restart of the manager does.
func (l *Log) ElectLeader() {
	l.byManager(api.Cause_CAUSE_STARTUP, &api.LeaderElected{Epoch: l.State.NextEpoch(), Leader: &api.Leader{ManagerId: "test", Url: "http://127.0.0.1:1"}})
}

// AddNode registers a node, or brings one back.
func (l *Log) AddNode(id cluster.NodeID, capacity *api.Resource) *cluster.Node {
	spec := &api.NodeSpec{Id: string(id), Incarnation: "first", Capacity: capacity, Url: "http://" + string(id)}
	l.EmitAs(&api.Actor{Kind: api.ActorKind_ACTOR_KIND_NODE, Name: string(id)}, api.Cause_CAUSE_REQUEST, l.NowMs, &api.NodeRegistered{Spec: spec})
	return l.State.Nodes[id]
}

// Issue issues the next application id.
func (l *Log) Issue(user string) cluster.AppID {
	id := l.State.NextAppID()
	l.byUser(user, &api.ApplicationIdIssued{ApplicationId: id.String(), User: user})
	return id
}

// Submit uses an issued id, and starts the first attempt. The submission's queue is a full path.
func (l *Log) Submit(id cluster.AppID, submission *api.Submission) *cluster.App {
	app := l.submit(id, submission, "")
	l.StartAttempt(app)
	return app
}

func (l *Log) submit(id cluster.AppID, submission *api.Submission, rejection string) *cluster.App {
	user := l.State.Issued[id].GetUser()
	submission.ApplicationId = id.String()
	l.byUser(user, &api.ApplicationSubmitted{
		Submission: submission, User: user, Queue: submission.GetQueue(), MaxAttempts: cmp.Or(submission.GetMaxAttempts(), 2),
		Launch:  &api.SealedLaunch{Open: &api.LaunchSpec{Builtin: true, Arguments: []string{"am", "shell"}}, KeyId: l.State.Cluster.GetKeyId()},
		TraceId: cluster.TraceID(id), Rejection: rejection,
	})
	return l.State.Apps[id]
}

// StartAttempt begins the next attempt, which then waits for its master's container.
func (l *Log) StartAttempt(app *cluster.App) {
	id := app.AttemptID()
	id.Number++
	l.byManager(api.Cause_CAUSE_SUBMISSION, &api.AttemptStarted{AttemptId: id.String(), MasterResource: app.Record.GetSubmission().GetMasterResource()})
}

// Register has the master of the current attempt register.
func (l *Log) Register(app *cluster.App) {
	l.byMaster(app, &api.MasterRegistered{AttemptId: app.Attempt().GetId(), Host: cluster.NodeID(app.Attempt().GetMasterNodeId()).Host()})
}

// Ask sets how many more workers of a size an application wants.
func (l *Log) Ask(app *cluster.App, size *api.Resource, count int32) {
	l.byMaster(app, &api.AskChanged{AttemptId: app.Attempt().GetId(), Ask: &api.Ask{Resource: size, Count: count}, Granted: size})
}

// Sync ends a master's call, which acknowledges every notice.
func (l *Log) Sync(app *cluster.App) {
	heard := app.Session.GetLastNotice()
	l.byMaster(app, &api.MasterSynced{AttemptId: app.Attempt().GetId(), Number: app.Session.GetLastAllocate() + 1, Acknowledged: heard, RepliedThrough: heard})
}

// Grant serves one container of an application's first demand.
func (l *Log) Grant(app *cluster.App, node *cluster.Node) *cluster.Container {
	id, demand := l.State.NextContainerID(app), app.Demands[0].Record
	l.byScheduler(api.Cause_CAUSE_SCHEDULING, l.NowMs,
		&api.ContainerGranted{ContainerId: id.String(), NodeId: string(node.ID), Demand: demand.GetKey(), Resource: demand.GetResource()})
	return l.State.Containers[id]
}

// Localize has a container's node accept its launch.
func (l *Log) Localize(c *cluster.Container, task string) {
	l.byNode(c.Node, l.NowMs, &api.ContainerLocalizing{ContainerId: c.Record.GetId(), NodeId: c.Record.GetNodeId(), Task: task})
}

// Run has a container's process start, after its launch is accepted if it has not been.
func (l *Log) Run(c *cluster.Container) {
	if c.Record.GetLocalizingMs() == 0 {
		l.Localize(c, "")
	}
	l.byNode(c.Node, l.NowMs, &api.ContainerRunning{ContainerId: c.Record.GetId(), NodeId: c.Record.GetNodeId()})
}

// Exited is the exit of a process that ended by itself.
func Exited(code int32) *api.Exit {
	exit := &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED, Code: code}
	if code != 0 {
		exit.Diagnostics = fmt.Sprintf("exited with code %d", code)
	}
	return exit
}

// End has a container's node report that it ended at a time, which may be past.
func (l *Log) End(c *cluster.Container, timeMs int64, exit *api.Exit) {
	exit.Status = cluster.ExitStatus(exit)
	l.byNode(c.Node, timeMs, &api.ContainerEnded{ContainerId: c.Record.GetId(), NodeId: c.Record.GetNodeId(), Exit: exit})
}

// Unregister gives the master's verdict.
func (l *Log) Unregister(app *cluster.App, status api.FinalStatus, diagnostics string) {
	l.byMaster(app, &api.MasterUnregistered{AttemptId: app.Attempt().GetId(), FinalStatus: status, Diagnostics: diagnostics})
}

// EndAttempt ends the current attempt. A failure is counted unless its master was taken away.
func (l *Log) EndAttempt(app *cluster.App, state api.AttemptState) {
	exit := app.Attempt().GetMasterExit()
	l.byManager(api.Cause_CAUSE_MASTER_ENDED, &api.AttemptEnded{
		AttemptId: app.Attempt().GetId(), State: state, Diagnostics: exit.GetDiagnostics(), ExitStatus: cluster.ExitStatus(exit),
		Counted: state == api.AttemptState_ATTEMPT_STATE_FAILED && cluster.Failed(exit),
	})
}

// Fail ends an application whose attempts are used up.
func (l *Log) Fail(app *cluster.App, diagnostics string) {
	l.byManager(api.Cause_CAUSE_ATTEMPT_ENDED, &api.ApplicationFinished{
		ApplicationId: app.Record.GetId(), State: api.ApplicationState_APPLICATION_STATE_FAILED,
		FinalStatus: api.FinalStatus_FINAL_STATUS_FAILED, Diagnostics: diagnostics,
	})
}

// Close takes a finished application out of the live state.
func (l *Log) Close(app *cluster.App) {
	l.byManager(api.Cause_CAUSE_APPLICATION_ENDED, &api.ApplicationClosed{ApplicationId: app.Record.GetId()})
}
