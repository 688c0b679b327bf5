package scheduler

import (
	"iter"
	"strings"

	"github.com/clew/clew/api"
)

// queue is a declared queue, one made on demand, or a stray: a leaf that the configuration no
// longer allows, and that lasts until its applications are gone.
type queue struct {
	path     string
	config   *api.QueueConfig
	parent   *queue
	children []*queue
	declared bool
	stray    bool

	quotas     []*quota // By the pool's number.
	slots      slots
	apps       int            // Here and below, finished ones that still have containers included.
	unfinished int            // Here and below.
	byUser     map[string]int // Leaves: unfinished applications.
}

func (q *queue) leaf() bool { return !q.config.GetParent() }

// tree yields the queue and all below it, parents first.
func (q *queue) tree() iter.Seq[*queue] {
	return func(yield func(*queue) bool) { q.walk(yield) }
}

func (q *queue) walk(yield func(*queue) bool) bool {
	if !yield(q) {
		return false
	}
	for _, child := range q.children {
		if !child.walk(yield) {
			return false
		}
	}
	return true
}

func (s *Scheduler) declareQueue(config *api.QueueConfig, parent *queue) *queue {
	q := s.newQueue(config.GetPath(), config, parent)
	q.declared, s.queues[q.path] = true, q
	s.named[config.GetName()] = append(s.named[config.GetName()], q)
	for _, child := range config.GetChildren() {
		s.declareQueue(child, q)
	}
	return q
}

func (s *Scheduler) newQueue(path string, config *api.QueueConfig, parent *queue) *queue {
	q := &queue{path: path, config: config, parent: parent, quotas: make([]*quota, len(s.pools))}
	q.slots = slots{queue: q, limit: config.MaxRunningApplications}
	if parent != nil {
		parent.children = append(parent.children, q)
	}
	for _, p := range s.pools {
		q.quotas[p.number] = s.newQuota(q, p)
		s.reallot(q.quotas[p.number])
	}
	return q
}

// site is where a path leads: to a queue, or to the place where one could be made.
type site struct {
	path    string
	config  *api.QueueConfig // Of the queue, or its template. Nil if it is missing and cannot be made.
	nearest *queue           // The queue itself or, if it is missing, the closest that exists above it.
	missing int              // How many levels do not exist.
}

func (s *Scheduler) locate(path string) site {
	at := site{path: path, nearest: s.queues[path]}
	for above := path; at.nearest == nil; at.missing++ {
		dot := strings.LastIndexByte(above, '.')
		if dot < 0 {
			return site{path: path, nearest: s.root, missing: 1}
		}
		above = above[:dot]
		at.nearest = s.queues[above]
	}
	at.config = at.nearest.config
	if at.missing > 0 {
		for range at.missing - 1 {
			at.config = at.config.GetParentTemplate()
		}
		at.config = at.config.GetLeafTemplate()
	}
	return at
}

func (at site) isLeaf() bool { return at.config != nil && !at.config.GetParent() }

// leafConfig returns the settings under which applications at a path run.
func (s *Scheduler) leafConfig(path string) *api.QueueConfig {
	if q := s.strays[path]; q != nil {
		return q.config
	}
	if at := s.locate(path); at.isLeaf() {
		return at.config
	}
	return s.strayConfig()
}

func (s *Scheduler) strayConfig() *api.QueueConfig {
	return &api.QueueConfig{
		Stopped: true, Weight: 1, AllLabels: true, Ordering: fifoOrder,
		MaximumAllocation: s.config.GetMaximumAllocation(),
	}
}

// leafAt returns the leaf at a path, which it makes if need be.
func (s *Scheduler) leafAt(path string) *queue {
	if q := s.strays[path]; q != nil {
		return q
	}
	at := s.locate(path)
	q := at.nearest
	if !at.isLeaf() {
		if q.leaf() {
			q = q.parent
		}
		q = s.newQueue(path, s.strayConfig(), q)
		q.stray, s.strays[path] = true, q
		return q
	}
	for q.path != path {
		name, _, above := strings.Cut(path[len(q.path)+1:], ".")
		config := q.config.GetLeafTemplate()
		if above {
			config = q.config.GetParentTemplate()
		}
		q = s.newQueue(q.path+"."+name, config, q)
		s.queues[q.path] = q
	}
	return q
}

// prune removes a queue that was not declared, and its like above it, once they are empty.
func (s *Scheduler) prune(q *queue) {
	for ; !q.declared && q.apps == 0; q = q.parent {
		q.parent.children = without(q.parent.children, q)
		if q.stray {
			delete(s.strays, q.path)
		} else {
			delete(s.queues, q.path)
		}
		for _, gone := range q.quotas {
			s.reallot(gone)
		}
	}
}
