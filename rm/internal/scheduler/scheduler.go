// Package scheduler decides who gets which container, under the FIFO, Capacity and Fair policies,
// and says why everybody else waits. docs/scheduling.md gives the rules.
//
// It is pure: it reads no clock, does no I/O, and the same state and calls give the same events.
// All that it keeps is derived from the cluster's state, which it follows as an observer, so New
// can start from any state. A Scheduler belongs to the goroutine that owns the state.
package scheduler

import (
	"maps"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// maxGrantsPerRun keeps one Run to some tens of milliseconds, so that commands get their turn.
const maxGrantsPerRun = 10_000

type resources = cluster.Resources

// Scheduler shares a cluster among its applications.
type Scheduler struct {
	state *cluster.State
	emit  func(*api.Event)
	actor *api.Actor

	nowMs      int64
	run        uint64 // Counts the calls of Run.
	grantsLeft int
	granting   granting
	changed    bool // Something has happened that may let an ask be granted.

	changedWaits map[cluster.AppID]struct{}
	derived
}

// derived is what a new configuration makes the scheduler work out afresh.
type derived struct {
	config  *api.Config
	minimum resources // The smallest container.
	serial  int64     // Numbers entries as they are made, which breaks the last tie in any order.
	timers  timers
	order   reordering
	shapes  shapes

	root    *queue
	queues  map[string]*queue   // By path, without strays.
	named   map[string][]*queue // Declared queues by the last part of their path.
	strays  map[string]*queue
	pools   []*pool // Those that borrow come last.
	lenders []*pool // The pools in which asks without a label borrow.

	partitions   map[string]*partition
	nodes        map[*cluster.Node]*node
	staleNodes   []*node
	contestedNow []*node // Nodes with a reservation or a claim, on which something has changed.
	usableNodes  int

	apps       map[*cluster.App]*app
	asks       map[*cluster.Demand]*ask
	unfinished int

	activation activation
	preemption preemption
	waits      waits
	gangs      gangs
}

// New returns a scheduler that follows the state, whose Config must be set. emit must apply an
// event to the state before it returns, and must not keep it.
func New(state *cluster.State, emit func(*api.Event)) *Scheduler {
	s := &Scheduler{
		state: state, emit: emit, actor: &api.Actor{Kind: api.ActorKind_ACTOR_KIND_SCHEDULER},
		changedWaits: map[cluster.AppID]struct{}{},
	}
	s.rebuild()
	state.Observe(observer{s: s})
	return s
}

// rebuild derives everything from the state. Only how long each wait has lasted is carried over.
func (s *Scheduler) rebuild() {
	before := s.apps
	s.derived = derived{
		config: s.state.Config, queues: map[string]*queue{}, named: map[string][]*queue{}, strays: map[string]*queue{},
		partitions: map[string]*partition{}, nodes: map[*cluster.Node]*node{},
		apps: map[*cluster.App]*app{}, asks: map[*cluster.Demand]*ask{},
	}
	s.minimum = s.vector(s.config.GetMinimumAllocation())
	s.shapes.byKey = map[shapeKey]*shape{}
	s.activation.users = map[string]*slots{}
	s.preemption.victims = map[*cluster.Container]*claim{}
	s.root = s.declareQueue(s.config.GetRoot(), nil)
	s.partition("")
	for _, label := range s.config.GetLabels() {
		s.partition(label.GetName())
	}
	for _, id := range slices.Sorted(maps.Keys(s.state.Nodes)) {
		s.updateNode(s.state.Nodes[id])
	}
	for _, source := range s.state.SortedApps() {
		s.addApp(source, before[source])
	}
	s.resize()
	s.activate()
	s.adoptClaims()
	s.changed = true
}

// Run grants what can be granted, preempts what is due, and logs the waits that have changed. It
// returns when to call it again even if nothing happens, or 0 for never.
func (s *Scheduler) Run(nowMs int64) (wakeMs int64) {
	s.nowMs, s.grantsLeft = nowMs, maxGrantsPerRun
	s.run++
	s.timers.fire(nowMs)
	for {
		if s.changed {
			if !s.schedule() {
				return nowMs
			}
			s.waits.stale, s.preemption.stale = true, true
		}
		s.preempt()
		if s.gangs.roundDue && !s.changed {
			s.gangRound()
		}
		if !s.changed {
			s.reviewWaits()
		}
		if !s.changed {
			s.planRound()
			return s.timers.next()
		}
	}
}

// schedule grants until nothing more can be granted, and reports whether it got that far.
func (s *Scheduler) schedule() bool {
	for s.changed {
		s.changed = false
		s.resize()
		s.activate()
		if s.gangs.torn {
			s.mendGangs()
		}
		s.serveKeptNodes()
		if s.gangs.waiting > 0 {
			s.reviewGangs()
		}
		for _, p := range s.pools {
			s.serve(p)
		}
		if s.grantsLeft <= 0 {
			s.changed = true
			return false
		}
	}
	return true
}

// UsableNodes returns the number of nodes on which containers may be granted.
func (s *Scheduler) UsableNodes() int { return s.usableNodes }

func (s *Scheduler) nextSerial() int64 {
	s.serial++
	return s.serial
}

func (s *Scheduler) event(cause api.Cause) *api.Event {
	return &api.Event{TimeMs: s.nowMs, Actor: s.actor, Cause: cause}
}

func (s *Scheduler) fair() bool { return s.config.GetPolicy() == api.Policy_POLICY_FAIR }

func (s *Scheduler) capacity() bool { return s.config.GetPolicy() == api.Policy_POLICY_CAPACITY }
