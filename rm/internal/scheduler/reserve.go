package scheduler

const (
	// firstPatienceMs is how long an ask's first reservation keeps room idle. Each that lapses
	// doubles it, so it soon outlasts whatever containers are in the way.
	firstPatienceMs = 10_000
	// maxRivals bounds the search, before each grant, for an ask that the grant would pass over.
	maxRivals = 4
	// nodesPerReservation lets one ask keep at most a tenth of the nodes.
	nodesPerReservation = 10
	// maxLapses bounds the nodes that an ask remembers having waited for in vain.
	maxLapses = 1000
)

// reservation keeps room for a large ask as it comes free, on a node or below a queue's maximum.
// One is made only when a later ask is about to take that room.
type reservation struct {
	ask        *ask
	node       *node
	quota      *quota
	patienceMs int64
	lapse      timer
}

// keeping is the room that is kept for an ask.
type keeping struct {
	onNodes []*reservation
	inQueue *reservation
	claims  []*claim

	patienceMs    int64
	lapsedMs      map[*node]int64 // When a reservation of the node last came to nothing.
	queueBarredMs int64           // Until when it may not reserve in a queue again.
}

func (a *ask) keeps() *keeping {
	if a.keeping == nil {
		a.keeping = &keeping{patienceMs: firstPatienceMs}
	}
	return a.keeping
}

func (a *ask) wouldReserve() bool {
	p := a.pool()
	if a.keeping == nil {
		return !p.borrows
	}
	return len(a.onNodes)+len(a.claims) < a.count && len(a.onNodes) < max(1, len(p.partition.all.nodes)/nodesPerReservation)
}

// reserveAhead looks for an ask that comes before this one and is too large for the room that this
// one is about to take. It reports whether it changed anything, in which case the choice is made anew.
func (s *Scheduler) reserveAhead(a *ask, n *node) bool {
	home := n.partition.home
	if n.reservation == nil && len(n.claims) == 0 && n.gangSlots == 0 {
		unfit := ^(n.partition.all.top()[offered].shapes | home.root.full)
		for range maxRivals {
			rival := home.root.first(marks{reserves: unfit})
			if rival == nil || rival.pool() == a.pool() && (rival.app == a.app || !rival.outranks(a)) {
				break
			}
			if rival.bed == nil || rival.bed == &n.partition.sleepers {
				if !s.permits(rival) {
					return true
				}
				if s.worthReserving(rival, n) {
					s.reserve(&reservation{ask: rival, node: n})
					return true
				}
			}
			unfit &^= rival.marks.reserves
		}
	}
	for q := a.leaf; q != nil; q = q.above {
		if q.limit == nil || q.reservation != nil || q.full == 0 && len(q.sleepers) == 0 {
			continue
		}
		rival := q.first(marks{reserves: q.full | loneShapes})
		if rival != nil && rival.app != a.app && rival.outranks(a) && s.worthReservingIn(rival, q) {
			s.reserve(&reservation{ask: rival, quota: q})
			return true
		}
	}
	return false
}

// worthReserving reports whether waiting for the node could help. It does not help an application
// that is being served, nor where its own containers, or ones that it has waited out before, are in the way.
func (s *Scheduler) worthReserving(a *ask, n *node) bool {
	if a.app.grantedInRun == s.run || a.awaitsLocality() || !a.shape.fits(&n.capacity) || n.takes(a.shape, offered) || !a.allows(n) {
		return false
	}
	if h := n.partition.hold; h != nil && s.bars(h, a) {
		return false
	}
	var lapsedMs int64
	if a.keeping != nil {
		lapsedMs = a.lapsedMs[n]
	}
	hope := n.capacity
	for _, c := range n.source.Containers {
		if c.App == a.app.source || lapsedMs > 0 && c.Record.GetGrantedMs() < lapsedMs {
			addTimes(&hope, &c.Size, -1)
		}
	}
	return a.shape.fits(&hope)
}

func (s *Scheduler) worthReservingIn(a *ask, q *quota) bool {
	if a.app.grantedInRun == s.run || a.pastMaximum() != q || a.keeping != nil && (a.inQueue != nil || s.nowMs < a.queueBarredMs) {
		return false
	}
	if t := a.tenant; t != nil && s.overLimit(t, &t.used) || q.pool.partition.couldHold(a.shape.need) == 0 || !a.anyNodeSuits() {
		return false
	}
	staying := q.masters.Add(a.stake.used)
	if m := a.app.master; m != nil && m.stake == a.stake {
		staying = staying.Sub(m.size) // It is in both sums, or is the ask itself.
	}
	return lacking(&a.shape.need, &staying, q.limit) < 0
}

func (s *Scheduler) reserve(r *reservation) {
	a := r.ask
	r.patienceMs = a.keeps().patienceMs
	if r.node != nil {
		r.node.reservation, a.onNodes = r, append(a.onNodes, r)
		s.keep(a.stake, reservedSum, &a.size, 1)
		s.touchNode(r.node)
	} else {
		r.quota.reservation, a.inQueue = r, r
		s.wake(a)
	}
	s.order.touch(&a.entry)
	s.timers.set(&r.lapse, s.nowMs+r.patienceMs, func() { s.lapse(r) })
}

func (s *Scheduler) lapse(r *reservation) {
	a := r.ask
	if r.node != nil && a.shape.need.FitsIn(r.node.source.Free()) {
		return // The room has come just now.
	}
	s.release(r)
	a.patienceMs = max(a.patienceMs, 2*r.patienceMs)
	if r.node == nil {
		a.queueBarredMs = s.nowMs + r.patienceMs
		return
	}
	if a.lapsedMs == nil || len(a.lapsedMs) == maxLapses {
		a.lapsedMs = map[*node]int64{}
	}
	a.lapsedMs[r.node] = s.nowMs
}

func (s *Scheduler) release(r *reservation) {
	a := r.ask
	s.timers.stop(&r.lapse)
	if r.node != nil {
		r.node.reservation, a.onNodes = nil, without(a.onNodes, r)
		s.keep(a.stake, reservedSum, &a.size, -1)
		s.touchNode(r.node)
	} else {
		r.quota.reservation, a.inQueue = nil, nil
		s.reopen(r.quota)
		s.wake(a)
	}
	s.order.touch(&a.entry)
}

// trimKept gives up what is kept for more containers than the ask still wants, reservations first.
func (s *Scheduler) trimKept(a *ask) {
	if a.keeping == nil {
		return
	}
	for len(a.onNodes) > 0 && len(a.onNodes)+len(a.claims) > a.count {
		s.release(a.onNodes[len(a.onNodes)-1])
	}
	for len(a.claims) > a.count {
		s.dropClaim(a.claims[len(a.claims)-1])
	}
	if a.inQueue != nil && a.count == 0 {
		s.release(a.inQueue)
	}
}

// recheckKept has the nodes that are kept for an ask looked at, since it may no longer allow them.
func (s *Scheduler) recheckKept(a *ask) {
	if a.keeping == nil {
		return
	}
	for _, r := range a.onNodes {
		s.touchNode(r.node)
	}
	for _, c := range a.claims {
		s.touchNode(c.node)
	}
}

// serveKeptNodes hands kept room to the asks that it was kept for, before anybody else is served.
func (s *Scheduler) serveKeptNodes() {
	drain(&s.contestedNow, func(n *node) {
		n.contested = false
		s.serveClaims(n)
		r := n.reservation
		if r == nil {
			return
		}
		a, t := r.ask, r.ask.tenant
		a.fetch()
		if !a.allows(n) || a.pastMaximum() != nil && a.inQueue == nil || t != nil && s.overLimit(t, &t.used) {
			s.release(r)
		} else if a.shape.need.FitsIn(n.source.Free()) {
			s.release(r)
			if a.shortOfHeadroom() == nil {
				s.grant(a, n)
			}
		}
	})
}
