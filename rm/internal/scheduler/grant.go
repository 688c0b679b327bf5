package scheduler

import "github.com/clew/clew/api"

// serve grants to the first ask of a pool that some node has room for, again and again. Each turn
// either grants, reserves, or takes an ask out of the running.
func (s *Scheduler) serve(p *pool) {
	part := p.partition
	for s.grantsLeft > 0 {
		s.flush()
		if len(part.grown) > 0 {
			s.wakeForRoom(part)
			continue
		}
		a := p.root.first(marks{wanted: part.all.top()[offered].shapes&^p.root.full | loneShapes})
		if a == nil {
			return
		}
		a.fetch()
		if !s.permits(a) {
			continue
		}
		if a.gang != nil {
			s.serveGang(a)
			continue
		}
		n := s.findNode(a)
		switch {
		case n == nil:
			s.sleep(a, &part.sleepers)
		case len(part.gangs) > 0 && s.yieldToGangs(a, n):
		case !s.reserveAhead(a, n):
			s.grant(a, n)
		}
	}
}

func (s *Scheduler) wakeForRoom(part *partition) {
	for at := len(part.sleepers) - 1; at >= 0; at-- {
		a := part.sleepers[at]
		for _, n := range part.grown {
			if n.usable && n.takes(a.shape, offered) && a.allows(n) && (!a.awaitsLocality() || a.localityOf(n) != elsewhere) {
				s.wake(a)
				break
			}
		}
	}
	clear(part.grown)
	part.grown = part.grown[:0]
}

// granting is the grant that is being applied. It saves the observer from looking its parts up.
type granting struct {
	ask  *ask
	node *node
}

func (s *Scheduler) grant(a *ask, n *node) {
	event := s.state.DraftGrant(a.demand, n.source, a.localityOf(n))
	event.TimeMs, event.Actor, event.Cause = s.nowMs, s.actor, api.Cause_CAUSE_SCHEDULING
	if a.reservesInQueue() {
		s.release(a.inQueue)
	}
	s.grantsLeft--
	a.app.grantedInRun, s.granting = s.run, granting{a, n}
	s.emit(event)
	s.granting = granting{}
}
