package master

import (
	"maps"
	"slices"
	"time"

	"github.com/clew/clew/am/mapreduce/internal/job"
	"github.com/clew/clew/api"
)

// task is a map or a reducer, over all its tries.
type task struct {
	id    job.TaskID
	hosts []string // Those near its input.
	live  []*try
	// wanted is set while it waits for a container.
	wanted            bool
	started, failures int
	// failedOn is the node of its last failure.
	failedOn string
	result   *result
}

// result is what the try that won has left.
type result struct {
	container, nodeURL string
	took               time.Duration
	counters           []count
}

// try is a task in one container.
type try struct {
	*task
	container, nodeID, nodeURL string
	report                     *api.TaskReport // Nil until it has spoken.
	// heard is the time of its last report, and moved that of the last with more progress.
	began, heard, moved time.Time
}

// phase holds the maps or the reducers, and the queues of those that want a container. A task that no
// longer does stays in a queue until it comes to the front.
type phase struct {
	*job.Phase
	kind  job.Kind
	tasks []*task

	queue  []*task
	nearby map[string][]*task // By host.
	wanted int
	// wantedAt counts by host, and unasked marks the counts that the manager has yet to hear.
	wantedAt map[string]int
	unasked  map[string]bool
	asked    int

	running, succeeded, failed int
	took                       time.Duration // By all that succeeded.
}

func newPhase(spec *job.Spec, kind job.Kind) *phase {
	p := &phase{Phase: spec.Phase(kind), kind: kind, nearby: map[string][]*task{}, wantedAt: map[string]int{}, unasked: map[string]bool{}}
	for index := range p.Tasks {
		p.tasks = append(p.tasks, &task{id: job.TaskID{Kind: kind, Index: index}})
	}
	return p
}

func (p *phase) done() bool { return p.succeeded == p.Tasks }

// priority puts maps first, since reducers wait for them.
func (p *phase) priority() int32 {
	if p.kind == job.Map {
		return 1
	}
	return 2
}

func (p *phase) setWanted(t *task, wanted bool) {
	if t.wanted == wanted {
		return
	}
	step := -1
	if t.wanted = wanted; wanted {
		step, p.queue = 1, append(p.queue, t)
	}
	p.wanted += step
	for _, host := range t.hosts {
		if p.wantedAt[host], p.unasked[host] = p.wantedAt[host]+step, true; wanted {
			p.nearby[host] = append(p.nearby[host], t)
		}
	}
}

// retryFirst moves a wanted task to the front, so that a job which is bound to fail does so soon.
func (p *phase) retryFirst(t *task) {
	p.setWanted(t, true)
	p.queue = slices.Insert(p.queue, 0, t)
}

// pick takes a task for a node: one whose input is there, or else the next. One must be wanted.
func (p *phase) pick(nodeID, host string) *task {
	for len(p.nearby[host]) > 0 && !p.nearby[host][0].wanted {
		p.nearby[host] = p.nearby[host][1:]
	}
	for !p.queue[0].wanted {
		p.queue = p.queue[1:]
	}
	const lookahead = 4 // Of tasks that would rather run elsewhere.
	near, rest := p.nearby[host], p.queue
	for _, t := range slices.Concat(near[:min(len(near), lookahead)], rest[:min(len(rest), lookahead)]) {
		if t.wanted && t.failedOn != nodeID && !slices.ContainsFunc(t.live, func(other *try) bool { return other.nodeID == nodeID }) {
			return t
		}
	}
	return p.queue[0]
}

// asks returns what the manager must hear for a number of containers to be wanted.
func (p *phase) asks(count int) (asks []*api.Ask) {
	if p.MaxRunning > 0 {
		count = max(0, min(count, p.MaxRunning-p.running))
	}
	for _, host := range slices.Sorted(maps.Keys(p.unasked)) {
		asks = append(asks, &api.Ask{Priority: p.priority(), Resource: p.Resource, Place: host, Count: int32(p.wantedAt[host])})
	}
	clear(p.unasked)
	if count != p.asked || len(asks) > 0 {
		asks = append(asks, &api.Ask{Priority: p.priority(), Resource: p.Resource, Label: p.Label, Count: int32(count)})
	}
	p.asked = count
	return asks
}
