package whatif

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/testlog"
	"github.com/clew/clew/rm/internal/core"
)

const epochMs = 1_700_000_000_000

// loadConfig reads files, each given as keys and values in turn, or as one whole text.
func loadConfig(t testing.TB, files map[string][]string) *api.Config {
	tree := fstest.MapFS{}
	for name, settings := range files {
		xml := "<configuration>"
		for i := 0; i+1 < len(settings); i += 2 {
			xml += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", settings[i], settings[i+1])
		}
		if xml += "</configuration>"; len(settings) == 1 {
			xml = settings[0]
		}
		tree[name] = &fstest.MapFile{Data: []byte(xml)}
	}
	loaded, err := config.LoadFS(tree)
	require.NoError(t, err)
	return loaded.Cluster
}

// recorder writes a log by driving a core with nodes and masters that react to their orders and
// notices, as real ones do. It shares no code with the replay.
type recorder struct {
	t testing.TB
	*core.Core
	key    auth.Key
	log    eventlog.Store
	writer *eventlog.Writer
	nowMs  int64 // Since epochMs.
	wakeMs int64
	due    map[int64][]func()
	// random, if set, shuffles what is due in one millisecond and lets some of it share a round.
	random *rand.Rand
	// stopMs is how long a node takes to stop a container.
	stopMs func() int64

	orders  map[string]uint64 // The newest that each node has taken.
	plans   map[cluster.AppID]*plan
	masters []*reactiveMaster
}

// plan is an application. Its stages run one after another.
type plan struct {
	user, queue string
	submission  *api.Submission
	stages      []stage
	// thinkMs is how long its master takes to do anything.
	thinkMs func() int64
	// crashAfterMs, if set, is how long its first master lives.
	crashAfterMs int64
	id           cluster.AppID
}

type stage struct {
	tasksMs  []int64
	memoryMb int64
	window   int    // The most tasks under way at once, or 0.
	spare    int32  // How many more containers it asks for than it needs, at first.
	host     string // Where it would like to run.
	failures int    // How many runs fail, and are repeated.
	gang     bool   // All its tasks run at once, and all run again if one does not succeed.
}

func newRecorder(t testing.TB, clusterConfig *api.Config) *recorder {
	r := &recorder{
		t: t, key: auth.NewKey(), log: testlog.NewMemory(), due: map[int64][]func(){}, stopMs: func() int64 { return 0 },
		orders: map[string]uint64{}, plans: map[cluster.AppID]*plan{},
	}
	r.writer = eventlog.NewWriter(r.log, eventlog.Position{})
	r.Core = core.Lead(cluster.New(), core.Options{Key: r.key, Leader: &api.Leader{}, Config: clusterConfig}, epochMs)
	r.settle()
	return r
}

func (r *recorder) at(ms int64, do func())    { r.due[ms] = append(r.due[ms], do) }
func (r *recorder) after(ms int64, do func()) { r.at(r.nowMs+ms, do) }

// run goes on until nothing is left to do, or for an hour.
func (r *recorder) run() eventlog.Store {
	for {
		next := int64(3_600_000)
		for ms := range r.due {
			next = min(next, ms)
		}
		timer := r.wakeMs != 0 && r.wakeMs-epochMs <= next
		if timer {
			next = r.wakeMs - epochMs
		}
		if next == 3_600_000 {
			return r.log
		}
		r.nowMs = next
		r.SetTime(epochMs + next)
		for more := !timer; more; more = r.random != nil && len(r.due[next]) > 0 && r.random.IntN(2) == 0 {
			at := 0
			if r.random != nil {
				at = r.random.IntN(len(r.due[next]))
			}
			do := r.due[next][at]
			if r.due[next] = slices.Delete(r.due[next], at, at+1); len(r.due[next]) == 0 {
				delete(r.due, next)
			}
			do()
		}
		r.settle()
	}
}

func (r *recorder) commit() {
	for r.Backlog() > 0 {
		commit := r.Cut()
		_, err := r.writer.Append(r.t.Context(), commit.TimeMs, commit.Payload)
		require.NoError(r.t, err)
	}
}

func (r *recorder) settle() {
	r.wakeMs = r.Settle()
	r.commit()
	nodes, _ := r.TakeWoken()
	for _, id := range nodes {
		r.obey(string(id))
	}
	for _, m := range r.masters {
		m.listen()
	}
}

func (r *recorder) failOver() {
	r.settle()
	state, err := r.State().Clone()
	require.NoError(r.t, err)
	r.Core = core.Lead(state, core.Options{Key: r.key, Leader: &api.Leader{}}, epochMs+r.nowMs)
}

func (r *recorder) addNode(id string, memoryMb int64) {
	_, err := r.RegisterNode(&api.RegisterNodeRequest{Spec: &api.NodeSpec{Id: id, Incarnation: "first", Capacity: &api.Resource{MemoryMb: memoryMb, Vcores: 16}}})
	require.NoError(r.t, err)
}

func (r *recorder) removeNode(id string) {
	_, err := r.UnregisterNode(&api.UnregisterNodeRequest{NodeId: id, Incarnation: "first"})
	require.NoError(r.t, err)
}

func (r *recorder) obey(node string) {
	response, err := r.Heartbeat(&api.HeartbeatRequest{NodeId: node, Incarnation: "first", AfterOrder: r.orders[node]})
	if err != nil {
		return // It has left.
	}
	for _, order := range response.GetOrders() {
		r.orders[node] = order.GetNumber()
		if halt := order.GetHalt(); halt != nil {
			r.after(r.stopMs(), func() { r.end(halt.GetContainerId(), halt.GetStop().GetReason(), 0) })
		} else if launch := order.GetLaunch(); launch != nil {
			r.startMaster(launch.GetContainerId())
		}
	}
}

func (r *recorder) report(id string, transition *api.Transition) {
	if container := r.State().Containers[containerID(id)]; container != nil {
		transition.Sequence = container.Node.Record.GetLastReport() + 1
		_, err := r.ReportTransitions(&api.ReportTransitionsRequest{NodeId: string(container.Node.ID), Incarnation: "first", Transitions: []*api.Transition{transition}})
		require.NoError(r.t, err)
	}
}

func (r *recorder) end(id string, reason api.ExitReason, code int32) {
	ended := &api.Transition_Ended{ContainerId: id, Exit: &api.Exit{Reason: reason, Code: code}}
	transition := &api.Transition{Body: &api.Transition_Ended_{Ended: ended}}
	if r.random != nil {
		transition.AgoMs = r.random.Int64N(3)
	}
	r.report(id, transition)
}

func (r *recorder) submit(p *plan) {
	user := core.User{Name: p.user, Groups: []string{"staff"}}
	issued, err := r.NewApplication(user)
	require.NoError(r.t, err)
	if p.submission == nil {
		p.submission = &api.Submission{}
	}
	if p.thinkMs == nil {
		p.thinkMs = func() int64 { return 100 }
	}
	p.submission.ApplicationId, p.submission.Queue, p.submission.MasterResource = issued.GetApplicationId(), p.queue, &api.Resource{MemoryMb: 1024, Vcores: 1}
	request := &api.SubmitApplicationRequest{Submission: p.submission}
	if !p.submission.GetUnmanaged() {
		request.MasterLaunch = &api.LaunchSpec{Arguments: []string{"master"}}
	}
	prepared, err := core.Prepare(r.key, request)
	require.NoError(r.t, err)
	p.id, r.plans[prepared.ID] = prepared.ID, p
	_, _ = r.Submit(user, prepared) // A rejection is part of the record.
	if p.submission.GetUnmanaged() {
		r.startMaster(cluster.ContainerID{Attempt: cluster.AttemptID{App: p.id, Number: 1}}.String())
	}
}

// reactiveMaster runs a plan from its start, one stage at a time, and runs again what it loses.
type reactiveMaster struct {
	*recorder
	*plan
	attempt   cluster.AttemptID
	container string
	heard     uint64
	calls     uint64
	alive     bool

	stage           int
	waiting         []int
	running         map[string]int
	done, failures  int
	spare           int32
	release         []string
	aboutToAllocate bool
}

func (r *recorder) startMaster(container string) {
	attempt := containerID(container).Attempt
	m := &reactiveMaster{recorder: r, plan: r.plans[attempt.App], attempt: attempt, container: container, stage: -1, running: map[string]int{}}
	if m.crashAfterMs > 0 && attempt.Number == 1 {
		r.after(m.crashAfterMs, func() { r.end(container, api.ExitReason_EXIT_REASON_EXITED, 1) })
	}
	r.after(m.thinkMs(), func() {
		if _, err := r.RegisterMaster(attempt, &api.RegisterMasterRequest{}); err == nil {
			m.alive, r.masters = true, append(r.masters, m)
			m.nextStage()
		}
	})
}

func (m *reactiveMaster) nextStage() {
	if m.stage++; m.stage == len(m.stages) {
		m.alive = false
		m.after(m.thinkMs(), func() {
			_, err := m.FinishMaster(m.attempt, &api.FinishMasterRequest{FinalStatus: api.FinalStatus_FINAL_STATUS_SUCCEEDED})
			require.NoError(m.t, err)
			m.after(m.thinkMs(), func() { m.end(m.container, api.ExitReason_EXIT_REASON_EXITED, 0) })
		})
		return
	}
	s := m.stages[m.stage]
	m.done, m.failures, m.spare = 0, s.failures, s.spare
	for task := range s.tasksMs {
		m.waiting = append(m.waiting, task)
	}
	m.allocateSoon()
}

func (m *reactiveMaster) allocateSoon() {
	if m.aboutToAllocate {
		return
	}
	m.aboutToAllocate = true
	m.after(m.thinkMs(), func() {
		if m.aboutToAllocate = false; !m.alive {
			return
		}
		m.calls++
		request := &api.AllocateRequest{Number: m.calls, Acknowledged: m.heard, Release: m.release}
		for i, s := range m.stages[:m.stage+1] {
			ask := &api.Ask{Priority: int32(i), Resource: &api.Resource{MemoryMb: max(1024, s.memoryMb), Vcores: 1}}
			if i == m.stage {
				if ask.Count = int32(len(m.waiting)); s.window > 0 {
					ask.Count = min(ask.Count, int32(max(0, s.window-len(m.running))))
				}
				if ask.Count, ask.Gang = ask.Count+m.spare, s.gang; s.gang && len(m.running) > 0 {
					ask.Count = 0
				}
			}
			if request.Asks = append(request.Asks, ask); s.host != "" {
				request.Asks = append(request.Asks, &api.Ask{Priority: ask.Priority, Resource: ask.Resource, Count: ask.Count, Place: s.host})
			}
		}
		m.release, m.spare = nil, 0
		if _, err := m.Allocate(m.attempt, request); err != nil {
			require.Equal(m.t, api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED, api.KindOf(err), "%v", err)
		}
	})
}

func (m *reactiveMaster) listen() {
	if !m.alive {
		return
	}
	response, err := m.Notices(m.attempt, &api.AwaitNoticesRequest{After: m.heard})
	m.alive = err == nil
	for _, notice := range response.GetNotices() {
		if m.heard = notice.GetNumber(); !m.alive {
			return
		}
		if grant := notice.GetGranted(); grant != nil {
			m.use(grant)
		} else if ended := notice.GetEnded(); ended != nil {
			m.account(ended)
		}
	}
}

func (m *reactiveMaster) use(grant *api.Grant) {
	id := grant.GetContainerId()
	if len(m.waiting) == 0 || int(grant.GetDemand().GetPriority()) != m.stage {
		m.release = append(m.release, id)
		m.allocateSoon()
		return
	}
	task, code := m.waiting[0], int32(0)
	m.waiting, m.running[id] = m.waiting[1:], task
	if m.failures > 0 {
		m.failures, code = m.failures-1, 1
	}
	name := fmt.Sprintf("task %d.%d", m.stage, task)
	m.after(0, func() {
		m.report(id, &api.Transition{Body: &api.Transition_Localizing_{Localizing: &api.Transition_Localizing{ContainerId: id, Task: name}}})
	})
	m.after(m.stages[m.stage].tasksMs[task], func() { m.end(id, api.ExitReason_EXIT_REASON_EXITED, code) })
}

func (m *reactiveMaster) account(ended *api.Completion) {
	task, ours := m.running[ended.GetContainerId()]
	if !ours {
		return
	}
	delete(m.running, ended.GetContainerId())
	if s := m.stages[m.stage]; s.gang && (ended.GetExit().GetStatus() != 0 || len(m.waiting) > 0) {
		if len(m.waiting) == 0 {
			m.done, m.release = 0, append(m.release, slices.Sorted(maps.Keys(m.running))...)
			for task := range s.tasksMs {
				m.waiting = append(m.waiting, task)
			}
		}
	} else if ended.GetExit().GetStatus() != 0 {
		m.waiting = append(m.waiting, task)
	} else if m.done++; m.done == len(m.stages[m.stage].tasksMs) {
		m.nextStage()
		return
	}
	m.allocateSoon()
}
