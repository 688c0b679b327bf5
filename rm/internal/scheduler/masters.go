package scheduler

import (
	"slices"

	"github.com/clew/clew/api"
)

// gate is a leaf's limit on the share of masters.
type gate struct {
	gated     []*app    // By priority.
	smallest  resources // No master that waits needs less.
	seated    int
	reviewing bool
	gateSeat  int // Among the leaves where masters wait.

	// As of the last review.
	lastLimit      resources
	lastContenders int
}

func (q *quota) seat() *int { return &q.gateSeat }

// gatesPerPass is how many of the leaves where masters wait are checked, in turn, each time something
// changes. If there are more, the sweep of the waits finds the rest.
const gatesPerPass = 8

type seatedMaster struct {
	stake *stake
	size  resources
}

func (s *Scheduler) askForMaster(a *ask) {
	owner, leaf := a.app, a.leaf
	switch {
	case !owner.runnable:
	case owner.hasRun() || owner.master != nil:
		s.seatMaster(owner, a.stake, a.size)
	default:
		if len(leaf.gated) == 0 {
			leaf.smallest = a.shape.need
		}
		for r := range leaf.smallest {
			leaf.smallest[r] = min(leaf.smallest[r], a.shape.need[r])
		}
		s.enterGate(a)
	}
}

func (s *Scheduler) enterGate(a *ask) {
	leaf := a.leaf
	at, _ := slices.BinarySearchFunc(leaf.gated, a.app, byPriority)
	leaf.gated, a.app.gatedAsk = slices.Insert(leaf.gated, at, a.app), a
	s.activation.shut.add(leaf)
	if t := a.tenant; t != nil {
		s.countTenant(t, 0, 1)
	}
	s.reviewGate(leaf)
}

func (s *Scheduler) leaveGate(a *app) {
	if a.gatedAsk == nil {
		return
	}
	st := a.gatedAsk.stake
	st.leaf.gated, a.gatedAsk = removeSorted(st.leaf.gated, a, byPriority), nil
	if len(st.leaf.gated) == 0 {
		s.activation.shut.remove(st.leaf)
	}
	if st.tenant != nil {
		s.countTenant(st.tenant, 0, -1)
	}
}

func (s *Scheduler) reprioritize(a *app, priority int32) {
	gated := a.gatedAsk
	s.leaveGate(a)
	a.priority, s.changed = priority, true
	if gated != nil {
		s.enterGate(gated)
	}
}

func (s *Scheduler) seatMaster(a *app, st *stake, size resources) {
	s.unseatMaster(a)
	a.master = &seatedMaster{st, size}
	a.master.count(1)
}

func (s *Scheduler) unseatMaster(a *app) {
	if a.master != nil {
		a.master.count(-1)
		s.reviewGate(a.master.stake.leaf)
		a.master = nil
	}
}

func (m *seatedMaster) count(sign int64) {
	m.stake.leaf.seated += int(sign)
	for q := m.stake.leaf; q != nil; q = q.above {
		addTimes(&q.masters, &m.size, sign)
	}
	if t := m.stake.tenant; t != nil {
		addTimes(&t.masters, &m.size, sign)
	}
}

func (s *Scheduler) reviewGate(leaf *quota) {
	if !leaf.reviewing && len(leaf.gated) > 0 {
		leaf.reviewing, s.activation.gates, s.changed = true, append(s.activation.gates, leaf), true
	}
}

// openGate seats the masters that fit. One that does not fit lets later ones pass.
func (s *Scheduler) openGate(leaf *quota) {
	leaf.reviewing = false
	limit := s.masterLimit(leaf)
	for at := 0; at < len(leaf.gated) && (leaf.seatsFirst() || lacking(&leaf.smallest, &leaf.masters, &limit) < 0); {
		a := leaf.gated[at].gatedAsk
		if s.gateObstacle(a, &limit).reason != noObstacle {
			at++
			continue
		}
		s.leaveGate(a.app)
		s.seatMaster(a.app, a.stake, a.size)
		s.refreshActive(a)
	}
	leaf.lastLimit, leaf.lastContenders = limit, leaf.contenders
}

// checkGates finds limits on masters that have risen through what happened in other queues.
func (s *Scheduler) checkGates() {
	ac := &s.activation
	for range min(len(ac.shut), gatesPerPass) {
		ac.nextShut = (ac.nextShut + 1) % len(ac.shut)
		if leaf := ac.shut[ac.nextShut]; leaf.contenders < leaf.lastContenders || !s.masterLimit(leaf).FitsIn(leaf.lastLimit) {
			s.reviewGate(leaf)
		}
	}
}

func (q *quota) seatsFirst() bool { return q.seated == 0 && q.queue.config.GetAdmitFirstMaster() }

func (s *Scheduler) gateObstacle(a *ask, limit *resources) obstacle {
	leaf, t, need := a.leaf, a.tenant, &a.shape.need
	if leaf.seatsFirst() || leaf.queue.config.MaxMasterShare == nil {
		return obstacle{}
	}
	if r := lacking(need, &leaf.masters, limit); r >= 0 {
		return obstacle{reason: api.WaitReason_WAIT_REASON_QUEUE_MASTER_LIMIT, queue: leaf.queue, resource: r, used: leaf.masters[r], limit: limit[r]}
	}
	if t != nil {
		own := s.userMasterLimit(t, limit)
		if r := lacking(need, &t.masters, &own); r >= 0 {
			return obstacle{reason: api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT, queue: leaf.queue, resource: r, used: t.masters[r], limit: own[r]}
		}
	}
	return obstacle{}
}

// masterLimit returns what the masters of a leaf may hold.
func (s *Scheduler) masterLimit(leaf *quota) (limit resources) {
	share := leaf.queue.config.MaxMasterShare
	if share == nil {
		return noLimit
	}
	base := leaf.maximum
	switch {
	case s.fair():
		for r, amount := range leaf.fairShare() {
			if amount > 0 {
				base[r] = amount
			}
		}
	case s.capacity() && leaf.pool.partition.label != "":
		base = leaf.guarantee
	case s.capacity():
		base = leaf.guarantee.Max(leaf.reach())
	}
	for r := range limit {
		limit[r] = s.roundMasterLimit(float64(base[r])**share, r)
	}
	return limit
}

func (s *Scheduler) roundMasterLimit(amount float64, r int) int64 {
	switch {
	case s.capacity():
		return floor(roundUp(amount, float64(max(1, s.minimum[r]))))
	case s.fair():
		return ceil(amount)
	}
	return floor(amount)
}

// reach is what the queue could use without taking anything from another.
func (q *quota) reach() resources {
	if q.above == nil {
		return q.maximum
	}
	reach := q.above.reach().Sub(q.above.used).Add(q.used)
	for r := range reach {
		reach[r] = min(reach[r], q.maximum[r])
	}
	return reach
}

func (s *Scheduler) userMasterLimit(t *tenant, ofQueue *resources) resources {
	leaf := t.leaf
	part := leaf.queue.config.GetMaxMasterShare()
	if leaf.userFactor >= 0 {
		part *= min(1, t.weight*max(leaf.minimumPercent/100, 1/float64(max(1, leaf.contenders)))) * leaf.userFactor
	}
	limit := *ofQueue
	for r, guarantee := range leaf.guarantee {
		if guarantee > 0 {
			limit[r] = min(limit[r], s.roundMasterLimit(float64(guarantee)*part, r))
		}
	}
	return limit
}
