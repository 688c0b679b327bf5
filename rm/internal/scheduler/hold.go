package scheduler

import (
	"cmp"
	"slices"

	"github.com/clew/clew/internal/cluster"
)

const (
	// passableMs is how long applications of a leaf that shares fairly may pass a gang because they have less.
	// New ones always have, so the order alone would never bring its turn.
	passableMs = 10_000
	// maxPatienceByAgeMs bounds how much of the time that a gang has waited is added to its patience.
	maxPatienceByAgeMs = 600_000
	// looksPerMs bounds the work of finding that gangs are not worth a hold, which is then about a tenth of a core.
	looksPerMs = 500
)

// hold keeps room for a gang as it comes free. One is made only when a later ask is about to take that room, and a
// partition has one at most, so two gangs never each keep a part of what both need. It keeps no more than can help:
//
//   - While masters of other applications are in the way, it only bars new masters. Those end when their workers have run.
//   - Then, while a maximum or the user's limit binds, it keeps the headroom below those.
//   - Then it keeps room on nodes too.
type hold struct {
	ask      *ask
	masters  obstacle // What other masters take up, if they are in the way.
	headroom bool
	total    resources // The size of all the members, as of when the headroom was kept.
	nodes    []*node
	barred   roster[*ask]
	lapse    timer
	doomed   []*cluster.Container // Stuck masters, which are stopped once all the other room has come.
	overdue  bool
}

// patience is what a gang has learnt from being passed over.
type patience struct {
	passedMs     int64 // When it was first passed by an ask that has less, or 0.
	firstHoldMs  int64
	patienceMs   int64 // How long its next hold lasts. 0 until it is first considered for one.
	lapsedMs     int64 // Containers from before this have outlasted a hold, and are taken to stay.
	quietUntilMs int64
	triedInRun   uint64
}

func (a *ask) holds() bool {
	h := a.pool().partition.hold
	return h != nil && h.ask == a
}

func (h *hold) awaitsMasters() bool { return h.masters.reason != noObstacle }

func (n *node) heldForGang() resources {
	if n.gangSlots == 0 {
		return resources{}
	}
	return n.partition.hold.ask.shape.need.Times(int64(n.gangSlots))
}

// contends reports whether a grant to an ask would take from what binds a gang.
func contends(a, gang *ask, bound obstacle) bool {
	switch bound.reason {
	case queueAtMaximum:
		return bound.queue.quotas[gang.pool().number].contains(a.leaf)
	case userAtLimit:
		return a.tenant == gang.tenant
	}
	return true
}

// bars reports whether a hold stops an ask for which there is room and headroom.
func (s *Scheduler) bars(h *hold, a *ask) bool {
	switch t := a.tenant; {
	case a == h.ask || a.gang != nil && a.hasClaims():
		return false
	case h.awaitsMasters():
		return a.shape.master && contends(a, h.ask, h.masters)
	case t != nil && t == h.ask.tenant:
		with := t.used.Add(a.size.Times(int64(a.members())))
		return s.userBound(h.ask, with).reason != noObstacle || s.overLimit(t, &with)
	}
	return false
}

// yieldToGangs is asked before a grant on a node. It reports whether it changed anything, in which case the choice is made anew.
func (s *Scheduler) yieldToGangs(a *ask, n *node) bool {
	part := n.partition
	if h := part.hold; h != nil {
		if !s.bars(h, a) {
			return false
		}
		s.sleep(a, &h.barred)
		return true
	}
	for s.mayLook() {
		g := s.firstPassed(a)
		if g == nil {
			break
		}
		if s.ready(g) {
			s.grantGang(g)
			return true
		}
		if s.reserveAhead(g, n) || s.startHold(g) {
			return true
		}
	}
	return false
}

func (a *ask) outranksOrLends(other *ask) bool { return other.pool().borrows || a.outranks(other) }

// firstPassed returns the first of the gangs that a grant to an ask would pass over, or nil.
func (s *Scheduler) firstPassed(a *ask) (first *ask) {
	var behind *ask
	for _, g := range a.pool().partition.gangs {
		p := &g.gang.patience
		switch {
		case g.app == a.app || !g.active || g.hasClaims() || p.triedInRun == s.run || s.nowMs < p.quietUntilMs:
		case s.userIsOver(g) || !contends(a, g, s.limitBound(g, g.takenOf)):
		case g.outranksOrLends(a):
			first = earlier(first, g)
		case g.leaf == a.leaf && (g.leaf.ordering == fairOrder || g.leaf.ordering == drfOrder):
			behind = earlier(behind, g)
		}
	}
	if first != nil || behind == nil {
		return first
	}
	if behind.gang.passedMs = cmp.Or(behind.gang.passedMs, s.nowMs); s.nowMs < behind.gang.passedMs+passableMs {
		return nil
	}
	return behind
}

func earlier(a, b *ask) *ask {
	if a == nil || a.app != b.app && b.outranks(a) {
		return b
	}
	return a
}

func (s *Scheduler) mayLook() bool {
	if s.gangs.looksInRun != s.run {
		s.gangs.looks, s.gangs.looksInRun = 0, s.run
	}
	return s.gangs.looks < maxLooksPerRound
}

func (s *Scheduler) occupancyOf(part *partition, stays func(*cluster.Container) bool) *occupancy {
	o := newOccupancy()
	for _, n := range s.nodes { // Those that are not usable too, since their containers count against limits.
		if n.partition != part {
			continue
		}
		s.gangs.looks += 1 + len(n.source.Containers)
		for _, c := range n.source.Containers {
			if stays(c) {
				s.occupy(o, c, 1)
			}
		}
	}
	return o
}

// lasting returns the containers that a gang cannot expect to end: its application's own, those that have outlasted a
// hold and, if asked for, every master.
func (s *Scheduler) lasting(a *ask, masters bool) *occupancy {
	return s.occupancyOf(a.pool().partition, func(c *cluster.Container) bool { return a.outlastedBy(c) || masters && c.Master() && !c.Stopping() })
}

func (a *ask) outlastedBy(c *cluster.Container) bool {
	return !c.Stopping() && (c.App == a.app.source || c.Record.GetGrantedMs() < a.gang.lapsedMs)
}

// learn starts a gang off with what the last hold found out, so that a line of gangs does not wait for the same containers in turn.
func (a *ask) learn() {
	if p := &a.gang.patience; p.patienceMs == 0 {
		p.patienceMs, p.lapsedMs = firstPatienceMs, a.pool().partition.holdLapsedMs
	}
}

// startHold reports whether waiting could help the gang, and if so gives it the partition's hold.
func (s *Scheduler) startHold(a *ask) bool {
	a.learn()
	part, p, before := a.pool().partition, &a.gang.patience, s.gangs.looks
	if s.boundIn(a, s.lasting(a, false)).reason != noObstacle {
		p.triedInRun, p.quietUntilMs = s.run, s.nowMs+int64((s.gangs.looks-before)*len(part.gangs)/looksPerMs)
		return false
	}
	s.openHold(a)
	return true
}

func (s *Scheduler) openHold(a *ask) {
	part, p, h := a.pool().partition, &a.gang.patience, &hold{ask: a}
	part.hold, p.firstHoldMs, s.changed = h, cmp.Or(p.firstHoldMs, s.nowMs), true
	s.timers.set(&h.lapse, s.nowMs+p.patienceMs, func() { h.overdue, s.changed = true, true })
	s.planHold(h)
}

func (s *Scheduler) lapseHold(h *hold) {
	part, p := h.ask.pool().partition, &h.ask.gang.patience
	p.patienceMs = max(2*p.patienceMs, min(s.nowMs-p.firstHoldMs, maxPatienceByAgeMs))
	p.lapsedMs, part.holdLapsedMs = s.nowMs, s.nowMs
	s.releaseHold(part)
}

func (s *Scheduler) releaseHold(part *partition) {
	h := part.hold
	s.timers.stop(&h.lapse)
	s.keepHeadroom(h, false)
	for _, n := range h.nodes {
		n.gangSlots = 0
		s.touchNode(n)
	}
	s.wakeBarred(h)
	part.hold, s.changed = nil, true
}

func (s *Scheduler) wakeBarred(h *hold) {
	for len(h.barred) > 0 {
		s.wake(h.barred[0])
	}
}

func (s *Scheduler) keepHeadroom(h *hold, keep bool) {
	switch {
	case keep == h.headroom:
	case keep:
		h.total = h.ask.size.Times(int64(h.ask.count))
		s.keep(h.ask.stake, heldSum, &h.total, 1)
	default:
		s.keep(h.ask.stake, heldSum, &h.total, -1)
		s.reopenFrom(h.ask.leaf)
	}
	h.headroom = keep
}

// planHold decides what a hold that has no nodes yet keeps.
func (s *Scheduler) planHold(h *hold) {
	a, before := h.ask, h.masters
	lasting := s.lasting(a, true)
	for _, m := range h.doomed {
		if s.state.Containers[m.ID] != nil && !m.Stopping() {
			s.occupy(lasting, m, -1)
		}
	}
	h.masters = s.boundIn(a, lasting)
	if s.keepHeadroom(h, !h.awaitsMasters()); h.masters.reason != before.reason || h.masters.queue != before.queue {
		s.wakeBarred(h)
		s.changed = true
	}
	if h.awaitsMasters() || s.limitBound(a, a.takenOf).reason != noObstacle {
		return
	}
	s.flush()
	// Room that is free comes first, and then the nodes on which most is left beside it.
	var rest []berth
	left := a.count
	for _, n := range a.pool().partition.all.nodes {
		slots := lasting.slotsOn(a, n)
		now := min(slots, a.slotsIn(n.offer), left)
		if left -= now; now < slots {
			rest = append(rest, berth{n, slots - now})
		}
		s.holdSlots(h, n, now)
	}
	leftOver := func(b berth) int64 { return b.node.offer.Sub(b.node.heldForGang())[cluster.Memory] }
	slices.SortStableFunc(rest, func(x, y berth) int { return cmp.Compare(leftOver(y), leftOver(x)) })
	for _, b := range evenly(rest[:min(len(rest), left)], left) {
		s.holdSlots(h, b.node, b.members)
	}
}

func (s *Scheduler) holdSlots(h *hold, n *node, more int) {
	if more == 0 {
		return
	}
	if n.gangSlots == 0 {
		h.nodes = append(h.nodes, n)
	}
	n.gangSlots += more
	s.touchNode(n)
}

// advanceHold follows a change: it takes nodes once the limits allow the gang, and gives up room that is
// still awaited for room that has come free elsewhere.
func (s *Scheduler) advanceHold(h *hold) {
	a := h.ask
	if h.awaitsMasters() {
		return
	}
	for at := len(h.barred) - 1; at >= 0; at-- {
		if !s.bars(h, h.barred[at]) {
			s.wake(h.barred[at])
		}
	}
	if len(h.nodes) == 0 {
		if s.limitBound(a, a.takenOf).reason == noObstacle {
			s.planHold(h)
		}
		return
	}
	s.flush()
	awaitedOn := func(n *node) int { return n.gangSlots - min(n.gangSlots, a.slotsIn(a.roomOn(n))) }
	awaited, moved := 0, 0
	for _, n := range h.nodes {
		awaited += awaitedOn(n)
	}
	var gained []berth
	for n := range a.pool().partition.all.withRoom(a, offered) {
		if moved == awaited {
			break
		}
		more := min(a.slotsIn(n.offer), awaited-moved)
		gained, moved = append(gained, berth{n, more}), moved+more
	}
	for _, n := range slices.Backward(h.nodes) {
		less := min(awaitedOn(n), moved)
		s.holdSlots(h, n, -less)
		moved -= less
	}
	h.nodes = slices.DeleteFunc(h.nodes, func(n *node) bool { return n.gangSlots == 0 })
	for _, b := range gained {
		s.holdSlots(h, b.node, b.members)
	}
}
