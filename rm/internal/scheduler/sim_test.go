package scheduler_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/rm/internal/scheduler"
)

const (
	startMs        = 1_700_000_000_000
	capacityPrefix = "yarn.scheduler.capacity."
)

// files is a configuration directory.
type files struct {
	site, capacity map[string]string
	allocations    string
}

func newFiles() *files { return &files{site: map[string]string{}, capacity: map[string]string{}} }

func (f *files) load(t require.TestingT) *api.Config {
	xml := func(properties map[string]string, prefix string) *fstest.MapFile {
		var text strings.Builder
		for _, key := range slices.Sorted(maps.Keys(properties)) {
			fmt.Fprintf(&text, "<property><name>%s%s</name><value>%s</value></property>\n", prefix, key, properties[key])
		}
		return &fstest.MapFile{Data: []byte("<configuration>\n" + text.String() + "</configuration>")}
	}
	dir := fstest.MapFS{"yarn-site.xml": xml(f.site, "")}
	if len(f.capacity) > 0 {
		dir["capacity-scheduler.xml"] = xml(f.capacity, capacityPrefix)
	}
	if f.allocations != "" {
		dir["fair-scheduler.xml"] = &fstest.MapFile{Data: []byte("<allocations>" + f.allocations + "</allocations>")}
	}
	loaded, err := config.LoadFS(dir)
	require.NoError(t, err)
	return loaded.Cluster
}

// sim plays the manager, the nodes and the masters around a scheduler. Masters register as soon as
// they have a container, ignore warnings, and ask again for a worker that was preempted or lost.
type sim struct {
	t      require.TestingT
	state  *cluster.State
	sched  *scheduler.Scheduler
	nowMs  int64
	wakeMs int64

	record     bool
	log        [][]byte
	decisions  []*api.Event     // Copies of the scheduler's events.
	beforeEmit func(*api.Event) // Sees each of them before it is applied.
	afterRun   func()
	slowNodes  bool // A container that is told to stop ends only when the test says so.

	jobs      []*job
	nodeCount int
}

// job is an application as its master knows it.
type job struct {
	name    string
	id      cluster.AppID
	master  *api.Resource
	label   string
	initial []*api.Ask // What each attempt's master asks for at its start.
	asks    int32

	gangSize int32 // Of the last gang that it asked for.
}

func newSim(t require.TestingT, config *api.Config, record bool) *sim {
	m := &sim{t: t, state: cluster.New(), nowMs: startMs, record: record}
	m.apply(&api.Event{Body: &api.Event_ClusterCreated{ClusterCreated: &api.ClusterCreated{TimestampMs: 1, FeatureLevel: cluster.FeatureLevel}}})
	m.configure(config)
	m.sched = scheduler.New(m.state, m.emit)
	return m
}

func (m *sim) apply(event *api.Event) {
	event.TimeMs = cmp.Or(event.GetTimeMs(), m.nowMs)
	if m.record {
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(event)
		require.NoError(m.t, err)
		m.log = append(m.log, encoded)
	}
	if err := m.state.Apply(event); err != nil {
		require.NoError(m.t, err)
	}
}

func (m *sim) emit(event *api.Event) {
	if m.beforeEmit != nil {
		m.beforeEmit(event)
	}
	if m.record {
		require.Equal(m.t, api.ActorKind_ACTOR_KIND_SCHEDULER, event.GetActor().GetKind())
		require.NotZero(m.t, event.GetCause())
		require.NotZero(m.t, event.GetTimeMs())
		m.decisions = append(m.decisions, proto.CloneOf(event))
	}
	m.apply(event)
}

func (m *sim) configure(config *api.Config) {
	m.apply(&api.Event{Body: &api.Event_ConfigChanged{ConfigChanged: &api.ConfigChanged{Config: config}}})
}

// restart is a new manager that has only the state.
func (m *sim) restart() {
	var err error
	m.state, err = m.state.Clone()
	require.NoError(m.t, err)
	m.sched = scheduler.New(m.state, m.emit)
}

func (m *sim) requireReplayMatches() {
	replayed := cluster.New()
	for _, encoded := range m.log {
		event := &api.Event{}
		require.NoError(m.t, proto.Unmarshal(encoded, event))
		require.NoError(m.t, replayed.Apply(event))
	}
	require.True(m.t, proto.Equal(m.state.Export(), replayed.Export()), "the replay differs from the live state")
}

// crash is how a leader that dies between two events leaves Run.
type crash struct{}

// runAndCrash has the leader die after some grants, if it makes more, and starts the next.
func (m *sim) runAndCrash(grants int) {
	before := m.beforeEmit
	m.beforeEmit = func(event *api.Event) {
		if event.GetContainerGranted() != nil {
			if grants--; grants < 0 {
				panic(crash{})
			}
		}
		if before != nil {
			before(event)
		}
	}
	defer func() {
		if failure := recover(); failure != nil && failure != (crash{}) {
			panic(failure)
		}
		m.beforeEmit = before
		m.restart()
	}()
	m.sched.Run(m.nowMs)
}

func (m *sim) run() {
	for m.wakeMs = m.sched.Run(m.nowMs); m.wakeMs != 0 && m.wakeMs <= m.nowMs; {
		m.wakeMs = m.sched.Run(m.nowMs)
	}
	if m.afterRun != nil {
		m.afterRun()
	}
}

// settle lets the scheduler and the masters answer each other until neither has more to say.
func (m *sim) settle() {
	m.nowMs++
	for m.run(); m.react(); {
		m.run()
	}
}

func (m *sim) pass(durationMs int64) {
	endMs := m.nowMs + durationMs
	for m.wakeMs != 0 && m.wakeMs < endMs {
		m.nowMs = m.wakeMs - 1
		m.settle()
	}
	m.nowMs = endMs - 1
	m.settle()
}

func (m *sim) react() (acted bool) {
	for _, c := range cluster.Sorted(m.state.Containers) {
		switch {
		case m.state.Containers[c.ID] == nil:
		case c.Stopping() && !m.slowNodes:
			m.lose(c, c.Record.GetStop().GetReason())
			acted = true
		case c.Master() && c.App.Attempt().GetState() == api.AttemptState_ATTEMPT_STATE_ALLOCATED:
			m.register(m.jobOf(c.App))
			acted = true
		}
	}
	return acted
}

func (m *sim) jobOf(app *cluster.App) *job {
	at, _ := slices.BinarySearchFunc(m.jobs, app.ID, func(j *job, id cluster.AppID) int { return j.id.Compare(id) })
	return m.jobs[at]
}

func (m *sim) app(j *job) *cluster.App { return m.state.Apps[j.id] }

func (m *sim) addNode(spec *api.NodeSpec) {
	if spec.Id == "" {
		m.nodeCount++
		spec.Id = fmt.Sprintf("n%d:1", m.nodeCount)
	}
	m.apply(&api.Event{Body: &api.Event_NodeRegistered{NodeRegistered: &api.NodeRegistered{Spec: spec}}})
}

func (m *sim) loseNode(n *cluster.Node) {
	m.apply(&api.Event{Body: &api.Event_NodeLeft{NodeLeft: &api.NodeLeft{NodeId: string(n.ID), State: api.NodeState_NODE_STATE_LOST}}})
	for _, c := range cluster.Sorted(n.Containers) {
		if m.state.Containers[c.ID] != nil {
			m.lose(c, api.ExitReason_EXIT_REASON_NODE_LOST)
		}
	}
}

func (m *sim) normalize(queue, label string, requested *api.Resource) (*api.Resource, error) {
	vector, err := m.state.Names().Vector(requested)
	if err != nil {
		return nil, err
	}
	vector, err = m.sched.Normalize(queue, label, vector)
	return m.state.Names().Proto(vector), err
}

func (m *sim) submit(user scheduler.User, submission *api.Submission, initial ...*api.Ask) (*job, error) {
	admission, err := m.sched.Admit(user, submission)
	if err != nil {
		return nil, err
	}
	j := &job{name: submission.GetName(), id: m.state.NextAppID(), initial: initial, asks: int32(len(initial))}
	j.label = cmp.Or(submission.GetMasterLabel(), admission.Label)
	if !submission.GetUnmanaged() {
		if j.master, err = m.normalize(admission.Queue, j.label, submission.GetMasterResource()); err != nil {
			return nil, err
		}
	}
	submission.ApplicationId = j.id.String()
	submitted := &api.ApplicationSubmitted{Submission: submission, User: user.Name, Queue: admission.Queue, Priority: admission.Priority, Label: admission.Label}
	if admission.LifetimeMs > 0 {
		submitted.DeadlineMs = m.nowMs + admission.LifetimeMs
	}
	m.apply(&api.Event{Body: &api.Event_ApplicationIdIssued{ApplicationIdIssued: &api.ApplicationIdIssued{ApplicationId: j.id.String(), User: user.Name}}})
	m.apply(&api.Event{Body: &api.Event_ApplicationSubmitted{ApplicationSubmitted: submitted}})
	m.jobs = append(m.jobs, j)
	m.startAttempt(j)
	return j, nil
}

func (m *sim) startAttempt(j *job) {
	id := m.app(j).AttemptID()
	id.Number++
	m.apply(&api.Event{Body: &api.Event_AttemptStarted{AttemptStarted: &api.AttemptStarted{AttemptId: id.String(), MasterResource: j.master, MasterLabel: j.label}}})
	if j.master == nil {
		m.register(j)
	}
}

func (m *sim) register(j *job) {
	m.apply(&api.Event{Body: &api.Event_MasterRegistered{MasterRegistered: &api.MasterRegistered{AttemptId: m.app(j).AttemptID().String()}}})
	for _, ask := range j.initial {
		_ = m.ask(j, proto.CloneOf(ask)) // A master whose ask is refused lives on.
	}
}

func (m *sim) running(j *job) bool {
	return m.app(j).Attempt().GetState() == api.AttemptState_ATTEMPT_STATE_RUNNING
}

func (m *sim) ask(j *job, ask *api.Ask) error {
	app := m.app(j)
	ask.Label = cmp.Or(ask.GetLabel(), app.Record.GetLabel())
	granted, err := m.normalize(app.Record.GetQueue(), ask.GetLabel(), ask.GetResource())
	if ask.Gang = ask.GetGang() && ask.GetCount() > 0; err == nil && ask.GetGang() {
		j.gangSize = ask.GetCount()
	}
	if err == nil {
		m.apply(&api.Event{Body: &api.Event_AskChanged{AskChanged: &api.AskChanged{AttemptId: app.Attempt().GetId(), Ask: ask, Granted: granted}}})
	}
	return err
}

func (m *sim) end(c *cluster.Container, reason api.ExitReason) {
	exit := &api.Exit{Reason: reason, Requester: c.Record.GetStop().GetRequester(), Diagnostics: c.Record.GetStop().GetDiagnostics()}
	m.apply(&api.Event{Body: &api.Event_ContainerEnded{ContainerEnded: &api.ContainerEnded{ContainerId: c.Record.GetId(), NodeId: c.Record.GetNodeId(), Exit: exit}}})
}

// askAgain adds one to the demand that a container came from.
func (m *sim) askAgain(c *cluster.Container) {
	key := c.Record.GetDemand()
	ask := &api.Ask{Priority: key.GetPriority(), RequestId: key.GetRequestId(), Resource: key.GetRequested(), Count: 1, Label: c.Record.GetLabel()}
	if vector, _ := m.state.DemandKey(key); c.App.Demand(vector) != nil {
		record := c.App.Demand(vector).Record
		ask.Count, ask.Strict = record.GetCount()+1, record.GetStrict()
	}
	m.apply(&api.Event{Body: &api.Event_AskChanged{AskChanged: &api.AskChanged{AttemptId: c.App.Attempt().GetId(), Ask: ask, Granted: c.Record.GetResource()}}})
}

// lose ends a container whose work has to be done again.
func (m *sim) lose(c *cluster.Container, reason api.ExitReason) {
	m.end(c, reason)
	if j := m.jobOf(c.App); c.Master() {
		m.endAttempt(j, api.AttemptState_ATTEMPT_STATE_FAILED)
		m.startAttempt(j)
	} else if c.Record.GetGang() != 0 {
		m.restartGang(j, c)
	} else {
		m.askAgain(c)
	}
}

// restartGang gives back the rest of a gang that has lost a member, and asks for all of it again.
func (m *sim) restartGang(j *job, lost *cluster.Container) {
	for _, c := range lost.App.Gang(lost.Record.GetGang()) {
		m.end(c, cmp.Or(c.Record.GetStop().GetReason(), api.ExitReason_EXIT_REASON_RELEASED))
	}
	key := lost.Record.GetDemand()
	ask := &api.Ask{Priority: key.GetPriority(), RequestId: key.GetRequestId(), Resource: key.GetRequested(), Label: lost.Record.GetLabel(), Gang: true, Count: j.gangSize}
	m.apply(&api.Event{Body: &api.Event_AskChanged{AskChanged: &api.AskChanged{AttemptId: lost.App.Attempt().GetId(), Ask: ask, Granted: lost.Record.GetResource()}}})
}

func (m *sim) endAttempt(j *job, state api.AttemptState) {
	app := m.app(j)
	m.apply(&api.Event{Body: &api.Event_AttemptEnded{AttemptEnded: &api.AttemptEnded{AttemptId: app.Attempt().GetId(), State: state}}})
	for _, c := range cluster.Sorted(app.Containers) {
		m.end(c, api.ExitReason_EXIT_REASON_ATTEMPT_ENDED)
	}
}

func (m *sim) finish(j *job) {
	id := j.id.String()
	m.apply(&api.Event{Body: &api.Event_ApplicationFinished{ApplicationFinished: &api.ApplicationFinished{
		ApplicationId: id, State: api.ApplicationState_APPLICATION_STATE_KILLED, FinalStatus: api.FinalStatus_FINAL_STATUS_KILLED,
	}}})
	m.endAttempt(j, api.AttemptState_ATTEMPT_STATE_KILLED)
	m.apply(&api.Event{Body: &api.Event_ApplicationClosed{ApplicationClosed: &api.ApplicationClosed{ApplicationId: id}}})
	m.jobs = slices.DeleteFunc(m.jobs, func(other *job) bool { return other == j })
}

func (m *sim) move(j *job, user scheduler.User, queue string) error {
	path, err := m.sched.CheckMove(user, m.app(j), queue)
	if err == nil {
		m.apply(&api.Event{Body: &api.Event_ApplicationMoved{ApplicationMoved: &api.ApplicationMoved{ApplicationId: j.id.String(), Queue: path}}})
	}
	return err
}

func (m *sim) prioritize(j *job, user scheduler.User, priority int32) error {
	priority, err := m.sched.CapPriority(user, m.app(j), priority)
	if err == nil {
		m.apply(&api.Event{Body: &api.Event_ApplicationUpdated{ApplicationUpdated: &api.ApplicationUpdated{ApplicationId: j.id.String(), Priority: &priority}}})
	}
	return err
}

func (m *sim) blacklist(j *job, added, removed []string) {
	m.apply(&api.Event{Body: &api.Event_BlacklistChanged{BlacklistChanged: &api.BlacklistChanged{AttemptId: m.app(j).Attempt().GetId(), Added: added, Removed: removed}}})
}

// workers returns a job's containers but for its master, oldest first.
func (m *sim) workers(j *job) []*cluster.Container {
	return slices.DeleteFunc(cluster.Sorted(m.app(j).Containers), (*cluster.Container).Master)
}

// windUp finishes every job, and requires that nothing of them is left, not even a timer.
func (m *sim) windUp() {
	for len(m.jobs) > 0 {
		m.finish(m.jobs[0])
	}
	m.settle()
	require.Zero(m.t, m.wakeMs, "an idle cluster has a timer")
	require.Zero(m.t, m.sched.Leftovers())
	m.requireReplayMatches()
}
