package master

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/am/mapreduce/internal/storage"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// maxPauses of a node that takes no launch come to a minute. If nothing runs then, the job gives up.
const maxPauses = 8

// world is what a schedule acts on. None of its methods blocks.
type world interface {
	Ask(asks ...*api.Ask)
	Stop(containerID string)
	Release(containerID string)
	Report(transition *api.TaskTransition)
	Avoid(nodeID string) (pauses int)
	launch(containerID string, assignment job.Assignment)
	// announce tells the reducers of a map's output.
	announce(output job.MapOutput)
	// probe finds out whether a node answers, and says so through nodeAnswers until it does.
	probe(nodeURL string)
	note(format string, args ...any)
}

// schedule decides what runs where. It does no I/O and reads no clock: its owner sets now, tells it one
// thing, and calls ask.
type schedule struct {
	world
	now           time.Time
	spec          *job.Spec
	splits        []storage.Split
	firstTry      int
	maps, reduces *phase
	tries         map[string]*try // By container.
	totals        totals
	// ending holds the containers whose work is over, with their nodes' URLs.
	ending map[string]string
	// probed holds the nodes in doubt: true for one that has failed to answer. Their grants are parked.
	probed map[string]bool
	parked map[string][]string

	mapsEnded, starvedSince time.Time
	// failure, once set, ends the job.
	failure error
}

func newSchedule(w world, spec *job.Spec, splits []storage.Split, firstTry int) *schedule {
	s := &schedule{world: w, spec: spec, splits: splits, firstTry: firstTry, maps: newPhase(spec, job.Map), reduces: newPhase(spec, job.Reduce),
		tries: map[string]*try{}, ending: map[string]string{}, probed: map[string]bool{}, parked: map[string][]string{}}
	for i, t := range s.maps.tasks {
		t.hosts = splits[i].Hosts
		s.maps.setWanted(t, true)
	}
	for _, t := range s.reduces.tasks {
		s.reduces.setWanted(t, true)
	}
	return s
}

func (s *schedule) phase(kind job.Kind) *phase {
	if kind == job.Map {
		return s.maps
	}
	return s.reduces
}

// task returns nil for an id that is not the job's.
func (s *schedule) task(id job.TaskID) *task {
	if tasks := s.phase(id.Kind).tasks; id.Index >= 0 && id.Index < len(tasks) {
		return tasks[id.Index]
	}
	return nil
}

// last is the phase that writes the output.
func (s *schedule) last() *phase {
	if s.spec.Writes(job.Map) {
		return s.maps
	}
	return s.reduces
}

func (s *schedule) over() bool { return s.failure != nil || s.last().done() }

// ask wants reducers only while every map has a container, so that they never stand in a map's way at first.
func (s *schedule) ask() {
	maps, reducers := s.maps.wanted, s.reduces.wanted
	if maps > 0 || float64(s.maps.succeeded) < s.spec.SlowStart*float64(s.maps.Tasks) {
		reducers = 0
	}
	if s.over() {
		maps, reducers = 0, 0
	}
	if asks := append(s.maps.asks(maps), s.reduces.asks(reducers)...); len(asks) > 0 {
		s.Ask(asks...)
	}
}

func (s *schedule) granted(grant *api.Grant) {
	p, container, host := s.reduces, grant.GetContainerId(), cluster.NodeID(grant.GetNodeId()).Host()
	if grant.GetDemand().GetPriority() == s.maps.priority() {
		p = s.maps
	}
	spare := p.asked == 0 || p.wanted == 0 || s.over()
	p.asked = max(0, p.asked-1)
	if p.wantedAt[host] > 0 { // The manager has lowered this count, whichever task gets the container.
		p.unasked[host] = true
	}
	switch {
	case s.probed[grant.GetNodeUrl()]: // Given back, it would be granted again at once.
		s.parked[grant.GetNodeUrl()] = append(s.parked[grant.GetNodeUrl()], container)
		return
	case spare:
		s.Release(container)
		return
	}
	t := p.pick(grant.GetNodeId(), host)
	assignment := job.Assignment{Task: t.id, Try: s.firstTry + t.started, NodeURL: grant.GetNodeUrl()}
	if p == s.maps {
		assignment.Split, s.starvedSince = s.splits[t.id.Index], time.Time{}
	}
	why := ""
	if len(t.live) > 0 {
		why = "a copy of " + t.live[0].container + ", which is slow or silent"
		s.totals.bump("Speculative " + string(p.kind) + " tasks")
	}
	if s.totals.bump("Launched " + string(p.kind) + " tasks"); slices.Contains(t.hosts, host) {
		s.totals.bump("Data-local map tasks")
	}
	t.started++
	s.adopt(t, grant)
	s.launch(container, assignment)
	s.transition(t, container, api.TaskState_TASK_STATE_STARTED, why)
}

func (s *schedule) adopt(t *task, grant *api.Grant) {
	p := s.phase(t.id.Kind)
	one := &try{task: t, container: grant.GetContainerId(), nodeID: grant.GetNodeId(), nodeURL: grant.GetNodeUrl(), began: s.now, heard: s.now, moved: s.now}
	s.tries[one.container], t.live = one, append(t.live, one)
	p.running++
	p.setWanted(t, false)
}

func (s *schedule) transition(t *task, container string, state api.TaskState, message string) {
	s.Report(&api.TaskTransition{Task: t.id.String(), State: state, ContainerId: container, Message: message})
}

func (s *schedule) reported(container string, report *api.TaskReport) {
	if one := s.tries[container]; one != nil {
		if report.GetProgress() != one.report.GetProgress() {
			one.moved = s.now
		}
		one.report, one.heard = report, s.now
	}
}

// drop forgets a try whose container has ended or is about to.
func (s *schedule) drop(one *try) {
	delete(s.tries, one.container)
	one.live = slices.DeleteFunc(one.live, func(other *try) bool { return other == one })
	s.phase(one.id.Kind).running--
	s.ending[one.container] = one.nodeURL
}

// succeeded takes the first receipt of a task, and stops its other tries.
func (s *schedule) succeeded(receipt job.Receipt) {
	t, p := s.task(receipt.Task), s.phase(receipt.Task.Kind)
	if t == nil || t.result != nil {
		return
	}
	for _, one := range slices.Clone(t.live) {
		if s.drop(one); one.container == receipt.Container {
			s.transition(t, one.container, api.TaskState_TASK_STATE_SUCCEEDED, "")
		} else {
			s.Stop(one.container)
		}
	}
	t.result = &result{receipt.Container, receipt.NodeURL, receipt.Took, s.totals.add(receipt.Counters)}
	p.setWanted(t, false)
	p.succeeded, p.took = p.succeeded+1, p.took+receipt.Took
	if p == s.maps {
		s.mapsEnded = s.now
		s.announce(job.MapOutput{Map: t.id.Index, Container: receipt.Container, NodeURL: receipt.NodeURL})
	}
}

// ended takes the end of a container. A try that is still known then has not succeeded.
func (s *schedule) ended(ended am.Ended) {
	defer delete(s.ending, ended.ContainerID)
	one := s.tries[ended.ContainerID]
	if one == nil {
		return
	}
	why := ended.Describe()
	if ended.Succeeded() {
		why = "it ended well, and its receipt cannot be read from the output's staging folder"
	} else if ended.Exit.GetReason() == api.ExitReason_EXIT_REASON_EXCEEDED_MEMORY {
		why += fmt.Sprintf("\nFor this job, raise mapreduce.%s.memory.mb.", one.id.Kind)
	}
	s.retry(one, ended.Failed() || ended.Succeeded(), why)
	if api.KindOf(ended.LaunchErr) == api.ErrorKind_ERROR_KIND_INVALID {
		s.fail(fmt.Errorf("%s %s", one.id, why))
	} else if ended.NeverRan() && s.failure == nil {
		if s.doubt(one.nodeURL); s.Avoid(ended.NodeID) > maxPauses && len(s.tries) == 0 {
			s.fail(fmt.Errorf("no node takes a launch; the last time, %s %s", one.id, why))
		}
	}
}

// retry ends a try, and runs its task again unless it has failed too often by its own fault.
func (s *schedule) retry(one *try, ownFault bool, why string) {
	t, p := one.task, s.phase(one.id.Kind)
	if s.drop(one); ownFault {
		s.blame(t, one.nodeID)
	}
	if t.failures >= p.MaxTries && len(t.live) == 0 {
		s.transition(t, one.container, api.TaskState_TASK_STATE_FAILED, why)
		s.fail(fmt.Errorf("%s failed on try %d of %d, in %s: %s", s.describe(t), t.failures, p.MaxTries, one.container, why))
		return
	}
	s.transition(t, one.container, api.TaskState_TASK_STATE_RETRYING, why)
	s.note("%s (%s) runs again: %s", t.id, one.container, lastLine(why))
	if len(t.live) == 0 {
		p.retryFirst(t)
	}
}

func (s *schedule) blame(t *task, nodeID string) {
	t.failures, t.failedOn = t.failures+1, nodeID
	s.phase(t.id.Kind).failed++
	s.totals.bump("Failed " + string(t.id.Kind) + " tasks")
}

func (s *schedule) describe(t *task) string {
	if t.id.Kind == job.Reduce {
		return t.id.String()
	}
	split := s.splits[t.id.Index]
	return fmt.Sprintf("%s (%s, from byte %d)", t.id, split.File, split.Offset)
}

func (s *schedule) fail(err error) { s.failure = cmp.Or(s.failure, err) }
