package scheduler

import (
	"cmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	noObstacle = api.WaitReason_WAIT_REASON_UNSPECIFIED
	noResource = -1
)

// obstacle is why an ask is not granted. It becomes an api.Wait only when somebody wants to read it.
type obstacle struct {
	reason      api.WaitReason
	queue       *queue // Whose rule binds, if any does.
	key         string // The last part of the setting, where the reason does not imply it.
	resource    int
	used, limit int64
	other       *app // For whom room is kept.
	borrower    *ask // Set if only a shared label's nodes suit the ask, and the obstacle is there.

	room  int            // For how many members of a gang there is room.
	bound api.WaitReason // What a gang is too large for.
}

// obstacleOf finds what holds an ask back. What would stop it even in an empty cluster comes
// first, then the limits, then the lack of room. It changes nothing that a decision depends on.
func (s *Scheduler) obstacleOf(a *ask) obstacle {
	if s.usableNodes == 0 {
		return obstacle{reason: api.WaitReason_WAIT_REASON_NO_NODES, resource: noResource}
	}
	if full := a.app.heldBy; full != nil && full.limit != nil {
		o := obstacle{reason: api.WaitReason_WAIT_REASON_USER_APPLICATION_LIMIT, resource: noResource, used: int64(full.running), limit: int64(*full.limit)}
		if o.queue = full.queue; o.queue != nil {
			o.reason = api.WaitReason_WAIT_REASON_QUEUE_APPLICATION_LIMIT
		}
		return o
	}
	o := s.unsuited(a)
	if o.reason == noObstacle && a.gang != nil {
		return s.gangObstacle(a)
	} else if o.reason == noObstacle {
		return s.presentObstacle(a)
	}
	for _, borrower := range a.borrowers {
		if s.unsuited(borrower).reason == noObstacle {
			o = s.presentObstacle(borrower)
			o.borrower = borrower
			break
		}
	}
	return o
}

// presentObstacle finds what holds back an ask that some node suits.
func (s *Scheduler) presentObstacle(a *ask) obstacle {
	switch {
	case a.app.gatedAsk == a:
		return s.gateObstacle(a, new(s.masterLimit(a.leaf)))
	case a.keeping != nil && len(a.claims) > 0:
		return obstacle{reason: api.WaitReason_WAIT_REASON_PREEMPTING, resource: noResource}
	}
	if q := a.pastMaximum(); q != nil {
		r := lacking(&a.shape.need, &q.used, q.limit)
		return obstacle{reason: api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM, queue: q.queue, resource: r, used: q.used[r], limit: q.limit[r]}
	}
	if t := a.tenant; t != nil && s.overLimit(t, &t.used) {
		return s.userObstacle(t)
	}
	return s.roomObstacle(a)
}

// unsuited says why no node of the ask's partition could ever hold it, if that is so.
func (s *Scheduler) unsuited(a *ask) obstacle {
	part, need := a.pool().partition, a.shape.need
	if len(part.sizes) == 0 {
		return obstacle{reason: api.WaitReason_WAIT_REASON_NO_NODE_MATCHES, resource: noResource}
	}
	tooSmall := func(capacity, master resources) obstacle {
		r := lacking(&need, &master, &capacity)
		return obstacle{reason: api.WaitReason_WAIT_REASON_NO_NODE_FITS, resource: r, used: master[r], limit: capacity[r]}
	}
	switch part.couldHold(need) {
	case 0:
		return tooSmall(part.sizes[0].capacity, resources{})
	case 1:
		if m := a.app.masterContainer; m != nil && !a.shape.master && len(a.borrowers) == 0 {
			n := s.nodes[m.Node]
			if n.usable && n.partition == part && need.FitsIn(n.capacity) && !need.FitsIn(n.capacity.Sub(m.Size)) {
				return tooSmall(n.capacity, m.Size)
			}
		}
	}
	if !a.anyNodeSuits() {
		return obstacle{reason: api.WaitReason_WAIT_REASON_NO_NODE_MATCHES, resource: noResource}
	}
	return obstacle{}
}

func (s *Scheduler) roomObstacle(a *ask) obstacle {
	kept := obstacle{reason: api.WaitReason_WAIT_REASON_RESERVED, resource: noResource}
	n := a.roomAnywhere(free)
	if n == nil {
		return obstacle{reason: api.WaitReason_WAIT_REASON_NODES_FULL, resource: noResource}
	}
	if q := a.shortOfHeadroom(); q != nil {
		kept.queue, kept.other = q.queue, s.keptBelow(q, a)
		return kept
	}
	if a.roomAnywhere(offered) != nil {
		if a.awaitsLocality() {
			return obstacle{reason: api.WaitReason_WAIT_REASON_LOCALITY, resource: noResource}
		}
		return s.holdObstacle(a)
	}
	kept.other = n.keptAgainst(a)
	return kept
}

// keptAgainst returns an application for which room on the node is kept from an ask, or nil.
func (n *node) keptAgainst(a *ask) *app {
	switch {
	case n.reservation != nil:
		return n.reservation.ask.app
	case len(n.claims) > 0:
		return n.claims[0].ask.app
	case n.gangSlots > 0 && !a.holds():
		return n.partition.hold.ask.app
	}
	return nil
}

// keptBelow returns an application for which some of a queue's headroom is kept.
func (s *Scheduler) keptBelow(q *quota, a *ask) *app {
	if r := q.reservation; r != nil && r.ask != a {
		return r.ask.app
	}
	if h := q.pool.partition.hold; h != nil && h.ask != a && h.headroom && q.contains(h.ask.leaf) {
		return h.ask.app
	}
	for _, c := range s.preemption.claims {
		if !c.dropped && q.contains(c.ask.leaf) {
			return c.ask.app
		}
	}
	return nil
}

// describe adds the figures and the setting to an obstacle.
func (s *Scheduler) describe(a *ask, o obstacle) *api.Wait {
	a = cmp.Or(o.borrower, a)
	names, record, part := s.state.Names(), a.app.source.Record, a.pool().partition
	w := &api.Wait{
		Reason: o.reason, Queue: o.queuePath(a), Label: part.label, User: record.GetUser(),
		Ask: a.demand.Record.GetResource(), Master: a.shape.master, Nodes: int32(s.usableNodes), Setting: s.setting(a, o),
		UnhealthyNodes:       int32(s.state.NodesIn(api.NodeState_NODE_STATE_UNHEALTHY)),
		DecommissioningNodes: int32(s.state.NodesIn(api.NodeState_NODE_STATE_DECOMMISSIONING)),
	}
	if part.label == "" {
		w.LabelledNodes = int32(s.usableNodes - len(part.all.nodes))
	}
	if len(part.all.nodes) > 0 {
		unused := part.all.roomiest().source.Free().Max(resources{})
		w.Free = names.Proto(unused)
		if o.reason == api.WaitReason_WAIT_REASON_NODES_FULL && a.gang == nil {
			if o.resource = lacking(&a.shape.need, &resources{}, &unused); o.resource != noResource {
				o.used, o.limit = part.used()[o.resource], part.total[o.resource]
			}
		}
	}
	w.Used, w.Limit = o.used, o.limit
	if o.resource != noResource {
		w.Resource, w.Need = names.Name(o.resource), a.size[o.resource]
	}
	if o.other != nil {
		w.OtherApplicationId = o.other.source.Record.GetId()
	}
	if a.gang != nil {
		s.describeGang(a, o, w)
	}
	return w
}

func (o obstacle) queuePath(a *ask) string {
	if o.queue != nil {
		return o.queue.path
	}
	return a.app.queue.path
}

func (p *partition) used() cluster.Resources {
	if p.borrowed == nil {
		return p.home.root.used
	}
	return p.home.root.used.Add(p.borrowed.root.used)
}
