package scheduler

import (
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const deadlockIntervalMs = 1000

// A master is let in before anybody knows what it will ask for, so masters can end up holding the
// room that all their tasks need. With no configuration there is no operator to notice, and clew
// takes the latest masters away itself. Under YARN's policies it never kills unless told to.
func (s *Scheduler) breaksDeadlocks() bool {
	children := s.config.GetRoot().GetChildren()
	return s.config.GetPolicy() == api.Policy_POLICY_FIFO && len(children) == 1 && children[0].MaxMasterShare != nil
}

// stalled is an application that has its master, nothing else, and wants more.
type stalled struct {
	ask    *ask
	master *cluster.Container
}

func (s *Scheduler) breakDeadlock(p *pool) {
	if len(s.preemption.claims) > 0 {
		return
	}
	stuck := s.deadlocked(p)
	slices.SortFunc(stuck, func(a, b stalled) int { return byPriority(a.ask.app, b.ask.app) })
	mastersOn := map[*cluster.Node][]*cluster.Container{}
	for _, one := range stuck {
		mastersOn[one.master.Node] = append(mastersOn[one.master.Node], one.master)
	}
	for _, first := range stuck {
		if first.ask.gang != nil || p.partition.couldHold(first.ask.shape.need) == 0 {
			continue
		}
		for _, n := range p.partition.all.nodes {
			if masters := mastersOn[n.source]; len(masters) > 0 && first.ask.allows(n) && s.evictMasters(first.ask, n, masters) {
				return
			}
		}
	}
}

// deadlocked returns the stalled applications that could not run even if all others ended.
func (s *Scheduler) deadlocked(p *pool) (stuck []stalled) {
	held := map[*cluster.Node]resources{}
	for q := range p.quotas() {
		for _, st := range q.stakes {
			a, containers := s.firstAsk(st.app), st.app.source.Containers
			if a == nil || a.stake != st || a.shape.master || len(containers) != 1 {
				continue
			}
			for _, c := range containers {
				if c.Master() && !c.Stopping() {
					stuck, held[c.Node] = append(stuck, stalled{a, c}), held[c.Node].Add(c.Size)
				}
			}
		}
	}
	lastFit := map[*shape]*node{} // Tried first, so that like asks do not each search the nodes.
	for before := -1; before != len(stuck); {
		before = len(stuck)
		stuck = slices.DeleteFunc(stuck, func(one stalled) bool {
			sh := one.ask.shape
			fits := func(n *node) bool {
				if n == nil || !sh.need.FitsIn(n.capacity.Sub(held[n.source])) || !one.ask.allows(n) {
					return false
				}
				lastFit[sh] = n
				return true
			}
			canRun := fits(lastFit[sh]) || p.partition.couldHold(sh.need) > 0 && slices.ContainsFunc(p.partition.all.nodes, fits)
			if canRun = canRun && one.ask.active; canRun { // A gang that is too large is not active.
				held[one.master.Node] = held[one.master.Node].Sub(one.master.Size)
			}
			return canRun
		})
	}
	return stuck
}

// evictMasters claims a node for an ask if taking some of these masters, the last first, would clear it.
func (s *Scheduler) evictMasters(a *ask, n *node, masters []*cluster.Container) bool {
	c := &claim{ask: a, node: n, deadlock: true}
	room := n.source.Free()
	for _, master := range slices.Backward(masters) {
		if master.App != a.app.source && !a.shape.fits(&room) {
			c.victims, room = append(c.victims, master), room.Add(master.Size)
		}
	}
	if !a.shape.fits(&room) {
		return false
	}
	for _, victim := range c.victims {
		s.mark(victim, c)
	}
	s.openClaim(c)
	s.warn(c)
	return true
}
