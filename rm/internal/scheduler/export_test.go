package scheduler

import (
	"slices"

	"github.com/clew/clew/internal/cluster"
)

// Kept is room that is set aside for one container. The state does not show it, so the oracle has to be told.
type Kept struct {
	Demand *cluster.Demand
	Node   *cluster.Node // Nil if it is a queue's headroom.
	Queue  string
	Claim  bool
	Hold   bool // It is for one member of a gang. With neither a node nor a queue, it stands for the hold itself.
}

func (s *Scheduler) Kept() (all []Kept) {
	for demand, a := range s.asks {
		if a.holds() {
			all = append(all, a.pool().partition.hold.kept()...)
		}
		if a.keeping == nil {
			continue
		}
		for _, r := range a.onNodes {
			all = append(all, Kept{Demand: demand, Node: r.node.source})
		}
		for _, c := range a.claims {
			all = append(all, Kept{Demand: demand, Node: c.node.source, Claim: true})
		}
		if a.inQueue != nil {
			all = append(all, Kept{Demand: demand, Queue: a.inQueue.quota.queue.path})
		}
	}
	return all
}

func (h *hold) kept() []Kept {
	all := []Kept{{Demand: h.ask.demand, Hold: true}}
	for _, n := range h.nodes {
		all = append(all, slices.Repeat([]Kept{{Demand: h.ask.demand, Node: n.source, Hold: true}}, n.gangSlots)...)
	}
	for q := h.ask.leaf; q != nil && h.headroom; q = q.above {
		all = append(all, slices.Repeat([]Kept{{Demand: h.ask.demand, Queue: q.queue.path, Hold: true}}, h.ask.count)...)
	}
	return all
}

// LimitShapeBits makes most shapes go without a bit, until the function that it returns is called.
func LimitShapeBits(bits int) (restore func()) {
	before := shapeBits
	shapeBits = bits
	return func() { shapeBits = before }
}

// Leftovers counts what the scheduler remembers of applications. It is 0 when none is live.
func (s *Scheduler) Leftovers() int {
	count := len(s.apps) + len(s.asks) + len(s.strays) + len(s.timers) + len(s.activation.users) + len(s.preemption.victims) + len(s.waits.waiting) + s.unfinished + len(s.activation.shut)
	for _, p := range s.pools {
		count += len(p.partition.sleepers) + len(p.partition.gangs) + len(p.partition.gangBed) + s.gangs.waiting
		for q := range p.quotas() {
			count += len(q.stakes) + len(q.tenants) + len(q.gated) + len(q.sleepers) + q.active + q.seated + q.activeUsers + q.contenders
			if q.kept != nil && q.kept.held != (resources{}) {
				count++
			}
			if !q.queue.declared || *q.taken() != (resources{}) || q.settled() != (resources{}) || q.pending != (resources{}) || q.masters != (resources{}) {
				count++
			}
		}
	}
	return count
}

// LimitSlots makes a few siblings form a tree, until the function that it returns is called.
func LimitSlots(slots int) (restore func()) {
	before := maxSlots
	maxSlots = slots
	return func() { maxSlots = before }
}
