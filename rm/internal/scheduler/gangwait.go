package scheduler

import "github.com/clew/clew/api"

const reserved = api.WaitReason_WAIT_REASON_RESERVED

// gangObstacle finds what holds back a gang whose members some node suits.
func (s *Scheduler) gangObstacle(a *ask) obstacle {
	if o := s.boundAlone(a); o.reason != noObstacle {
		o.reason, o.bound = api.WaitReason_WAIT_REASON_GANG_TOO_LARGE, o.reason
		return o
	}
	if a.hasClaims() {
		return obstacle{reason: api.WaitReason_WAIT_REASON_PREEMPTING, resource: noResource}
	}
	if o := s.limitBound(a, func(acc *account) resources { return acc.used }); o.reason != noObstacle {
		return o
	}
	if s.userIsOver(a) {
		return s.userObstacle(a.tenant)
	}
	room, kept := 0, obstacle{reason: reserved, resource: noResource}
	for n := range a.pool().partition.all.withRoom(a, free) {
		slots := a.slotsIn(n.source.Free())
		if other := n.keptAgainst(a); other != nil && a.slotsIn(a.roomOn(n)) < slots {
			kept.other = other
		}
		room += slots
	}
	if room < a.count {
		return obstacle{reason: nodesFull, resource: noResource, room: room}
	}
	switch o := s.presentBound(a); o.reason {
	case noObstacle:
		return s.holdObstacle(a)
	case queueAtMaximum:
		kept.queue, kept.other = o.queue, s.keptBelow(o.queue.quotas[a.pool().number], a)
	}
	return kept
}

// holdObstacle says that a hold bars an ask which has room, if that is so.
func (s *Scheduler) holdObstacle(a *ask) obstacle {
	if h := a.pool().partition.hold; h != nil && s.bars(h, a) {
		return obstacle{reason: reserved, resource: noResource, other: h.ask.app}
	}
	return obstacle{}
}

// describeGang makes the figures of a wait those of the whole gang.
func (s *Scheduler) describeGang(a *ask, o obstacle, w *api.Wait) {
	w.Gang = &api.GangWait{Members: int32(a.count), Room: int32(o.room), Bound: o.bound, Holding: a.holds()}
	if o.reason == api.WaitReason_WAIT_REASON_NO_NODE_FITS {
		return
	}
	p, r := a.pool(), o.resource
	if o.reason == nodesFull || o.bound == nodesFull {
		r, _, _ = p.dominant(&a.shape.need)
		w.Resource, w.Used, w.Limit = s.state.Names().Name(r), p.partition.used()[r], p.partition.total[r]
	}
	if o.bound == nodesFull {
		if w.Used = 0; a.app.masterContainer != nil && s.nodes[a.app.masterContainer.Node].partition == p.partition {
			w.Used = a.app.masterContainer.Size[r]
		}
	}
	if r != noResource {
		w.Need = a.size[r] * int64(a.count)
	}
}
