package master

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/api"
)

// model is a cluster that advances a second at a time. As a real manager does, it grants a dead node's room.
type model struct {
	s          *schedule
	room       []int // By node.
	dead       map[string]bool
	asked      map[int32]int32 // By priority.
	containers map[string]*modelContainer
	grants     int
	outputs    map[int]job.MapOutput
	probes     map[string]bool
	// seconds says how long a try works, and whether it then fails.
	seconds  func(job.Assignment) (int, bool)
	launches map[job.TaskID]int
}

type modelContainer struct {
	node       int
	assignment *job.Assignment
	left       int
	fails      bool
	copied     map[int]bool
	exit       *api.Exit
}

func nodeName(node int) string { return fmt.Sprint("node", node, ":1") }

func newModel(mapCount, reducers int, room ...int) *model {
	m := &model{room: room, dead: map[string]bool{}, asked: map[int32]int32{}, containers: map[string]*modelContainer{}, outputs: map[int]job.MapOutput{},
		probes: map[string]bool{}, launches: map[job.TaskID]int{}, seconds: func(job.Assignment) (int, bool) { return 3, false }}
	spec := job.NewSettings().Spec("cat", "", "cat")
	spec.Map.Tasks, spec.Reduce.Tasks = mapCount, reducers
	m.s = newSchedule(m, spec, make([]storage.Split, mapCount), 0)
	m.s.now = time.Unix(1, 0)
	return m
}

func (m *model) Ask(asks ...*api.Ask) {
	for _, ask := range asks {
		m.asked[ask.GetPriority()] = ask.GetCount()
	}
}

func (m *model) Stop(id string) { m.Release(id) }
func (m *model) Release(id string) {
	m.containers[id].exit = &api.Exit{Reason: api.ExitReason_EXIT_REASON_RELEASED}
}
func (m *model) Report(*api.TaskTransition)    {}
func (m *model) Avoid(string) int              { return 1 }
func (m *model) announce(output job.MapOutput) { m.outputs[output.Map] = output }
func (m *model) probe(node string)             { m.probes[node] = true }
func (m *model) note(string, ...any)           {}

func (m *model) launch(id string, assignment job.Assignment) {
	c := m.containers[id]
	c.assignment, c.copied = &assignment, map[int]bool{}
	c.left, c.fails = m.seconds(assignment)
	m.launches[assignment.Task]++
}

func (m *model) second() {
	s := m.s
	s.now = s.now.Add(time.Second)
	s.ask()
	for _, priority := range []int32{1, 2} {
		for node := range m.room {
			for ; m.asked[priority] > 0 && m.room[node] > 0; s.ask() {
				m.asked[priority]--
				m.room[node]--
				m.grants++
				id := fmt.Sprintf("%06d", m.grants)
				m.containers[id] = &modelContainer{node: node}
				s.granted(&api.Grant{ContainerId: id, NodeId: nodeName(node), NodeUrl: nodeName(node), Demand: &api.DemandKey{Priority: priority}})
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(m.containers)) {
		if c := m.containers[id]; m.dead[nodeName(c.node)] {
			continue
		} else if c.exit != nil {
			delete(m.containers, id)
			m.room[c.node]++
			s.ended(am.Ended{ContainerID: id, NodeID: nodeName(c.node), Exit: c.exit})
		} else if c.assignment != nil {
			m.work(id, c)
		}
	}
	for node := range m.probes {
		if s.nodeAnswers(node, !m.dead[node]); !m.dead[node] {
			delete(m.probes, node)
		}
	}
	s.tick()
}

func (m *model) work(id string, c *modelContainer) {
	if c.assignment.Task.Kind == job.Reduce {
		for _, index := range slices.Sorted(maps.Keys(m.outputs)) {
			if output := m.outputs[index]; !m.dead[output.NodeURL] {
				c.copied[index] = true
			} else if !c.copied[index] {
				m.s.lost(job.Loss{Output: output, WholeNode: true})
			}
		}
		if len(c.copied) < m.s.maps.Tasks {
			m.s.reported(id, &api.TaskReport{})
			return
		}
	}
	m.s.reported(id, &api.TaskReport{Progress: 0.5})
	if c.left--; c.left > 0 {
		return
	}
	if c.exit = (&api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED}); c.fails {
		c.exit.Code, c.exit.Status, c.exit.Diagnostics = 1, 1, "it broke"
	} else {
		m.s.succeeded(job.Receipt{Task: c.assignment.Task, Container: id, NodeURL: nodeName(c.node), Took: 3 * time.Second, Counters: []*api.Counter{{Name: string(c.assignment.Task.Kind), Value: 1}}})
	}
}

// run returns whether the job ends in some seconds.
func (m *model) run(seconds int) bool {
	for ; seconds > 0 && !m.s.over(); seconds-- {
		m.second()
	}
	return m.s.over()
}

func (m *model) counter(group, name string) int64 {
	if place, known := m.s.totals.places[counterName{group, name}]; known {
		return m.s.totals.values[place]
	}
	return 0
}

func TestWithNoFaultEachTaskRunsOnce(t *testing.T) {
	m := newModel(20, 7, 2, 1)
	require.True(t, m.run(100))
	require.Len(t, m.launches, 27)
	require.Equal(t, 27, m.grants)
}

func TestAJobEndsWhateverNodesDieAndTriesFailOrHang(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := newModel(1+random.IntN(12), random.IntN(6), 1+random.IntN(3), random.IntN(4), random.IntN(4))
		m.seconds = func(a job.Assignment) (int, bool) {
			if a.Try == 0 && random.IntN(10) == 0 {
				return 600, true // It hangs until its time-out.
			}
			return 1 + random.IntN(5), a.Try < 2 && random.IntN(5) == 0
		}
		m.s.spec.SlowStart = random.Float64()
		for node := 1; node < len(m.room); node++ {
			m.run(random.IntN(15))
			m.dead[nodeName(node)] = random.IntN(2) == 0
		}
		require.True(t, m.run(5000), "seed %d", seed)
		require.NoError(t, m.s.failure, "seed %d", seed)
		require.EqualValues(t, m.s.maps.succeeded, m.counter("", "map"), "seed %d", seed)
		require.EqualValues(t, m.s.reduces.Tasks, m.counter("", "reduce"), "seed %d", seed)
		require.EqualValues(t, 1, m.s.status().GetPhases()[min(1, m.s.reduces.Tasks)].GetProgress())
	}
}

func TestAStragglerGetsOneCopyUnlessThatIsTurnedOff(t *testing.T) {
	for _, speculate := range []bool{true, false} {
		m := newModel(3, 3, 2) // The reducers take the room that the copy needs.
		m.s.maps.Speculate = speculate
		m.seconds = func(a job.Assignment) (int, bool) {
			if a.Task == (job.TaskID{Kind: job.Map, Index: 2}) && a.Try == 0 {
				return 500, false
			}
			return 3, false
		}
		require.Equal(t, speculate, m.run(100))
		require.Equal(t, speculate, m.counter(jobGroup, "Speculative map tasks") == 1)
	}
}

func TestATaskThatAlwaysFailsEndsTheJobBeforeTheOthersHaveRun(t *testing.T) {
	m := newModel(1000, 1, 1)
	m.seconds = func(job.Assignment) (int, bool) { return 1, true }
	require.True(t, m.run(20))
	require.ErrorContains(t, m.s.failure, "try 4 of 4")
	require.ErrorContains(t, m.s.failure, "it broke")
}
